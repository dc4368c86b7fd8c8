//! Thread-local metrics for the current task. Any code may update them; that is a no-op if metrics are off.
//!
//! The clock is read only when a task changes `Phase`, which happens per buffer and never per batch.

mod log;
mod summary;

pub(crate) use log::MetricsScope;
pub use log::{Log, Progress, StageLog, Task};
pub use summary::Summary;

use std::cell::RefCell;
use std::ops::AddAssign;
use std::time::Instant;

use serde::{Serialize, Serializer};
use smallvec::SmallVec;

/// A category of work, for time accounting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Parsing, formatting, combining, row-wise closures, and any other work that has no phase of its own.
    #[default]
    Map,
    /// Reading and decompressing text files.
    Read,
    /// Copying rows to their partitions.
    Partition,
    /// Aggregating, grouping or joining a partition, including the closures that consume the output.
    Reduce,
    /// Sorting and merging runs, including the closures that consume the merged rows.
    Sort,
    /// Writing and reading spill files.
    Spill,
    /// Delivering rows to the action's single consumer, such as a file.
    Write,
    /// Waiting for another task, or for a throttle.
    Wait,
}

impl Phase {
    /// All phases.
    pub const ALL: [Self; 8] = [
        Self::Map,
        Self::Read,
        Self::Partition,
        Self::Reduce,
        Self::Sort,
        Self::Spill,
        Self::Write,
        Self::Wait,
    ];

    /// Attributes this thread's time to this phase until the guard is dropped.
    #[doc(hidden)]
    pub fn enter(self) -> impl Drop {
        struct Guard(Option<Phase>);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.map(|outer| with_reading(|reading| reading.switch_phase(outer)));
            }
        }
        Guard(with_reading(|reading| reading.switch_phase(self)))
    }
}

/// The seconds spent in each [`Phase`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phases([f64; Phase::ALL.len()]);

impl Phases {
    /// Each phase with its seconds.
    pub fn iter(&self) -> impl Iterator<Item = (Phase, f64)> + use<> {
        Phase::ALL.into_iter().zip(self.0)
    }

    /// The seconds spent in `phase`.
    pub fn seconds(&self, phase: Phase) -> f64 {
        self.0[phase as usize]
    }

    /// The total seconds over all phases.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }
}

impl AddAssign for Phases {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(seconds, more)| *seconds += more);
    }
}

impl Serialize for Phases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The row, byte and retry counts of a task or a stage.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counts {
            fn to_list(self) -> Vec<u64> {
                vec![$(self.$name),*]
            }

            fn from_list(list: &[u64]) -> Self {
                let mut numbers = list.iter().copied();
                Self { $($name: numbers.next().unwrap_or(0),)* }
            }
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counts! {
    /// The rows output by the stage's first operator.
    rows_in,
    /// The encoded size of `rows_in`. For variable-size rows, it is estimated from one row of each batch.
    bytes_in,
    /// The rows output by the stage's last operator.
    rows_out,
    /// The encoded size of `rows_out`, estimated in the same way.
    bytes_out,
    /// The bytes read from text files, after decompression.
    file_bytes,
    /// The part of `file_bytes` that came from unsplittable streams, which one thread reads at a time.
    unsplit_bytes,
    /// The bytes written to spill files, before compression.
    spilled_bytes,
    /// The part of `spilled_bytes` that was spilled because a partition was still too large.
    respilled_bytes,
    /// The failed attempts that were retried.
    retries,
}

/// A thread's metrics since its last task ended.
struct ThreadMetrics {
    phase: Phase,
    since: Instant,
    phases: Phases,
    counts: Counts,
    /// The row counts of each stage that the thread has run. A stage that needs no shuffle runs within the
    /// tasks of the previous stage.
    traffic: SmallVec<[(usize, Counts); 2]>,
}

impl ThreadMetrics {
    fn new(since: Instant) -> Self {
        let (phase, phases, counts, traffic) = Default::default();
        Self { phase, since, phases, counts, traffic }
    }

    /// Switches to `phase`, and returns the previous phase.
    fn switch_phase(&mut self, phase: Phase) -> Phase {
        let began = std::mem::replace(&mut self.since, Instant::now());
        self.phases.0[self.phase as usize] += (self.since - began).as_secs_f64();
        std::mem::replace(&mut self.phase, phase)
    }
}

thread_local!(static THREAD_METRICS: RefCell<Option<ThreadMetrics>> = const { RefCell::new(None) });

fn with_reading<R>(f: impl FnOnce(&mut ThreadMetrics) -> R) -> Option<R> {
    THREAD_METRICS.with_borrow_mut(|reading| reading.as_mut().map(f))
}

/// Updates the counts of this thread's current task.
pub fn count(add: impl FnOnce(&mut Counts)) {
    with_reading(|reading| add(&mut reading.counts));
}

/// Records rows that entered or left `stage` in this thread's current task.
pub(crate) fn record_stage_rows(stage: usize, traffic: Counts) {
    with_reading(|reading| reading.traffic.push((stage, traffic)));
}
