//! Each reader and writer, and jobs that start from files.

use std::path::Path;

use anyhow::{Result, bail};
use sortless::jiff::civil::Date;
use sortless::{Context, Dataset, Record};

use crate::shapes::{self, Integer};
use crate::{Case, count_and_sum};

#[derive(Record)]
struct Sale {
    id: u64,
    shop: u32,
    price: f64,
    day: Date,
    item: String,
    note: Option<String>,
}

#[derive(Record)]
struct Few {
    shop: u32,
    price: f64,
}

#[derive(Record)]
struct Pair {
    k: u64,
    v: u64,
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

fn read<T: Record>(cx: &Context, path: &Path) -> Dataset<'static, T> {
    match extension(path) {
        "jsonl" => cx.json_lines(path),
        "parquet" => cx.parquet(path),
        "sortless" => cx.load(path),
        _ => cx.csv(path),
    }
}

fn write(sales: Dataset<'_, Sale>, path: &Path) -> sortless::Result<()> {
    match extension(path) {
        "jsonl" => sales.write_json_lines(path),
        "parquet" => sales.write_parquet(path),
        "sortless" => sales.save(path),
        _ => sales.write_csv(path),
    }
}

fn use_all(sale: SaleRef<'_>) -> u64 {
    let text = sale.item.len() + sale.note.map_or(0, str::len);
    sale.id + u64::from(sale.shop) + sale.price as u64 + sale.day.day() as u64 + text as u64
}

pub(crate) fn run(cx: &Context, case: &Case) -> Result<()> {
    let (Some(first), Some(last)) = (case.paths.first(), case.paths.last()) else {
        bail!("a job on files needs a path")
    };
    let pairs = |path| read::<Pair>(cx, path).map(|pair| (pair.k, pair.v));
    match case.job.as_str() {
        "read" => case.time(|| count_and_sum(read::<Sale>(cx, first).map(use_all))),
        "pick" => case.time(|| {
            count_and_sum(read::<Few>(cx, first).map(|few| u64::from(few.shop) + few.price as u64))
        }),
        "write" => {
            let sales = case.load::<Sale>(cx, 0)?;
            case.time(|| {
                _ = std::fs::remove_file(last);
                write(cx.slice(&sales), last)?;
                Ok((0, 0))
            })
        }
        job => case.time(|| shapes::digest::<Integer>(job, pairs(first), pairs(last))),
    }
}
