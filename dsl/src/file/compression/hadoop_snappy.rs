//! The container of Hadoop's `SnappyCodec`. It has no magic number and no checksum.
//!
//! ```text
//! file    block*
//! block   decoded length: u32  chunk*       chunks follow until they add up to the length
//! chunk   stored length: u32  raw Snappy    lengths are big-endian
//! ```

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// A written chunk must fit Hadoop's default buffer of 256 KiB, before and after compression.
const WRITTEN_CHUNK_BYTES: usize = 128 << 10;
/// A larger length is treated as corruption, and is not allocated.
const MAX_CHUNK_BYTES: usize = 16 << 20;

pub(super) fn compress(bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    for chunk in bytes.chunks(WRITTEN_CHUNK_BYTES) {
        let compressed = encoder.compress_vec(chunk)?;
        out.extend_from_slice(&(chunk.len() as u32).to_be_bytes());
        out.extend_from_slice(&(compressed.len() as u32).to_be_bytes());
        out.extend_from_slice(&compressed);
    }
    Ok(())
}

pub(super) struct Decoder {
    input: BufReader<Box<dyn Read + Send>>,
    chunk: Cursor<Vec<u8>>,
    /// The number of decoded bytes that remain in the current block.
    block_remaining: usize,
}

impl Decoder {
    pub(super) fn new(input: Box<dyn Read + Send>) -> Self {
        Self { input: BufReader::new(input), chunk: Cursor::default(), block_remaining: 0 }
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    }

    /// Returns `false` at the end of the input.
    fn decode_next_chunk(&mut self) -> io::Result<bool> {
        while self.block_remaining == 0 {
            if self.input.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.block_remaining = self.read_length()?;
        }
        let check_length = |len: usize, limit: usize| match len <= limit {
            true => Ok(len),
            false => {
                Err(io::Error::other(format!("a chunk has {len} bytes, expected at most {limit}")))
            }
        };
        let mut stored = vec![0; check_length(self.read_length()?, MAX_CHUNK_BYTES)?];
        self.input.read_exact(&mut stored)?;
        let limit = self.block_remaining.min(MAX_CHUNK_BYTES);
        self.block_remaining -= check_length(snap::raw::decompress_len(&stored)?, limit)?;
        self.chunk = Cursor::new(snap::raw::Decoder::new().decompress_vec(&stored)?);
        Ok(true)
    }
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() && self.decode_next_chunk()? {}
        self.chunk.read(buffer)
    }
}
