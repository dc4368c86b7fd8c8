//! The library's error type.

use std::error::Error as StdError;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A result whose error is a sortless [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a user's closure returns.
pub type UserError = Box<dyn StdError + Send + Sync>;

/// The error of a failed job. Its message gives the cause and the location.
pub struct Error(Box<ErrorKind>);

/// The causes of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A user's closure returned this error.
    #[error(transparent)]
    User(UserError),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// The operation that failed, such as "read".
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// A file contains a record that cannot be read as the job's row type.
    #[error("{}, {} {line}{}: {problem}", path.display(), get_position_unit(path), column.as_ref().map_or(String::new(), |name| format!(", column `{name}`")))]
    BadRow {
        /// The file.
        path: PathBuf,
        /// The one-based line number, or row number in Parquet.
        line: u64,
        /// The invalid field, if the error is specific to one.
        column: Option<String>,
        /// A description of the problem, including the invalid value.
        problem: String,
    },
    /// A sum overflowed its type.
    #[error("a sum overflowed `{0}`; use a wider type")]
    Overflow(&'static str),
    /// The job was stopped through its `Cancel`.
    #[error("the job was cancelled")]
    Cancelled,
    /// One row, or one key's accumulator, exceeds the size limit that the memory budget sets.
    #[error(
        "a row of {bytes} bytes is over the limit of {limit} bytes, which grows with `memory_bytes`"
    )]
    RowTooLarge {
        /// The row's encoded size.
        bytes: usize,
        /// The largest size allowed.
        limit: usize,
    },
    /// The job or a setting is invalid.
    #[error("{0}")]
    Invalid(String),
    /// Spark, or a Spark task, failed for a reason that no other variant covers.
    #[error("{0}")]
    Cluster(String),
    /// The operating system could not allocate memory or threads.
    #[error("cannot get {what}: {cause}")]
    Resource {
        /// The requested resource.
        what: &'static str,
        /// The underlying OS error.
        cause: io::Error,
    },
}

/// The unit of `BadRow::line` in error messages.
fn get_position_unit(path: &Path) -> &'static str {
    if path.extension().is_some_and(|extension| extension == "parquet") { "row" } else { "line" }
}

impl Error {
    /// Wraps a user error. A sortless `Error`, such as one from a nested job, is returned unwrapped.
    #[cold]
    pub fn user(error: impl Into<UserError>) -> Self {
        error
            .into()
            .downcast::<Self>()
            .map_or_else(|other| ErrorKind::User(other).into(), |own| *own)
    }

    /// An I/O error at `path`. `action` completes "cannot ...".
    #[cold]
    pub fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        ErrorKind::Io { action, path: path.to_owned(), cause }.into()
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0
    }

    /// The error that a user's closure returned, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        match self.kind() {
            ErrorKind::User(error) => error.downcast_ref(),
            _ => None,
        }
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(kind))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Prints the `Display` message, because `unwrap` and a failed `main` print the `Debug` form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source()
    }
}
