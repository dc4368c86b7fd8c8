//! The Spark backend of a context, in the driver or in a worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use sortless_core::Config;
use sortless_core::key::process_seed;
use sortless_storage::{FileSystem, TransferBudget};

use super::hadoop::HadoopFileSystem;
use super::shim::Shim;
use super::worker::Worker;
use super::{Spark, actions, journal};
use crate::backend::{Backend, ConnectBackend, DriverAction, PartitionAction, WriteAction};
use crate::context::Counters;
use crate::dataset::UntypedDataset;
use crate::plan::ActionKind;
use crate::{ErrorKind, Metrics, Result};

/// The default memory budget of a task. It is fixed because other tasks share the executor's machine.
const TASK_BUDGET_BYTES: usize = 1 << 30;

pub(crate) struct Cluster {
    pub(super) spark: Spark,
    /// The partition count of each Spark shuffle, if the user has set one.
    pub(super) partitions: Option<usize>,
    pub(super) counters: Counters,
    /// `None` on a worker.
    pub(super) shim: Option<Arc<Shim>>,
    /// The number of task slots when the last action began.
    pub(super) slots: AtomicUsize,
    task_budget_bytes: usize,
}

impl Spark {
    pub(crate) fn into_connector(self) -> Arc<ConnectBackend> {
        Arc::new(move |config, counters| {
            Ok(Arc::new(Cluster::join(self.clone(), config, counters)?))
        })
    }
}

impl Cluster {
    /// On the driver, starts Spark. On a worker, sets `config` to the threads and memory budget of one task.
    fn join(spark: Spark, config: &mut Config, counters: Counters) -> Result<Self> {
        config.budget()?;
        let (task_budget_bytes, mut shim) =
            (config.memory_bytes.unwrap_or(TASK_BUDGET_BYTES), None);
        let (threads, seed) = run_exclusively(|| {
            journal::step("a new context", &counters, None, || {
                Ok((
                    shim.insert(Shim::get(&spark, task_budget_bytes)?).task_threads,
                    process_seed(None),
                ))
            })
        })?;
        if shim.is_none() {
            process_seed(Some(seed));
            (config.threads, config.memory_bytes) = (threads, Some(task_budget_bytes));
        }
        Ok(Self {
            spark,
            partitions: config.partitions.take(),
            counters,
            shim,
            slots: 1.into(),
            task_budget_bytes,
        })
    }
}

impl Backend for Cluster {
    fn is_distributed(&self) -> bool {
        true
    }

    fn run_on_driver(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        action: &mut DriverAction<'_>,
    ) -> Result<Vec<u8>> {
        actions::run_on_driver(self, dataset, kind, action)
    }

    fn run_on_partitions(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        action: &PartitionAction<'_>,
    ) -> Result<Vec<Box<[u8]>>> {
        actions::run_in_tasks(self, dataset, kind, action)
    }

    fn write(&self, dataset: &UntypedDataset<'_>, action: &WriteAction<'_>) -> Result<()> {
        if action.output.is_directory {
            return actions::write_directory(self, dataset, action);
        }
        dataset.write_from_driver(action)
    }

    fn connect_file_system(&self, budget: TransferBudget) -> Option<Arc<dyn FileSystem>> {
        let line = self
            .shim
            .as_ref()
            .map(|shim| &shim.line)
            .or(Worker::get().map(|worker| &worker.line))?;
        Some(Arc::new(HadoopFileSystem { line: Arc::clone(line), budget }))
    }

    fn run_once(
        &self,
        description: &str,
        work: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        run_exclusively(|| journal::step_encoded(description, &self.counters, None, work))
    }

    /// Replaces the driver's thread count, budget and peak memory in `metrics` with those of the tasks.
    fn adjust_metrics(&self, metrics: &mut Metrics) {
        metrics.threads = self.slots.load(Relaxed);
        metrics.budget_bytes = self.task_budget_bytes as u64;
        metrics.peak_memory_bytes =
            metrics.stages.iter().map(|stage| stage.peak_memory_bytes).max().unwrap_or(0);
        // Advice rules assume the threads and the budget of a single process.
        metrics.advice.clear();
    }
}

/// Runs `work`, or fails if another call is in progress: concurrent journal steps could not be replayed
/// in the same order.
pub(super) fn run_exclusively<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    static TURN: Mutex<()> = Mutex::new(());
    let problem = "on Spark, actions run one after another: none may start inside a closure or `once`, or beside another";
    let _turn = TURN.try_lock().ok_or_else(|| ErrorKind::Invalid(problem.into()))?;
    journal::run_between_segments(work)
}
