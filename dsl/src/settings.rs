//! The settings of a context.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use sortless_core::Config;
use sortless_core::exec::Runtime;

use crate::backend::{ConnectBackend, LocalBackend};
use crate::context::{Counters, Observers};
use crate::metrics::Progress;
use crate::storage::Storage;
use crate::{Context, Metrics, Plan, Result, Shuffle};

/// The settings of a [`Context`]. None of them changes a guaranteed result.
#[derive(Clone, Default)]
#[must_use]
pub struct ContextBuilder {
    pub(crate) config: Config,
    pub(crate) observers: Observers,
    #[cfg(feature = "testing")]
    pub(crate) backwards: bool,
    pub(crate) s3_options: Vec<(String, String)>,
    /// `None` for the local backend.
    pub(crate) connect_backend: Option<Arc<ConnectBackend>>,
}

impl ContextBuilder {
    /// How many threads a job uses, the caller's included. The default is one for each core. Fewer run
    /// if the memory budget has less than about 16 MiB for each.
    pub fn threads(mut self, threads: usize) -> Self {
        self.config.threads = threads;
        self
    }

    /// The memory that a job may use. Past it, rows go to the [`temp_dirs`](Self::temp_dirs). From
    /// 32 MiB up, the process stays within this plus 32 MiB, but for what your own code holds. The
    /// default is half of the machine's memory, or of the container's limit.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.config.memory_bytes = Some(bytes);
        self
    }

    /// The directories that rows spill to, in turn. The default is the system's temporary directory. If that
    /// is itself in memory, as `/tmp` sometimes is, name one on a disk.
    pub fn temp_dirs(mut self, directories: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.config.temp_dirs = directories.into_iter().map(Into::into).collect();
        self
    }

    /// Whether to compress spilled blocks. By default they are compressed while the disk is slower than
    /// compression.
    pub fn compress_spill(mut self, compress: bool) -> Self {
        self.config.compress_spill = Some(compress);
        self
    }

    /// How many times to retry after an error from a `try_` operator's closure or from a
    /// [`Source`](crate::Source). The default is zero.
    ///
    /// An operator repeats its current batch of rows, and a source its current split. What a failed
    /// attempt pushed or counted is dropped, so an attempt's rows are buffered until it ends.
    pub fn retries(mut self, retries: usize) -> Self {
        self.config.retries = retries;
        self
    }

    /// Which shuffle joins and aggregations use. The default sorts only where order is needed.
    pub fn shuffle(mut self, shuffle: Shuffle) -> Self {
        self.config.shuffle = shuffle;
        self
    }

    /// The fraction of a stage's map tasks, from 0 to 1, that must have ended before its reducers begin.
    /// By default they begin as soon as that is beneficial. At 1 they wait behind a barrier, and every
    /// row is held.
    pub fn slow_start(mut self, share: f64) -> Self {
        self.config.slow_start = share;
        self
    }

    /// How many partitions each shuffle has. By default each picks from the size of its input.
    pub fn partitions(mut self, partitions: usize) -> Self {
        self.config.partitions = Some(partitions);
        self
    }

    /// The size of a block of rows, 32 KiB by default. Every other buffer is a multiple of it.
    pub fn block_bytes(mut self, bytes: usize) -> Self {
        self.config.block_bytes = bytes;
        self
    }

    /// How much input one task reads, 512 KiB by default.
    pub fn split_bytes(mut self, bytes: usize) -> Self {
        self.config.split_bytes = bytes;
        self
    }

    /// Runs jobs on Spark. Each executor runs this program again, so it must keep the rules in the manual's
    /// page on Spark. [`memory_bytes`](Self::memory_bytes) is then the budget of each task, 1 GiB by default,
    /// and [`partitions`](Self::partitions) counts the tasks after each shuffle.
    #[cfg(feature = "spark")]
    pub fn spark(mut self, cluster: impl Into<crate::Spark>) -> Self {
        self.connect_backend = Some(cluster.into().into_connector());
        self
    }

    /// Sets an option for `s3://` paths, such as `region`, `endpoint` or `access_key_id`, which overrides the
    /// `AWS_` variables of the environment. The names are those of `object_store`'s `AmazonS3ConfigKey`.
    #[cfg(feature = "s3")]
    pub fn s3_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.s3_options.push((name.into(), value.into()));
        self
    }

    /// Calls `observer` with the plan of each action, before it runs.
    pub fn on_plan(mut self, observer: impl Fn(&Plan) + Send + Sync + 'static) -> Self {
        self.observers.on_plan.push(Arc::new(observer));
        self
    }

    /// Calls `observer` as an action's tasks end, on their threads, one call at a time and at most
    /// twenty a second.
    pub fn on_progress(mut self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.observers.on_progress.push(Arc::new(observer));
        self
    }

    /// Calls `observer` with the metrics of each action, once it has succeeded or failed.
    pub fn on_metrics(mut self, observer: impl Fn(&Metrics) + Send + Sync + 'static) -> Self {
        self.observers.on_metrics.push(Arc::new(observer));
        self
    }

    /// Starts the threads.
    ///
    /// # Errors
    /// If a setting is zero or too large, the system refuses the threads, or Spark does not start.
    pub fn build(mut self) -> Result<Context> {
        let counters = Counters::default();
        let backend = match self.connect_backend {
            Some(connect) => connect(&mut self.config, counters.clone())?,
            None => Arc::new(LocalBackend),
        };
        let runtime = Arc::new(Runtime::new(self.config)?);
        let connect_hadoop = |budget| backend.connect_file_system(budget);
        let storage = Storage::new(runtime.budget(), &self.s3_options, connect_hadoop)?;
        Ok(Context {
            runtime,
            observers: Arc::new(self.observers),
            counters,
            storage: Arc::new(storage),
            #[cfg(feature = "testing")]
            backwards: self.backwards,
            backend,
        })
    }
}

impl fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ContextBuilder").field(&self.config).finish()
    }
}
