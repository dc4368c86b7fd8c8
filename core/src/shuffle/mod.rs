//! Shuffles, which redistribute rows among partitions.
//!
//! | Shuffle | Partitions by | Sorts | Used for |
//! |---|---|---|---|
//! | `hash` | the hash of the key | nothing | joins and aggregations |
//! | `sorted` | the hash of the key | each map's output, then merges | the same, with `Shuffle::Sort` |
//! | `range` | key ranges from a sample | each range | `order_by` |
//! | `labelled` | a partition ID from the caller | nothing | `partition_by`, and the `range` shuffle |
//!
//! All of them route rows by partition ID alone. They write rows directly to an open block per partition.
//! With too many partitions for that, `hash` and `sorted` use the counting sort in `scatter`, and
//! `labelled` takes several passes.

mod custom;
mod external;
mod hash;
mod keyed;
mod merge;
mod range;
mod row_sort;
mod scatter;
mod sorted;
mod split;
mod top;

pub use custom::{Partitioner, chosen_partitions, partition, partition_by};
pub use hash::{HashShuffle, HashWriter};
pub use keyed::{Keyed, Side, Strategy};
pub(crate) use keyed::{hash_partitions, with_partitions, with_same_partitions};
pub use merge::merge_runs;
pub use range::{into_ranges, sample_keys, sort};
pub(crate) use row_sort::RowSorter;
pub(crate) use sorted::{SortedRuns, sort_into_runs};
pub(crate) use split::{
    Repartitioner, Subpartition, SubpartitionScheme, get_middle_key, split_to_fit,
};

/// While map tasks run, a reducer consumes its backlog only once the backlog is this many times the size of
/// the state that it must load first. More eager reducers are slower than a barrier, because they keep
/// reloading tables that have left the CPU cache.
pub(crate) const BACKLOG_PER_STATE: usize = 8;
