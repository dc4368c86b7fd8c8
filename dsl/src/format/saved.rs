//! The engine's own record file. `docs/binary-formats.md` gives its layout, which must stay readable for ever.

use std::io::{self, Read};

use parking_lot::Mutex;
use sortless_core::exec::{
    BatchSink, Job, Pipeline, PipelineCallback, PlanProperties, Reader, TaskResult,
};
use sortless_core::record::{MAX_ROW_BYTES, RowBuffer, RowType, Rows, decode_row};
use sortless_kernels::BATCH_ROWS;

use super::MAX_SNAPPY_EXPANSION;
use crate::file::{Encoding, FileFormat, FileSource, InputFile, Splitting, write_file};
use crate::record::Schema;
use crate::run::OperatorContext;
use crate::{Context, Dataset, Error, Output, Paths, Record, Result};

const MAGIC: &[u8; 8] = b"SORTLESS";
const VERSION: u32 = 1;
/// A frame's rows, its stored length, and the checksum of all else in it.
const FRAME_HEADER_BYTES: usize = 12;

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and writes its rows, of any type, for [`Context::load`] to read back exactly and in
    /// order. The file is compressed and checksummed, and every later version of sortless opens it.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("squares.sortless");
    /// cx.range(1..3).map(|n| (n, vec![n * n])).save(&path)?;
    /// assert_eq!(cx.load::<(u64, Vec<u64>)>(&path).collect()?, [(1, vec![1]), (2, vec![4])]);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the job or a write fails. Whatever was at the [`Output`] is then left as it was.
    pub fn save(self, output: impl Into<Output>) -> Result<()> {
        write_file(&self.untyped, "save", &output.into(), &Saved::new(&T::SCHEMA)?)
    }
}

impl Context {
    /// The rows that [`Dataset::save`] wrote, in order. A file of another type, or one that is damaged or
    /// cut short, fails the job.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// cx.range(0..2).save(&path)?;
    /// assert_eq!(cx.load::<u64>(&path).collect()?, [0, 1]);
    /// assert!(cx.load::<i64>(&path).collect().is_err());
    /// # anyhow::Ok(())
    /// ```
    pub fn load<T: Record>(&self, paths: impl Into<Paths>) -> Dataset<'static, T> {
        let format = SavedFormat {
            schema: T::SCHEMA,
            row_type: RowType::of::<T>(),
            decode_batch: decode_batch::<T>,
        };
        self.read_files("load", paths.into(), Box::new(format))
    }
}

type DecodeBatch = fn(&mut &[u8], usize, &mut RowBuffer, &mut BatchSink<'_>) -> Option<TaskResult>;

/// Validates and decodes the next `row_count` rows of `bytes`, and returns the result of giving them to
/// `sink`. Returns `None` if they are malformed.
fn decode_batch<T: Record>(
    bytes: &mut &[u8],
    row_count: usize,
    buffer: &mut RowBuffer,
    sink: &mut BatchSink<'_>,
) -> Option<TaskResult> {
    let mut rows = buffer.create_writer::<T>();
    for _ in 0..row_count {
        rows.push(T::shorten(decode_row::<T>(bytes).ok()?));
    }
    Some(sink(rows.as_rows()))
}

struct SavedFormat {
    schema: Schema,
    row_type: &'static RowType,
    decode_batch: DecodeBatch,
}

impl FileFormat for SavedFormat {
    fn scan(
        &self,
        context: OperatorContext<'_>,
        source: &FileSource,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        source.read(context, |files| {
            let bytes: Option<u64> = files.iter().map(|file| file.len).sum();
            let block_bytes = context.job.config().block_bytes as u64;
            let tasks = bytes.map_or(usize::MAX, |bytes| bytes.div_ceil(block_bytes) as usize);
            let schema = describe(&self.schema);
            let frames =
                Frames { job: context.job, files: files.iter(), current: None, schema, tasks: 0 };
            callback(&Load {
                properties: PlanProperties::new(self.row_type, tasks, bytes.map(|bytes| 2 * bytes)),
                frames: Mutex::new(frames),
                decode_batch: self.decode_batch,
            })
        })
    }

    fn get_splitting(&self) -> Result<Splitting> {
        Ok(Splitting::Never)
    }
}

/// The structure of a record: a line for each part, with its path and its type.
fn describe(schema: &Schema) -> String {
    fn add(path: &str, schema: &Schema, lines: &mut String) {
        let (name, parts): (String, Vec<(&str, &Schema)>) = match *schema {
            Schema::Scalar(kind) => (kind.to_string(), vec![]),
            Schema::Text => ("String".into(), vec![]),
            Schema::Bytes => ("bytes".into(), vec![]),
            Schema::Option(inner) => ("Option".into(), vec![("some", inner)]),
            Schema::List(item) => ("Vec".into(), vec![("item", item)]),
            Schema::Array(item, len) => (format!("array of {len}"), vec![("item", item)]),
            Schema::Tuple(fields) => {
                ("tuple".into(), fields.iter().map(|field| (field.name, &field.schema)).collect())
            }
            Schema::Struct(fields) => {
                ("struct".into(), fields.iter().map(|field| (field.name, &field.schema)).collect())
            }
            Schema::Enum(variants) => (
                "enum".into(),
                variants.iter().map(|variant| (variant.name, &variant.schema)).collect(),
            ),
        };
        *lines += &format!("{path}: {name}\n");
        parts.into_iter().for_each(|(part, schema)| add(&format!("{path}.{part}"), schema, lines));
    }
    let mut lines = String::new();
    add("row", schema, &mut lines);
    lines
}

fn checksum(header: &[u8], stored: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&header[..8]);
    hasher.update(stored);
    hasher.finalize().to_le_bytes()
}

