//! The driver's client for the JVM that runs Spark's driver. `shim/Shim.java` is the server.

use std::process::Child;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use parking_lot::Mutex;
use sortless_core::exec::{Job, MaterializedRows};
use tempfile::TempDir;

use super::connection::{Connection, Line, decode, failure};
use super::launch::launch;
use super::shuffle_block::{ShuffleWriter, receive};
use super::stage::Report;
use super::tasks::{ShuffleHandle, ShuffleSlice};
use super::{Spark, journal};
use crate::{ErrorKind, Result};

/// The journal is broadcast in chunks of at most this size.
const JOURNAL_CHUNK_BYTES: u64 = 16 << 20;
/// The memory overhead allowed for a worker process beyond its budget.
const GRACE_MIB: u64 = 32;
const POLL: Duration = Duration::from_millis(20);
/// A JVM that has not exited this long after its stdin is closed is killed.
const TIMEOUT: Duration = Duration::from_secs(30);

const CHANGED: &str = "Spark ran a lost task again, and it gave other rows than at first; `save` rows that depend on \
    chance or on their order, and `load` them, before they are shuffled or shared";

pub(super) struct Shim {
    _jvm: Jvm,
    spark: Spark,
    pub(super) line: Arc<Line>,
    /// The number of cores per task.
    pub(super) task_threads: usize,
    /// The length of the journal prefix that has been sent to the JVM.
    journal_bytes: Mutex<u64>,
    /// For each completed stage, the digest of each task's output.
    digests: Mutex<AHashMap<u64, Vec<u64>>>,
    /// Outputs with a lower stage ID are invalid, because a recomputed task produced different rows.
    first_valid_stage_id: AtomicU64,
}

/// A task as submitted to Spark: its preferred hosts and its shuffle inputs.
pub(super) struct TaskSpec {
    pub(super) hosts: Vec<String>,
    pub(super) inputs: Vec<ShuffleSlice>,
}

/// The result of a successful stage.
pub(super) struct StageResult {
    /// Each task's report, and its arrival time in seconds.
    pub(super) reports: Vec<(Report, f64)>,
    /// The size of each output partition as stored by Spark.
    pub(super) partition_bytes: Vec<usize>,
}

struct Jvm {
    process: Child,
    directory: TempDir,
}

