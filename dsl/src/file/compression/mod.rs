//! Compression codecs. A writer's codec comes from its extension. A reader's comes from its first bytes,
//! or from its extension if the format has no magic number.

mod detect;
mod hadoop_snappy;
mod members;

use std::io::{self, Read, Write};
use std::path::Path;

pub(super) use detect::{is_plain, open_decoded, peek};

/// A codec whose streams can be concatenated, so that threads compress chunks independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    /// The LZ4 frame format.
    Lz4,
    /// Snappy's framing format.
    Snappy,
    /// The block format of Hadoop's `SnappyCodec`.
    HadoopSnappy,
}

/// A compressed file is assumed to decode to this multiple of its size.
const ESTIMATED_EXPANSION: u64 = 4;

impl Compression {
    /// The codec that the extension of `path` names.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            "xz" => Some(Self::Xz),
            "lz4" => Some(Self::Lz4),
            "sz" => Some(Self::Snappy),
            "snappy" => Some(Self::HadoopSnappy),
            _ => None,
        }
    }

    /// The estimated ratio of decoded to stored bytes for `path`.
    pub(crate) fn expansion(path: &Path) -> u64 {
        if Self::of(path).is_some() { ESTIMATED_EXPANSION } else { 1 }
    }

    /// Fails if the extension of `path` names a format that this build cannot write.
    pub(super) fn check_writable(path: &Path) -> io::Result<()> {
        detect::check_extension(path)?;
        Self::of(path).map_or(Ok(()), |codec| codec.compress(&[], &mut Vec::new()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
            Self::Snappy => "Snappy",
            Self::HadoopSnappy => "Hadoop Snappy",
        }
    }

    /// The error for a disabled codec. Each optional codec has a Cargo feature of the same name.
    fn missing_feature_error(self) -> io::Error {
        let problem = format!("turn on sortless's `{}` feature to read or write it", self.name());
        io::Error::new(io::ErrorKind::Unsupported, problem)
    }

    /// Decodes `input`. A stream that needs a window over `max_window_bytes` is an error.
    #[allow(unreachable_patterns, unused_variables, reason = "depends on the features")]
    fn decode(
        self,
        input: Box<dyn Read + Send>,
        max_window_bytes: usize,
    ) -> io::Result<Box<dyn Read + Send>> {
        let decoder: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(members::decode_gzip(input)),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(input)?;
                decoder.window_log_max(max_window_bytes.ilog2().min(31))?;
                Box::new(decoder)
            }
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(input)),
            #[cfg(feature = "xz")]
            Self::Xz => {
                use liblzma::stream::{CONCATENATED, Stream};
                let stream = Stream::new_stream_decoder(max_window_bytes as u64, CONCATENATED)?;
                Box::new(liblzma::read::XzDecoder::new_stream(input, stream))
            }
            #[cfg(feature = "lz4")]
            Self::Lz4 => Box::new(members::decode_lz4(input)),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(input)),
            Self::HadoopSnappy => Box::new(hadoop_snappy::Decoder::new(input)),
            _ => return Err(self.missing_feature_error()),
        };
        Ok(Box::new(NamedDecoder { codec: self, decoder, max_window_bytes }))
    }

    /// Appends `bytes` to `out` as one complete stream.
    #[allow(unreachable_patterns, reason = "depends on the features")]
    pub(crate) fn compress(self, bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(bytes)?;
                encoder.try_finish()
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
                encoder.write_all(bytes)?;
                encoder.do_finish()
            }
            // The level is the block size in units of 100 kB, and one block holds a chunk.
            #[cfg(feature = "bzip2")]
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::new(4));
                encoder.write_all(bytes)?;
                encoder.try_finish()
            }
            // The dictionary of level 0 is as large as a chunk. Level 6 would take 94 MiB a thread.
            #[cfg(feature = "xz")]
            Self::Xz => {
                let mut encoder = liblzma::write::XzEncoder::new(out, 0);
                encoder.write_all(bytes)?;
                encoder.try_finish()
            }
            #[cfg(feature = "lz4")]
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(bytes)?;
                Ok(encoder.try_finish()?)
            }
            Self::Snappy => {
                let mut encoder = snap::write::FrameEncoder::new(out);
                encoder.write_all(bytes)?;
                encoder.flush()
            }
            Self::HadoopSnappy => hadoop_snappy::compress(bytes, out),
            _ => Err(self.missing_feature_error()),
        }
    }
}

/// Adds the name of the codec to the errors of its decoder.
struct NamedDecoder {
    codec: Compression,
    decoder: Box<dyn Read + Send>,
    max_window_bytes: usize,
}

impl Read for NamedDecoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|cause| {
            let mut message = format!("cannot decode it as {}: {cause}", self.codec.name());
            // The zstd crate reports an oversized window only as text.
            if message.contains("too much memory") || message.contains("memory limit") {
                let limit = self.max_window_bytes >> 20;
                message +=
                    &format!("; its window is over the {limit} MiB that `memory_bytes` allows");
            }
            // Row readers treat `UnexpectedEof` as the end of the decoded data.
            let is_truncated = cause.kind() == io::ErrorKind::UnexpectedEof;
            io::Error::new(
                if is_truncated { io::ErrorKind::InvalidData } else { cause.kind() },
                message,
            )
        })
    }
}
