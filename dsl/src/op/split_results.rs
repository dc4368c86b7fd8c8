//! Splits a dataset of `Result`s into its `Ok` and `Err` values.

use crate::plan::{OperatorKind, OperatorOptions};
use crate::{Dataset, Record};

impl<'env, T: Record, E: Record> Dataset<'env, Result<T, E>> {
    /// The `Ok` values and the `Err` values, each in their order. The two share their input as
    /// [`clone`](Self::clone) does, so between them they have each row once. That holds every row, and does
    /// not shuffle.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("ages.csv");
    /// #[derive(sortless::Record)]
    /// struct Person { age: u8 }
    ///
    /// std::fs::write(&path, "age\n31\nold\n")?;
    /// let (people, rejects) = cx.try_csv::<Person>(&path).split_results();
    /// assert_eq!(people.map(|person| person.age).collect()?, [31]);
    /// assert_eq!(rejects.map(|bad| bad.line).collect()?, [3]);
    /// # anyhow::Ok(())
    /// ```
    pub fn split_results(self) -> (Dataset<'env, T>, Dataset<'env, E>) {
        // Force caching. Clones of a source would each read it again, and the job on the first clone may
        // have overwritten it.
        let results = if self.untyped.node.is_rereadable() {
            self.add_options("split_results", OperatorOptions::default())
        } else {
            self
        };
        (
            results.clone().project("ok values", OperatorKind::RowWise, |_, row| row.ok()),
            results.project("err values", OperatorKind::RowWise, |_, row| row.err()),
        )
    }
}
