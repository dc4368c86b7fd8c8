//! The CSV writer.

use sortless_kernels::Dialect;

use super::numbers::has_decimal_comma;
use super::{Csv, SEPARATORS};
use sortless_core::record::Rows;

use crate::file::{Encoding, write_file};
use crate::format::columns::{Column, Kind, RecordInfo, list_columns, names_to_write, width};
use crate::format::text::{shown, write_value};
use crate::record::{FieldWriter, Scalar, ScalarKind, Value, Variant};
use crate::{Dataset, Error, ErrorKind, List, Output, Record, Ref, Result};

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and writes its rows as CSV, in their order if they have one. Nested fields become
    /// columns of their own. It reads back exactly: `None` is an empty cell, and `""` a quoted one.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("out.csv");
    /// #[derive(sortless::Record)]
    /// struct Stock { item: String, count: Option<u32> }
    ///
    /// cx.items([Stock { item: "nails, 5\"".into(), count: None }]).write_csv(&path)?;
    /// assert_eq!(std::fs::read_to_string(&path)?, "item,count\n\"nails, 5\"\"\",\n");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the record has a list or an enum with fields, or the job or a write fails. Whatever was at
    /// the [`Output`] is then left as it was.
    pub fn write_csv(self, output: impl Into<Output>) -> Result<()> {
        self.write_csv_with(output, Csv::new())
    }

    /// As [`write_csv`](Self::write_csv), with settings.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// use sortless::Csv;
    ///
    /// cx.items([(1, 2.5)]).write_csv_with(&path, Csv::new().separator(';'))?;
    /// assert_eq!(std::fs::read_to_string(&path)?, "1;2.5\n");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// As for `write_csv`, if a setting is not valid, or if a value would not read back: a cell needs
    /// quotes and [`Csv::quote`] is `None`, or a number or date is one of [`Csv::null_values`].
    pub fn write_csv_with(self, output: impl Into<Output>, csv: Csv) -> Result<()> {
        let encoding = CsvEncoding::new(csv, RecordInfo::of::<T>(), |encoding, rows, out| {
            rows.with::<T, _>(|rows| {
                rows.iter().try_for_each(|&row| encoding.row(out, |cells| T::write(row, cells)))
            })
        })?;
        write_file(&self.untyped, "write_csv", &output.into(), &encoding)
    }
}

