//! The settings of a runtime.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Budget, ErrorKind, Result};

/// The maximum number of partitions in one shuffle.
pub const MAX_PARTITIONS: usize = 1 << 16;
/// The maximum block size. Offsets in a staging buffer of several blocks must fit in 32 bits.
const MAX_BLOCK_BYTES: usize = 16 << 20;

/// Which shuffle joins and aggregations use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shuffle {
    /// Sort only where order is needed.
    #[default]
    Auto,
    /// The sort-based shuffle: sort each map task's output by partition and key, wait for all map tasks,
    /// and merge the runs.
    Sort,
}

/// The settings. `ContextBuilder` in the `sortless` crate documents each field.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Config {
    pub threads: usize,
    pub shuffle: Shuffle,
    pub slow_start: f64,
    pub partitions: Option<usize>,
    pub block_bytes: usize,
    pub split_bytes: usize,
    pub memory_bytes: Option<usize>,
    pub temp_dirs: Vec<PathBuf>,
    pub compress_spill: Option<bool>,
    pub retries: usize,
    /// Overrides the maximum row size, so that it does not shrink when the tuner lowers the budget.
    pub row_bytes: Option<usize>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            shuffle: Shuffle::Auto,
            slow_start: 0.0,
            partitions: None,
            block_bytes: 32 << 10,
            split_bytes: 512 << 10,
            memory_bytes: None,
            temp_dirs: vec![std::env::temp_dir()],
            compress_spill: None,
            retries: 0,
            row_bytes: None,
        }
    }
}

impl Config {
    fn validate(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.slow_start) {
            return Err(ErrorKind::Invalid(format!(
                "`slow_start` is {}, and must be from 0 to 1",
                self.slow_start
            ))
            .into());
        }
        let settings = [
            ("threads", self.threads, rayon::max_num_threads()),
            ("partitions", self.partitions.unwrap_or(1), MAX_PARTITIONS),
            ("block_bytes", self.block_bytes, MAX_BLOCK_BYTES),
            ("split_bytes", self.split_bytes, isize::MAX as usize),
            ("memory_bytes", self.memory_bytes.unwrap_or(1), usize::MAX),
            ("temp_dirs.len()", self.temp_dirs.len(), usize::MAX),
        ];
        match settings.into_iter().find(|(_, value, max)| !(1..=*max).contains(value)) {
            Some((name, value, max)) => {
                Err(ErrorKind::Invalid(format!("`{name}` is {value}, and must be from 1 to {max}"))
                    .into())
            }
            None => Ok(()),
        }
    }

    /// The memory budget that these settings give.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn budget(&self) -> Result<Budget> {
        self.validate()?;
        Ok(Budget::new(self.budget_bytes()?, self))
    }

    /// `memory_bytes` if it is set, and otherwise half of the machine's or the container's memory limit.
    fn budget_bytes(&self) -> Result<usize> {
        static ALLOWED: LazyLock<Option<u64>> = LazyLock::new(|| {
            let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
            system.refresh_memory();
            system.refresh_processes_specifics(
                ProcessesToUpdate::Some(&[pid]),
                false,
                ProcessRefreshKind::nothing().without_tasks(),
            );
            let container = system.process(pid).and_then(|process| process.cgroup_limits());
            Some(container.map_or(system.total_memory(), |limits| limits.total_memory))
        });
        let half = || {
            ALLOWED
                .filter(|&bytes| bytes > 0)
                .map(|bytes| usize::try_from(bytes / 2).unwrap_or(usize::MAX))
        };
        self.memory_bytes.or_else(half).ok_or_else(|| {
            ErrorKind::Invalid(
                "the system does not say how much memory it has; set `memory_bytes`".into(),
            )
            .into()
        })
    }

    /// The task count for `units` of input, where `per_split` units make a full split. A small input is
    /// still spread over the threads, because each row may be expensive to process.
    pub fn task_count(&self, units: u64, per_split: usize) -> usize {
        let spread = if self.threads > 1 { 4 * self.threads as u64 } else { 1 };
        let tasks = units.div_ceil(per_split.max(1) as u64).max(spread.min(units));
        usize::try_from(tasks).unwrap_or(usize::MAX)
    }
}
