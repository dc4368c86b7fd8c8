//! Whole jobs, through the public API. One program, as each test program is linked on its own.

mod advice;
#[cfg(feature = "testing")]
mod checker;
mod claims;
mod csv;
mod csv_as_saved;
mod failures;
mod files;
mod formats;
mod keys_and_joins;
mod limits_and_order;
mod metrics;
mod model;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_pages;
mod paths;
mod pipeline;
mod records;
mod retries;
mod reuse;
mod settings;
mod sharing;
mod spill;
mod tuner;
