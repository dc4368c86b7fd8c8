//! Finds bugs in a job that do not appear on a small input under one set of settings.

mod backwards;
mod flat;
mod variants;

pub(crate) use backwards::backwards;

use std::fmt::Debug;

use flat::Flat;
use variants::variants;

use crate::{Context, ContextBuilder, Dataset, ErrorKind, Record, Result};

/// Runs the job under test, and returns whether its rows are ordered, and the rows.
type Job<'j, T> = dyn Fn(&Context) -> Result<(bool, Vec<T>)> + 'j;

/// The maximum number of differences that an error message lists.
const MAX_REPORTED_DIFFERENCES: usize = 3;

/// Runs a job under both shuffles and many thread counts, partition counts and budgets, with its rows
/// combined in different orders, and fails if its result is not always the same. That catches a combiner
/// that is not commutative and associative, and a job that relies on an order that is not guaranteed.
///
/// Give it some hundreds of rows: it runs the job about forty times, and some of those spill every row.
///
/// ```
/// use sortless::testing::Checker;
///
/// let prices = [('a', 1.0), ('a', 2.0), ('a', 6.0)];
/// let sums = Checker::new().rows(|cx| Ok(cx.slice(&prices).sum_by_key()))?;
/// assert_eq!(sums, [('a', 9.0)]);
///
/// // A mean of means is not a mean.
/// let halve = |mean: &mut f64, price| *mean = (*mean + price) / 2.0;
/// let error = Checker::new().rows(|cx| Ok(cx.slice(&prices).reduce_by_key(halve))).unwrap_err();
/// assert!(error.to_string().contains("('a', 3.75)"));
/// # Ok::<_, sortless::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Checker {
    settings: ContextBuilder,
    tolerance: f64,
}

impl Default for Checker {
    fn default() -> Self {
        Self { settings: Context::builder(), tolerance: 1e-9 }
    }
}

impl Checker {
    /// A checker that starts from the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The settings to start from, for a job that needs some of its own.
    pub fn settings(self, settings: ContextBuilder) -> Self {
        Self { settings, ..self }
    }

    /// The maximum difference between two floats that count as equal, relative to the larger of their
    /// magnitudes and 1. The default is 1e-9, as the last bits of a sum do vary; sums of `f32` need more.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Checks the rows of the dataset that `job` builds: in their order if they have one, and otherwise in any.
    /// Returns those of the first run.
    ///
    /// # Errors
    /// The first run's error, or one that names the settings under which another run failed or gave other
    /// rows.
    pub fn rows<'env, T: Record + Debug>(
        &self,
        job: impl Fn(&Context) -> Result<Dataset<'env, T>>,
    ) -> Result<Vec<T>> {
        self.check(&|cx| job(cx).and_then(|rows| Ok((rows.is_ordered(), rows.collect()?))))
    }

    /// Checks the value that `job` returns, such as a sum or a collected `Vec`. Returns that of the first run.
    ///
    /// ```
    /// let first = |cx: &sortless::Context| Ok(cx.range(0..99).distinct().collect()?[0]);
    /// assert!(sortless::testing::Checker::new().value(first).is_err(), "`distinct` promises no order");
    /// ```
    ///
    /// # Errors
    /// As for [`Checker::rows`].
    pub fn value<R: Record + Debug>(&self, job: impl Fn(&Context) -> Result<R>) -> Result<R> {
        Ok(self.check(&|cx| Ok((true, vec![job(cx)?])))?.remove(0))
    }

    fn check<T: Record + Debug>(&self, job: &Job<'_, T>) -> Result<Vec<T>> {
        let plain = self.settings.clone().threads(1);
        let (ordered, first) = job(&plain.clone().build()?)?;
        let (expected, all, mut differences) =
            (Flat::all(&first, ordered), variants(&plain), Vec::new());
        let runs = all.len();
        for (name, settings) in all {
            let difference = match job(&settings.build()?) {
                Ok((_, rows)) => {
                    flat::difference(&expected, &Flat::all(&rows, ordered), ordered, self.tolerance)
                }
                // A job's declared task memory may legitimately exceed the smallest budget.
                Err(error) if error.to_string().starts_with("`task_memory_bytes` asks") => None,
                Err(error) => Some(format!("it failed: {error}")),
            };
            differences
                .extend(difference.map(|difference| format!("\n- with {name}: {difference}")));
        }
        if differences.is_empty() {
            return Ok(first);
        }
        let (count, told) = (
            differences.len(),
            differences[..differences.len().min(MAX_REPORTED_DIFFERENCES)].concat(),
        );
        let causes = "Look for a closure that merges values and is not commutative and associative, for rows that are \
            taken to have an order after a keyed operator, and for ties in an `order_by`";
        Err(ErrorKind::Invalid(format!(
            "{count} of {runs} runs differ from the first, which had one thread:{told}\n{causes}"
        ))
        .into())
    }
}
