//! Divides the files of a text source into tasks, in order.
//!
//! | File | Tasks |
//! |---|---|
//! | plain and larger than a split | one for each split |
//! | small, or one of at least as many streams as threads | one |
//! | any other stream | one for each chunk: a thread decodes the next while the others parse |

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use sortless_core::exec::{
    BatchSink, Interrupt, Job, Pipeline, PipelineCallback, PlanProperties, Reader, TaskResult,
};
use sortless_core::metrics;
use sortless_core::record::RowType;

use super::split::SplitFile;
use super::stream::{LoadedChunk, Stream};
use super::{
    Compression, FileFormat, FileSource, Format, InputFile, RecordBoundaryScan, Splitting,
};
use crate::Result;
use crate::run::OperatorContext;

/// The minimum split size when a small input is divided among the threads.
const MIN_SPLIT_BYTES: usize = 1 << 10;

/// Reads files in the text format that `create_format` returns.
pub(crate) struct TextFormat<C> {
    pub(crate) row_type: &'static RowType,
    pub(crate) create_format: C,
}

impl<F: Format, C: Fn() -> Result<F> + Send + Sync> FileFormat for TextFormat<C> {
    fn scan(
        &self,
        context: OperatorContext<'_>,
        source: &FileSource,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (format, config) = ((self.create_format)()?, context.job.config());
        source.read(context, |files| {
            let compressed = |file: &&InputFile| Compression::of(&file.path).is_some();
            let size =
                |file: &InputFile| Some(Compression::expansion(&file.path) * file.span_len()?);
            let bytes: Option<u64> = files.iter().map(size).sum();
            let tasks =
                bytes.map_or(usize::MAX, |bytes| config.task_count(bytes, config.split_bytes));
            let even_split =
                bytes.map_or(usize::MAX, |bytes| bytes.div_ceil(tasks.max(1) as u64) as usize);
            let split_bytes = even_split.max(MIN_SPLIT_BYTES).min(config.split_bytes);
            callback(&Files {
                job: context.job,
                format: &format,
                properties: PlanProperties::new(
                    self.row_type,
                    bytes
                        .map_or(tasks, |bytes| bytes.div_ceil(split_bytes as u64) as usize)
                        .max(files.len()),
                    bytes,
                ),
                split_bytes,
                may_stop_early: context.plan.may_stop_early(context.node),
                whole_streams: files.iter().filter(compressed).count() >= config.threads,
                enumerator: Mutex::new(SplitEnumerator {
                    files: files.iter(),
                    current: Current::Nothing,
                    tasks: 0,
                }),
            })
        })
    }

    fn accepts_empty_files(&self) -> bool {
        true
    }

    fn get_splitting(&self) -> Result<Splitting> {
        let needs_boundary_scan = RecordBoundaryScan::is_needed(&(self.create_format)()?);
        Ok(if needs_boundary_scan { Splitting::AtRecordBoundaries } else { Splitting::AtAnyByte })
    }

    fn boundary_scan(&self, job: &Job, file: &InputFile) -> Result<Option<RecordBoundaryScan>> {
        Ok(RecordBoundaryScan::of(job, file, (self.create_format)()?))
    }
}

struct Files<'f, F: Format> {
    job: &'f Job,
    format: &'f F,
    properties: PlanProperties,
    split_bytes: usize,
    whole_streams: bool,
    /// Whether a limit downstream may need only the first rows.
    may_stop_early: bool,
    enumerator: Mutex<SplitEnumerator<'f, F::Layout>>,
}

struct SplitEnumerator<'f, L> {
    files: std::slice::Iter<'f, InputFile>,
    current: Current<'f, L>,
    tasks: usize,
}

