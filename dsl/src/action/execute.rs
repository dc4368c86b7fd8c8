//! The entry points through which actions run a job on the context's backend.

use parking_lot::Mutex;
use sortless_core::exec::{Job, Pipeline};

use crate::backend::{ResultSlot, WriteAction};
use crate::dataset::UntypedDataset;
use crate::file::PartWriter;
use crate::plan::{ActionKind, Edge};
use crate::run::run_job;
use crate::{Record, Result};

impl UntypedDataset<'_> {
    /// Runs the job, and calls `action` with all its rows.
    pub(crate) fn execute<R: Record>(
        &self,
        kind: ActionKind,
        action: &mut dyn FnMut(&Job, &dyn Pipeline) -> Result<R>,
    ) -> Result<R> {
        let mut slot = ResultSlot::new(&*self.cx.backend);
        let bytes = self.cx.backend.run_on_driver(self, kind, &mut |job, pipeline| {
            action(job, pipeline).map(|value| slot.store(value))
        })?;
        slot.take_or_decode(&bytes)
    }

    /// Runs the job, and calls `consume` with the result of `action` for each partition, in order.
    pub(crate) fn execute_on_partitions<R: Record>(
        &self,
        kind: ActionKind,
        action: &(dyn Fn(&Job, &dyn Pipeline) -> Result<R> + Sync),
        consume: &mut dyn FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let backend = &*self.cx.backend;
        let slot = Mutex::new(ResultSlot::new(backend));
        let results = backend.run_on_partitions(self, kind, &|job, pipeline| {
            action(job, pipeline).map(|value| slot.lock().store(value))
        })?;
        let mut slot = slot.into_inner();
        // A worker has computed the results of some partitions, but needs those of all.
        slot.value.take_if(|_| backend.is_distributed());
        results.iter().try_for_each(|bytes| consume(slot.take_or_decode(bytes)?))
    }

    /// Runs the job, writes all its rows on the driver, and commits the output.
    pub(crate) fn write_from_driver(&self, action: &WriteAction<'_>) -> Result<()> {
        let (cx, mut parts) = (&self.cx, None);
        cx.on_driver("a new file", || {
            PartWriter::begin(&cx.storage, action.output, action.extension)
                .map(|writer| parts = Some(writer))
        })?;
        self.execute(action.kind, &mut |job, pipeline| {
            parts.iter_mut().try_for_each(|parts| (action.write_parts)(job, pipeline, parts))
        })?;
        cx.on_driver("its commit", || parts.map_or(Ok(()), PartWriter::commit))
    }

    /// Plans the job, runs it in this process, and calls `action` with its last pipeline.
    pub(crate) fn execute_locally(
        &self,
        kind: ActionKind,
        action: &mut dyn FnMut(&Job, &dyn Pipeline) -> Result<()>,
    ) -> Result<()> {
        run_job(&self.cx, &self.node, kind, &mut |context| {
            context.input(Edge::Action, self)(&mut |pipeline| action(context.job, pipeline))
        })
    }
}
