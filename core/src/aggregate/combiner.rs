//! Partial aggregation before the shuffle. It is bypassed while it does not reduce the row count enough.

use super::accumulators::{Aggregator, InputKind};
use super::hash_table::AggregateHashTable;
use crate::exec::{BatchSink, Job, TaskResult};
use crate::record::Rows;

/// Below this reduction ratio, the hash table costs more than it saves in the shuffle.
const MIN_ROWS_PER_KEY: usize = 3;
/// After a table fills below `MIN_ROWS_PER_KEY`, this many times its key count of rows bypass it. The factor
/// doubles after each consecutive such table.
const MIN_BYPASS_FACTOR: usize = 8;
/// Bounds how late a change in the distribution of keys is noticed.
const MAX_BYPASS_FACTOR: usize = 64;

/// One thread's combiner.
pub(super) struct Combiner<'a> {
    table: AggregateHashTable<'a>,
    max_keys: usize,
    mode: Mode,
    bypass_factor: usize,
}

enum Mode {
    Combining { input_row_count: usize },
    Bypassing { remaining_rows: usize },
}

impl<'a> Combiner<'a> {
    pub(super) fn new(job: &Job, aggregator: &'a dyn Aggregator) -> Self {
        Self {
            table: AggregateHashTable::new(job, aggregator),
            max_keys: job.budget().combiner_keys(),
            mode: Mode::Combining { input_row_count: 0 },
            bypass_factor: MIN_BYPASS_FACTOR,
        }
    }

    /// Consumes a batch of values, and may emit partial totals to `sink`.
    pub(super) fn push(&mut self, rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult {
        match &mut self.mode {
            Mode::Bypassing { remaining_rows } => {
                *remaining_rows = remaining_rows.saturating_sub(rows.len());
                if *remaining_rows == 0 {
                    self.mode = Mode::Combining { input_row_count: 0 };
                }
                self.table.pass_through(InputKind::Values, rows, sink)
            }
            Mode::Combining { input_row_count } => {
                *input_row_count += rows.len();
                self.table.update(InputKind::Values, rows)?;
                if self.table.len() < self.max_keys && !self.table.is_full() {
                    return Ok(());
                }
                if *input_row_count >= MIN_ROWS_PER_KEY * self.table.len() {
                    self.mode = Mode::Combining { input_row_count: 0 };
                    self.bypass_factor = MIN_BYPASS_FACTOR;
                } else {
                    self.mode =
                        Mode::Bypassing { remaining_rows: self.bypass_factor * self.table.len() };
                    self.bypass_factor = MAX_BYPASS_FACTOR.min(2 * self.bypass_factor);
                }
                self.drain(sink)
            }
        }
    }

    /// Emits the table's totals to `sink`, and clears the table.
    pub(super) fn drain(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        self.table.drain(sink)
    }
}

#[cfg(test)]
mod tests {
    use std::marker::PhantomData;

    use super::*;
    use crate::aggregate::{Sum, TypedAggregator};
    use crate::{Config, exec::Runtime};

    #[test]
    fn unique_keys_bypass_the_table_and_repeated_keys_return_to_it() {
        let config = Config { threads: 1, block_bytes: 100, ..Config::default() };
        let job = Job::new(Runtime::new(config).unwrap().into(), Default::default(), None);
        let sum = TypedAggregator::<u64, _>(Sum::<u64>(PhantomData), PhantomData);
        let mut combiner = Combiner::new(&job, &sum);
        let mut push_keys = |keys: &mut dyn Iterator<Item = u64>| {
            let (mut output_count, mut bypassed_count) = (0, 0);
            for key in keys {
                bypassed_count += usize::from(matches!(combiner.mode, Mode::Bypassing { .. }));
                let result = combiner.push(Rows::new::<(u64, u64)>(&[(key, 1)]), &mut |rows| {
                    output_count += rows.len();
                    Ok(())
                });
                result.unwrap();
            }
            (output_count, bypassed_count)
        };

        let (_, bypassed_count) = push_keys(&mut (0..50_000));
        assert!(bypassed_count > 48_000, "{bypassed_count} unique rows bypassed the table");
        let (output_count, _) = push_keys(&mut (0..50_000).map(|n| n % 10));
        assert!(output_count <= 6_500, "{output_count} repeated rows were not combined");
    }
}
