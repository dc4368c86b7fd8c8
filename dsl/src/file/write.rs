//! Writes a dataset in any format that consists of a header, chunks of rows, and a footer. Threads encode
//! and compress in parallel, and the thread that has the next chunk writes it.

use std::io::Write;

use parking_lot::Mutex;
use sortless_core::exec::{ChunkEncoder, Job, Pipeline, TaskResult, run_sink};
use sortless_core::record::Rows;

use super::{PartFile, PartWriter};
use crate::backend::WriteAction;
use crate::dataset::UntypedDataset;
use crate::plan::ActionKind;
use crate::{Output, Result};

/// How rows become the bytes of a file.
pub(crate) trait Encoding: Sync {
    /// The file extension of a directory's parts.
    fn get_extension(&self) -> &str;

    /// The bytes at the start of each file.
    fn header(&self) -> &[u8] {
        &[]
    }

    /// Appends `rows` to `out`.
    fn encode(&self, rows: Rows<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Frames `bytes`, the encoding of `rows` rows, before they are written. `spare` is an empty scratch
    /// buffer.
    fn frame(&self, _rows: usize, _bytes: &mut Vec<u8>, _spare: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Appends the footer of a file of `rows` rows to `out`.
    fn footer(&self, _rows: u64, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

/// Runs `dataset` as the action `name`, and writes its rows to `output`.
pub(crate) fn write_file<'o>(
    dataset: &UntypedDataset<'_>,
    name: &'static str,
    output: &'o Output,
    encoding: &dyn Encoding,
) -> Result<()> {
    let ordered = dataset.node.ordered;
    let begin =
        |parts: &mut PartWriter<'_>| Part::begin(output, parts.next_part()?, encoding.header());
    let end = |mut part: Part<'_>, parts: &mut PartWriter<'_>| {
        let mut footer = Vec::new();
        encoding.footer(part.rows, &mut footer)?;
        part.write_plain(&footer)?;
        parts.close(part.file)
    };
    let advance =
        |part: &mut Part<'o>, parts: &mut PartWriter<'_>, task: Option<usize>| -> Result<()> {
            while parts.needs_next_part(if part.rows > 0 { part.bytes } else { 0 }, task) {
                end(std::mem::replace(part, begin(parts)?), parts)?;
            }
            Ok(())
        };
    let write_parts = &|job: &Job, pipeline: &dyn Pipeline, parts: &mut PartWriter<'_>| {
        parts.follow(pipeline.properties(), ordered);
        let mut part = begin(parts)?;
        let encoder = Buffers {
            encoding,
            output,
            full_bytes: job.budget().io_bytes(),
            spare: Mutex::default(),
        };
        run_sink(job, pipeline, ordered, &encoder, &mut |task, Encoded { bytes, rows }| {
            advance(&mut part, parts, Some(task))?;
            part.rows += rows as u64;
            part.write(&bytes)?;
            encoder.recycle(bytes);
            Ok(())
        })?;
        advance(&mut part, parts, None)?;
        end(part, parts)
    };
    let extension = encoding.get_extension();
    dataset.cx.backend.write(
        dataset,
        &WriteAction { kind: ActionKind::WriteFiles(name), output, extension, write_parts },
    )
}

/// The file that is being written.
struct Part<'o> {
    output: &'o Output,
    file: PartFile,
    bytes: u64,
    rows: u64,
}

impl<'o> Part<'o> {
    fn begin(output: &'o Output, file: PartFile, header: &[u8]) -> Result<Self> {
        let mut part = Self { output, file, bytes: 0, rows: 0 };
        part.write_plain(header).map(|()| part)
    }

    /// Writes `bytes`, compressing them if the output is compressed. A compressed file with no rows still
    /// needs one stream.
    fn write_plain(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(compression) = self.output.compression() else { return self.write(bytes) };
        let mut compressed = Vec::new();
        if !bytes.is_empty() || self.bytes == 0 {
            compression
                .compress(bytes, &mut compressed)
                .map_err(|cause| self.output.error(cause))?;
        }
        self.write(&compressed)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| self.output.error(cause))
    }
}

#[derive(Default)]
struct Encoded {
    bytes: Vec<u8>,
    rows: usize,
}

struct Buffers<'b> {
    encoding: &'b dyn Encoding,
    output: &'b Output,
    full_bytes: usize,
    spare: Mutex<Vec<Vec<u8>>>,
}

impl Buffers<'_> {
    fn recycle(&self, mut buffer: Vec<u8>) {
        buffer.clear();
        self.spare.lock().push(buffer);
    }
}

impl ChunkEncoder for Buffers<'_> {
    type Open = Encoded;
    type Chunk = Encoded;
    const AHEAD: usize = 6;

    fn add(&self, open: &mut Encoded, rows: Rows<'_>) -> TaskResult<bool> {
        self.encoding.encode(rows, &mut open.bytes)?;
        open.rows += rows.len();
        Ok(open.bytes.len().max(open.rows) >= self.full_bytes)
    }

    fn seal(&self, open: &mut Encoded) -> Result<Encoded> {
        let (mut full, mut spare) =
            (std::mem::take(open), self.spare.lock().pop().unwrap_or_default());
        self.encoding.frame(full.rows, &mut full.bytes, &mut spare)?;
        spare.clear();
        if let Some(compression) = self.output.compression() {
            compression
                .compress(&full.bytes, &mut spare)
                .map_err(|cause| self.output.error(cause))?;
            std::mem::swap(&mut full.bytes, &mut spare);
            spare.clear();
        }
        open.bytes = spare;
        Ok(full)
    }
}
