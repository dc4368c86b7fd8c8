//! Writes each row as a line of a file.

use sortless_core::record::Rows;

use crate::file::{Encoding, write_file};
use crate::{Dataset, Output, Record, Ref, Result};

/// A row that can be a line of a file: `String` or `Box<[u8]>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a line of text",
    note = "make each row a string first, with `map(|row| format!(..))`"
)]
pub trait Line: Record {
    /// The line, without its ending.
    fn bytes<'a>(row: Ref<'a, Self>) -> &'a [u8];
}

impl Line for String {
    #[inline]
    fn bytes<'a>(row: Ref<'a, Self>) -> &'a [u8] {
        row.as_bytes()
    }
}

impl Line for Box<[u8]> {
    #[inline]
    fn bytes<'a>(row: Ref<'a, Self>) -> &'a [u8] {
        row
    }
}

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and writes each row, and a newline, in their order if they have one.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("out.txt");
    /// cx.range(1..3).map(|n| format!("row {n}")).write_lines(&path)?;
    /// assert_eq!(std::fs::read_to_string(&path)?, "row 1\nrow 2\n");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the job or a write fails. Whatever was at the [`Output`] is then left as it was.
    pub fn write_lines(self, output: impl Into<Output>) -> Result<()>
    where
        T: Line,
    {
        write_file(&self.untyped, "write_lines", &output.into(), &Lines(append_lines::<T>))
    }
}

struct Lines(fn(Rows<'_>, &mut Vec<u8>));

impl Encoding for Lines {
    fn get_extension(&self) -> &str {
        "txt"
    }

    fn encode(&self, rows: Rows<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.0(rows, out);
        Ok(())
    }
}

fn append_lines<T: Line>(rows: Rows<'_>, out: &mut Vec<u8>) {
    rows.with::<T, _>(|rows| {
        let mut offset = out.len();
        out.resize(offset + rows.iter().map(|&row| T::bytes(row).len() + 1).sum::<usize>(), 0);
        for line in rows.iter().map(|&row| T::bytes(row)) {
            sortless_kernels::copy_string(line, &mut out[offset..]);
            out[offset + line.len()] = b'\n';
            offset += line.len() + 1;
        }
    });
}
