//! `Context`, which owns the threads, the memory and the counters that jobs use.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use sortless_core::exec::Runtime;

use crate::backend::{Backend, ResultSlot};
use crate::metrics::Progress;
use crate::storage::Storage;
use crate::{ContextBuilder, Counter, Error, Metrics, Plan, Record, Result, UserError};

type Observer<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// The callbacks that are notified of each action.
#[derive(Clone, Default)]
pub(crate) struct Observers {
    pub(crate) on_plan: Vec<Observer<Plan>>,
    pub(crate) on_progress: Vec<Observer<Progress>>,
    pub(crate) on_metrics: Vec<Observer<Metrics>>,
}

/// The counters of a context, by name. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Counters(Arc<Mutex<BTreeMap<String, Counter>>>);

impl Counters {
    pub(crate) fn get(&self, name: &str) -> Counter {
        self.0.lock().entry(name.to_owned()).or_insert_with(|| Counter::from_count(0)).clone()
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, u64> {
        self.0.lock().iter().map(|(name, counter)| (name.clone(), counter.get())).collect()
    }

    /// Sets every counter to its value in `counts`, or to zero if it is absent.
    pub(crate) fn set(&self, counts: &BTreeMap<String, u64>) {
        counts.keys().for_each(|name| _ = self.get(name));
        for (name, counter) in &*self.0.lock() {
            counter.add(counts.get(name).unwrap_or(&0).wrapping_sub(counter.get()));
        }
    }
}

/// The threads and the block pool that jobs run on. Make one and keep it: later jobs reuse the
/// memory that earlier ones touched. Clones share it. Any thread may start a job, and jobs that
/// run at once get even shares of the threads.
#[derive(Clone)]
pub struct Context {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) observers: Arc<Observers>,
    pub(crate) counters: Counters,
    pub(crate) storage: Arc<Storage>,
    /// Whether the input of keyed operators is reversed.
    #[cfg(feature = "testing")]
    pub(crate) backwards: bool,
    pub(crate) backend: Arc<dyn Backend>,
}

impl Context {
    /// A context with default settings, which uses every core.
    ///
    /// # Errors
    /// If the system refuses the threads.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The counter of this name, which starts at zero and shows in each action's [`Metrics`].
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let blanks = cx.counter("blank lines");
    /// let lines = cx.items(["a", "", "b"].map(String::from)).filter(|line| {
    ///     blanks.add(line.is_empty().into());
    ///     !line.is_empty()
    /// });
    /// assert_eq!((lines.count()?, blanks.get()), (2, 1));
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn counter(&self, name: &str) -> Counter {
        self.counters.get(name)
    }

    /// Calls `f`, and returns what it gives. On Spark only the driver calls it, and the executors, which run
    /// `main` again, get its result. It is for side effects, and for whatever would differ from one process
    /// to another: the time, a random number, the environment, a file that only the driver has.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let id = cx.once(|| Ok(std::process::id()))?;
    /// assert_eq!(cx.range(0..2).map(|_| id).collect()?, [std::process::id(); 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `f`. On Spark, an action of this context cannot run inside it.
    pub fn once<R: Record>(&self, f: impl FnOnce() -> Result<R, UserError>) -> Result<R> {
        self.on_driver(&format!("`once`, for a {}", std::any::type_name::<R>()), || {
            f().map_err(Error::user)
        })
    }

    /// Calls `work` on the driver only, and returns its result in every process.
    pub(crate) fn on_driver<R: Record>(
        &self,
        description: &str,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (mut slot, mut work) = (ResultSlot::new(&*self.backend), Some(work));
        let bytes = self.backend.run_once(description, &mut || {
            work.take().expect("a backend calls `work` once")().map(|value| slot.store(value))
        })?;
        slot.take_or_decode(&bytes)
    }

    /// The memory budget, as configured or detected.
    pub fn memory_bytes(&self) -> usize {
        self.runtime.budget().total_bytes()
    }

    /// The bytes that jobs hold in blocks right now.
    pub fn held_memory_bytes(&self) -> usize {
        self.runtime.pool().leased_bytes()
    }

    /// The most that [`Context::held_memory_bytes`] has been.
    pub fn peak_memory_bytes(&self) -> usize {
        self.runtime.pool().peak_bytes()
    }

    /// The bytes that jobs have spilled and still hold.
    pub fn held_disk_bytes(&self) -> u64 {
        self.runtime.pool().spilled_bytes().0
    }

    /// The most that [`Context::held_disk_bytes`] has been.
    pub fn peak_disk_bytes(&self) -> u64 {
        self.runtime.pool().spilled_bytes().1
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.runtime.config()).finish()
    }
}
