//! How a dataset gets its rows: from its operator, or from a cache once it has been cloned.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use sortless_core::exec::{
    CachedPartitions, PipelineCallback, Semaphore, expect_uninterrupted, with_pipeline,
};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::{Edge, Node, with_stack_space};
use crate::run::OperatorContext;
use crate::{ErrorKind, Result};

#[derive(Clone)]
pub(crate) enum Lineage<'env> {
    Operator(Arc<Operator<'env>>),
    LocalCache(Arc<CachedPartitions>),
    /// Rows that a distributed backend has cached, in a backend-specific type.
    RemoteCache(Arc<dyn Any + Send + Sync>),
}

/// Computes an operator's rows and caches them.
type CacheRows<'c> = dyn FnMut(&Operator<'_>) -> Result<Lineage<'static>> + 'c;

/// The lineage that all clones of a dataset share. It is a trait so that `Dataset` is covariant in `'env`,
/// which the mutex would prevent.
pub(crate) trait SharedLineage: Send + Sync {
    /// Returns the lineage. If `node` has several handles, its operator is first replaced by the result of
    /// `cache_rows`. That drops the upstream lineage, so a loop does not retain its earlier iterations.
    fn resolve(&self, node: &Node, cache_rows: &mut CacheRows<'_>) -> Result<Lineage<'_>>;

    /// Held by the local job that fills the cache.
    fn get_cache_lock(&self) -> &Arc<Semaphore>;
}

struct LineageCell<'env> {
    /// `None` only during `drop`.
    lineage: Mutex<Option<Lineage<'env>>>,
    cache_lock: Arc<Semaphore>,
}

pub(crate) fn create_lineage<'env>(operator: Operator<'env>) -> Arc<dyn SharedLineage + 'env> {
    let lineage = Mutex::new(Some(Lineage::Operator(Arc::new(operator))));
    Arc::new(LineageCell { lineage, cache_lock: Semaphore::new(1) })
}

impl SharedLineage for LineageCell<'_> {
    fn resolve(&self, node: &Node, cache_rows: &mut CacheRows<'_>) -> Result<Lineage<'_>> {
        let mut lineage = self.lineage.lock();
        let lineage = lineage.as_mut().expect("a handle is alive");
        if let Lineage::Operator(operator) = lineage
            && node.is_shared()
        {
            let cache = cache_rows(operator)?;
            node.forget_inputs();
            *lineage = cache;
        }
        Ok(lineage.clone())
    }

    fn get_cache_lock(&self) -> &Arc<Semaphore> {
        &self.cache_lock
    }
}

impl Drop for LineageCell<'_> {
    fn drop(&mut self) {
        with_stack_space(|| *self.lineage.get_mut() = None);
    }
}

impl UntypedDataset<'_> {
    /// Calls `callback` with the dataset's rows in this process. `context.node` must be its node.
    pub(crate) fn compute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let edge = Edge::Cached(context.node.id());
        let resolve = || {
            let lock = context.node.is_shared().then(|| self.lineage.get_cache_lock());
            let _permit =
                expect_uninterrupted(lock.map(|lock| lock.acquire(context.job)).transpose())?;
            self.lineage.resolve(context.node, &mut |operator| {
                let rows = |callback: &mut PipelineCallback<'_>| {
                    context.with_edge_metrics(
                        edge,
                        &|context, callback| operator.execute(context, callback),
                        callback,
                    )
                };
                let cache = with_pipeline(&rows, |pipeline| {
                    CachedPartitions::gather(context.job, pipeline)
                })?;
                Ok(Lineage::LocalCache(Arc::new(cache)))
            })
        };
        let compute = |callback: &mut PipelineCallback<'_>| match resolve()? {
            Lineage::Operator(operator) => operator.execute(context, callback),
            Lineage::LocalCache(cache) => callback(&cache.pipeline(context.node.is_shared())),
            Lineage::RemoteCache(_) => Err(ErrorKind::Invalid(format!(
                "the rows of `{}` are kept on Spark, where a local job cannot read them",
                context.node.title()
            ))
            .into()),
        };
        context.read_shuffled_or(edge, self.row_type, &compute, callback)
    }
}
