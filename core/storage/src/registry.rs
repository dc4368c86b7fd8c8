//! Selects the file system for a path by its URL scheme.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::local::LocalFileSystem;
use crate::{FileSystem, TransferBudget};

/// The file systems of one context.
pub struct FileSystemRegistry {
    #[cfg(feature = "s3")]
    s3: Arc<crate::s3::S3FileSystem>,
    hadoop: Option<Arc<dyn FileSystem>>,
}

impl FileSystemRegistry {
    /// `s3_options` override the `AWS_` environment variables. `hadoop` serves every other URL scheme.
    ///
    /// # Errors
    /// If an option's name is unknown.
    #[cfg_attr(not(feature = "s3"), allow(unused_variables))]
    pub fn new(
        budget: TransferBudget,
        s3_options: &[(String, String)],
        hadoop: Option<Arc<dyn FileSystem>>,
    ) -> io::Result<Self> {
        Ok(Self {
            #[cfg(feature = "s3")]
            s3: Arc::new(crate::s3::S3FileSystem::new(s3_options, budget)?),
            hadoop,
        })
    }

    /// The file system that holds `path`.
    ///
    /// # Errors
    /// If `path` is a URL whose scheme is not available.
    pub fn resolve(&self, path: &Path) -> io::Result<Arc<dyn FileSystem>> {
        let unsupported = |problem| Err(io::Error::new(io::ErrorKind::Unsupported, problem));
        match (get_scheme(path), &self.hadoop) {
            (None, _) => Ok(Arc::new(LocalFileSystem)),
            #[cfg(feature = "s3")]
            (Some("s3"), _) => Ok(self.s3.clone()),
            #[cfg(not(feature = "s3"))]
            (Some("s3"), _) => unsupported("turn on sortless's `s3` feature to read or write it"),
            (Some(_), Some(hadoop)) => Ok(Arc::clone(hadoop)),
            (Some(_), None) => unsupported("only a job on Spark takes URLs other than `s3://`"),
        }
    }
}

/// Whether `path` names a file in a remote file system.
pub fn is_url(path: &Path) -> bool {
    get_scheme(path).is_some()
}

fn get_scheme(path: &Path) -> Option<&str> {
    let (scheme, _) = path.to_str()?.split_once("://")?;
    scheme
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte))
        .then_some(scheme)
}
