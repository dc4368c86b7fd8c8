//! The source methods of `Context`.

mod custom;
mod items;
mod lines;
mod range;
mod slice;

pub(crate) use custom::CustomScan;
pub use custom::Source;
pub(crate) use range::RangeScan;
