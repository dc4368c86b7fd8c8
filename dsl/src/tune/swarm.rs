//! Particle swarm search. Its only state is the list of trials, so runs may overlap, crash or end in any
//! order.

use serde::{Deserialize, Serialize};
use sortless_core::Config;

use super::Goal;
use super::settings::{Point, Settings};
use crate::Metrics;

/// A small swarm gives more generations from few runs.
const PARTICLES: usize = 3;
/// The inertia weight, and the acceleration coefficient towards the best points. These are the standard
/// constriction values.
const INERTIA: f64 = 0.73;
const PULL: f64 = 1.5;
/// The maximum initial velocity, as a fraction of each dimension's range.
const FIRST_STEP: f64 = 0.35;
const MAX_TRIALS: usize = 30;
/// The search stops once this many consecutive trials have not reduced the cost by 5%.
const MAX_STALLED_TRIALS: usize = 12;
const GAIN: f64 = 0.95;
/// A candidate that takes this many times as long as the baseline scores worse than it, whatever its memory.
const TOO_SLOW: f64 = 1.5;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) start: Settings,
    trials: Vec<Trial>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Trial {
    id: u64,
    /// `None` for a baseline run, which uses the initial settings.
    particle: Option<usize>,
    settings: Settings,
    point: Point,
    velocity: Point,
    /// `None` while the trial runs, and permanently if its process was killed.
    outcome: Option<Outcome>,
}

/// The combined measurements of all the actions of a run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) seconds: f64,
    pub(super) failed: bool,
    pub(super) input_bytes: u64,
    /// The maximum over the actions of peak block bytes in memory plus on disk.
    pub(super) block_bytes: u64,
    pub(super) task_bytes: u64,
}

impl Outcome {
    pub(super) fn add(&mut self, action: &Metrics) {
        self.input_bytes += action.input_bytes();
        self.block_bytes = self.block_bytes.max(action.peak_memory_bytes + action.peak_disk_bytes);
        self.task_bytes = self.task_bytes.max(action.plan.task_bytes as u64);
    }

    fn seconds_per_byte(self) -> f64 {
        self.seconds / self.input_bytes.max(1) as f64
    }
}

impl History {
    pub(super) fn new(start: Settings) -> Self {
        Self { start, trials: Vec::new() }
    }

    /// The outcome of the first successful run with the initial settings.
    fn baseline(&self) -> Option<Outcome> {
        self.trials
            .iter()
            .filter(|trial| trial.particle.is_none())
            .find_map(|trial| trial.outcome.filter(|outcome| !outcome.failed))
    }

    /// The minimum budget that cannot fail a run: at least `asked`, and enough for the tasks' declared
    /// memory. Returns `usize::MAX` if the disk lacks space for what a smaller budget would spill.
    pub(super) fn min_memory(&self, asked: usize, config: &Config) -> usize {
        let outcomes = self.trials.iter().filter_map(|trial| trial.outcome);
        let (blocks, declared) = outcomes.fold((0, 0), |max, outcome| {
            (outcome.block_bytes.max(max.0), outcome.task_bytes.max(max.1))
        });
        let has_room = |directory| {
            let free = tempfile::tempfile_in(directory)
                .ok()
                .and_then(|file| rustix::fs::fstatvfs(file).ok());
            free.is_some_and(|free| {
                free.f_bavail.saturating_mul(free.f_frsize) / 4
                    > blocks.max(self.baseline().map_or(0, |it| it.input_bytes))
            })
        };
        if config.temp_dirs.iter().all(has_room) {
            asked.max((declared as usize).saturating_mul(3))
        } else {
            usize::MAX
        }
    }

