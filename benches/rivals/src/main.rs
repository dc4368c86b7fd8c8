//! Rivals of `sortless-examples`, with its command line and its output.

mod by_hand;
mod on_renoir;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand, ValueEnum};

/// A key and a value.
type Pair = [u64; 2];

#[derive(Parser)]
struct Command {
    engine: Engine,
    #[command(subcommand)]
    job: Job,
    #[arg(long, global = true, default_value_t = 1)]
    threads: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    ByHand,
    Renoir,
}

#[derive(Subcommand)]
enum Job {
    Pairs {
        job: PairJob,
        files: Vec<PathBuf>,
        #[arg(long, default_value_t = 1)]
        repeat: usize,
    },
    Wordcount {
        #[arg(long)]
        top: usize,
        path: PathBuf,
    },
    Sort {
        path: PathBuf,
        #[arg(long)]
        output: PathBuf,
    },
    Dedup {
        path: PathBuf,
        #[arg(long)]
        output: PathBuf,
    },
    Pagerank {
        #[arg(long)]
        iterations: usize,
        #[arg(long)]
        top: usize,
        path: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum PairJob {
    Sum,
    Join,
    Top,
    TopPerKey,
    Sort,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Renoir's sources must borrow for `'static`.
fn load(path: &Path) -> Result<&'static [Pair]> {
    Ok(read(path)?
        .as_chunks::<16>()
        .0
        .iter()
        .map(|&row| bytemuck::cast(row))
        .collect::<Vec<_>>()
        .leak())
}

fn main() -> Result<()> {
    let Command { engine, job, threads } = Command::parse();
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    match (engine, job) {
        (_, Job::Pairs { job, files, repeat }) => {
            let tables = files.iter().map(|path| load(path)).collect::<Result<Vec<_>>>()?;
            let mut row = Vec::new();
            for _ in 0..repeat {
                let start = Instant::now();
                row = match engine {
                    Engine::ByHand => by_hand::pairs(job, &tables),
                    Engine::Renoir => on_renoir::pairs(job, &tables, threads)?,
                };
                eprintln!("seconds {:.6}", start.elapsed().as_secs_f64());
            }
            println!("{}", row.iter().map(u64::to_string).collect::<Vec<_>>().join("\t"));
        }
        (_, Job::Wordcount { top, path }) => {
            let best = match engine {
                Engine::ByHand => by_hand::wordcount(str::from_utf8(&read(&path)?)?, top),
                Engine::Renoir => on_renoir::wordcount(&path, top, threads)?,
            };
            best.iter().for_each(|(word, count)| println!("{word}\t{count}"));
        }
        (Engine::ByHand, Job::Sort { path, output }) => by_hand::sort(&read(&path)?, &output)?,
        (Engine::ByHand, Job::Dedup { path, output }) => by_hand::dedup(&read(&path)?, &output)?,
        (Engine::ByHand, Job::Pagerank { iterations, top, path }) => {
            let best = by_hand::pagerank(str::from_utf8(&read(&path)?)?, iterations, top);
            best.iter().for_each(|(page, rank)| println!("{page}\t{rank}"));
        }
        (Engine::Renoir, _) => bail!("this job has no version on Renoir"),
    }
    Ok(())
}
