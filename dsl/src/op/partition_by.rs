//! `partition_by`: partitions rows with a user closure.

use sortless_core::exec::PipelineCallback;
use sortless_core::memory::Scatterer;
use sortless_core::record::Rows;
use sortless_core::shuffle::{Partitioner, partition_by};

use crate::dataset::{UntypedDataset, get_type_id};
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Dataset, Key, Record, Ref, Result};

impl<'env, K: Record, V: Record> Dataset<'env, (K, V)> {
    /// Sends each row to the partition, from 0 to `count - 1`, that `f` gives for its key. Equal keys
    /// must get the same one. It shuffles with no sort and holds every row.
    ///
    /// Rows come out by partition, and within each in the order that they had. A directory that they
    /// are written to gets one part for each partition, and a later aggregation needs no shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let by_parity = cx.range(1..6).key_by(|n| n).partition_by(2, |n| n as usize % 2);
    /// assert_eq!(by_parity.keys().collect()?, [2, 4, 1, 3, 5]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn partition_by(
        self,
        count: usize,
        f: impl Fn(Ref<'_, K>) -> usize + Send + Sync + 'env,
    ) -> Self
    where
        K: Key,
    {
        let closure_type = get_type_id(&f);
        let choose = Box::new(move |rows: Rows<'_>, partitions: &mut [usize]| {
            rows.with::<(K, V), _>(|rows| {
                partitions.iter_mut().zip(rows).for_each(|(partition, row)| *partition = f(row.0));
            });
        });
        let partitioner = Partitioner { count, scatterer: Scatterer::of::<(K, V)>(), choose };
        let operator = Operator::Partition(PartitionOperator { input: self.untyped, partitioner });
        let name = format!("partition_by({count})");
        Self::from_operator(&name, OperatorKind::Partition(count), closure_type, operator)
    }
}

pub(crate) struct PartitionOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    pub(crate) partitioner: Partitioner<'env>,
}

impl PartitionOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        partition_by(context.job, &context.upstream(&self.input), &self.partitioner, callback)
    }
}
