//! `sample`: Bernoulli sampling that is reproducible under any settings.

use sortless_core::exec::{PipelineCallback, expect_uninterrupted};
use sortless_core::memory::BlockList;
use sortless_core::record::{RowBuffer, RowType};
use sortless_core::sample::{
    Fingerprinter, PositionSet, Sampler, Selection, UniquePart, sample_by_content,
    sample_by_position, sample_unique,
};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::{Edge, Node, OperatorKind};
use crate::run::OperatorContext;
use crate::{Dataset, ErrorKind, Record, Result};

/// How `sample` identifies a row. It depends only on the plan, never on the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SampleMethod {
    Position,
    Unique(UniquePart),
    Content,
}

impl SampleMethod {
    /// The method for the rows of `node`.
    pub(crate) fn of(node: &Node) -> Self {
        match node.unique_part {
            _ if node.has_deterministic_order => Self::Position,
            Some(part) => Self::Unique(part),
            None => Self::Content,
        }
    }
}

impl<T: Record> Dataset<'_, T> {
    /// Keeps each row with the probability `fraction`, independently of all others, even equal ones. The
    /// same job and `seed` give the same sample under any settings, and on Spark. It keeps the order.
    ///
    /// | Input | A row is chosen by | It holds |
    /// |---|---|---|
    /// | No keyed operator comes before | Its position | A task's rows, until earlier tasks are counted |
    /// | One row for each key, as from `sum_by_key`, or from `distinct` | Its key | One batch |
    /// | Any other | Its value, and how many equal rows came before | A count for each distinct row |
    ///
    /// Counts that outgrow the budget spill, and the remaining rows then wait for the end of the input.
    /// Locally it does not shuffle.
    ///
    /// ```
    /// let sample = |threads| {
    ///     let cx = sortless::Context::builder().threads(threads).build()?;
    ///     cx.range(0..10_000).sample(0.1, 7).collect()
    /// };
    /// assert!((800..1200).contains(&sample(1)?.len()));
    /// assert_eq!(sample(1)?, sample(4)?);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn sample(self, fraction: f64, seed: u64) -> Self {
        let (input, fingerprinter) = (self.untyped, Fingerprinter::of::<T>());
        let operator = Operator::Sample(SampleOperator { input, fingerprinter, fraction, seed });
        Self::from_builtin(&format!("sample({fraction})"), OperatorKind::Sample, operator)
    }
}

pub(crate) struct SampleOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    pub(crate) fingerprinter: Fingerprinter,
    fraction: f64,
    seed: u64,
}

impl SampleOperator<'_> {
    /// Nested samples get different salts, so that reusing a seed does not select the same rows again.
    pub(crate) fn create_sampler(&self) -> Result<Sampler> {
        let Self { input, fraction, seed, .. } = self;
        if !(0.0..=1.0).contains(fraction) {
            let message = format!("`sample` takes a fraction from 0 to 1, not {fraction}");
            return Err(ErrorKind::Invalid(message).into());
        }
        Ok(Sampler::new(*fraction, *seed, input.node.sample_depth))
    }

    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (sampler, job, node) = (self.create_sampler()?, context.job, &self.input.node);
        let first_position = context.get_range(0..u128::MAX).start as u64;
        // On a cluster, other tasks may have chosen the positions.
        let chosen =
            context.task_inputs.and_then(|it| it.take_shuffled(Edge::Input(context.node.id(), 1)));
        let (method, selection, first_position) = match chosen {
            Some(positions) => (
                SampleMethod::Position,
                Selection::Listed(read_positions(&positions, first_position)?),
                0,
            ),
            None => (SampleMethod::of(node), Selection::Random(sampler), first_position),
        };
        context.upstream(&self.input)(&mut |pipeline| match method {
            SampleMethod::Position => {
                sample_by_position(job, pipeline, &selection, first_position, callback)
            }
            SampleMethod::Unique(part) => {
                sample_unique(pipeline, self.fingerprinter, sampler, part, callback)
            }
            SampleMethod::Content => sample_by_content(
                job,
                pipeline,
                self.fingerprinter,
                sampler,
                node.ordered,
                callback,
            ),
        })
    }
}

/// Decodes `positions`, and makes them relative to `first_position`.
fn read_positions(positions: &BlockList, first_position: u64) -> Result<PositionSet> {
    let mut set = PositionSet::default();
    expect_uninterrupted(positions.read(
        RowType::of::<u64>(),
        &mut RowBuffer::default(),
        &mut |rows| {
            rows.with::<u64, _>(|rows| {
                rows.iter().for_each(|position| set.insert(position - first_position))
            });
            Ok(())
        },
    ))?;
    Ok(set)
}
