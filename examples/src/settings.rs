//! The options that every job takes.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use sortless::metrics::Report;
use sortless::{Context, ContextBuilder, Metrics, Shuffle, Spark, Tuner};

/// An action that ends sooner than this gets no progress bar.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Settings {
    /// How many threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// The memory budget, such as 256MiB [default: half of what the machine allows]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// A directory to spill to; give it again for more [default: the system's]
    #[arg(long, global = true, value_name = "FOLDER")]
    temp_dir: Vec<PathBuf>,
    /// Which shuffle joins and aggregations use
    #[arg(long, global = true, value_enum, default_value_t = ShuffleName::Auto)]
    shuffle: ShuffleName,
    /// Print each action's plan on standard error, and again with its figures and advice when it ends
    #[arg(long, global = true)]
    explain: bool,
    /// Write each action's metrics as JSON
    #[arg(long, global = true, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Write a report as one HTML page
    #[arg(long, global = true, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Tune the settings over repeated runs, for the least memory times time, with the history here
    #[arg(long, global = true, value_name = "FOLDER")]
    tune: Option<PathBuf>,
    /// Run on Spark, with `spark-submit` from PATH or SPARK_HOME; `--memory` is then for each task
    #[arg(long, global = true, value_name = "MASTER")]
    spark: Option<String>,
    /// Set one of Spark's properties; give it again for more
    #[arg(long, global = true, value_name = "NAME=VALUE", requires = "spark")]
    conf: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ShuffleName {
    /// Sort only where order is needed
    Auto,
    /// Always the classic sorted shuffle
    Sort,
}

impl Settings {
    /// Runs `job` on a context with these settings. Metrics are written even if it fails.
    pub(crate) fn run(&self, job: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
        let (mut builder, (send, actions)) = (self.builder()?, mpsc::channel::<Metrics>());
        if self.metrics.is_some() || self.report.is_some() {
            builder = builder.on_metrics(move |metrics| _ = send.send(metrics.clone()));
        }
        let outcome = match &self.tune {
            Some(directory) => {
                Tuner::new(directory).on_note(|note| eprintln!("tuner: {note}")).run(builder, job)
            }
            None => job(&builder.build()?),
        };
        outcome.and(self.write(&Vec::from_iter(actions.try_iter())))
    }

    fn write(&self, actions: &[Metrics]) -> Result<()> {
        let write = |path: &PathBuf, text: String| {
            std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        self.metrics.iter().try_for_each(|path| write(path, serde_json::to_string(actions)?))?;
        self.report.iter().try_for_each(|path| write(path, Report::new(actions).to_string()))
    }

    fn builder(&self) -> Result<ContextBuilder> {
        let mut builder = Context::builder().shuffle(match self.shuffle {
            ShuffleName::Auto => Shuffle::Auto,
            ShuffleName::Sort => Shuffle::Sort,
        });
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(memory) = self.memory {
            builder = builder.memory_bytes(memory.as_u64().try_into().unwrap_or(usize::MAX));
        }
        if !self.temp_dir.is_empty() {
            builder = builder.temp_dirs(&self.temp_dir);
        }
        if let Some(master) = &self.spark {
            builder = builder.spark(self.conf.iter().try_fold(
                Spark::new(master),
                |spark, setting| {
                    let (name, value) = setting
                        .split_once('=')
                        .with_context(|| format!("`--conf {setting}` has no `=`"))?;
                    anyhow::Ok(spark.set(name, value))
                },
            )?);
        }
        if io::stderr().is_terminal() {
            builder = with_progress_bar(builder)?;
        }
        if self.explain {
            builder = builder
                .on_plan(|plan| eprint!("{plan}"))
                .on_metrics(|metrics| eprint!("\n{metrics}\n"));
        }
        Ok(builder)
    }
}

/// The bar is cleared for an action's last stage if that may print its rows on the same terminal.
fn with_progress_bar(builder: ContextBuilder) -> Result<ContextBuilder> {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} tasks, {elapsed}")?;
    let (bar, shares_terminal) =
        (ProgressBar::no_length().with_style(style), io::stdout().is_terminal());
    let ended = bar.clone();
    let builder = builder.on_progress(move |progress| {
        if shares_terminal && progress.stage == progress.stages {
            bar.finish_and_clear();
        } else if progress.elapsed > PATIENCE {
            if bar.is_finished() {
                bar.reset();
            }
            bar.set_message(format!("stage {} of {}", progress.stage, progress.stages));
            bar.set_length(progress.tasks.unwrap_or(progress.tasks_done) as u64);
            bar.set_position(progress.tasks_done as u64);
        }
    });
    Ok(builder.on_metrics(move |_| ended.finish_and_clear()))
}
