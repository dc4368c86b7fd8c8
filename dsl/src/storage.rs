//! The file systems of a context, and the limits that its budget puts on reading them.

use std::sync::Arc;

use sortless_core::Budget;
use sortless_storage::{FileSystem, FileSystemRegistry, TransferBudget};

use crate::{ErrorKind, Result};

/// zstd's default limit on a decompression window, which is allowed under any budget.
const MIN_WINDOW_LIMIT_BYTES: usize = 128 << 20;

pub(crate) struct Storage {
    pub(crate) file_systems: FileSystemRegistry,
    /// The largest decompression window that a file may need.
    pub(crate) max_window_bytes: usize,
}

impl Storage {
    /// `connect_hadoop` gives the file system for URLs other than `s3://`, if there is one.
    pub(crate) fn new(
        budget: Budget,
        s3_options: &[(String, String)],
        connect_hadoop: impl FnOnce(TransferBudget) -> Option<Arc<dyn FileSystem>>,
    ) -> Result<Self> {
        let transfer_budget = TransferBudget {
            thread_count: budget.threads(),
            bytes_per_thread: budget.transfer_bytes(),
        };
        let file_systems =
            FileSystemRegistry::new(transfer_budget, s3_options, connect_hadoop(transfer_budget));
        Ok(Self {
            file_systems: file_systems.map_err(|cause| ErrorKind::Invalid(cause.to_string()))?,
            max_window_bytes: (budget.total_bytes() / 2).max(MIN_WINDOW_LIMIT_BYTES),
        })
    }
}
