//! A serializable error, for sending between processes.

use std::collections::BTreeSet;
use std::error::Error as _;
use std::io;

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Record};

const IO_KINDS: [io::ErrorKind; 6] = {
    use io::ErrorKind::*;
    [NotFound, PermissionDenied, AlreadyExists, InvalidData, StorageFull, Unsupported]
};

/// Preserves the error kinds that a program is likely to match on. A user error keeps only its message.
#[derive(Record)]
pub(super) enum SerializedError {
    User(String),
    BadRow { path: String, line: u64, column: Option<String>, problem: String },
    RowTooLarge { bytes: usize, limit: usize },
    Io { action: String, path: String, kind: Option<usize>, cause: String },
    Overflow(String),
    Cancelled,
    Invalid(String),
    Other(String),
}

impl From<&Error> for SerializedError {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::User(_) => {
                let causes = std::iter::successors(error.source(), |&cause| cause.source());
                Self::User(
                    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")),
                )
            }
            ErrorKind::BadRow { path, line, column, problem } => Self::BadRow {
                path: path.display().to_string(),
                line: *line,
                column: column.clone(),
                problem: problem.clone(),
            },
            &ErrorKind::RowTooLarge { bytes, limit } => Self::RowTooLarge { bytes, limit },
            ErrorKind::Io { action, path, cause } => Self::Io {
                action: (*action).to_owned(),
                path: path.display().to_string(),
                kind: IO_KINDS.iter().position(|&kind| kind == cause.kind()),
                cause: cause.to_string(),
            },
            &ErrorKind::Overflow(type_name) => Self::Overflow(type_name.to_owned()),
            ErrorKind::Cancelled => Self::Cancelled,
            ErrorKind::Invalid(problem) => Self::Invalid(problem.clone()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<SerializedError> for Error {
    fn from(fault: SerializedError) -> Self {
        Self::from(match fault {
            SerializedError::User(message) => ErrorKind::User(message.into()),
            SerializedError::BadRow { path, line, column, problem } => {
                ErrorKind::BadRow { path: path.into(), line, column, problem }
            }
            SerializedError::RowTooLarge { bytes, limit } => {
                ErrorKind::RowTooLarge { bytes, limit }
            }
            SerializedError::Io { action, path, kind, cause } => {
                let cause = io::Error::new(
                    kind.map_or(io::ErrorKind::Other, |index| IO_KINDS[index]),
                    cause,
                );
                ErrorKind::Io { action: interned(action), path: path.into(), cause }
            }
            SerializedError::Overflow(type_name) => ErrorKind::Overflow(interned(type_name)),
            SerializedError::Cancelled => ErrorKind::Cancelled,
            SerializedError::Invalid(problem) => ErrorKind::Invalid(problem),
            SerializedError::Other(message) => ErrorKind::Cluster(message),
        })
    }
}

/// Interns a string, leaking each distinct value once. There are only a few I/O actions and type names.
fn interned(action: String) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock();
    let action = known.get(&*action).copied().unwrap_or_else(|| action.leak());
    known.insert(action);
    action
}
