//! Actions that reduce all the rows to one value.

use sortless_core::exec::{ChunkEncoder, Job, Pipeline, TaskResult, run_sink};
use sortless_core::record::{PartialSum, Rows};

use crate::dataset::UntypedDataset;
use crate::plan::ActionKind;
use crate::{Dataset, Record, Ref, Result, Summable};

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and counts its rows.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(5..9).count()?, 4);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails.
    pub fn count(self) -> Result<u64> {
        self.untyped.count_rows()
    }

    /// Runs the job and sums its rows. A tuple of numbers is summed part by part. The last bits of a
    /// float sum may differ from run to run.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(1..=4).map(|n| (1u64, n)).sum()?, (4, 10));
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails, or the true total of an integer does not fit its type.
    pub fn sum(self) -> Result<T>
    where
        T: Summable + Default,
    {
        let add = |(mut sum, mut carry): PartialSum<T>, rows: Rows<'_>| {
            rows.with::<T, _>(|rows| {
                rows.iter().try_for_each(|&row| sum.add_with_carry(&mut carry, row))
            })?;
            Ok((sum, carry))
        };
        let merge = |mut total, part| T::merge_sums(&mut total, part).map(|()| total);
        let init = || T::default().start_sum();
        let (sum, carry) =
            self.untyped.fold(ActionKind::Sum, &Fold { init: &init, add: &add, merge: &merge })?;
        carry.check_carry().map(|()| sum)
    }

    /// Runs the job, folding parts of it into accumulators that start as `init()`, and merging those. If
    /// the rows are ordered, `merge` is always given the later part second. The accumulators are outside
    /// the memory budget. It cannot run on Spark.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let letters = cx.items('a'..='e');
    /// let word = letters.fold(String::new, |word, letter| word.push(letter), |word, more| *word += &more)?;
    /// assert_eq!(word, "abcde");
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails.
    pub fn fold<A: Send>(
        self,
        init: impl Fn() -> A + Sync,
        add: impl Fn(&mut A, Ref<'_, T>) + Sync,
        merge: impl Fn(&mut A, A) + Sync,
    ) -> Result<A> {
        let fold = Fold { init: &init, add: &by_batch::<T, A>(add), merge: &by_value(merge) };
        let (ordered, mut total) = (self.is_ordered(), None);
        self.untyped.execute_locally(ActionKind::Fold, &mut |job, pipeline| {
            fold.run(job, pipeline, ordered).map(|result| total = result)
        })?;
        Ok(total.unwrap_or_else(&init))
    }

    /// Runs the job and merges its rows into one, or `None` if it has none. `f` must be associative,
    /// and commutative too unless the rows are ordered.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([3u8, 9, 4]).reduce(|most, n| *most = n.max(*most))?, Some(9));
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails.
    pub fn reduce(self, f: impl Fn(&mut T, Ref<'_, T>) + Sync) -> Result<Option<T>> {
        let add = |total: &mut Option<T>, row: Ref<'_, T>| match total {
            Some(total) => f(total, row),
            None => *total = Some(T::own(row)),
        };
        let merge = |total: &mut Option<T>, part: Option<T>| {
            part.iter().for_each(|part| add(total, part.view()))
        };
        let fold = Fold { init: &|| None, add: &by_batch::<T, _>(add), merge: &by_value(merge) };
        self.untyped.fold(ActionKind::Reduce, &fold)
    }
}

impl UntypedDataset<'_> {
    fn count_rows(&self) -> Result<u64> {
        let add = |count: u64, rows: Rows<'_>| count.plus(rows.len() as u64);
        self.fold(ActionKind::Count, &Fold { init: &|| 0, add: &add, merge: &u64::plus })
    }

    /// Folds into an accumulator that can be sent from one process to another.
    fn fold<A: Record>(&self, kind: ActionKind, fold: &Fold<'_, A>) -> Result<A> {
        let mut total = None;
        let fold_partition =
            |job: &Job, pipeline: &dyn Pipeline| fold.run(job, pipeline, self.node.ordered);
        self.execute_on_partitions(kind, &fold_partition, &mut |part| {
            part.map_or(Ok(()), |part| fold.merge_into(&mut total, part))
        })?;
        Ok(total.unwrap_or_else(fold.init))
    }
}

/// Creates accumulators, adds batches to them, and merges them.
struct Fold<'f, A> {
    init: &'f (dyn Fn() -> A + Sync),
    add: &'f (dyn Fn(A, Rows<'_>) -> Result<A> + Sync),
    merge: &'f (dyn Fn(A, A) -> Result<A> + Sync),
}

/// Adapts a closure that adds one row into one that adds a batch.
fn by_batch<T: Record, A>(add: impl Fn(&mut A, Ref<'_, T>)) -> impl Fn(A, Rows<'_>) -> Result<A> {
    move |mut total, rows| {
        rows.with::<T, _>(|rows| rows.iter().for_each(|&row| add(&mut total, row)));
        Ok(total)
    }
}

/// Adapts a closure that merges in place to the by-value, fallible signature of `Fold::merge`.
fn by_value<A>(merge: impl Fn(&mut A, A)) -> impl Fn(A, A) -> Result<A> {
    move |mut total, part| {
        merge(&mut total, part);
        Ok(total)
    }
}

impl<A: Send> Fold<'_, A> {
    /// Uses one accumulator per task if the rows are `ordered`, and otherwise one per thread.
    fn run(&self, job: &Job, pipeline: &dyn Pipeline, ordered: bool) -> Result<Option<A>> {
        let mut total = None;
        run_sink(job, pipeline, ordered, self, &mut |_, part| self.merge_into(&mut total, part))?;
        Ok(total)
    }

    fn merge_into(&self, total: &mut Option<A>, part: A) -> Result<()> {
        *total = Some(match total.take() {
            Some(total) => (self.merge)(total, part)?,
            None => part,
        });
        Ok(())
    }
}

impl<A: Send> ChunkEncoder for Fold<'_, A> {
    type Open = Option<A>;
    type Chunk = A;
    const AHEAD: usize = 16;

    fn add(&self, part: &mut Option<A>, rows: Rows<'_>) -> TaskResult<bool> {
        *part = Some((self.add)(part.take().unwrap_or_else(self.init), rows)?);
        Ok(false)
    }

    fn seal(&self, part: &mut Option<A>) -> Result<A> {
        Ok(part.take().unwrap_or_else(self.init))
    }
}
