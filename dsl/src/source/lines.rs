//! Sources that read files as lines.

use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::{RowBuffer, RowType};
use sortless_kernels::line_spans;

use crate::file::{Chunk, FileFormat, Format, TextFormat};
use crate::{Context, Dataset, Paths};

impl Context {
    /// The lines of UTF-8 text files, in order, without their `\n` or `\r\n`. A large file is read
    /// in parallel splits. [`Paths`] says what can be named.
    ///
    /// In a file that has no `\n` at all, `\r` ends a line, as on the classic Mac OS.
    ///
    /// A line that is not UTF-8 fails the job; [`Context::byte_lines`] takes any bytes.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("notes.txt");
    /// std::fs::write(&path, "first\r\nsecond")?;
    /// assert_eq!(cx.lines(&path).collect()?, ["first", "second"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn lines(&self, paths: impl Into<Paths>) -> Dataset<'static, String> {
        self.read_files("lines", paths.into(), create_line_reader())
    }

    /// As [`Context::lines`], for files that need not be UTF-8. Closures see `&[u8]`.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// std::fs::write(&path, b"caf\xe9\n")?;
    /// assert_eq!(cx.byte_lines(&path).map(|line| line.len()).collect()?, [4]);
    /// # anyhow::Ok(())
    /// ```
    pub fn byte_lines(&self, paths: impl Into<Paths>) -> Dataset<'static, Box<[u8]>> {
        self.read_files("byte_lines", paths.into(), create_byte_line_reader())
    }
}

fn create_line_reader() -> Box<dyn FileFormat> {
    Box::new(TextFormat { row_type: RowType::of::<String>(), create_format: || Ok(Lines) })
}

fn create_byte_line_reader() -> Box<dyn FileFormat> {
    Box::new(TextFormat { row_type: RowType::of::<Box<[u8]>>(), create_format: || Ok(ByteLines) })
}

struct Lines;

impl Format for Lines {
    type Layout = ();
    type State = RowBuffer;

    fn parse(
        &self,
        (): &(),
        buffer: &mut RowBuffer,
        chunk: &Chunk<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        // Output the lines before an invalid one first, because a limit may need only those.
        let (text, bad_offset) = chunk.valid_lines();
        if chunk.is_only_line() {
            buffer.send_all::<String>(text.split_terminator('\r'), sink)?;
        } else {
            buffer.send_all::<String>(line_spans(text.as_bytes()).map(|span| &text[span]), sink)?;
        }
        let advice = "the text is not UTF-8; `byte_lines` reads any bytes";
        bad_offset.map_or(Ok(()), |offset| Err(chunk.error(offset, advice).into()))
    }
}

struct ByteLines;

impl Format for ByteLines {
    type Layout = ();
    type State = RowBuffer;
    const DECODES_TEXT: bool = false;

    fn parse(
        &self,
        (): &(),
        buffer: &mut Self::State,
        chunk: &Chunk<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        buffer.send_all::<Box<[u8]>>(line_spans(chunk.bytes).map(|span| &chunk.bytes[span]), sink)
    }
}
