//! The engine under [sortless](https://docs.rs/sortless). Depend on that crate, not on this one.
//!
//! Each module depends only on modules in the same row or above:
//!
//! | Module | Contents |
//! |---|---|
//! | [`record`], [`key`] | Row and key types, and their encoding, hashing and ordering |
//! | [`memory`], [`metrics`], [`exec`] | Blocks and their pool; task metrics; pipelines and the scheduler |
//! | [`shuffle`] | The hash, sort-based and range shuffles |
//! | [`aggregate`], [`group`], [`join`] | The keyed operators, on the hash or the sort-based shuffle |
//! | [`sample`] | Bernoulli sampling that is independent of the settings |

mod budget;
mod config;
mod error;

pub mod aggregate;
pub mod exec;
pub mod group;
pub mod join;
pub mod key;
pub mod memory;
pub mod metrics;
pub mod record;
pub mod sample;
pub mod shuffle;

pub use budget::Budget;
pub use config::{Config, MAX_PARTITIONS, Shuffle};
pub use error::{Error, ErrorKind, Result, UserError};
