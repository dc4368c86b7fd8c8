//! The pages of one column of a row group, read and decompressed into reused buffers. Allocating for
//! each page would cost as much as Snappy does.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::catch_crate_panic;
use super::footer::MAGIC;
use super::runs::read_varint;
use crate::file::InputFile;
use crate::format::MAX_SNAPPY_EXPANSION;
use sortless_storage::{FileReader, PrefetchPolicy, RandomAccessFile};

/// Enough for most page headers. Reading more would only copy the page twice.
const PAGE_HEADER_BYTES: usize = 1 << 10;
/// A page header starts with three Thrift fields of at most six bytes each: its type and its two sizes.
const PAGE_SIZES_BYTES: usize = 18;
/// A page up to this size is decompressed whatever the footer says, as some writers misreport sizes there.
const UNCHECKED_PAGE_BYTES: u64 = 8 << 20;

/// The memory of the last page, which the next page reuses if the last has been dropped.
#[derive(Default)]
pub(super) struct Buffer(Bytes);

impl Buffer {
    fn fill(&mut self, len: usize, write: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Bytes> {
        let last = std::mem::take(&mut self.0).try_into_mut().ok();
        let mut bytes = last
            .filter(|last| last.len() >= len)
            .unwrap_or_else(|| BytesMut::zeroed(len + len / 8));
        write(&mut bytes[..len])?;
        self.0 = bytes.freeze();
        Ok(self.0.slice(..len))
    }
}

/// An open file, from which one thread reads several column chunks.
pub(super) struct ChunkSource {
    handle: Arc<dyn RandomAccessFile>,
    file_len: u64,
    chunk_count: usize,
    buffer: Arc<Mutex<Buffer>>,
}

impl ChunkSource {
    pub(super) fn open(
        file: &InputFile,
        chunk_count: usize,
        buffer: &Arc<Mutex<Buffer>>,
    ) -> io::Result<Self> {
        let (handle, file_len) =
            (file.open(0..0, PrefetchPolicy::OneThread)?, file.len.unwrap_or(0));
        Ok(Self { handle, file_len, chunk_count, buffer: Arc::clone(buffer) })
    }
}

/// A column chunk as the `parquet` crate reads it. Its own reader clones and seeks a handle for each page.
struct ChunkBytes {
    handle: Arc<dyn RandomAccessFile>,
    file_len: u64,
    buffer: Arc<Mutex<Buffer>>,
    /// `None` unless the crate decompresses the pages.
    page_limit: Option<PageLimit>,
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.file_len
    }
}

impl ChunkReader for ChunkBytes {
    type T = io::Chain<io::Cursor<[u8; PAGE_SIZES_BYTES]>, BufReader<FileReader>>;

    /// The crate calls this for the page header at `offset`.
    fn get_read(&self, offset: u64) -> Result<Self::T> {
        self.check_range(offset, PAGE_SIZES_BYTES)?;
        let mut rest = BufReader::with_capacity(
            PAGE_HEADER_BYTES,
            FileReader::new(Arc::clone(&self.handle), offset),
        );
        let mut sizes = [0; PAGE_SIZES_BYTES];
        rest.read_exact(&mut sizes)?;
        if let Some(Err(problem)) = self.page_limit.map(|limit| limit.validate(&sizes)) {
            return Err(ParquetError::General(format!("the page at offset {offset} {problem}")));
        }
        Ok(io::Cursor::new(sizes).chain(rest))
    }

    fn get_bytes(&self, offset: u64, len: usize) -> Result<Bytes> {
        self.check_range(offset, len)?;
        self.buffer.lock().fill(len, |bytes| {
            Ok(FileReader::new(Arc::clone(&self.handle), offset).read_exact(bytes)?)
        })
    }
}

impl ChunkBytes {
    fn check_range(&self, offset: u64, len: usize) -> Result<()> {
        if offset.saturating_add(len as u64) <= self.file_len {
            return Ok(());
        }
        Err(ParquetError::EOF(format!("the page at offset {offset} lies past the end of the file")))
    }
}

/// Bounds the uncompressed size in a page header, which the `parquet` crate allocates unchecked.
#[derive(Clone, Copy)]
struct PageLimit {
    /// The greatest compression ratio that the codec's format allows.
    max_expansion: u64,
    /// The uncompressed size of the whole chunk, if the footer gives one.
    chunk_bytes: u64,
}

impl PageLimit {
    fn new(chunk: &ColumnChunkMetaData) -> Option<Self> {
        let max_expansion = match chunk.compression() {
            Compression::UNCOMPRESSED | Compression::SNAPPY => return None,
            Compression::LZ4 | Compression::LZ4_RAW => 255,
            Compression::GZIP(_) => 1032,
            Compression::ZSTD(_) => 1 << 15,
            Compression::BROTLI(_) | Compression::LZO => u64::MAX,
        };
        let chunk_bytes = u64::try_from(chunk.uncompressed_size()).ok().filter(|&bytes| bytes > 0);
        Some(Self { max_expansion, chunk_bytes: chunk_bytes.unwrap_or(u64::MAX) })
    }

