//! Reduces one partition with any number of keys. When the hash table fills, its totals are repartitioned
//! with a new hash function, and each subpartition is reduced afterwards. If the table's reduction ratio is
//! below `MIN_ROWS_PER_KEY` at that point, the remaining rows bypass it.

use super::accumulators::{Aggregator, InputKind};
use super::hash_table::AggregateHashTable;
use crate::exec::{BatchProducer, BatchSink, Job, TaskResult};
use crate::key::PairType;
use crate::memory::BlockList;
use crate::metrics::Phase;
use crate::record::RowBuffer;
use crate::shuffle::{Repartitioner, SubpartitionScheme};

/// A table that overflows is bypassed unless it has reduced the row count by at least this factor.
const MIN_ROWS_PER_KEY: usize = 2;

/// One thread's reducer.
pub(super) struct Reducer<'j> {
    job: &'j Job,
    total_type: &'static PairType,
    table: AggregateHashTable<'j>,
}

impl<'j> Reducer<'j> {
    pub(super) fn new(job: &'j Job, aggregator: &'j dyn Aggregator) -> Self {
        Self {
            job,
            total_type: aggregator.total_type(),
            table: AggregateHashTable::new(job, aggregator),
        }
    }

    /// Emits the total of each key of `input` to `sink`.
    pub(super) fn reduce(
        &mut self,
        kind: InputKind,
        input: &mut BatchProducer<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let mut pending = self.run_pass(kind, input, sink)?;
        let (row_type, mut buffer) = (self.total_type.row_type, RowBuffer::default());
        while let Some(mut blocks) = pending.pop() {
            let input = &mut |add: &mut BatchSink<'_>| {
                std::mem::take(&mut blocks).consume(row_type, &mut buffer, add)
            };
            pending.extend(self.run_pass(InputKind::Totals, input, sink)?);
        }
        Ok(())
    }

    /// Emits the totals to `sink` if they fit in the table, and otherwise returns them in subpartitions.
    fn run_pass(
        &mut self,
        kind: InputKind,
        input: &mut BatchProducer<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult<Vec<BlockList>> {
        let _phase = Phase::Reduce.enter();
        let Self { job, total_type, table } = self;
        let mut overflow = None;
        let (mut input_row_count, mut is_bypassed) = (0, false);
        input(&mut |rows| {
            match !is_bypassed && !rows.is_empty() && table.is_full() {
                true if table.len() == 1 => table.check_total_size(job)?,
                true => {
                    let (repartitioner, scheme) = overflow.get_or_insert_with(|| {
                        let scheme = SubpartitionScheme::new(job, job.budget().fan(0), None);
                        (Repartitioner::new(job, total_type, &scheme), scheme)
                    });
                    is_bypassed =
                        std::mem::take(&mut input_row_count) < MIN_ROWS_PER_KEY * table.len();
                    table.drain(&mut |rows| repartitioner.push(scheme, rows))?;
                }
                false => {}
            }
            if let Some((repartitioner, scheme)) = overflow.as_mut().filter(|_| is_bypassed) {
                return table
                    .pass_through(kind, rows, &mut |rows| repartitioner.push(scheme, rows));
            }
            input_row_count += rows.len();
            table.update(kind, rows)?;
            job.check()
        })?;
        let Some((mut repartitioner, scheme)) = overflow else {
            return table.drain(sink).map(|()| Vec::new());
        };
        table.drain(&mut |rows| repartitioner.push(&scheme, rows))?;
        Ok(repartitioner.finish()?.into_iter().filter(|blocks| !blocks.is_empty()).collect())
    }
}
