//! The broadcast join: a small side is built into one hash table, which all threads probe with the other
//! side.

use sortless_kernels::{BATCH_ROWS, BloomFilter};

use super::filter::{FilterKey, RuntimeFilter};
use super::kind::{EmitMode, JoinType};
use super::table::{JoinTable, JoinTableStorage, MatchFlags, Prober};
use crate::Result;
use crate::exec::{
    BatchSink, Job, Pipeline, PipelineCallback, TaskResult, TwoPhase, TwoPhaseOperator,
};
use crate::key::KeyLookup;
use crate::memory::BlockList;
use crate::record::Rows;

pub(super) fn join_broadcast(
    job: &Job,
    join: JoinType,
    left: &dyn Pipeline,
    right: &BlockList,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let (right, right_type) = (right.load()?, join.right.pair_type);
    let mut storage = JoinTableStorage::new(right_type);
    let table = storage.build(right_type, &mut KeyLookup::default(), &right);
    // A filter is useless if unmatched left rows are output, and too costly for variable-length keys.
    let filter = (join.left.mode != EmitMode::Unmatched && right_type.has_fixed_key).then(|| {
        let (mut key, mut numbers) = (FilterKey::cheapest(right_type), Vec::new());
        table.rows.chunks(BATCH_ROWS).for_each(|rows| numbers.extend_from_slice(key.compute(rows)));
        BloomFilter::from_values(numbers.into_iter())
    });
    let match_flags = table.create_match_flags(&join);
    let broadcast = BroadcastJoin { join, table, match_flags, filter };
    callback(&TwoPhase::new(job, left, join.output_type, &broadcast))
}

struct BroadcastJoin<'t> {
    join: JoinType,
    table: JoinTable<'t>,
    match_flags: MatchFlags,
    filter: Option<BloomFilter>,
}

impl TwoPhaseOperator for BroadcastJoin<'_> {
    type State<'s>
        = (Prober, RuntimeFilter)
    where
        Self: 's;

    fn state(&self) -> Self::State<'_> {
        (Prober::new(self.join), RuntimeFilter::new(FilterKey::cheapest(self.join.left.pair_type)))
    }

    fn push<'s>(
        &'s self,
        (prober, runtime_filter): &mut Self::State<'s>,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let probe = &mut |rows: Rows<'_>| prober.probe(&self.table, &self.match_flags, rows, sink);
        match &self.filter {
            Some(filter) => runtime_filter.apply(filter, rows, probe),
            None => probe(rows),
        }
    }

    fn end_task<'s>(
        &'s self,
        (prober, runtime_filter): &mut Self::State<'s>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        runtime_filter.flush(&mut |rows| prober.probe(&self.table, &self.match_flags, rows, sink))
    }

    fn publish<'s>(&'s self, _: &mut Self::State<'s>) -> TaskResult {
        Ok(())
    }

    fn closing_tasks(&self) -> usize {
        usize::from(self.join.right.mode != EmitMode::Never)
    }

    fn close<'s>(
        &'s self,
        (prober, _): &mut Self::State<'s>,
        _: usize,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        prober.finish(&self.table, &self.match_flags, sink)
    }
}