    fn validate(self, mut header: &[u8]) -> Result<(), String> {
        /// In Thrift's compact protocol, an `i32` field whose id is one more than the last.
        const NEXT_I32_FIELD: u8 = 0x15;
        let mut read_field = || {
            header = header.strip_prefix(&[NEXT_I32_FIELD])?;
            read_varint(&mut header).map(|zigzag| zigzag >> 1)
        };
        let (Some(_page_type), Some(uncompressed), Some(compressed)) =
            (read_field(), read_field(), read_field())
        else {
            return Err("has a corrupt header".into());
        };
        let limit = compressed.saturating_mul(self.max_expansion).min(self.chunk_bytes);
        match uncompressed <= limit.max(UNCHECKED_PAGE_BYTES) {
            true => Ok(()),
            false => Err(format!("claims {uncompressed} uncompressed bytes, but can hold {limit}")),
        }
    }
}

pub(super) struct ChunkPages<'b> {
    reader: SerializedPageReader<ChunkBytes>,
    /// `Some` if the pages are compressed with Snappy. The `parquet` crate decompresses all others.
    snappy_buffer: Option<&'b mut Buffer>,
}

impl<'b> ChunkPages<'b> {
    pub(super) fn new(
        source: &ChunkSource,
        chunk: &ColumnChunkMetaData,
        buffer: &'b mut Buffer,
    ) -> Result<Self> {
        let snappy_buffer = (chunk.compression() == Compression::SNAPPY).then_some(buffer);
        // Some writers store a dictionary offset of zero in a chunk that has no dictionary.
        let dictionary_offset =
            chunk.dictionary_page_offset().filter(|&offset| offset >= MAGIC.len() as i64);
        let start = dictionary_offset.unwrap_or(chunk.data_page_offset());
        let (Ok(start), Ok(len)) = (u64::try_from(start), u64::try_from(chunk.compressed_size()))
        else {
            return Err(ParquetError::General("its offset or size is negative".into()));
        };
        let bytes = ChunkBytes {
            handle: Arc::clone(&source.handle)
                .prefetch(start..start + len, PrefetchPolicy::Among(source.chunk_count)),
            file_len: source.file_len,
            buffer: Arc::clone(&source.buffer),
            page_limit: PageLimit::new(chunk),
        };
        let mut builder =
            chunk.clone().into_builder().set_dictionary_page_offset(dictionary_offset);
        if snappy_buffer.is_some() {
            builder = builder.set_compression(Compression::UNCOMPRESSED);
        }
        let row_count = chunk.num_values() as usize;
        let reader =
            SerializedPageReader::new(Arc::new(bytes), &builder.build()?, row_count, None)?;
        Ok(Self { reader, snappy_buffer })
    }

    /// The next page, decompressed. A page that has a checksum is verified.
    pub(super) fn next_page(&mut self) -> Result<Page> {
        let mut page = catch_crate_panic(|| self.reader.get_next_page())?
            .ok_or_else(|| ParquetError::EOF("it has fewer rows than its row group".into()))?;
        let Some(buffer) = &mut self.snappy_buffer else { return Ok(page) };
        match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => {}
            // A dictionary outlives the data pages, so it would prevent the reuse of `buffer`.
            Page::DictionaryPage { buf, .. } => decompress_snappy(buf, 0, &mut Buffer::default())?,
            Page::DataPage { buf, .. } => decompress_snappy(buf, 0, buffer)?,
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                let level_bytes = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                decompress_snappy(buf, level_bytes, buffer)?
            }
        }
        Ok(page)
    }
}

/// Decompresses what follows the first `level_bytes` of a page, if anything does.
fn decompress_snappy(page: &mut Bytes, level_bytes: usize, buffer: &mut Buffer) -> Result<()> {
    if let Some((levels, compressed @ [_, ..])) = page.split_at_checked(level_bytes) {
        let len = snap::raw::decompress_len(compressed)?;
        if len / MAX_SNAPPY_EXPANSION > compressed.len() {
            return Err(ParquetError::General(format!(
                "a page of {} bytes claims {len} uncompressed bytes",
                compressed.len()
            )));
        }
        *page = buffer.fill(level_bytes + len, |bytes| {
            bytes[..level_bytes].copy_from_slice(levels);
            snap::raw::Decoder::new().decompress(compressed, &mut bytes[level_bytes..])?;
            Ok(())
        })?;
    }
    Ok(())
}
