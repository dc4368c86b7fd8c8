//! Joins, group-bys and limit-n jobs as typed closures, on every core.
//!
//! A [`Context`] gives you a [`Dataset`], operators turn it into others, and an action runs the job.
//!
//! ```
//! use std::cmp::Reverse;
//!
//! let cx = sortless::Context::new()?;
//! let top = cx
//!     .items(["to be or not", "to be"].map(String::from))
//!     .emit(|line, out| out.extend(line.split(' ')))
//!     .count_by_value()
//!     .order_by_ref(|&(word, count)| (Reverse(count), word).into())
//!     .limit(2)
//!     .collect()?;
//! assert_eq!(top, [("be".to_owned(), 2), ("to".to_owned(), 2)]);
//! # Ok::<_, sortless::Error>(())
//! ```
//!
//! A dataset is named by an owned type, and closures see its borrowed form: a `Dataset<String>`
//! hands out `&str`. [`Record`] says which types can be rows, and [`Key`] which can be keys.
//!
//! | Feature | Adds |
//! |---|---|
//! | `bzip2`, `lz4`, `xz`, `zstd` | Files that are compressed with that codec |
//! | `parquet` | `Context::parquet`, `Context::try_parquet` and `Dataset::write_parquet` |
//! | `s3` | `s3://` paths for every reader and writer |
//! | `serde` | `Serde<T>`, which makes a row of any serde type |
//! | `spark` | `ContextBuilder::spark`, which runs the same program on a cluster |
//! | `testing` | `testing::Checker`, which finds a result that depends on the settings |
//!
//! None is on by default.
#![warn(missing_debug_implementations)]
// Only a distributed backend calls the code that scans for record boundaries and writes task attempts.
#![cfg_attr(not(feature = "spark"), allow(dead_code, unused_imports))]

// The derive macros refer to this crate as `sortless`.
extern crate self as sortless;

mod action;
mod backend;
mod context;
mod dataset;
mod file;
mod format;
mod lineage;
pub mod metrics;
mod op;
mod operator;
mod plan;
mod run;
mod settings;
mod source;
#[cfg(feature = "spark")]
mod spark;
mod storage;
#[cfg(feature = "testing")]
pub mod testing;
mod tune;

pub use action::{Line, Sink};
pub use context::Context;
pub use dataset::Dataset;
pub use file::{Output, Paths};
#[cfg(feature = "parquet")]
pub use format::Parquet;
pub use format::{BadRow, BadRowRef, Csv};
pub use jiff;
pub use metrics::Metrics;
pub use op::{Borrowed, Groups, Out};
pub use plan::Plan;
pub use settings::ContextBuilder;
pub use sortless_core::exec::{Cancel, Counter, Throttle};
pub use sortless_core::key::Key;
pub use sortless_core::record::{Copyable, List, ListIter, Max, Min, Record, Ref, Summable, View};
#[cfg(feature = "serde")]
pub use sortless_core::record::{Serde, SerdeRef};
pub use sortless_core::{Error, ErrorKind, Result, Shuffle, UserError};
pub use sortless_derive::{Copyable, Key, Record};
pub use source::Source;
#[cfg(feature = "spark")]
pub use spark::Spark;
pub use tune::{Goal, Tuner};

/// The structure of records, for writing a file format or a [`Record`] impl by hand.
pub mod record {
    pub use sortless_core::record::{
        Field, FieldReader, FieldWriter, Form, Malformed, Scalar, ScalarKind, Schema, Value,
        Variant,
    };
}

/// The Rust in the manual is compiled and run as tests.
#[cfg(all(doctest, feature = "s3", feature = "spark", feature = "testing"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/text-formats.md")]
    struct TextFormats;
    #[cfg(all(feature = "parquet", feature = "serde"))]
    #[doc = include_str!("../../docs/binary-formats.md")]
    struct BinaryFormats;
    #[doc = include_str!("../../docs/memory.md")]
    struct Memory;
    #[doc = include_str!("../../docs/metrics.md")]
    struct Metrics;
    #[doc = include_str!("../../docs/spark.md")]
    struct Spark;
}
