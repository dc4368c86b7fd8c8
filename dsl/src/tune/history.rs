//! The tuner's history file. It is updated under a lock and replaced atomically, so neither a crash nor
//! concurrent runs can corrupt it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::swarm::History;
use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<H> {
    version: u32,
    history: H,
}

/// Applies `change` to the history in `directory`, which is initially `None`. An unreadable file is left
/// unchanged.
pub(super) fn update<R>(
    directory: &Path,
    change: impl FnOnce(&mut Option<History>) -> R,
) -> Result<R> {
    let (path, draft) = (directory.join("history.json"), directory.join(".history.json"));
    let attempt = || -> io::Result<R> {
        fs::create_dir_all(directory)?;
        let lock = File::open(directory)?;
        lock.lock()?;
        let mut history =
            path.try_exists()?.then(|| parse(&fs::read(&path)?)).transpose()?.flatten();
        let result = change(&mut history);
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&Versioned { version: VERSION, history })?)?;
        file.sync_all()?;
        fs::rename(&draft, &path).map(|()| result)
    };
    attempt().map_err(|cause| Error::io("use", &path, cause))
}

fn parse(bytes: &[u8]) -> io::Result<Option<History>> {
    match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(bytes)?.version {
        VERSION => Ok(serde_json::from_slice::<Versioned<_>>(bytes)?.history),
        other => Err(io::Error::other(format!(
            "it is of version {other}, and this sortless reads version {VERSION}"
        ))),
    }
}
