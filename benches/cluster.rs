//! Our side of `compare/run spark`: `cluster MASTER wordcount|join FILE.. --repeat N`. Start-up is not timed.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use sortless::{Context, Copyable, Result, Spark};

#[derive(Parser)]
struct Command {
    master: String,
    #[arg(value_parser = ["wordcount", "join"])]
    job: String,
    files: Vec<PathBuf>,
    #[arg(long)]
    repeat: usize,
}

#[derive(Clone, Copy, Copyable)]
struct Pair {
    k: u64,
    v: u64,
}

fn wordcount(cx: &Context, files: &[PathBuf]) -> Result<Vec<String>> {
    let counts = cx
        .lines(files)
        .emit(|line, out| out.extend(line.split_ascii_whitespace()))
        .count_by_value();
    let top = counts.order_by_ref(|&(word, count)| (Reverse(count), word).into()).limit(20);
    top.map(|(word, count)| format!("{word}\t{count}")).collect()
}

fn join(cx: &Context, files: &[PathBuf]) -> Result<Vec<String>> {
    let pairs = |side: usize| cx.csv::<Pair>(&files[side]).map(|pair| (pair.k, pair.v));
    let [rows, sum] = pairs(0).join(pairs(1)).map(|(_, (a, b))| [1, a + b]).sum()?;
    Ok(vec![format!("{rows}\t{sum}")])
}

fn main() -> Result<()> {
    let Command { master, job, files, repeat } = Command::parse();
    let spark =
        Spark::new(master).set("spark.ui.enabled", "false").set("spark.executor.memory", "4g");
    let (cx, mut rows) = (Context::builder().spark(spark).build()?, Vec::new());
    for _ in 0..repeat {
        let start = Instant::now();
        rows = if job == "join" { join(&cx, &files) } else { wordcount(&cx, &files) }?;
        eprintln!("seconds {:.6}", start.elapsed().as_secs_f64());
    }
    rows.iter().for_each(|row| println!("{row}"));
    Ok(())
}
