//! Tunes a recurring job's settings across its ordinary runs.

mod history;
mod settings;
mod swarm;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{Context, ContextBuilder, Error, Metrics};
use settings::Settings;
use swarm::{History, Outcome};

/// A trial's ID, and the outcome accumulated from its actions.
type Trial = (u64, Arc<Mutex<Outcome>>);

/// What a [`Tuner`] minimizes, per byte of input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// The memory budget times the run's time, which is what a shared machine charges.
    #[default]
    MemoryTime,
    /// The run's time.
    Time,
}

/// Searches a recurring job's settings with a particle swarm, one candidate for each ordinary run.
///
/// The first run uses the builder's settings, and no later run uses more memory or threads. The search
/// stops within 30 runs, and every later run uses the best settings found.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// let tuner = sortless::Tuner::new(directory.path().join("nightly"));
/// let keys = tuner.run(sortless::Context::builder(), |cx| cx.range(0..1000).map(|n| n % 7).distinct().count())?;
/// assert_eq!(keys, 7);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tuner {
    directory: PathBuf,
    goal: Goal,
    least_memory_bytes: usize,
    on_note: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Tuner {
    /// A tuner with its history in `directory`, which it creates. Give each job a directory of its own.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            goal: Goal::default(),
            least_memory_bytes: 32 << 20,
            on_note: Arc::new(|_| ()),
        }
    }

    /// Sets what to minimize. Changing the goal keeps the existing measurements.
    pub fn goal(self, goal: Goal) -> Self {
        Self { goal, ..self }
    }

    /// The smallest budget to try, 32 MiB by default.
    pub fn least_memory_bytes(self, bytes: usize) -> Self {
        Self { least_memory_bytes: bytes, ..self }
    }

    /// Calls `observer` with a line that says which settings a run has, or why it is not tuned.
    pub fn on_note(self, observer: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_note: Arc::new(observer), ..self }
    }

    /// Runs `job` once, on a context with the next settings, and records the outcome. If the history
    /// cannot be read or written, the job runs with the builder's settings.
    ///
    /// # Errors
    /// Those of `job`, and of [`ContextBuilder::build`].
    pub fn run<R, E: From<Error>>(
        &self,
        builder: ContextBuilder,
        job: impl FnOnce(&Context) -> Result<R, E>,
    ) -> Result<R, E> {
        let (cx, trial) = self.begin(builder)?;
        let (began, result) = (Instant::now(), job(&cx));
        if let Some((number, seen)) = trial {
            let outcome = Outcome {
                seconds: began.elapsed().as_secs_f64(),
                failed: result.is_err(),
                ..*seen.lock()
            };
            if let Err(error) = history::update(&self.directory, |history| {
                history.iter_mut().for_each(|history| history.record(number, outcome))
            }) {
                (self.on_note)(&format!("this run was not recorded: {error}"));
            }
        }
        result
    }

    fn begin(&self, mut builder: ContextBuilder) -> crate::Result<(Context, Option<Trial>)> {
        if builder.connect_backend.is_some() {
            let problem =
                "the tuner cannot run on Spark: it tunes the threads and the budget of one process";
            return Err(crate::ErrorKind::Invalid(problem.into()).into());
        }
        let (start, own) = (Settings::of(&builder.config)?, builder.config.clone());
        let next = history::update(&self.directory, |stored| {
            let history = match stored {
                Some(history) if history.start == start => history,
                _ => stored.insert(History::new(start)),
            };
            let least_memory_bytes = history.min_memory(self.least_memory_bytes, &own);
            history.next(self.goal, least_memory_bytes)
        });
        let (settings, trial) = match next {
            Ok(next) => next,
            Err(error) => {
                (self.on_note)(&format!("this run is not tuned: {error}"));
                return Ok((builder.build()?, None));
            }
        };
        (self.on_note)(&format!(
            "{} {settings}",
            if trial.is_some() { "trying" } else { "settled on" }
        ));

        let seen = Arc::new(Mutex::new(Outcome::default()));
        if let Some(seen) = trial.map(|_| Arc::clone(&seen)) {
            builder = builder.on_metrics(move |metrics: &Metrics| seen.lock().add(metrics));
        }
        if settings != start {
            builder.config = settings.apply(own)?;
        }
        Ok((builder.build()?, trial.map(|trial| (trial, seen))))
    }
}

impl std::fmt::Debug for Tuner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tuner")
            .field("folder", &self.directory)
            .field("goal", &self.goal)
            .finish_non_exhaustive()
    }
}
