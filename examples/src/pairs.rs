//! Jobs on pairs of numbers that are already in memory, for timing the engine alone.

use std::cmp::Reverse;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use sortless::{Context, Dataset};

use crate::Stdout;

type Pair = (u64, u64);

/// Time a job on files of little-endian (u64 key, u64 value) records
#[derive(clap::Args)]
pub(crate) struct Pairs {
    #[command(subcommand)]
    job: Job,
    /// Run it this many times, printing the seconds of each on standard error
    #[arg(long, global = true, value_name = "N", default_value_t = 1)]
    repeat: usize,
}

#[derive(clap::Subcommand)]
enum Job {
    /// The number of keys, and the largest sum of one key's values
    Sum { file: PathBuf },
    /// The number of joined rows, and the sum of both values over them
    Join { left: PathBuf, right: PathBuf },
    /// The number and the sum of the 100 largest values
    Top { file: PathBuf },
    /// The number and the sum of each key's 3 largest values
    TopPerKey { file: PathBuf },
    /// The number of rows, and the first, middle and last keys in order
    Sort { file: PathBuf },
}

impl Pairs {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let (Job::Sum { file }
        | Job::Join { left: file, .. }
        | Job::Top { file }
        | Job::TopPerKey { file }
        | Job::Sort { file }) = &self.job;
        let pairs = load(file)?;
        let others =
            if let Job::Join { right, .. } = &self.job { load(right)? } else { Vec::new() };
        let mut row = Vec::new();
        for _ in 0..self.repeat {
            let start = Instant::now();
            row = match self.job {
                Job::Sum { .. } => sum(cx.slice(&pairs))?,
                Job::Join { .. } => count_and_sum(
                    cx.slice(&pairs).join(cx.slice(&others)).map(|(_, (a, b))| a + b),
                )?,
                Job::Top { .. } => count_and_sum(
                    cx.slice(&pairs).order_by(|(_, value)| Reverse(value)).limit(100).values(),
                )?,
                Job::TopPerKey { .. } => count_and_sum(
                    cx.slice(&pairs).group_by_key().order_by(Reverse).limit(3).ungroup().values(),
                )?,
                Job::Sort { .. } => sort(cx.slice(&pairs))?,
            };
            eprintln!("seconds {:.6}", start.elapsed().as_secs_f64());
        }
        Ok(writeln!(stdout, "{}", row.iter().map(u64::to_string).collect::<Vec<_>>().join("\t"))?)
    }
}

fn sum(pairs: Dataset<'_, Pair>) -> Result<Vec<u64>> {
    let sums = pairs.sum_by_key().map(|(_, sum)| (1u64, sum));
    let (keys, largest) =
        sums.reduce(|all, one| *all = (all.0 + one.0, all.1.max(one.1)))?.unwrap_or_default();
    Ok(vec![keys, largest])
}

fn count_and_sum(values: Dataset<'_, u64>) -> Result<Vec<u64>> {
    Ok(values.map(|value| [1, value]).sum()?.into())
}

fn sort(pairs: Dataset<'_, Pair>) -> Result<Vec<u64>> {
    let sorted = pairs.order_by(|(key, _)| key).collect()?;
    let keys = [sorted.first(), sorted.get(sorted.len() / 2), sorted.last()].into_iter().flatten();
    Ok([sorted.len() as u64].into_iter().chain(keys.map(|&(key, _)| key)).collect())
}

fn load(path: &Path) -> Result<Vec<Pair>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (records, rest) = bytes.as_chunks::<16>();
    ensure!(rest.is_empty(), "{} ends {} bytes into a 16-byte record", path.display(), rest.len());
    Ok(records
        .iter()
        .map(|&record| u128::from_le_bytes(record))
        .map(|bits| (bits as u64, (bits >> 64) as u64))
        .collect())
}
