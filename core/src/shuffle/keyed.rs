//! Code shared by the keyed operators: reusing an existing partitioning, and reporting the chosen strategy.

use std::fmt;

use super::HashShuffle;
use crate::Result;
use crate::exec::{
    CachedPartitions, Job, MaterializedRows, Partitioning, Pipeline, PipelineCallback,
};
use crate::key::PairType;

/// The execution context of a keyed operator.
#[derive(Clone, Copy)]
pub struct Keyed<'k> {
    /// The job.
    pub job: &'k Job,
    /// Whether a later operator can reuse the partitioning of this operator's output.
    pub keep_partitions: bool,
    /// Called with the strategy that the operator chooses.
    pub report: &'k dyn Fn(Strategy),
}

/// One input of a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The dataset that the method was called on.
    Left,
    /// The dataset that was passed as the argument.
    Right,
}

/// How a keyed operator brought the rows of each key together. It is chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// The inputs were already partitioned by key, so nothing was shuffled.
    InPlace,
    /// The sort-free (hash) shuffle.
    Shuffled,
    /// The sort-based shuffle.
    Sorted,
    /// A broadcast join: this side was small and became one shared hash table, so nothing was shuffled.
    SharedTable(Side),
    /// Only this side was shuffled, to match the other side's existing partitioning.
    ShuffledOnly(Side),
    /// This side of a join was shuffled after passing through a runtime filter built from the other side's
    /// keys.
    Filtered(Side),
}

impl Strategy {
    /// The strategy for two inputs, given whether each was already partitioned.
    #[doc(hidden)]
    pub fn of_sides(left_in_place: bool, right_in_place: bool) -> Self {
        match (left_in_place, right_in_place) {
            (true, true) => Self::InPlace,
            (true, false) => Self::ShuffledOnly(Side::Right),
            (false, true) => Self::ShuffledOnly(Side::Left),
            (false, false) => Self::Shuffled,
        }
    }

    /// The same strategy, with left and right swapped.
    #[doc(hidden)]
    pub fn flipped(mut self) -> Self {
        if let Self::SharedTable(side) | Self::ShuffledOnly(side) | Self::Filtered(side) = &mut self
        {
            *side = if *side == Side::Left { Side::Right } else { Side::Left };
        }
        self
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |side| if side == Side::Left { "left" } else { "right" };
        match *self {
            Self::InPlace => f.write_str("no shuffle, as its rows were already partitioned"),
            Self::Shuffled => f.write_str("the sort-free shuffle"),
            Self::Sorted => f.write_str("the sorted shuffle"),
            Self::SharedTable(side) => {
                write!(f, "no shuffle, and one table of its small {} side", name(side))
            }
            Self::ShuffledOnly(side) => write!(f, "a shuffle of its {} side alone", name(side)),
            Self::Filtered(side) => {
                write!(f, "a filter on its {} side before the shuffle", name(side))
            }
        }
    }
}

/// The partition count of `pipeline`, if it or its cached shuffle is already hash-partitioned.
pub(crate) fn hash_partitions(pipeline: &dyn Pipeline) -> Option<usize> {
    let shuffled = pipeline.kept().and_then(|kept| kept.shuffled.get());
    let properties = shuffled.map_or_else(|| pipeline.properties(), |kept| kept.properties());
    (properties.partitioning == Partitioning::ByHash).then_some(properties.tasks)
}

/// Calls `callback` with the rows of `pipeline` hash-partitioned, into `count` partitions if that is given.
/// The first shuffle of cached rows is cached too, and reused by later calls with a matching `count`.
pub(crate) fn with_partitions(
    job: &Job,
    pair_type: &'static PairType,
    pipeline: &dyn Pipeline,
    count: Option<usize>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let fits = |properties: crate::exec::PlanProperties| {
        properties.partitioning == Partitioning::ByHash
            && count.is_none_or(|count| count == properties.tasks)
    };
    let cache = pipeline.kept().map(|kept| &kept.shuffled);
    if let Some(shuffled) =
        cache.and_then(|cache| cache.get()).filter(|kept| fits(kept.properties()))
    {
        return callback(&shuffled.pipeline(false));
    }
    if fits(pipeline.properties()) {
        return callback(pipeline);
    }
    let shuffle = match count {
        Some(count) => HashShuffle::with_partitions(job, pair_type, count),
        None => HashShuffle::new(job, pair_type, pipeline.properties().bytes),
    };
    let partitions = shuffle.run(pipeline)?;
    let Some(cache) = cache else {
        return callback(&MaterializedRows::pipeline(
            pair_type.row_type,
            partitions,
            Partitioning::ByHash,
        ));
    };
    match cache
        .set(CachedPartitions::new(pair_type.row_type, partitions, Partitioning::ByHash).into())
    {
        Ok(()) => callback(&cache.wait().pipeline(false)),
        Err(own) => callback(&own.pipeline(false)),
    }
}

/// Calls `callback` with the two pipelines co-partitioned, shuffling as little as possible.
pub(crate) fn with_same_partitions(
    Keyed { job, report, .. }: Keyed<'_>,
    (larger_type, larger): (&'static PairType, &dyn Pipeline),
    (smaller_type, smaller): (&'static PairType, &dyn Pipeline),
    callback: &mut dyn FnMut(&dyn Pipeline, &dyn Pipeline) -> Result<()>,
) -> Result<()> {
    let (of_larger, of_smaller) = (hash_partitions(larger), hash_partitions(smaller));
    // A cached side may be joined repeatedly, so prefer its existing partition count.
    let count = of_smaller
        .filter(|_| smaller.kept().is_some() && larger.kept().is_none())
        .or(of_larger)
        .or(of_smaller);
    with_partitions(job, larger_type, larger, count, &mut |larger| {
        let count = Some(larger.properties().tasks);
        report(Strategy::of_sides(of_larger == count, of_smaller == count));
        with_partitions(job, smaller_type, smaller, count, &mut |smaller| callback(larger, smaller))
    })
}
