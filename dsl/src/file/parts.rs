//! Divides an output's rows into part files, and commits them through an [`OutputCommitter`].

use std::io;

use sortless_core::exec::{Partitioning, PlanProperties};
use sortless_storage::{FileWriter, OutputCommitter, StagedPart, get_part_name};

use super::Compression;
use crate::storage::Storage;
use crate::{Output, Result};

/// An open file of an output.
pub(crate) type PartFile = Box<dyn FileWriter>;

/// Opens and closes the files of one output. Dropping it before the commit removes them.
pub(crate) struct PartWriter<'o> {
    output: &'o Output,
    extension: String,
    destination: Destination,
    /// The staged names of a directory's parts, in the order of their rows.
    pub(crate) staged_names: Vec<String>,
    /// The number of parts, if each is one partition.
    partition_count: Option<usize>,
}

enum Destination {
    Committer(OutputCommitter),
    /// The staging area of a committer in another process. `attempt_id` makes the names unique.
    TaskAttempt {
        file_system: std::sync::Arc<dyn sortless_storage::FileSystem>,
        staging_path: std::path::PathBuf,
        attempt_id: u64,
    },
}

impl<'o> PartWriter<'o> {
    /// Checks that `output` can be committed, and prepares to write it. Parts end in `extension`.
    pub(crate) fn begin(storage: &Storage, output: &'o Output, extension: &str) -> Result<Self> {
        let create_committer = || -> io::Result<OutputCommitter> {
            let file_system = storage.file_systems.resolve(&output.path)?;
            Compression::check_writable(&output.path)?;
            if output.is_directory {
                OutputCommitter::for_directory(file_system, &output.path, output.durability)
            } else {
                OutputCommitter::for_file(file_system, &output.path, output.durability)
            }
        };
        let committer = create_committer().map_err(|cause| output.error(cause))?;
        Ok(Self::new(output, extension, Destination::Committer(committer)))
    }

    /// Writes the parts of one task attempt to the `staging_path` of the driver's writer.
    pub(crate) fn for_task_attempt(
        storage: &Storage,
        output: &'o Output,
        extension: &str,
        staging_path: &std::path::Path,
    ) -> Result<Self> {
        let destination = Destination::TaskAttempt {
            file_system: storage
                .file_systems
                .resolve(staging_path)
                .map_err(|cause| output.error(cause))?,
            staging_path: staging_path.to_owned(),
            attempt_id: fastrand::u64(..),
        };
        Ok(Self::new(output, extension, destination))
    }

    fn new(output: &'o Output, extension: &str, destination: Destination) -> Self {
        let extension = match output.compression().and(output.path.extension()) {
            Some(codec_extension) => format!("{extension}.{}", codec_extension.display()),
            None => extension.to_owned(),
        };
        Self { output, extension, destination, staged_names: Vec::new(), partition_count: None }
    }

    /// Where the parts of a directory are staged.
    pub(crate) fn staging_path(&self) -> Option<&std::path::Path> {
        match &self.destination {
            Destination::Committer(committer) => committer.staging_path(),
            Destination::TaskAttempt { staging_path, .. } => Some(staging_path),
        }
    }

    /// Switches to one part per partition if the pipeline is `ordered` and partitioned. Returns whether
    /// it did.
    pub(crate) fn follow(&mut self, properties: PlanProperties, ordered: bool) -> bool {
        self.partition_count = (ordered && properties.partitioning != Partitioning::Unknown)
            .then_some(properties.tasks);
        self.partition_count.is_some()
    }

    /// Whether the current part, which has `bytes` of rows, must end before the rows of `task`. If
    /// `task` is `None`, whether any part remains to be written.
    pub(crate) fn needs_next_part(&self, bytes: u64, task: Option<usize>) -> bool {
        self.output.is_directory
            && match self.partition_count {
                Some(count) => self.staged_names.len() < task.map_or(count, |task| task + 1),
                None => task.is_some() && bytes >= self.output.part_bytes.max(1),
            }
    }

    /// Opens the output's file, or the next part of its directory.
    pub(crate) fn next_part(&mut self) -> Result<PartFile> {
        let name = get_part_name(self.staged_names.len(), &self.extension);
        let (file, name) = match &mut self.destination {
            Destination::Committer(committer) => (committer.open_file(&name), name),
            Destination::TaskAttempt { file_system, staging_path, attempt_id } => {
                let name = format!("{attempt_id:016x}-{name}");
                (
                    sortless_storage::create_part(&**file_system, &staging_path.join(&name), false),
                    name,
                )
            }
        };
        self.staged_names.push(name);
        file.map_err(|cause| self.output.error(cause))
    }

    /// Closes a file from [`PartWriter::next_part`].
    pub(crate) fn close(&mut self, part: PartFile) -> Result<()> {
        let result = match &mut self.destination {
            Destination::Committer(committer) => committer.close_file(part),
            Destination::TaskAttempt { .. } => part.finish(),
        };
        result.map_err(|cause| self.output.error(cause))
    }

    /// Publishes the output, once every part is closed.
    pub(crate) fn commit(self) -> Result<()> {
        let to_part = |(index, staged_name): (usize, &String)| StagedPart {
            staged_path: staged_name.into(),
            name: get_part_name(index, &self.extension),
        };
        let parts = self.staged_names.iter().enumerate().map(to_part).collect();
        match self.destination {
            Destination::Committer(committer) => {
                committer.commit(parts).map_err(|cause| self.output.error(cause))
            }
            Destination::TaskAttempt { .. } => unreachable!("only the driver commits"),
        }
    }
}
