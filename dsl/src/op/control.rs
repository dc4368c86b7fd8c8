//! Operators that leave the rows unchanged, and configure the job or the preceding operator.

use std::sync::Arc;

use crate::operator::Operator;
use crate::plan::{OperatorKind, OperatorOptions};
use crate::{Cancel, Dataset, Record, Throttle};

impl<T: Record> Dataset<'_, T> {
    /// The same rows. A job that computes them stops once `cancel` is triggered, frees what it holds, and
    /// fails with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled). It keeps the order, holds
    /// nothing and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let cancel = sortless::Cancel::new();
    /// let endless = cx.range(0..).cancel_on(&cancel);
    /// let job = std::thread::spawn(|| endless.count());
    /// cancel.cancel();
    /// assert_eq!(job.join().unwrap().unwrap_err().to_string(), "the job was cancelled");
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn cancel_on(self, cancel: &Cancel) -> Self {
        self.add_options(
            "cancel_on",
            OperatorOptions { cancels: vec![cancel.clone()], ..OperatorOptions::default() },
        )
    }

    /// The same rows. A job that computes them runs at most `tasks` tasks at once, and at least one, and
    /// leaves its other threads to other jobs. It keeps the order, holds nothing and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let threads = cx.range(0..1000).max_tasks(1).map(|_| format!("{:?}", std::thread::current().id()));
    /// assert_eq!(threads.distinct().count()?, 1);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn max_tasks(self, tasks: usize) -> Self {
        self.add_options(
            &format!("max_tasks({tasks})"),
            OperatorOptions { max_tasks: Some(tasks.max(1)), ..OperatorOptions::default() },
        )
    }

    /// Names the operator before it in plans, metrics and reports. Clones that were made earlier keep
    /// their own names. It keeps the order, holds nothing and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let plan = cx.range(0..9).filter(|n| n % 2 == 0).label("even").explain()?;
    /// assert_eq!(plan.to_string(), "stage 1: range(0..9) -> filter \"even\"\n");
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn label(self, label: impl Into<String>) -> Self {
        self.change_options(|options| options.label = Some(label.into()))
    }

    /// Makes each call of the preceding operator acquire a permit from `throttle`. That operator must be
    /// row-wise with a closure, or a [`Source`](crate::Source). It keeps the order and does not shuffle.
    ///
    /// A permit is held for a batch of up to 512 rows, or a split. The output rows are buffered until it
    /// is released, so a closure must not push endless rows.
    ///
    /// On a clone, it applies to every job that reads this handle and has to compute the shared rows. A job
    /// that reads only other handles is not throttled; to cap that too, call this before `clone`. One job
    /// that reads the rows under two different throttles fails.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// # let look_up = |id: u64| Ok::<_, std::io::Error>(2 * id);
    /// let connections = sortless::Throttle::new(4);
    /// assert_eq!(cx.range(0..4).try_map(look_up).throttle(&connections).sum()?, 12);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn throttle(self, throttle: &Throttle) -> Self {
        self.change_options(|options| options.throttle = Some(throttle.clone()))
    }

    /// Declares the memory that the preceding operator uses on each thread. That operator must support
    /// [`throttle`](Self::throttle). The memory is reserved from the budget, and only as many tasks run
    /// at once as fit in it, across all the jobs of the context. It keeps the order and does not shuffle.
    ///
    /// On a clone it applies as `throttle` does, and a job uses the largest value among its handles.
    ///
    /// ```
    /// let cx = sortless::Context::builder().memory_bytes(64 << 20).build()?;
    /// let lengths = cx.range(0..4).map_init(|| vec![0u8; 20 << 20], |model, _| model.len());
    /// assert_eq!(lengths.task_memory_bytes(20 << 20).sum()?, 80 << 20);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn task_memory_bytes(self, bytes: usize) -> Self {
        self.change_options(|options| options.task_bytes = bytes)
    }

    /// Changes the options of this handle only.
    fn change_options(mut self, change: impl FnOnce(&mut OperatorOptions)) -> Self {
        self.untyped.node = Arc::new(self.untyped.node.with_options(change));
        self
    }

    pub(super) fn add_options(self, name: &str, options: OperatorOptions) -> Self {
        let dataset =
            Self::from_builtin(name, OperatorKind::MapValues, Operator::Identity(self.untyped));
        *dataset.untyped.node.options.lock() = options;
        dataset
    }
}
