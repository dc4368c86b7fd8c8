//! Queries of the TPC-H benchmark, over CSV files. Each names only the columns that it needs.

mod generate;
mod q1;
mod q13;
mod q18;
mod q3;
mod q4;
mod q5;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use sortless::{Context, Dataset, Record};

use crate::Stdout;

/// Run a TPC-H query: 1, 3, 4, 5, 13 or 18
#[derive(clap::Args)]
pub(crate) struct Tpch {
    /// The query's number
    query: u8,
    /// Where lineitem.csv and the other tables are [default: generate small ones]
    directory: Option<PathBuf>,
}

impl Tpch {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let query = match self.query {
            1 => q1::pricing_summary,
            3 => q3::shipping_priority,
            4 => q4::order_priority,
            5 => q5::local_supplier_volume,
            13 => q13::customer_distribution,
            18 => q18::large_volume_customers,
            other => bail!("there is no query {other} here; try 1, 3, 4, 5, 13 or 18"),
        };
        let mut generated = None;
        let mut generate =
            || Ok(generated.insert(generate::small_tables()?).path().display().to_string());
        let directory =
            self.directory.map_or_else(|| cx.once(&mut generate).map(PathBuf::from), Ok)?;
        Ok(query(Tables { cx, directory: &directory }, stdout)?)
    }
}

#[derive(Clone, Copy)]
struct Tables<'t> {
    cx: &'t Context,
    directory: &'t Path,
}

impl Tables<'_> {
    fn read<T: Record>(self, table: &str) -> Dataset<'static, T> {
        self.cx.csv(self.directory.join(table).with_extension("csv"))
    }
}