fn write_frame(rows: usize, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if bytes.len() > 2 * MAX_ROW_BYTES {
        return Err(
            crate::ErrorKind::RowTooLarge { bytes: bytes.len(), limit: MAX_ROW_BYTES }.into()
        );
    }
    let start = out.len();
    out.resize(start + FRAME_HEADER_BYTES + snap::raw::max_compress_len(bytes.len()), 0);
    let (header, capacity) = out[start..].split_at_mut(FRAME_HEADER_BYTES);
    let len = snap::raw::Encoder::new()
        .compress(bytes, capacity)
        .expect("there is room for the worst case");
    header[..4].copy_from_slice(&(rows as u32).to_le_bytes());
    header[4..8].copy_from_slice(&(len as u32).to_le_bytes());
    let sum = checksum(header, &capacity[..len]);
    header[8..].copy_from_slice(&sum);
    out.truncate(start + FRAME_HEADER_BYTES + len);
    Ok(())
}

struct Saved {
    header: Vec<u8>,
}

impl Saved {
    fn new(schema: &Schema) -> Result<Self> {
        let mut header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        write_frame(0, describe(schema).as_bytes(), &mut header)?;
        Ok(Self { header })
    }
}

impl Encoding for Saved {
    fn get_extension(&self) -> &str {
        "sortless"
    }

    fn header(&self) -> &[u8] {
        &self.header
    }

    fn encode(&self, rows: Rows<'_>, out: &mut Vec<u8>) -> Result<()> {
        rows.append_encoded(out);
        Ok(())
    }

    fn frame(&self, rows: usize, bytes: &mut Vec<u8>, spare: &mut Vec<u8>) -> Result<()> {
        write_frame(rows, bytes, spare).map(|()| std::mem::swap(bytes, spare))
    }

    fn footer(&self, rows: u64, out: &mut Vec<u8>) -> Result<()> {
        write_frame(0, &rows.to_le_bytes(), out)
    }
}

/// A frame as it is stored.
#[derive(Default)]
struct Frame {
    header: [u8; FRAME_HEADER_BYTES],
    stored: Vec<u8>,
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

impl Frame {
    fn field(&self, index: usize) -> usize {
        u32::from_le_bytes(self.header.as_chunks().0[index]) as usize
    }

    fn rows(&self) -> usize {
        self.field(0)
    }

    fn read_from(&mut self, input: &mut impl Read) -> io::Result<()> {
        self.stored.clear();
        input.take(FRAME_HEADER_BYTES as u64).read_to_end(&mut self.stored)?;
        self.header = self.stored[..].try_into().map_err(|_| damaged("it is cut short"))?;
        self.stored.clear();
        // The length is not yet checked, so memory is taken only as the bytes arrive.
        let len = input.take(self.field(1) as u64).read_to_end(&mut self.stored)?;
        if len == self.field(1) { Ok(()) } else { Err(damaged("it is cut short")) }
    }

    fn open<'b>(&self, buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
        let len = snap::raw::decompress_len(&self.stored).unwrap_or(usize::MAX);
        if checksum(&self.header, &self.stored) != self.header[8..]
            || len / MAX_SNAPPY_EXPANSION > self.stored.len()
        {
            return Err(damaged("it is damaged: a checksum does not match"));
        }
        buffer.resize(len.max(buffer.len()), 0);
        snap::raw::Decoder::new().decompress(&self.stored, buffer)?;
        Ok(&buffer[..len])
    }
}

