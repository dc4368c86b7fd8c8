//! Splits sources into tasks.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sortless_core::exec::{
    MaterializedRows, Partitioning, PipelineCallback, adapted, with_pipeline,
};
use sortless_storage::{FileStatus, ListedFile, is_url};

use super::stage::{StageDestination, StagePlanner};
use super::tasks::{Output, TaskInputSpec, Tasks, TasksCallback};
use crate::file::{
    Compression, FileRange, FileScan, FileSource, InputFile, RecordBoundaryScan, Splitting,
};
use crate::plan::Edge;
use crate::run::OperatorContext;
use crate::source::CustomScan;
use crate::storage::Storage;
use crate::{Error, ErrorKind, Record, Result};

/// The maximum bytes that the driver sends for one source, and to one task. The rows pass through its JVM.
const MAX_DRIVER_UPLOAD_BYTES: (u64, usize) = (8 << 30, 32 << 20);
/// The minimum size of a file range when a file is split only to use all task slots.
const MIN_FILE_RANGE_BYTES: u64 = 64 << 10;
/// The splits of a custom source have no known size, so they are grouped into at most this many task waves.
const WAVES_OF_SPLITS: usize = 16;

/// Returns `count` tasks that divide `0..len` evenly.
fn spans(planner: StagePlanner<'_>, len: u128, count: usize, bytes: Option<u64>) -> Tasks<'static> {
    let (node, start) = (planner.node.id(), move |task: usize| len * task as u128 / count as u128);
    Tasks::new(count, bytes, move |task| TaskInputSpec::span(node, start(task)..start(task + 1)))
}

pub(super) fn distribute_range(
    planner: StagePlanner<'_>,
    len: u128,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let (max, bytes) = (usize::try_from(len).unwrap_or(usize::MAX), len * size_of::<u64>() as u128);
    let known = u64::try_from(bytes).ok();
    let count = known.map_or(
        (bytes / u128::from(planner.cluster.spark.task_input_bytes)).min(1 << 62) as usize,
        |bytes| planner.task_count(bytes, max),
    );
    callback(spans(planner, len, count, known))
}

pub(super) fn distribute_splits(
    planner: StagePlanner<'_>,
    scan: &CustomScan<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let splits = scan.source.count_splits();
    let found = splits
        .as_ref()
        .map_or_else(|error| format!("the error: {error}"), |count| format!("{count} splits"));
    planner.step(&format!("a source with {found}"), |_, _| Ok(()))?;
    let splits = splits?;
    callback(spans(planner, splits as u128, splits.clamp(1, WAVES_OF_SPLITS * planner.slots), None))
}

type Compute<'c> = dyn Fn(OperatorContext<'_>, &mut PipelineCallback<'_>) -> Result<()> + Sync + 'c;

/// Computes an operator's rows on the driver, and splits them among tasks.
pub(super) fn send_from_driver(
    planner: StagePlanner<'_>,
    own: &Compute<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let sent = planner.create_shuffle_handle("rows from the driver", 1)?;
    let sizes: Vec<(u64, u64)> = planner.step("their sizes", |context, shim| {
        let total = AtomicU64::new(0);
        let rows = with_pipeline(&|callback| own(context, callback), |pipeline| {
            MaterializedRows::gather(context.job, &adapted(pipeline, pipeline.properties().row_type, Partitioning::Unknown, || (), |(), rows, sink| {
                let bytes = rows.encoded_bytes().max(rows.len()) as u64;
                if total.fetch_add(bytes, Relaxed) > MAX_DRIVER_UPLOAD_BYTES.0 {
                    let (source, limit) = (&context.node.name, MAX_DRIVER_UPLOAD_BYTES.0 >> 30);
                    let problem = format!("`{source}` has over {limit} GiB for the driver to send; `save` them, and `load` them");
                    return Err(Error::from(ErrorKind::Invalid(problem)).into());
                }
                sink(rows)
            }))
        })?;
        let count = planner.task_count(rows.bytes() as u64, usize::MAX).max(rows.bytes().div_ceil(MAX_DRIVER_UPLOAD_BYTES.1));
        let mut parts = rows.split(count);
        parts.resize_with(parts.len().max(1), Default::default);
        let send_from_driver = |part: sortless_core::memory::BlockList| {
            let size = (part.row_count() as u64, part.bytes() as u64);
            shim.send_from_driver(&sent, part.into()).map(|()| size)
        };
        parts.into_iter().map(send_from_driver).collect()
    })?;
    callback(Output { sent, sizes: sizes.into() }.by_map(Edge::Cached(planner.node.id())))
}

/// A file's path, size and version, as listed by the driver.
#[derive(Record)]
struct FileMetadata {
    path: Box<[u8]>,
    len: u64,
    version: String,
}

impl FileMetadata {
    /// `None` for a pipe or a device, which only the driver can read.
    fn of(file: &InputFile) -> io::Result<Option<Self>> {
        if file.is_stream() {
            return Ok(None);
        }
        let path =
            if is_url(&file.path) { file.path.clone() } else { std::path::absolute(&file.path)? };
        Ok(Some(Self {
            path: path.as_os_str().as_bytes().into(),
            len: file.status.len,
            version: file.status.version.clone(),
        }))
    }

    fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }
}

