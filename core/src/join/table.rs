//! The hash table of a join: built from the right side, and probed with the left.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sortless_kernels::{BATCH_ROWS, CountingSort, KeyTable};

use super::kind::{EmitMode, JoinType};
use super::output::JoinOutput;
use crate::exec::{BatchSink, TaskResult};
use crate::key::{KeyLookup, PairType};
use crate::memory::Loaded;
use crate::record::{RowBuffer, Rows};

/// For each key of a table, whether a probe has matched it.
pub(super) type MatchFlags = Box<[AtomicBool]>;

/// The memory of a [`JoinTable`]. It borrows nothing, so it is reused for many partitions.
pub(super) struct JoinTableStorage {
    index: JoinIndex,
    rows: RowBuffer,
}

/// Maps each key to the right rows that have it.
struct JoinIndex {
    keys: KeyTable,
    /// The key ID of each row.
    ids: Vec<u32>,
    /// The rows of each key. It is not built if no key repeats, because IDs then equal row indices.
    rows_by_key: CountingSort,
}

impl JoinTableStorage {
    pub(super) fn new(pair_type: &PairType) -> Self {
        let (ids, rows_by_key, rows) = Default::default();
        Self { index: JoinIndex { keys: pair_type.create_table(), ids, rows_by_key }, rows }
    }

    /// The memory of a table of `row_count` rows of `bytes` in total, including those rows.
    pub(super) fn estimate_bytes(pair_type: &PairType, bytes: usize, row_count: usize) -> usize {
        bytes + pair_type.estimate_table_bytes(bytes, row_count)
    }

    /// Builds the table of `blocks`. Key IDs are assigned in order of first appearance, so rebuilding from
    /// the same rows gives the same IDs.
    pub(super) fn build<'t>(
        &'t mut self,
        pair_type: &PairType,
        lookup: &mut KeyLookup,
        blocks: &'t Loaded<'_>,
    ) -> JoinTable<'t> {
        let rows = blocks.decode_all(pair_type.row_type, &mut self.rows);
        let JoinIndex { keys, ids, rows_by_key } = &mut self.index;
        keys.clear();
        ids.clear();
        ids.reserve(rows.len());
        for batch in rows.chunks(BATCH_ROWS) {
            // Keys that have been unique for this many rows are probably a primary key.
            if keys.len() == ids.len() && ids.len() > rows.len() / 16 {
                keys.reserve(rows.len());
            }
            lookup.load(pair_type, batch).assign_ids(keys, ids);
        }
        if keys.len() < rows.len() {
            rows_by_key.sort(keys.len(), ids);
        }
        JoinTable { index: &self.index, rows }
    }
}

/// The right rows of a join, and their index.
pub(super) struct JoinTable<'t> {
    index: &'t JoinIndex,
    pub(super) rows: Rows<'t>,
}

impl JoinTable<'_> {
    /// A cleared flag for each key, or an empty slice if `join` does not need flags.
    pub(super) fn create_match_flags(&self, join: &JoinType) -> MatchFlags {
        let key_count = if join.right.mode == EmitMode::Never { 0 } else { self.index.keys.len() };
        (0..key_count).map(|_| AtomicBool::new(false)).collect()
    }
}

/// One thread's state for probing.
pub(super) struct Prober {
    pub(super) lookup: KeyLookup,
    pub(super) output: JoinOutput,
}

impl Prober {
    pub(super) fn new(join: JoinType) -> Self {
        Self { lookup: KeyLookup::default(), output: JoinOutput::new(join) }
    }

    /// Joins one batch of left rows.
    pub(super) fn probe(
        &mut self,
        table: &JoinTable<'_>,
        match_flags: &[AtomicBool],
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (output, sides) = (&mut self.output, (rows, table.rows));
        let JoinType { left, right, emits_pairs, .. } = output.join;
        let matches = self.lookup.load(left.pair_type, rows).find(&table.index.keys);
        if right.mode != EmitMode::Never {
            // Reading a flag before setting it keeps threads from contending for a hot key's cache line.
            let flags = matches.found().map(|found| &match_flags[found.id]);
            flags.filter(|flag| !flag.load(Relaxed)).for_each(|flag| flag.store(true, Relaxed));
        }
        match left.mode {
            EmitMode::Matched => output.emit_left(rows, matches.found().map(|it| it.row), sink)?,
            EmitMode::Unmatched if matches.missing().len() > 0 => {
                output.emit_left(rows, matches.missing(), sink)?;
            }
            _ if !emits_pairs => sink(Rows::empty())?,
            _ => {}
        }
        if !emits_pairs {
            return Ok(());
        }
        if table.index.keys.len() == table.rows.len() {
            output.left_indices.extend(matches.found().map(|found| found.row as u32));
            output.right_indices.extend(matches.found().map(|found| found.id as u32));
        } else {
            for found in matches.found() {
                let right_indices = table.index.rows_by_key.bucket(found.id).iter().copied();
                output.push_pairs(sides, found.row, right_indices, sink)?;
            }
        }
        output.flush_pairs(sides, sink)
    }

    /// Emits the right side's single-side rows (see `EmitMode`). Every left row must have been probed.
    pub(super) fn finish(
        &mut self,
        table: &JoinTable<'_>,
        match_flags: &[AtomicBool],
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let mode = self.output.join.right.mode;
        if mode == EmitMode::Never {
            return Ok(());
        }
        let is_emitted =
            |&row: &usize| mode.emits(match_flags[table.index.ids[row] as usize].load(Relaxed));
        self.output.emit_right(table.rows, (0..table.rows.len()).filter(is_emitted), sink)
    }
}