/// The file that is being divided.
enum Current<'f, L> {
    Nothing,
    Splits { file: Arc<SplitFile<'f, L>>, next: u64 },
    Chunks(Stream<'f, L>),
}

/// What one task reads.
enum Work<'f, L> {
    Whole(&'f InputFile),
    Split(Arc<SplitFile<'f, L>>, Range<u64>),
    Chunk(LoadedChunk<'f, L>),
}

impl<F: Format> Pipeline for Files<'_, F> {
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(FilesReader {
            pipeline: self,
            claimed: None,
            buffer: Vec::new(),
            state: F::State::default(),
        })
    }
}

struct FilesReader<'r, 'f, F: Format> {
    pipeline: &'r Files<'f, F>,
    /// A task that could not be created fails when it is read, because a limit may be met before it.
    claimed: Option<TaskResult<Work<'f, F::Layout>>>,
    buffer: Vec<u8>,
    state: F::State,
}

impl<'f, F: Format> FilesReader<'_, 'f, F> {
    fn next_work(
        &mut self,
        enumerator: &mut SplitEnumerator<'f, F::Layout>,
    ) -> TaskResult<Option<Work<'f, F::Layout>>> {
        let Files { job, format, split_bytes, whole_streams, may_stop_early, .. } = *self.pipeline;
        loop {
            match &mut enumerator.current {
                Current::Splits { file, next } if *next < file.span.end => {
                    let split = *next..file.span.end.min(*next + split_bytes as u64);
                    *next = split.end;
                    return Ok(Some(Work::Split(Arc::clone(file), split)));
                }
                Current::Chunks(stream) => {
                    if let Some(loaded) = stream.next(
                        job,
                        (format, &mut self.state),
                        &mut self.buffer,
                        split_bytes,
                    )? {
                        return Ok(Some(Work::Chunk(loaded)));
                    }
                }
                _ => {}
            }
            enumerator.current = Current::Nothing;
            let Some(file) = enumerator.files.next() else { return Ok(None) };
            let splittable = match (file.len, Compression::of(&file.path)) {
                (Some(_), Some(_)) if whole_streams => return Ok(Some(Work::Whole(file))),
                (Some(len), None) if len <= split_bytes as u64 && file.piece.is_none() => {
                    return Ok(Some(Work::Whole(file)));
                }
                (Some(len), None) if file.is_splittable().map_err(|cause| file.error(cause))? => {
                    SplitFile::open(file, len, format)?
                }
                _ => None,
            };
            enumerator.current = match splittable {
                Some(file) => Current::Splits { next: file.span.start, file: Arc::new(file) },
                // If the file proves unsplittable, the task with its first range reads all of it.
                None if file.span().start > 0 => Current::Nothing,
                None => Current::Chunks(Stream::open(job, file, format, may_stop_early)?),
            };
        }
    }
}

impl<F: Format> Reader for FilesReader<'_, '_, F> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let mut enumerator = self.pipeline.enumerator.lock();
        let task = enumerator.tasks;
        // A pipe may block forever, so check that the job still needs a chunk before waiting for one.
        self.pipeline.job.check()?;
        let Some(work) = self.next_work(&mut enumerator).transpose() else { return Ok(None) };
        if work.is_err() {
            (enumerator.files, enumerator.current) = (Default::default(), Current::Nothing);
        }
        if let Err(Interrupt::Finished) = work {
            return Err(Interrupt::Finished);
        }
        enumerator.tasks += 1;
        self.claimed = Some(work);
        Ok(Some(task))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let Self { pipeline: Files { job, format, split_bytes, .. }, claimed, buffer, state } =
            self;
        let work = claimed.take().expect("a task was claimed");
        match work? {
            Work::Split(file, split) => file.read(job, (*format, state), buffer, split, sink),
            Work::Chunk(loaded) => {
                metrics::count(|counts| counts.unsplit_bytes += buffer.len() as u64);
                format.parse(&loaded.layout, state, &loaded.chunk(buffer), sink)
            }
            Work::Whole(file) => {
                let mut stream = Stream::open(job, file, *format, false)?;
                while let Some(loaded) = stream.next(job, (*format, state), buffer, *split_bytes)? {
                    format.parse(&loaded.layout, state, &loaded.chunk(buffer), sink)?;
                }
                Ok(())
            }
        }
    }
}