/// A file or file range that is assigned to a task.
#[derive(Clone)]
pub(super) struct FileSplit {
    file: Arc<FileMetadata>,
    piece: Option<FileRange>,
}

impl FileSplit {
    fn span(&self) -> std::ops::Range<u64> {
        self.piece.as_ref().map_or(0..self.file.len, |piece| piece.span.clone())
    }

    /// Resolves the file on a worker. Fails if its size or version differs from the driver's listing.
    pub(super) fn find(&self, storage: &Storage) -> Result<InputFile> {
        let (FileMetadata { len, version, .. }, path) = (&*self.file, self.file.path());
        let find = || {
            let file_system = storage.file_systems.resolve(path)?;
            // A remote file's version is checked by each read. A local file's inode differs by machine.
            let status = match is_url(path) {
                true => Some(FileStatus::remote(*len, version.clone())),
                false => {
                    file_system.list(path, &|_| false)?.pop().map(|it| it.status).transpose()?
                }
            };
            match status.filter(|status| (status.len, &status.version) == (*len, version)) {
                Some(status) => Ok(InputFile::new(
                    storage,
                    file_system,
                    ListedFile { path: path.to_owned(), status },
                )),
                None => Err(io::Error::other("its size or its time is not what the driver saw")),
            }
        };
        let advice = "every executor must have the same file at the same path";
        let mut file = find().map_err(|cause: io::Error| {
            Error::io("read", path, io::Error::other(format!("{cause}; {advice}")))
        })?;
        file.piece = self.piece.clone();
        Ok(file)
    }

    /// The hosts that store the block at the midpoint of the range, and so most of the range.
    pub(super) fn hosts(&self, storage: &Storage) -> Result<Vec<String>> {
        let (path, middle) = (self.file.path(), self.span().start.midpoint(self.span().end));
        let file_system = storage.file_systems.resolve(path);
        let hosts = file_system.and_then(|file_system| file_system.get_block_hosts(path, middle));
        hosts.map_err(|cause| Error::io("read", path, cause))
    }
}

pub(super) fn distribute_files(
    planner: StagePlanner<'_>,
    FileScan { source, format }: &FileScan,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let splitting = format.get_splitting()?;
    let Some(files) = list(planner, source)? else {
        return send_from_driver(
            planner,
            &|context, callback| format.scan(context, source, callback),
            callback,
        );
    };
    let boundary_scan: &BoundaryScanner<'_> =
        &|context| source.read(context, |files| format.boundary_scan(context.job, &files[0]));
    let boundary_scan = (splitting == Splitting::AtRecordBoundaries).then_some(boundary_scan);
    assign_files(planner, files, splitting != Splitting::Never, boundary_scan, callback)
}

