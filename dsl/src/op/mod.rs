//! The operators, with one module for each family.

mod aggregate;
mod chain;
mod control;
mod emit;
mod filter;
mod flat_map;
mod group;
mod join;
mod key_by;
mod limit;
mod map;
mod order_by;
mod pairs;
mod partition_by;
mod reduce_by_key;
mod sample;
mod skip;
mod split_results;
mod transform;

pub(crate) use aggregate::{AggregateOperator, Projection};
pub(crate) use chain::ChainOperator;
pub use emit::Out;
pub(crate) use emit::OutBuffers;
pub use group::Groups;
pub(crate) use group::{CogroupOperator, GroupOperator};
pub(crate) use join::JoinOperator;
pub use key_by::Borrowed;
pub(crate) use limit::{LimitOperator, first_rows};
pub(crate) use order_by::SortOperator;
pub(crate) use partition_by::PartitionOperator;
pub(crate) use sample::{SampleMethod, SampleOperator};
pub(crate) use skip::SkipOperator;
pub(crate) use transform::{ClosureKind, TransformOperator};
