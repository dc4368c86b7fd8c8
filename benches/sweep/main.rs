//! Runs one case of the wide comparison on sortless. `compare/sweep.py` makes the inputs, calls this,
//! and gives the peers the same work.

mod files;
mod operators;
mod shapes;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::Parser;
use sortless::{Context, Dataset, Record};

/// A number of rows, and a sum over them.
type Digest = (u64, u64);

#[derive(Parser)]
struct Case {
    /// `operator`, `files`, or a type of row
    family: String,
    job: String,
    /// Parquet tables to load first, or what a job on files reads and writes
    paths: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    repeat: usize,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    #[arg(long)]
    memory_mib: Option<usize>,
}

impl Case {
    /// Prints the seconds of each run on standard error, and then the digest.
    fn time(&self, job: impl Fn() -> Result<Digest>) -> Result<()> {
        let mut digest = (0, 0);
        for _ in 0..self.repeat {
            let start = Instant::now();
            digest = job()?;
            eprintln!("seconds {:.7}", start.elapsed().as_secs_f64());
        }
        println!("{}\t{}", digest.0, digest.1);
        Ok(())
    }

    /// The rows of an input, if the case has so many.
    fn load<T: Record>(&self, cx: &Context, input: usize) -> sortless::Result<Vec<T>> {
        self.paths.get(input).map_or(Ok(Vec::new()), |path| cx.parquet(path).collect())
    }
}

fn count_and_sum(values: Dataset<'_, u64>) -> Result<Digest> {
    Ok(values.map(|value| (1, value)).sum()?)
}

/// A digest that depends on the order.
fn every_thousandth(values: &[u64]) -> Digest {
    (values.len() as u64, values.iter().step_by(1000).sum())
}

fn main() -> Result<()> {
    let case = Case::parse();
    let builder = Context::builder().threads(case.threads);
    let cx = case
        .memory_mib
        .iter()
        .fold(builder, |builder, mib| builder.memory_bytes(mib << 20))
        .build()?;
    match case.family.as_str() {
        "operator" => operators::run(&cx, &case),
        "files" => files::run(&cx, &case),
        "integer" => shapes::run::<shapes::Integer>(&cx, &case),
        "text" => shapes::run::<shapes::Text>(&cx, &case),
        "tuple" => shapes::run::<shapes::Tuple>(&cx, &case),
        "derived" => shapes::run::<shapes::Derived>(&cx, &case),
        "wide" => shapes::run::<shapes::Wide>(&cx, &case),
        other => bail!("there is no family {other:?}"),
    }
}
