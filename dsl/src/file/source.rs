//! The files of one source, listed once so that every job and every clone reads the same versions.

use std::sync::Arc;

use parking_lot::Mutex;

use sortless_core::exec::{Job, PipelineCallback};

use super::{InputFile, Paths, RecordBoundaryScan};
use crate::operator::Operator;
use crate::run::OperatorContext;
use crate::storage::Storage;
use crate::{Context, Dataset, Record, Result};

pub(crate) struct FileSource {
    pub(crate) paths: Paths,
    /// Whether to omit the empty files of directories and globs, which a binary format cannot open.
    skips_empty_files: bool,
    listing: Mutex<Option<Arc<[InputFile]>>>,
}

/// The operator that reads files.
pub(crate) struct FileScan {
    pub(crate) source: FileSource,
    pub(crate) format: Box<dyn FileFormat>,
}

/// A file format that is bound to a row type.
pub(crate) trait FileFormat: Send + Sync {
    /// Calls `callback` with the rows of those files of `source` that `context` is to read.
    fn scan(
        &self,
        context: OperatorContext<'_>,
        source: &FileSource,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()>;

    /// Whether an empty file is valid.
    fn accepts_empty_files(&self) -> bool {
        false
    }

    /// How one file can be split among distributed tasks.
    fn get_splitting(&self) -> Result<Splitting>;

    /// Scans the range of `file` for row boundaries, if the splitting is [`Splitting::AtRecordBoundaries`].
    fn boundary_scan(&self, _job: &Job, _file: &InputFile) -> Result<Option<RecordBoundaryScan>> {
        Ok(None)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Splitting {
    Never,
    AtAnyByte,
    /// Each range must start where a row does, which takes a [`RecordBoundaryScan`] to find.
    AtRecordBoundaries,
}

impl Context {
    /// The source `name`, which reads `paths` in `format`.
    pub(crate) fn read_files<T: Record>(
        &self,
        name: &str,
        paths: Paths,
        format: Box<dyn FileFormat>,
    ) -> Dataset<'static, T> {
        let node = paths.node(name);
        let skips_empty_files = !format.accepts_empty_files();
        let source = FileSource { paths, skips_empty_files, listing: Mutex::default() };
        Dataset::from_source(self, node, Operator::FileScan(FileScan { source, format }))
    }
}

impl FileSource {
    /// Lists the files on the first call, and returns the same listing on later calls.
    pub(crate) fn list(&self, storage: &Storage) -> Result<Arc<[InputFile]>> {
        let mut listing = self.listing.lock();
        let files = match &*listing {
            Some(files) => Arc::clone(files),
            None => self.paths.list(storage, self.skips_empty_files)?.into(),
        };
        Ok(Arc::clone(listing.insert(files)))
    }

    /// Calls `read` with the files or file ranges that `context` is to read.
    pub(crate) fn read<R>(
        &self,
        context: OperatorContext<'_>,
        read: impl FnOnce(&[InputFile]) -> Result<R>,
    ) -> Result<R> {
        let files = context
            .assigned_files()
            .map_or_else(|| self.list(&context.cx.storage), |files| Ok(files.into()))?;
        let result = read(&files)?;
        if !context.plan.may_stop_early(context.node) {
            files.iter().for_each(InputFile::complete_stream);
        }
        Ok(result)
    }
}
