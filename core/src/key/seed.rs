//! The seeds of the partition hashes.

use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, OnceLock};

use sortless_kernels::PartitionHash;

static SEED: OnceLock<u64> = OnceLock::new();

/// The seed of this process. The first call sets it to `requested`, or to a random value if that is `None`.
/// Processes with the same seed output a task's rows in the same order, if one thread runs the task.
pub fn process_seed(requested: Option<u64>) -> u64 {
    *SEED.get_or_init(|| requested.unwrap_or_else(|| RandomState::new().hash_one(())))
}

/// The hasher with the index `number`. Hashers with different indices are independent.
pub(crate) fn create_hasher(number: u64) -> PartitionHash {
    PartitionHash::seeded(PartitionHash::seeded(process_seed(None)).hash_one(number))
}

/// The hasher whose high bits choose a key's partition. It is the same for the whole process, so rows
/// that one context has partitioned are co-partitioned with those of any other.
pub(crate) fn get_partition_hasher() -> &'static PartitionHash {
    static HASHER: LazyLock<PartitionHash> = LazyLock::new(|| create_hasher(0));
    &HASHER
}
