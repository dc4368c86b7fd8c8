//! Example jobs for sortless. Each is a few plain lines on the public API.

mod components;
mod dedup;
mod graph;
mod grep;
mod pagerank;
mod pairs;
mod settings;
mod sort;
mod tpch;
mod visits;
mod wordcount;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use sortless::Context;

use crate::settings::Settings;

/// Example jobs for sortless. Rows go to standard output, tab-separated.
#[derive(Parser)]
#[command(version)]
struct Command {
    #[command(subcommand)]
    job: Job,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Job {
    Wordcount(wordcount::Wordcount),
    Grep(grep::Grep),
    Sort(sort::Sort),
    Dedup(dedup::Dedup),
    Tpch(tpch::Tpch),
    Pagerank(pagerank::Pagerank),
    Components(components::Components),
    Visits(visits::Visits),
    Pairs(pairs::Pairs),
}

/// Where jobs print their rows.
type Stdout = BufWriter<io::Stdout>;

fn run(job: Job, cx: &Context) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    match job {
        Job::Wordcount(job) => job.run(cx, &mut out)?,
        Job::Grep(job) => job.run(cx, &mut out)?,
        Job::Sort(job) => job.run(cx)?,
        Job::Dedup(job) => job.run(cx)?,
        Job::Tpch(job) => job.run(cx, &mut out)?,
        Job::Pagerank(job) => job.run(cx, &mut out)?,
        Job::Components(job) => job.run(cx, &mut out)?,
        Job::Visits(job) => job.run(cx, &mut out)?,
        Job::Pairs(job) => job.run(cx, &mut out)?,
    }
    Ok(out.flush()?)
}

/// Whether a reader such as `head` has closed standard output, which is no failure.
fn reader_has_left(error: &anyhow::Error) -> bool {
    let cause =
        error.downcast_ref().or_else(|| error.downcast_ref::<sortless::Error>()?.downcast_ref());
    cause.is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    let command = Command::try_parse().unwrap_or_else(|usage| {
        let _ = usage.print();
        std::process::exit(usage.use_stderr().into())
    });
    match command.settings.run(|cx| run(command.job, cx)) {
        Err(error) if !reader_has_left(&error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
