//! CSV, read by column name as people save it, and written so that it reads back exactly.

mod cells;
pub(super) mod dates;
mod header;
mod layout;
mod numbers;
mod quoting;
mod read;
mod scalars;
mod titles;
mod verify;
mod write;

use encoding_rs::Encoding;
use sortless_kernels::Dialect;

use crate::{ErrorKind, Result};

/// The separators that a reader detects, in order of preference.
const SEPARATORS: [u8; 4] = *b",;\t|";

/// Settings for reading and writing CSV. A reader needs one only where a file is ambiguous, and then
/// its error names it.
///
/// ```
/// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
/// # let path = directory.path().join("days.csv");
/// use sortless::{Csv, jiff::civil::{Date, date}};
///
/// std::fs::write(&path, "03/04/25;1,234\n")?;
/// let csv = Csv::new().header(false).separator(';').date_format("%d/%m/%y").decimal_mark(',');
/// assert_eq!(cx.csv_with::<(Date, f64)>(&path, csv).collect()?, [(date(2025, 4, 3), 1.234)]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Csv {
    separator: Option<String>,
    /// `Some(None)` turns quoting off.
    quote: Option<Option<char>>,
    escape: Option<char>,
    null_values: Vec<String>,
    skip_lines: Option<usize>,
    header: Option<bool>,
    encoding: Option<String>,
    date_format: Option<String>,
    decimal_mark: Option<char>,
    spreadsheet: bool,
}

impl Csv {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The character between cells. By default a reader finds a comma, semicolon, tab or pipe
    /// from the header, and a writer uses a comma.
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator.into()), ..self }
    }

    /// As [`Csv::separator`], for a separator of any length, such as `"||"`. A writer accepts only
    /// one ASCII character.
    pub fn separator_str(self, separator: &str) -> Self {
        Self { separator: Some(separator.to_owned()), ..self }
    }

    /// The ASCII character that encloses a cell, or `None` if every quote is text. The default is
    /// `'"'`, unless the start of the file shows that it has no quoting.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("albums.tsv");
    /// std::fs::write(&path, "1977\t\"Heroes\"\n")?;
    /// let csv = sortless::Csv::new().header(false).quote(None);
    /// assert_eq!(cx.csv_with::<(u16, String)>(&path, csv).collect()?, [(1977, "\"Heroes\"".into())]);
    /// # anyhow::Ok(())
    /// ```
    pub fn quote(self, quote: impl Into<Option<char>>) -> Self {
        Self { quote: Some(quote.into()), ..self }
    }

    /// The ASCII character that precedes a literal quote, or itself, inside a quoted cell. Spark uses
    /// `'\\'`. The default is the quote itself, so quotes are doubled, unless the start of the file
    /// is valid only with a backslash.
    pub fn escape(self, escape: char) -> Self {
        Self { escape: Some(escape), ..self }
    }

    /// Cells that an `Option` field reads as `None`, in addition to the default ones. They are
    /// case-sensitive. In a text column a quoted cell is always text, so a writer quotes such text.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("levels.csv");
    /// std::fs::write(&path, "--\n-999\n7\n")?;
    /// let csv = sortless::Csv::new().header(false).null_values(["--", "-999"]);
    /// assert_eq!(cx.csv_with::<Option<i32>>(&path, csv).collect()?, [None, None, Some(7)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn null_values(self, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { null_values: values.into_iter().map(Into::into).collect(), ..self }
    }

    /// The number of lines that a reader skips at the start of each file. The header, if there is
    /// one, must be the next row that is not blank. By default a reader searches for the header.
    pub fn skip_lines(self, line_count: usize) -> Self {
        Self { skip_lines: Some(line_count), ..self }
    }

    /// Whether the file has a row of column names. Without one, columns are read by position. By
    /// default a record with named fields has one; a reader of tuples must be told.
    pub fn header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// The encoding to read, by its WHATWG label, such as `"windows-1252"`. The default is UTF-8,
    /// and a byte order mark overrides either. Files are always written as UTF-8.
    pub fn encoding(self, label: &str) -> Self {
        Self { encoding: Some(label.to_owned()), ..self }
    }

    /// How dates are read and written, in [`strftime`](jiff::fmt::strtime) notation, such as
    /// `"%d/%m/%Y"`. A time of day may follow the date. `%Y` takes a year of four digits, and `%y`
    /// one of two.
    pub fn date_format(self, format: &str) -> Self {
        Self { date_format: Some(format.to_owned()), ..self }
    }

    /// `'.'` or `','`. The other is then read as a thousands separator. By default a reader judges
    /// from the first rows, and a writer uses a point.
    pub fn decimal_mark(self, mark: char) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// Writes for a spreadsheet: text that would be taken for a formula, such as `=1+1`, gets a `'`
    /// before it, and the file gets a byte order mark. Such text no longer reads back as it was.
    pub fn spreadsheet(self, spreadsheet: bool) -> Self {
        Self { spreadsheet, ..self }
    }

    fn validate(&self) -> Result<()> {
        let quote = self.quote.unwrap_or(Some('"'));
        let is_reserved = |letter: char| "\0\r\n".contains(letter) || Some(letter) == quote;
        let problem = match self {
            Self { separator: Some(separator), .. }
                if separator.is_empty() || separator.contains(is_reserved) =>
            {
                format!(
                    "{separator:?} cannot be a `separator`: it must not be empty, or contain the quote or a line end"
                )
            }
            Self { quote: Some(Some(quote)), .. }
                if !quote.is_ascii_punctuation() || ",;|.-+:".contains(*quote) =>
            {
                format!(
                    "{quote:?} cannot be a `quote`: it must be ASCII punctuation that is not a separator or part of a number or date"
                )
            }
            Self { escape: Some(escape), .. } if !escape.is_ascii_punctuation() => {
                format!("{escape:?} cannot be an `escape`: it must be ASCII punctuation")
            }
            Self { escape: Some(escape), quote: Some(None), .. } => {
                format!("the `escape` {escape:?} applies inside quotes, but `quote` is `None`")
            }
            Self { decimal_mark: Some(mark), .. } if !".,".contains(*mark) => {
                format!("a `decimal_mark` is '.' or ',', not {mark:?}")
            }
            Self { encoding: Some(label), .. } if self.text_encoding().is_none() => {
                format!("{label:?} is not a known `encoding`; try \"windows-1252\" or \"utf-16le\"")
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Invalid(problem).into())
    }

    fn text_encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label_no_replacement(self.encoding.as_ref()?.as_bytes())
    }

    /// The dialect of these settings, with RFC 4180 for those that are not set.
    fn to_dialect(&self) -> Dialect {
        let default = Dialect::default();
        let quote = self.quote.map_or(default.quote, |quote| quote.map(|quote| quote as u8));
        Dialect {
            separator: self.separator.clone().map_or(default.separator, String::into_bytes),
            quote,
            escape: self.escape.map(|escape| escape as u8).filter(|&escape| Some(escape) != quote),
            padding: default.padding,
        }
    }

    /// Whether `cell` is one of [`Csv::null_values`].
    #[inline]
    fn is_null_value(&self, cell: &[u8]) -> bool {
        self.null_values.iter().any(|value| value.as_bytes() == cell.trim_ascii())
    }
}
