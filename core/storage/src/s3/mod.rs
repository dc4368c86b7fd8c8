//! S3 and compatible stores as a [`FileSystem`], through `object_store`, which signs, pages and retries.

mod connector;
mod options;
mod runtime;
mod upload;

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use runtime::PendingRequest;
use upload::ObjectWriter;

use crate::{
    DirectoryEntry, Durability, FileStatus, FileSystem, FileWriter, PathFilter, RandomAccessFile,
    RemoteFile, StagingArea, TransferBudget, changed_error,
};

/// S3 renames an object by copying it, and copies at most this much in one request.
const MAX_COPY_BYTES: u64 = 5 << 30;

pub(crate) struct S3FileSystem {
    settings: AmazonS3Builder,
    budget: TransferBudget,
    clients_by_bucket: Mutex<HashMap<String, AmazonS3>>,
}

impl S3FileSystem {
    pub(crate) fn new(options: &[(String, String)], budget: TransferBudget) -> io::Result<Self> {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let settings = options::merge_options(options, environment)?;
        Ok(Self {
            settings: settings.with_http_connector(connector::Connector),
            budget,
            clients_by_bucket: Mutex::default(),
        })
    }

    /// Parses `s3://bucket/key`. The key is taken literally, with no escapes.
    fn locate(&self, url: &Path) -> io::Result<Object> {
        let rest = url.to_str().and_then(|url| url.strip_prefix("s3://"));
        let rest = rest.ok_or(io::ErrorKind::InvalidFilename)?.trim_end_matches('/');
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let mut clients = self.clients_by_bucket.lock();
        if !clients.contains_key(bucket) {
            clients
                .insert(bucket.to_owned(), self.settings.clone().with_bucket_name(bucket).build()?);
        }
        Ok(Object {
            client: clients[bucket].clone(),
            key: Key::parse(key).map_err(io::Error::other)?,
        })
    }
}

/// An object or a prefix, and the client of its bucket.
struct Object {
    client: AmazonS3,
    key: Key,
}

impl Object {
    fn request<R: Send + 'static, F: Future<Output = object_store::Result<R>> + Send + 'static>(
        &self,
        request: impl FnOnce(AmazonS3, Key) -> F,
    ) -> io::Result<R> {
        PendingRequest::start(request(self.client.clone(), self.key.clone()))?.wait()
    }

    /// The object at this key, or else all those below it.
    fn list(&self) -> io::Result<Vec<ObjectMeta>> {
        self.request(async |client, key| {
            if !key.is_root() {
                match client.head(&key).await {
                    Err(object_store::Error::NotFound { .. }) => {}
                    found => return Ok(vec![found?]),
                }
            }
            // A result with the same key is a directory marker, whose last slash has been dropped.
            let is_below = |object: &ObjectMeta| std::future::ready(object.location != key);
            client.list(Some(&key)).try_filter(is_below).try_collect().await
        })
    }

    fn read_range(&self, version: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        // Not every server implements `If-Match`, so the entity tag of the response is compared.
        let response = self.request(async |client, key| {
            let response = client.get_opts(&key, options).await?;
            Ok((get_version(&response.meta), response.bytes().await?))
        });
        // An object that has shrunk gives an error about the range, which does not name the cause.
        let current_version = match &response {
            Ok((version, _)) => Some(version.clone()),
            Err(_) => self
                .request(async |client, key| client.head(&key).await)
                .ok()
                .as_ref()
                .map(get_version),
        };
        if !version.is_empty() && current_version.is_some_and(|current| current != version) {
            return Err(changed_error());
        }
        Ok(response?.1.into())
    }
}

/// The entity tag, which a listing may give without quotes.
fn get_version(object: &ObjectMeta) -> String {
    object.e_tag.as_deref().unwrap_or_default().trim_matches('"').to_owned()
}

impl FileSystem for S3FileSystem {
    fn list(&self, root: &Path, _: &PathFilter<'_>) -> io::Result<Vec<DirectoryEntry>> {
        let root = self.locate(root)?;
        let mut objects = root.list()?;
        // Consoles create an empty object to represent a directory, and a listing drops its last slash.
        let directories: HashSet<PathBuf> = objects
            .iter()
            .flat_map(|object| Path::new(object.location.as_ref()).ancestors().skip(1))
            .map(Path::to_owned)
            .collect();
        let is_directory_marker = |object: &ObjectMeta| {
            object.size == 0 && directories.contains(Path::new(object.location.as_ref()))
        };
        objects.retain(|object| !is_directory_marker(object));
        let to_entry = |object: &ObjectMeta| {
            let suffix =
                object.location.as_ref().strip_prefix(root.key.as_ref()).unwrap_or_default();
            DirectoryEntry {
                relative_path: suffix.trim_start_matches('/').into(),
                status: Ok(FileStatus::remote(object.size, get_version(object))),
            }
        };
        Ok(objects.iter().map(to_entry).collect())
    }

    fn open(&self, path: &Path, status: &FileStatus) -> io::Result<Arc<dyn RandomAccessFile>> {
        let object = self.locate(path)?;
        let version = status.version.clone();
        let fetch = move |range| object.read_range(&version, range);
        Ok(Arc::new(RemoteFile::new(status.len, self.budget, fetch)))
    }

    fn create(&self, path: &Path, _: Durability) -> io::Result<Box<dyn FileWriter>> {
        Ok(Box::new(ObjectWriter::new(self.locate(path)?, self.budget)))
    }

    /// Starts and aborts an upload, which needs the same permission as the real one.
    fn check_file_output(&self, path: &Path) -> io::Result<()> {
        let object = self.locate(path)?;
        let first_child = object.request(async |client, key| {
            let mut objects = client.list(Some(&key));
            objects.next().await.transpose()
        });
        // A writer need not have permission to list.
        if first_child.is_ok_and(|child| child.is_some_and(|child| child.location != object.key)) {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory"));
        }
        ObjectWriter::new(object, self.budget).start_upload().map(drop)
    }

    fn create_staging_area(self: Arc<Self>, directory: &Path) -> io::Result<Box<dyn StagingArea>> {
        <dyn StagingArea>::remote(self, directory)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.locate(to)?.key;
        self.locate(from)?.request(async move |client, from| client.rename(&from, &to).await)
    }

    fn max_rename_bytes(&self) -> u64 {
        MAX_COPY_BYTES
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let root = self.locate(path)?;
        let keys: Vec<_> = root.list()?.into_iter().map(|object| object.location).collect();
        root.request(async |client, _| {
            let keys = futures::stream::iter(keys).map(Ok).boxed();
            client.delete_stream(keys).try_for_each(async |_| Ok(())).await
        })
    }
}