/// Deals frames out, a file after another.
struct Frames<'f> {
    job: &'f Job,
    files: std::slice::Iter<'f, InputFile>,
    /// A file, and the rows that its frames have had so far.
    current: Option<(&'f InputFile, Box<dyn Read + Send + 'f>, u64)>,
    schema: String,
    tasks: usize,
}

impl<'f> Frames<'f> {
    /// Reads the next frame of rows, and returns its file.
    fn next(&mut self, frame: &mut Frame) -> Result<Option<&'f InputFile>> {
        loop {
            let (file, mut input, rows) = match self.current.take() {
                Some(current) => current,
                None => {
                    let Some(file) = self.files.next() else { return Ok(None) };
                    (
                        file,
                        self.open(file, frame)
                            .map_err(|cause| Error::io("load", &file.path, cause))?,
                        0,
                    )
                }
            };
            let failed = |cause| Error::io("load", &file.path, cause);
            frame.read_from(&mut input).map_err(failed)?;
            if frame.rows() > 0 {
                self.current = Some((file, input, rows + frame.rows() as u64));
                return Ok(Some(file));
            }
            if frame.open(&mut Vec::new()).map_err(failed)? != rows.to_le_bytes()
                || input.read(&mut [0]).map_err(failed)? > 0
            {
                return Err(failed(damaged("it is damaged: its end does not match its rows")));
            }
        }
    }

    fn open(&self, file: &InputFile, frame: &mut Frame) -> io::Result<Box<dyn Read + Send + 'f>> {
        let (mut input, mut start) = (file.open_blocking(self.job)?, Vec::new());
        input.by_ref().take(MAGIC.len() as u64 + 4).read_to_end(&mut start)?;
        match start
            .strip_prefix(MAGIC)
            .and_then(|rest| rest.try_into().ok())
            .map(u32::from_le_bytes)
        {
            Some(VERSION) => frame.read_from(&mut input)?,
            Some(version) => {
                return Err(damaged(&format!(
                    "it has format version {version}, and this sortless reads up to {VERSION}"
                )));
            }
            None => return Err(damaged("`save` did not write it")),
        }
        let stored = String::from_utf8_lossy(frame.open(&mut Vec::new())?).into_owned();
        let lines = |text: &'_ str| {
            text.lines()
                .map(|line| format!("`{line}`"))
                .chain(["nothing more".into()])
                .collect::<Vec<_>>()
        };
        match lines(&stored)
            .into_iter()
            .zip(lines(&self.schema))
            .find(|(stored, expected)| stored != expected)
        {
            Some((stored, expected)) => Err(damaged(&format!(
                "it holds another type: it has {stored} where the job has {expected}"
            ))),
            None => Ok(input),
        }
    }
}

struct Load<'f> {
    properties: PlanProperties,
    frames: Mutex<Frames<'f>>,
    decode_batch: DecodeBatch,
}

impl Pipeline for Load<'_> {
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(LoadReader {
            pipeline: self,
            claimed: None,
            frame: Frame::default(),
            buffer: Vec::new(),
            rows: RowBuffer::default(),
        })
    }
}

struct LoadReader<'r, 'f> {
    pipeline: &'r Load<'f>,
    claimed: Option<Result<&'f InputFile>>,
    frame: Frame,
    buffer: Vec<u8>,
    rows: RowBuffer,
}

impl Reader for LoadReader<'_, '_> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let mut frames = self.pipeline.frames.lock();
        self.claimed = frames.next(&mut self.frame).transpose();
        frames.tasks += 1;
        Ok(self.claimed.is_some().then_some(frames.tasks - 1))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let file = self.claimed.take().expect("a task was claimed")?;
        let failed = |cause| Error::io("load", &file.path, cause);
        let malformed = || failed(damaged("it is damaged: a frame does not hold its rows"));
        let (mut bytes, count) =
            (self.frame.open(&mut self.buffer).map_err(failed)?, self.frame.rows());
        for done in (0..count).step_by(BATCH_ROWS) {
            let row_count = BATCH_ROWS.min(count - done);
            (self.pipeline.decode_batch)(&mut bytes, row_count, &mut self.rows, sink)
                .ok_or_else(malformed)??;
        }
        if bytes.is_empty() { Ok(()) } else { Err(malformed().into()) }
    }
}