/// Lists the files of `source` on the driver. `None` if any of them is readable only by the driver.
fn list(planner: StagePlanner<'_>, source: &FileSource) -> Result<Option<Vec<FileMetadata>>> {
    planner.step(&format!("the files of {:?}", source.paths), |context, _| {
        source
            .list(&context.cx.storage)?
            .iter()
            .map(|file| FileMetadata::of(file).map_err(|cause| file.error(cause)))
            .collect()
    })
}

type BoundaryScanner<'s> =
    dyn Fn(OperatorContext<'_>) -> Result<Option<RecordBoundaryScan>> + Sync + 's;

/// Assigns `files` to tasks: splits large files into ranges, and packs small files together.
fn assign_files(
    planner: StagePlanner<'_>,
    files: Vec<FileMetadata>,
    is_splittable: bool,
    boundary_scan: Option<&BoundaryScanner<'_>>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let weight = |share: &FileSplit| {
        Compression::expansion(share.file.path()) * (share.span().end - share.span().start)
    };
    let whole: Vec<_> =
        files.into_iter().map(|file| FileSplit { file: Arc::new(file), piece: None }).collect();
    let (bytes, task_bytes): (u64, _) =
        (whole.iter().map(weight).sum(), planner.cluster.spark.task_input_bytes);
    // Prefer ranges of exactly `task_bytes`, which align with HDFS blocks.
    let even =
        bytes.div_ceil(planner.task_count(bytes, usize::MAX) as u64).max(MIN_FILE_RANGE_BYTES);
    let target = if even > task_bytes / 8 * 7 { task_bytes } else { even };

    let cut = |share: FileSplit| -> Vec<FileSplit> {
        let len = share.file.len;
        if !is_splittable || len <= target || Compression::of(share.file.path()).is_some() {
            return vec![share];
        }
        let piece =
            |start: u64| Some(FileRange { span: start..len.min(start + target), lines_before: 0 });
        (0..len)
            .step_by(target as usize)
            .map(|start| FileSplit { piece: piece(start), ..share.clone() })
            .collect()
    };
    let mut shares: Vec<_> = whole.into_iter().flat_map(cut).collect();
    if let Some(boundary_scan) = boundary_scan {
        align_ranges(
            planner,
            shares.iter_mut().filter(|share| share.piece.is_some()).collect(),
            boundary_scan,
        )?;
    }

    let (mut tasks, mut filled) = (vec![Vec::new()], 0);
    for share in
        shares.into_iter().filter(|share| share.piece.is_none() || !share.span().is_empty())
    {
        if filled > 0 && filled + weight(&share) > target {
            tasks.push(Vec::new());
            filled = 0;
        }
        filled += weight(&share);
        tasks.last_mut().expect("there is one from the start").push(share);
    }
    callback(Tasks::new(tasks.len(), Some(bytes), |task| reading(planner, tasks[task].clone())))
}

fn reading(planner: StagePlanner<'_>, shares: Vec<FileSplit>) -> TaskInputSpec {
    TaskInputSpec { files: vec![(planner.node.id(), shares)], ..TaskInputSpec::default() }
}

/// Aligns the ranges of `pieces` to record boundaries, by running a stage that scans them all.
fn align_ranges(
    planner: StagePlanner<'_>,
    mut pieces: Vec<&mut FileSplit>,
    boundary_scan: &BoundaryScanner<'_>,
) -> Result<()> {
    if pieces.is_empty() {
        return Ok(());
    }
    let each = |task: usize| reading(planner, vec![pieces[task].clone()]);
    let tasks = Tasks { stage: planner.stage, ..Tasks::new(pieces.len(), None, each) };
    let (_, boundary_scans) =
        planner.run(&tasks, StageDestination::Cached, &|context, _| boundary_scan(context))?;
    drop(tasks);
    let mut boundary_scans = &boundary_scans[..];
    for file in pieces.chunk_by_mut(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
        let settled = RecordBoundaryScan::align_ranges(
            boundary_scans.split_off(..file.len()).expect("each piece has one"),
            file[0].file.len,
        );
        file.iter_mut().zip(settled).for_each(|(share, piece)| share.piece = Some(piece));
    }
    Ok(())
}