impl Drop for Jvm {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let began = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) {
            if began.elapsed() > TIMEOUT {
                _ = self.process.kill();
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Shim {
    /// Returns the shim that other contexts are using, or starts a new one.
    pub(super) fn get(spark: &Spark, task_budget_bytes: usize) -> Result<Arc<Self>> {
        static RUNNING: Mutex<Weak<Shim>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock();
        let shim = running
            .upgrade()
            .map_or_else(|| Self::start(spark, task_budget_bytes).map(Arc::new), Ok)?;
        if (&shim.spark.master, &shim.spark.properties) != (&spark.master, &spark.properties) {
            let problem =
                "contexts that are on Spark at one time must have the same master and properties";
            return Err(ErrorKind::Invalid(problem.into()).into());
        }
        *running = Arc::downgrade(&shim);
        Ok(shim)
    }

    fn start(spark: &Spark, task_budget_bytes: usize) -> Result<Self> {
        let mut jvm = launch(spark).map(|(process, directory)| Jvm { process, directory })?;
        let line = Line::new(jvm.directory.path().join("socket"));
        while line.connect().is_err() {
            if let Ok(Some(status)) = jvm.process.try_wait() {
                return Err(failure(format!(
                    "`spark-submit` ended with {status}; what it printed says why"
                )));
            }
            std::thread::sleep(POLL);
        }
        let task_mib = (task_budget_bytes >> 20) as u64 + GRACE_MIB;
        let cpus = line
            .call(|connection| connection.put("start")?.put_number(task_mib)?.answer()?.number());
        let task_threads =
            cpus.map_err(|cause| failure(format!("Spark did not start: {cause}")))? as usize;
        let (journal_bytes, digests, first_valid_stage_id) = Default::default();
        Ok(Self {
            _jvm: jvm,
            spark: spark.clone(),
            line: Arc::new(line),
            task_threads,
            journal_bytes,
            digests,
            first_valid_stage_id,
        })
    }

    /// The approximate number of tasks that can run concurrently.
    pub(super) fn slots(&self) -> Result<usize> {
        let cores = self.line.call(|connection| connection.put("slots")?.answer()?.number())?;
        Ok((cores as usize / self.task_threads).max(1))
    }

    /// Uploads `rows` as the next map output of `sent`.
    pub(super) fn send_from_driver(
        &self,
        sent: &ShuffleHandle,
        rows: MaterializedRows,
    ) -> Result<()> {
        self.line.call(|connection| {
            ShuffleWriter::new(connection.put("ship")?.put_number(sent.id)?, 0).send(0, rows)?;
            connection.put("end")?.answer().map(drop)
        })
    }

    /// Runs a stage whose output is `sent`. `on_progress` is called many times a second with the number of
    /// completed tasks. It returns the elapsed seconds, or an error that cancels the stage.
    pub(super) fn run(
        &self,
        (sent, name): (&ShuffleHandle, &str),
        tasks: &[TaskSpec],
        on_progress: &dyn Fn(usize) -> Result<f64>,
    ) -> Result<StageResult> {
        tasks
            .iter()
            .flat_map(|task| &task.inputs)
            .try_for_each(|input| self.validate_input(input))?;
        self.send_journal()?;
        self.line.call(|connection| {
            let released = ShuffleHandle::take_released();
            connection.put("run")?.put_number(released.len() as u64)?;
            released.into_iter().try_for_each(|id| connection.put_number(id).map(drop))?;
            connection
                .put_number(sent.id)?
                .put(name)?
                .put_number(sent.partitions as u64)?
                .put_number(tasks.len() as u64)?;
            for TaskSpec { hosts, inputs } in tasks {
                connection.put(hosts.join("\n"))?.put_number(inputs.len() as u64)?;
                inputs.iter().try_for_each(|input| put_input(connection, input))?;
            }
            // If a task ran twice, Spark keeps the later output, so the later report replaces the earlier.
            let mut reports = std::collections::BTreeMap::new();
            loop {
                let (new, now) =
                    (self.take_reports(connection.answer()?)?, on_progress(reports.len())?);
                let own = new.into_iter().filter(|report| report.stage == sent.id);
                reports.extend(own.map(|report| (report.index, (report, now))));
                if connection.number()? == 1 {
                    break;
                }
            }
            let partition_bytes = (0..sent.partitions)
                .map(|_| Ok(connection.number()? as usize))
                .collect::<Result<_>>()?;
            if reports.len() < tasks.len() {
                return Err(failure(format!("Spark has lost the report of a task of {name}")));
            }
            self.digests
                .lock()
                .insert(sent.id, reports.values().map(|(report, _)| report.digest).collect());
            Ok(StageResult { reports: reports.into_values().collect(), partition_bytes })
        })
    }

    /// Fetches the rows of `input` to the driver.
    pub(super) fn fetch(&self, job: &Job, input: &ShuffleSlice) -> Result<MaterializedRows> {
        self.validate_input(input)?;
        self.line.call(|connection| {
            put_input(connection.put("fetch")?, input)?;
            self.take_reports(connection.answer()?)?;
            receive(job, connection)
        })
    }

    fn send_journal(&self) -> Result<()> {
        let mut sent = self.journal_bytes.lock();
        loop {
            let piece = journal::read(*sent, JOURNAL_CHUNK_BYTES)?;
            if piece.is_empty() {
                return Ok(());
            }
            self.line
                .call(|connection| connection.put("journal")?.put(&piece)?.answer().map(drop))?;
            *sent += piece.len() as u64;
        }
    }

    /// Reads task reports, and fails if a recomputed task's digest has changed. Some reducers may have
    /// read the original output and others will read the new one, so rows would be lost or duplicated.
    fn take_reports(&self, connection: &mut Connection) -> Result<Vec<Report>> {
        let reports = (0..connection.number()?)
            .map(|_| decode::<Report>(&connection.bytes()?))
            .collect::<Result<Vec<_>>>()?;
        let digests = self.digests.lock();
        if reports.iter().any(|report| {
            digests.get(&report.stage).is_some_and(|all| all[report.index] != report.digest)
        }) {
            self.first_valid_stage_id.store(journal::position() + 1, Relaxed);
            return Err(failure(CHANGED));
        }
        Ok(reports)
    }

    fn validate_input(&self, input: &ShuffleSlice) -> Result<()> {
        if input.sent.id < self.first_valid_stage_id.load(Relaxed) {
            Err(failure(CHANGED))
        } else {
            Ok(())
        }
    }
}

fn put_input(
    connection: &mut Connection,
    ShuffleSlice { sent, maps, partitions }: &ShuffleSlice,
) -> Result<()> {
    connection.put_number(sent.id)?;
    [maps.start, maps.end, partitions.start, partitions.end]
        .iter()
        .try_for_each(|&end| connection.put_number(end as u64).map(drop))
}
