//! Joins of every kind, on either shuffle.

mod broadcast;
mod filter;
mod hashed;
mod joiner;
mod kind;
mod output;
mod partitioned;
mod skew;
mod sorted;
mod table;

pub use hashed::join_by_hash;
pub use kind::{
    Anti, EmitMode, FullOuter, Inner, JoinKind, JoinSide, JoinType, LeftOuter, RightOuter, Semi,
};
pub use sorted::join_by_sort;
