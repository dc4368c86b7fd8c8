//! Runs jobs on the threads of this process.

use super::{Backend, DriverAction, PartitionAction, WriteAction, suspend_recording};
use crate::Result;
use crate::dataset::UntypedDataset;
use crate::plan::ActionKind;

pub(crate) struct LocalBackend;

impl Backend for LocalBackend {
    fn is_distributed(&self) -> bool {
        false
    }

    fn run_on_driver(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        action: &mut DriverAction<'_>,
    ) -> Result<Vec<u8>> {
        let mut result = Vec::new();
        dataset.execute_locally(kind, &mut |job, pipeline| {
            action(job, pipeline).map(|it| result = it)
        })?;
        Ok(result)
    }

    fn run_on_partitions(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        mut action: &PartitionAction<'_>,
    ) -> Result<Vec<Box<[u8]>>> {
        Ok(vec![self.run_on_driver(dataset, kind, &mut action)?.into()])
    }

    fn write(&self, dataset: &UntypedDataset<'_>, action: &WriteAction<'_>) -> Result<()> {
        dataset.write_from_driver(action)
    }

    fn run_once(&self, _: &str, work: &mut dyn FnMut() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let _suspended = suspend_recording();
        work()
    }
}
