//! Chooses the strategy of a hash join adaptively, from the sizes observed at run time.
//!
//! Sides that are already co-partitioned are joined without a shuffle. Otherwise a prefix of each is
//! buffered, and a side that ends within the broadcast size limit is broadcast. If neither does, both sides
//! are partitioned, and the one with the smaller estimated size is the build side.

use super::broadcast::join_broadcast;
use super::kind::{JoinSide, JoinType};
use super::partitioned::{join_in_place, join_partitioned};
use super::table::JoinTableStorage;
use crate::Result;
use crate::exec::{BufferedPrefix, Pipeline, PipelineBuilder, PipelineCallback};
use crate::shuffle::{Keyed, Side, Strategy, hash_partitions};

/// Calls `callback` with the join of `left` and `right`.
///
/// # Errors
/// If either side or `callback` fails.
pub fn join_by_hash(
    keyed @ Keyed { job, report, .. }: Keyed<'_>,
    join: JoinType,
    left: &PipelineBuilder<'_>,
    right: &PipelineBuilder<'_>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let flipped = Keyed { report: &|strategy| report(strategy.flipped()), ..keyed };
    let budget = job.budget();
    let prefix_bytes = budget.broadcast_bytes().min(budget.shared_bytes());
    let take_if_small = |input: &mut BufferedPrefix<'_>, side: JoinSide| {
        input.take_if(|bytes, row_count| {
            bytes <= budget.broadcast_bytes()
                && JoinTableStorage::estimate_bytes(side.pair_type, bytes, row_count)
                    <= budget.shared_bytes()
        })
    };
    left(&mut |left| {
        right(&mut |right| {
            let left_is_smaller = left.properties().is_smaller(right.properties());
            if hash_partitions(left).is_some_and(|count| hash_partitions(right) == Some(count)) {
                return match left_is_smaller {
                    true => join_in_place(flipped, join.flipped(), right, left, callback),
                    false => join_in_place(keyed, join, left, right, callback),
                };
            }
            let mut broadcast_left = |right: &dyn Pipeline, rows| {
                report(Strategy::SharedTable(Side::Left));
                join_broadcast(job, join.flipped(), right, &rows, callback)
            };
            // The side estimated to be smaller is buffered first: if it is broadcast, the other is never
            // buffered.
            let mut buffered_left = left_is_smaller
                .then(|| BufferedPrefix::new(job, left, prefix_bytes))
                .transpose()?;
            if let Some(rows) =
                buffered_left.as_mut().and_then(|left| take_if_small(left, join.left))
            {
                return broadcast_left(right, rows);
            }
            let mut right = BufferedPrefix::new(job, right, prefix_bytes)?;
            if let Some(rows) = take_if_small(&mut right, join.right) {
                report(Strategy::SharedTable(Side::Right));
                let left = buffered_left.as_ref().map_or(left, |left| left);
                return join_broadcast(job, join, left, &rows, callback);
            }
            let mut left =
                buffered_left.map_or_else(|| BufferedPrefix::new(job, left, prefix_bytes), Ok)?;
            match take_if_small(&mut left, join.left) {
                Some(rows) => broadcast_left(&right, rows),
                None if left.properties().is_smaller(right.properties()) => {
                    join_partitioned(flipped, join.flipped(), &right, &left, callback)
                }
                None => join_partitioned(keyed, join, &left, &right, callback),
            }
        })
    })
}
