//! Recognises compressed files and archives by their magic numbers and extensions.

use std::io::{self, Cursor, Read};
use std::path::Path;

use super::Compression;

/// Covers the signature of a tar archive.
const PEEK_BYTES: usize = 512;
const TAR_SIGNATURE_OFFSET: usize = 257;
const TAR_SIGNATURES: [&[u8]; 2] = [b"ustar\0", b"ustar  \0"];

#[derive(Clone, Copy)]
enum Container {
    Codec(Compression),
    /// A description that completes "it is ...".
    Unsupported(&'static str),
}

/// `?` matches any byte.
const MAGIC_NUMBERS: [(&[u8], Container); 14] = [
    (b"\x1f\x8b\x08", Container::Codec(Compression::Gzip)),
    (b"\x28\xb5\x2f\xfd", Container::Codec(Compression::Zstd)),
    // A skippable frame, with which `pzstd` starts a file.
    (b"\x50\x2a\x4d\x18", Container::Codec(Compression::Zstd)),
    (b"BZh?1AY&SY", Container::Codec(Compression::Bzip2)),
    // An empty stream.
    (b"BZh?\x17rE8P\x90", Container::Codec(Compression::Bzip2)),
    (b"\xfd7zXZ\0", Container::Codec(Compression::Xz)),
    (b"\x04\x22\x4d\x18", Container::Codec(Compression::Lz4)),
    (b"\xff\x06\0\0sNaPpY", Container::Codec(Compression::Snappy)),
    (b"PK\x03\x04", Container::Unsupported("a zip archive or an Excel workbook")),
    (
        b"\xd0\xcf\x11\xe0\xa1\xb1",
        Container::Unsupported("an Excel workbook or another Office file"),
    ),
    (b"7z\xbc\xaf\x27\x1c", Container::Unsupported("a 7z archive")),
    (b"Rar!\x1a\x07", Container::Unsupported("a RAR archive")),
    (b"\x89LZO\0", Container::Unsupported("compressed with LZO")),
    (b"\x1f\x9d\x90", Container::Unsupported("compressed with Unix compress")),
];

fn matches_prefix(magic: &[u8], head: &[u8]) -> bool {
    magic.iter().zip(head).all(|(&expected, &byte)| expected == byte || expected == b'?')
}

fn detect_container(head: &[u8]) -> Option<Container> {
    let signature = head.get(TAR_SIGNATURE_OFFSET..).unwrap_or_default();
    let is_tar = TAR_SIGNATURES.iter().any(|expected| signature.starts_with(expected));
    let is_match = |magic: &[u8]| head.len() >= magic.len() && matches_prefix(magic, head);
    let by_magic = MAGIC_NUMBERS.iter().find(|(magic, _)| is_match(magic)).map(|entry| entry.1);
    by_magic.or(is_tar.then_some(Container::Unsupported("a tar archive")))
}

fn unsupported_error(description: &str) -> io::Error {
    let problem = format!("it is {description}, which is not supported; use a plain or gzip file");
    io::Error::new(io::ErrorKind::Unsupported, problem)
}

/// Fails if the extension of `path` names an archive or a codec that is not supported.
pub(super) fn check_extension(path: &Path) -> io::Result<()> {
    let inner = Compression::of(path).and(path.file_stem()).map_or(path, Path::new);
    let extension = inner.extension().unwrap_or_default().to_ascii_lowercase();
    Err(unsupported_error(match extension.to_str().unwrap_or_default() {
        "tar" | "tgz" | "tbz2" | "txz" => "a tar archive",
        "zip" => "a zip archive",
        "7z" => "a 7z archive",
        "rar" => "a RAR archive",
        "xlsx" => "an Excel workbook",
        "lzo" => "compressed with LZO",
        "lzma" => "compressed with LZMA",
        "deflate" => "compressed with Hadoop's Deflate codec",
        "brotli" => "compressed with Brotli",
        _ => return Ok(()),
    }))
}

/// Reads the first bytes of `input` while `needs_more` is true of them, so that it never blocks on a pipe
/// for bytes that could not change the outcome. Returns those bytes, and a reader of the whole input.
pub(in crate::file) fn peek(
    mut input: Box<dyn Read + Send>,
    needs_more: impl Fn(&[u8]) -> bool,
) -> io::Result<(Vec<u8>, Box<dyn Read + Send>)> {
    let mut head = Vec::new();
    let mut buffer = [0; PEEK_BYTES];
    while needs_more(&head) {
        match input.read(&mut buffer) {
            // Do not read `input` again: a terminal reports end of file only once.
            Ok(0) => return Ok((head.clone(), Box::new(Cursor::new(head)))),
            Ok(len) => head.extend_from_slice(&buffer[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

fn may_become_magic_number(head: &[u8]) -> bool {
    MAGIC_NUMBERS.iter().any(|(magic, _)| head.len() < magic.len() && matches_prefix(magic, head))
}

/// Whether `input` is neither compressed nor an archive, so that it can be read in splits.
pub(in crate::file) fn is_plain(path: &Path, input: Box<dyn Read + Send>) -> io::Result<bool> {
    check_extension(path)?;
    Ok(Compression::of(path).is_none()
        && detect_container(&peek(input, may_become_magic_number)?.0).is_none())
}

/// The decompressed bytes of the file at `path`, whose stored bytes are `input`.
pub(in crate::file) fn open_decoded(
    path: &Path,
    input: Box<dyn Read + Send>,
    max_window_bytes: usize,
) -> io::Result<Box<dyn Read + Send>> {
    check_extension(path)?;
    let (head, input) = peek(input, may_become_magic_number)?;
    let by_extension = Compression::of(path).filter(|_| !head.is_empty());
    let codec = match detect_container(&head).or(by_extension.map(Container::Codec)) {
        None => return Ok(input),
        Some(Container::Unsupported(description)) => return Err(unsupported_error(description)),
        Some(Container::Codec(codec)) => codec,
    };
    let (head, decoded) = peek(codec.decode(input, max_window_bytes)?, may_become_magic_number)?;
    match detect_container(&head) {
        None => Ok(decoded),
        Some(Container::Unsupported(description)) => Err(unsupported_error(description)),
        Some(Container::Codec(inner)) => {
            Err(unsupported_error(&format!("{} inside {}", inner.name(), codec.name())))
        }
    }
}
