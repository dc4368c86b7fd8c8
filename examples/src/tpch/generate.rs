//! Small tables, so that the queries run with no input.

use std::fs::File;
use std::io::{BufWriter, Result, Write};

use tempfile::TempDir;
use tpchgen::csv::{CustomerCsv, LineItemCsv, NationCsv, OrderCsv, RegionCsv, SupplierCsv};
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, RegionGenerator,
    SupplierGenerator,
};
use tpchgen::text::TextPool;

/// About 60,000 line items.
const SCALE: f64 = 0.01;
/// Comments are cut from a text of this size. The standard's 300 MiB take longer than any query.
const TEXT_BYTES: i32 = 1 << 20;

/// A temporary directory with a CSV file for each table.
pub(super) fn small_tables() -> Result<TempDir> {
    let (directory, words) = (tempfile::tempdir()?, Distributions::static_default());
    let text = TextPool::new(TEXT_BYTES, words);
    macro_rules! table {
        ($name:literal, $csv:ident, $generator:ident $(, $part:expr)*) => {
            let mut file = BufWriter::new(File::create(directory.path().join($name))?);
            writeln!(file, "{}", $csv::header())?;
            for row in $generator::new_with_distributions_and_text_pool($($part,)* words, &text).iter() {
                writeln!(file, "{}", $csv::new(row))?;
            }
            file.flush()?;
        };
    }
    table!("region.csv", RegionCsv, RegionGenerator);
    table!("nation.csv", NationCsv, NationGenerator);
    table!("supplier.csv", SupplierCsv, SupplierGenerator, SCALE, 1, 1);
    table!("customer.csv", CustomerCsv, CustomerGenerator, SCALE, 1, 1);
    table!("orders.csv", OrderCsv, OrderGenerator, SCALE, 1, 1);
    table!("lineitem.csv", LineItemCsv, LineItemGenerator, SCALE, 1, 1);
    Ok(directory)
}