    /// The settings for the next run, and the id of its trial unless the search is over.
    pub(super) fn next(
        &mut self,
        goal: Goal,
        least_memory_bytes: usize,
    ) -> (Settings, Option<u64>) {
        let (start, id) = (self.start, fastrand::u64(..1 << 53));
        let Some(baseline) = self.baseline() else {
            // Bound the number of failed or killed trials in the history.
            self.trials.drain(..self.trials.len().saturating_sub(MAX_TRIALS));
            self.trials.push(Trial {
                id,
                particle: None,
                settings: start,
                point: start.point(),
                velocity: Point::default(),
                outcome: None,
            });
            return (start, Some(id));
        };

        let cost = |trial: &Trial| self.cost(trial, goal, baseline);
        let allowed = self.trials.iter().filter(|trial| {
            trial.settings.memory_bytes >= least_memory_bytes.min(start.memory_bytes)
        });
        let best_of = |particle: Option<usize>| {
            let own = allowed.clone().filter(|trial| {
                particle.is_none() || trial.particle.is_none() || trial.particle == particle
            });
            *own.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("the baseline is one")
        };
        let (best, tried) =
            (best_of(None), self.trials.iter().filter(|trial| trial.particle.is_some()).count());
        let earlier = self.trials[..self.trials.len().saturating_sub(MAX_STALLED_TRIALS)]
            .iter()
            .map(cost)
            .fold(f64::INFINITY, f64::min);
        if tried + 1 >= MAX_TRIALS || cost(&best) > GAIN * earlier {
            return (best.settings, None);
        }

        let (particle, [least, max]) = (Some(tried % PARTICLES), start.bounds(least_memory_bytes));
        let mut random = fastrand::Rng::with_seed(tried as u64);
        let last = self.trials.iter().rfind(|trial| trial.particle == particle);
        let targets = [best_of(particle).point, best.point];
        let mut velocity: Point = std::array::from_fn(|index| match last {
            Some(last) => targets.iter().fold(INERTIA * last.velocity[index], |speed, target| {
                speed + PULL * random.f64() * (target[index] - last.point[index])
            }),
            // The first particle changes nothing but the memory.
            None if tried == 0 => 0.0,
            None => FIRST_STEP * (2.0 * random.f64() - 1.0) * (max[index] - least[index]),
        });
        let mut point = last.map_or(start.point(), |last| last.point);
        if last.is_none() && goal == Goal::MemoryTime {
            // Memory has the widest range, so the particles start at 2, 1/2 and 1/8 times the baseline's
            // peak block bytes.
            (point[0], velocity[0]) =
                ((baseline.block_bytes.max(1) as f64).log2() + 2.0 - 2.0 * tried as f64, -1.0);
        }
        for index in 0..point.len() {
            let moved = (point[index] + velocity[index]).clamp(least[index], max[index]);
            (velocity[index], point[index]) = (
                if moved == point[index] + velocity[index] {
                    velocity[index]
                } else {
                    -velocity[index] / 2.0
                },
                moved,
            );
        }
        let settings = start.at(point);
        self.trials.push(Trial { id, particle, settings, point, velocity, outcome: None });
        (settings, Some(id))
    }

    /// The cost of `trial`, as a multiple of the baseline's cost.
    fn cost(&self, trial: &Trial, goal: Goal, baseline: Outcome) -> f64 {
        let Some(outcome) = trial.outcome.filter(|outcome| !outcome.failed) else {
            return f64::INFINITY;
        };
        let time = outcome.seconds_per_byte() / baseline.seconds_per_byte().max(f64::MIN_POSITIVE);
        match goal {
            Goal::MemoryTime if time < TOO_SLOW => {
                time * trial.settings.memory_bytes as f64 / self.start.memory_bytes as f64
            }
            _ => time,
        }
    }

    /// Records the outcome of the trial `id`.
    pub(super) fn record(&mut self, id: u64, outcome: Outcome) {
        self.trials
            .iter_mut()
            .filter(|trial| trial.id == id)
            .for_each(|trial| trial.outcome = Some(outcome));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// Runs the search on a job whose time in seconds is `model(settings)`. Returns the final settings
    /// and the number of runs.
    fn settle(goal: Goal, model: impl Fn(Settings) -> f64) -> (Settings, usize) {
        let config = Config { memory_bytes: Some(8192 * MIB), threads: 8, ..Config::default() };
        let mut history = History::new(Settings::of(&config).unwrap());
        for runs in 0..=MAX_TRIALS {
            let (settings, trial) = history.next(goal, 64 * MIB);
            assert!(
                (64 * MIB..=8192 * MIB).contains(&settings.memory_bytes)
                    && settings.point()[1] <= 3.0
            );
            let Some(id) = trial else { return (settings, runs) };
            history.record(
                id,
                Outcome { seconds: model(settings), block_bytes: 300 << 20, ..Outcome::default() },
            );
        }
        panic!("it did not stop");
    }

    #[test]
    fn memory_falls_until_the_job_is_half_again_as_slow() {
        let (settings, _) =
            settle(
                Goal::MemoryTime,
                |settings| if settings.memory_bytes < 400 * MIB { 1.6 } else { 1.0 },
            );
        assert!((400 * MIB..700 * MIB).contains(&settings.memory_bytes), "{settings}");
    }

    #[test]
    fn time_falls_where_a_setting_matters() {
        let model = |settings: Settings| 1.0 + (settings.point()[4] - 21.0).abs();
        assert!(model(settle(Goal::Time, model).0) <= 2.0);
    }

    #[test]
    fn a_job_that_nothing_helps_soon_keeps_its_settings() {
        let (settings, runs) = settle(Goal::Time, |_| 1.0);
        assert_eq!((settings.memory_bytes, runs), (8192 * MIB, MAX_STALLED_TRIALS + 1));
    }
}