type AppendRows = fn(&CsvEncoding, Rows<'_>, &mut Vec<u8>) -> Result<()>;

impl CsvEncoding {
    fn new(csv: Csv, record: RecordInfo, append_rows: AppendRows) -> Result<Self> {
        csv.validate()?;
        let columns = list_columns(record, "CSV")?;
        let Dialect { separator, quote, escape, .. } = csv.to_dialect();
        let [separator] = separator[..] else {
            let problem = format!(
                "{} cannot be written as a `separator`: it must be one ASCII character",
                shown(&separator)
            );
            return Err(ErrorKind::Invalid(problem).into());
        };
        // A reader finds the separator from the header, so text with any of the usual ones is quoted
        // where there may be none.
        let has_header = csv.header.unwrap_or(columns.iter().any(|column| !column.name.is_empty()));
        let is_detectable = has_header && columns.len() > 1;
        let other_separators: &[u8] =
            if is_detectable || quote.is_none() { b"" } else { &SEPARATORS };
        let mut needs_quotes = [false; 256];
        [b'\r', b'\n', separator]
            .iter()
            .chain(&quote)
            .chain(other_separators)
            .for_each(|&byte| needs_quotes[usize::from(byte)] = true);

        let is_plain = csv.date_format.is_none()
            && csv.decimal_mark != Some(',')
            && csv.null_values.is_empty()
            && SEPARATORS.contains(&separator);
        let is_float = |column: &Column| matches!(column.kind, Kind::Scalar(ScalarKind::Float(_)));
        let quotes_decimal_commas = !b",;".contains(&separator)
            && quote.is_some()
            && csv.decimal_mark.is_none()
            && columns.iter().any(is_float);
        let mut encoding = CsvEncoding {
            has_ambiguous_text: quotes_decimal_commas || !csv.null_values.is_empty(),
            csv,
            separator,
            quote,
            escape,
            needs_quotes,
            quotes_decimal_commas,
            is_plain,
            header: Vec::new(),
            append_rows,
        };
        let mut header = if encoding.csv.spreadsheet { "\u{feff}".into() } else { Vec::new() };
        if has_header {
            encoding.row(&mut header, |row| {
                names_to_write(&columns).for_each(|name| row.text(&name))
            })?;
        }
        encoding.header = header;
        Ok(encoding)
    }
}

struct CsvEncoding {
    csv: Csv,
    separator: u8,
    quote: Option<u8>,
    escape: Option<u8>,
    needs_quotes: [bool; 256],
    /// Whether text such as `80,5` is quoted. A reader would take it as evidence of a decimal comma.
    quotes_decimal_commas: bool,
    /// Whether [`CsvEncoding::is_ambiguous`] can hold for any text.
    has_ambiguous_text: bool,
    /// Whether numbers and dates have their clean spelling, and cannot hold the separator.
    is_plain: bool,
    header: Vec<u8>,
    append_rows: AppendRows,
}

impl CsvEncoding {
    /// Whether a reader would not take `text` as text unless it is quoted.
    #[inline(never)]
    fn is_ambiguous(&self, text: &[u8]) -> bool {
        self.csv.is_null_value(text) || (self.quotes_decimal_commas && has_decimal_comma(text))
    }

    #[inline(always)]
    fn row(&self, out: &mut Vec<u8>, cells: impl FnOnce(&mut Row<'_>)) -> Result<()> {
        let mut row = Row { encoding: self, out, error: None };
        cells(&mut row);
        row.out.pop();
        row.out.push(b'\n');
        row.error.map_or(Ok(()), Err)
    }
}

impl Encoding for CsvEncoding {
    fn get_extension(&self) -> &str {
        "csv"
    }

    fn header(&self) -> &[u8] {
        &self.header
    }

    fn encode(&self, rows: Rows<'_>, out: &mut Vec<u8>) -> Result<()> {
        (self.append_rows)(self, rows, out)
    }
}

/// Writes each cell with a separator after it.
struct Row<'r> {
    encoding: &'r CsvEncoding,
    out: &'r mut Vec<u8>,
    error: Option<Error>,
}

impl Row<'_> {
    #[inline]
    fn cell(&mut self, prefix: &[u8], text: &[u8]) {
        let CsvEncoding { separator, needs_quotes, has_ambiguous_text, .. } = self.encoding;
        // Unquoted, a blank string would be a missing one, and a leading mark would be dropped.
        let fragile = text.first().is_none_or(|&first| first <= b' ')
            || text.starts_with("\u{feff}".as_bytes());
        if text.iter().fold(fragile, |any, &byte| any | needs_quotes[usize::from(byte)])
            || !prefix.is_empty()
            || (*has_ambiguous_text && self.encoding.is_ambiguous(text))
        {
            self.write_quoted(prefix, text);
        } else {
            self.out.extend_from_slice(text);
        }
        self.out.push(*separator);
    }

    fn write_quoted(&mut self, prefix: &[u8], text: &[u8]) {
        let CsvEncoding { quote, escape, needs_quotes, .. } = self.encoding;
        let Some(quote) = *quote else {
            if text.iter().any(|&byte| needs_quotes[usize::from(byte)])
                || self.encoding.is_ambiguous(text)
            {
                let problem = format!("{} needs quotes, but `Csv::quote` is `None`", shown(text));
                self.error = Some(ErrorKind::Invalid(problem).into());
            }
            return self.out.extend(prefix.iter().chain(text));
        };
        let escape = escape.unwrap_or(quote);
        self.out.push(quote);
        let mut write_escaped = |part: &[u8]| {
            let mut start = 0;
            for index in memchr::memchr2_iter(quote, escape, part) {
                self.out.extend_from_slice(&part[std::mem::replace(&mut start, index)..index]);
                self.out.push(escape);
            }
            self.out.extend_from_slice(&part[start..]);
        };
        if !prefix.is_empty() {
            write_escaped(prefix);
        }
        write_escaped(text);
        self.out.push(quote);
    }

    #[inline(never)]
    fn styled(&mut self, value: Value) {
        let (csv, mut text) = (&self.encoding.csv, Vec::new());
        match (value, &csv.date_format) {
            (Value::Date(date), Some(format)) => match jiff::fmt::strtime::format(format, date) {
                Ok(formatted) => text = formatted.into(),
                Err(error) => {
                    self.error = Some(Error::user(format!(
                        "cannot write {date} with the `date_format` {format:?}: {error}"
                    )))
                }
            },
            _ => write_value(value, &mut text),
        }
        if csv.decimal_mark == Some(',') && matches!(value, Value::F32(_) | Value::F64(_)) {
            text.iter_mut().filter(|byte| **byte == b'.').for_each(|mark| *mark = b',');
        }
        if csv.is_null_value(&text) {
            let problem = format!("cannot write {}: it is one of `Csv::null_values`", shown(&text));
            self.error = Some(ErrorKind::Invalid(problem).into());
        }
        self.cell(b"", &text);
    }
}

impl FieldWriter for Row<'_> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        match value.into_value() {
            Value::Char(letter) => self.text(letter.encode_utf8(&mut [0; 4])),
            value if self.encoding.is_plain => {
                write_value(value, self.out);
                self.out.push(self.encoding.separator);
            }
            value => self.styled(value),
        }
    }

    #[inline]
    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        let starts_formula =
            |text: &[u8]| text.first().is_some_and(|first| FORMULA_STARTS.contains(first));
        let is_formula = self.encoding.csv.spreadsheet
            && (starts_formula(value) || starts_formula(value.trim_ascii_start()));
        self.cell(if is_formula { b"'" } else { b"" }, value);
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        match value {
            Some(value) => T::write(value, self),
            None => self
                .out
                .extend(std::iter::repeat_n(self.encoding.separator, const { width(&T::SCHEMA) })),
        }
    }

    fn list<T: Record>(&mut self, _: List<'_, T>) {
        unreachable!("a record with a list is refused before any row is written")
    }

    fn variant(&mut self, _: u8, variant: &'static Variant, _: impl FnOnce(&mut Self)) {
        self.text(variant.name);
    }
}
