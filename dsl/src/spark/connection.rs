//! A connection to the JVM on this machine.
//!
//! A message is a command name followed by its fields. A number is eight bytes, big-endian; text and
//! bytes are length-prefixed. A response starts with `ok`, or is `failed`, a message, and the [`SerializedError`]
//! if any.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::fault::SerializedError;
pub(super) use crate::backend::{decode, encode};
use crate::{Error, ErrorKind, Result};

pub(super) fn failure(message: impl Into<String>) -> Error {
    ErrorKind::Cluster(message.into()).into()
}

fn lost(cause: io::Error) -> Error {
    failure(format!("the connection to Spark's JVM was lost: {cause}"))
}

pub(super) fn write_bytes(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_be_bytes())?;
    out.write_all(bytes)
}

pub(super) struct Connection {
    pub(super) input: BufReader<UnixStream>,
    output: BufWriter<UnixStream>,
}

impl Connection {
    pub(super) fn put_number(&mut self, number: u64) -> Result<&mut Self> {
        self.output.write_all(&number.to_be_bytes()).map_err(lost)?;
        Ok(self)
    }

    pub(super) fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result<&mut Self> {
        write_bytes(&mut self.output, bytes.as_ref()).map_err(lost)?;
        Ok(self)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.output.flush().map_err(lost)
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes).map_err(lost)?;
        Ok(u64::from_be_bytes(bytes))
    }

    pub(super) fn bytes_into(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(self.number()? as usize, 0);
        self.input.read_exact(bytes).map_err(lost)
    }

    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.bytes_into(&mut bytes).map(|()| bytes)
    }

    pub(super) fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// Flushes the request and reads the response status. A `failed` response becomes an error.
    pub(super) fn answer(&mut self) -> Result<&mut Self> {
        self.flush()?;
        if self.bytes()? == b"ok" {
            return Ok(self);
        }
        let (message, fault) = (self.text()?, self.bytes()?);
        Err(if fault.is_empty() {
            failure(message)
        } else {
            decode::<SerializedError>(&fault)?.into()
        })
    }
}

/// A connection pool for the JVM's socket.
pub(super) struct Line {
    socket: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

impl Line {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self { socket, idle: Mutex::default() }
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        let stream = UnixStream::connect(&self.socket).map_err(lost)?;
        Ok(Connection {
            output: BufWriter::new(stream.try_clone().map_err(lost)?),
            input: BufReader::new(stream),
        })
    }

    /// Calls `request` with a pooled connection. On failure the connection is closed, which cancels the
    /// request in the JVM.
    pub(super) fn call<R>(&self, request: impl FnOnce(&mut Connection) -> Result<R>) -> Result<R> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        request(&mut connection).inspect(|_| self.idle.lock().push(connection))
    }
}
