//! The actions, which run a job.

mod collect;
mod custom;
mod execute;
mod fold;
mod for_each;
mod write_lines;

pub use custom::Sink;
pub use write_lines::Line;
