//! The hash table from keys to totals. Each combiner and each reducer has one.

use std::ops::Range;

use sortless_kernels::BATCH_ROWS;

use super::accumulators::{Accumulators, Aggregator, GroupKeys, InputKind};
use crate::Result;
use crate::exec::{BatchSink, Job, TaskResult};
use crate::key::KeyLookup;
use crate::record::{RowBuffer, Rows};

pub(super) struct AggregateHashTable<'a> {
    keys: GroupKeys,
    accumulators: Box<dyn Accumulators + 'a>,
    buffer: RowBuffer,
    capacity_bytes: usize,
}

impl<'a> AggregateHashTable<'a> {
    pub(super) fn new(job: &Job, aggregator: &'a dyn Aggregator) -> Self {
        let keys = GroupKeys {
            table: aggregator.total_type().create_table(),
            lookup: KeyLookup::default(),
            measured_heap_bytes: 0,
            added_heap_bytes: 0,
        };
        Self {
            keys,
            accumulators: aggregator.create_accumulators(),
            buffer: RowBuffer::default(),
            capacity_bytes: job.budget().table_bytes(),
        }
    }

    /// The number of keys.
    pub(super) fn len(&self) -> usize {
        self.keys.table.len()
    }

    /// Whether the table exceeds `capacity_bytes`. Measuring the heap scans all the states, so it is repeated
    /// only after the table may have grown by half, which keeps the amortized cost per row constant.
    pub(super) fn is_full(&mut self) -> bool {
        let keys = &mut self.keys;
        let inline_bytes = keys.table.bytes() + self.accumulators.inline_bytes();
        if keys.added_heap_bytes > (keys.measured_heap_bytes + inline_bytes) / 2 {
            keys.measured_heap_bytes = self.accumulators.measure_heap(0);
            keys.added_heap_bytes = 0;
        }
        inline_bytes + keys.measured_heap_bytes > self.capacity_bytes
    }

    /// Fails if a total exceeds the row size limit. The check runs only right after a heap measurement.
    pub(super) fn check_total_size(&self, job: &Job) -> Result<()> {
        match self.keys.added_heap_bytes {
            0 => job.pool().check_row_size(self.accumulators.max_total_bytes()),
            _ => Ok(()),
        }
    }

    /// Adds one batch of `rows`.
    pub(super) fn update(&mut self, kind: InputKind, rows: Rows<'_>) -> Result<()> {
        self.accumulators.update(&mut self.keys, kind, rows)
    }

    /// Emits `rows` to `sink` as totals, without aggregating them.
    pub(super) fn pass_through(
        &mut self,
        kind: InputKind,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        match kind {
            InputKind::Values => self.accumulators.pass_through(rows, &mut self.buffer, sink),
            InputKind::Totals => sink(rows),
        }
    }

    /// Emits the totals of the keys in `ids`, which count from 0 in insertion order. Calls `sink` at least
    /// once.
    pub(super) fn emit(&mut self, ids: Range<usize>, sink: &mut BatchSink<'_>) -> TaskResult {
        (ids.start..=ids.end).step_by(BATCH_ROWS).try_for_each(|start| {
            let batch = start..ids.end.min(start + BATCH_ROWS);
            self.accumulators.emit(&self.keys.table, batch, &mut self.buffer, sink)
        })
    }

    pub(super) fn clear(&mut self) {
        self.keys.table.clear();
        (self.keys.measured_heap_bytes, self.keys.added_heap_bytes) = (0, 0);
        self.accumulators.clear();
    }

    /// Emits every key with its total to `sink`, and clears the table.
    pub(super) fn drain(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let result = self.emit(0..self.len(), sink);
        self.clear();
        result
    }
}
