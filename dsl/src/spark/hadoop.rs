//! A client for Hadoop's file systems, through the JVM. `shim/HadoopFiles.java` is the server.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use sortless_storage::{
    DirectoryEntry, Durability, FileStatus, FileSystem, FileWriter, PathFilter, RandomAccessFile,
    RemoteFile, StagingArea, TransferBudget,
};

use super::connection::{Connection, Line};
use crate::Result;

#[derive(Clone)]
pub(super) struct HadoopFileSystem {
    pub(super) line: Arc<Line>,
    pub(super) budget: TransferBudget,
}

/// Every request has the same fields: its name, a URL, one more string, and a byte range.
struct Request<'r> {
    name: &'static str,
    url: &'r Path,
    argument: &'r str,
    range: Range<u64>,
}

impl<'r> Request<'r> {
    fn new(name: &'static str, url: &'r Path) -> Self {
        Self { name, url, argument: "", range: 0..0 }
    }

    /// Sends the request, and returns `connection` positioned at the response body.
    fn send<'w>(&self, connection: &'w mut Connection) -> Result<&'w mut Connection> {
        connection
            .put(self.name)?
            .put(self.url.as_os_str().as_encoded_bytes())?
            .put(self.argument)?
            .put_number(self.range.start)?
            .put_number(self.range.end - self.range.start)?
            .answer()
    }
}

impl HadoopFileSystem {
    fn call<R>(
        &self,
        request: Request<'_>,
        read_response: impl FnOnce(&mut Connection) -> Result<R>,
    ) -> io::Result<R> {
        self.line
            .call(|connection| read_response(request.send(connection)?))
            .map_err(io::Error::other)
    }
}

impl FileSystem for HadoopFileSystem {
    fn list(&self, root: &Path, _: &PathFilter<'_>) -> io::Result<Vec<DirectoryEntry>> {
        let read_entry = |connection: &mut Connection| {
            let relative_path = connection.text()?.into();
            let status = Ok(FileStatus::remote(connection.number()?, connection.text()?));
            Ok(DirectoryEntry { relative_path, status })
        };
        self.call(Request::new("list", root), |connection| {
            (0..connection.number()?).map(|_| read_entry(connection)).collect()
        })
    }

    fn open(&self, path: &Path, status: &FileStatus) -> io::Result<Arc<dyn RandomAccessFile>> {
        let (file_system, path, version) = (self.clone(), path.to_owned(), status.version.clone());
        Ok(Arc::new(RemoteFile::new(status.len, self.budget, move |range| {
            let request = Request { argument: &version, range, ..Request::new("read", &path) };
            file_system.call(request, Connection::bytes)
        })))
    }

    fn create(&self, path: &Path, _: Durability) -> io::Result<Box<dyn FileWriter>> {
        let mut connection = self.line.connect().map_err(io::Error::other)?;
        Request::new("create", path).send(&mut connection).map_err(io::Error::other)?;
        Ok(Box::new(Writer(Some(connection))))
    }

    fn create_staging_area(self: Arc<Self>, directory: &Path) -> io::Result<Box<dyn StagingArea>> {
        <dyn StagingArea>::remote(self, directory)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let argument = &to.to_string_lossy();
        self.call(Request { argument, ..Request::new("rename", from) }, |_| Ok(()))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(Request::new("remove", path), |_| Ok(()))
    }

    fn get_block_hosts(&self, path: &Path, offset: u64) -> io::Result<Vec<String>> {
        self.call(Request { range: offset..offset, ..Request::new("hosts", path) }, |connection| {
            Ok(connection.text()?.lines().map(str::to_owned).collect())
        })
    }
}

/// A connection with a file open for writing. `None` once the file is finished or discarded.
struct Writer(Option<Connection>);

impl Writer {
    fn end(&mut self, how: &str) -> io::Result<()> {
        self.0
            .take()
            .map_or(Ok(()), |mut connection| connection.put(how)?.answer().map(drop))
            .map_err(io::Error::other)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let connection = self.0.as_mut().expect("it has not ended");
        connection
            .put("write")
            .and_then(|connection| connection.put(bytes)?.answer())
            .map(|_| bytes.len())
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Writer {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.end("finish")
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        _ = self.end("discard");
    }
}
