//! File names that have a meaning to sortless, Spark or Hadoop.

use std::ffi::OsStr;

/// Prefix of the directories that hold uncommitted output.
pub(crate) const STAGING_PREFIX: &str = ".sortless-";
/// Marker that is present while a directory may hold a mix of old and new parts.
pub(crate) const UNFINISHED_MARKER: &str = "_UNFINISHED";
pub(crate) const PART_PREFIX: &str = "part-";
/// The recovery directory at the root of an ext4 volume.
const RECOVERY_DIRECTORY: &str = "lost+found";

/// Hadoop and Spark pad part numbers to five digits, and sortless to six.
const MIN_PART_DIGITS: usize = 5;
/// The extensions that engines give to part files.
const PART_EXTENSIONS: &str = "avro br brotli bz2 c000 csv deflate gz gzip json jsonl lz4 lz4hadoop \
    lz4raw lzo orc parquet snappy sortless sz tsv txt xz zlib zst zstd";
/// Files that engines and file managers leave beside parts, and that describe only those parts.
const MARKER_FILES: [&str; 5] =
    ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store", UNFINISHED_MARKER];
const MARKER_PREFIXES: [&str; 2] = ["_started_", "_committed_"];

/// Whether directory listings and wildcards skip `name`. These are Spark's rules: an underscore does
/// not hide a partition directory such as `_day=1`.
pub(crate) fn is_hidden(name: &OsStr, is_directory: bool) -> bool {
    let bytes = name.as_encoded_bytes();
    bytes.starts_with(b".")
        || (bytes.starts_with(b"_") && !(is_directory && is_partition_directory(name)))
        || bytes.ends_with(b"._COPYING_")
        || bytes.ends_with(b"_$folder$")
        || (is_directory && name == RECOVERY_DIRECTORY)
}

/// Whether `name` has the form of a Hive partition, `column=value`.
pub(crate) fn is_partition_directory(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'=')
}

pub(crate) fn is_staging(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
}

/// Whether a commit leaves `name` in the output directory, and neither replaces nor refuses it.
pub(crate) fn is_preserved(name: &OsStr) -> bool {
    is_staging(name) || name == RECOVERY_DIRECTORY || name.as_encoded_bytes().starts_with(b".nfs")
}

/// Whether `name` is a part as sortless, Spark or Hadoop names one: `part-000000.txt`,
/// `part-r-00000` or `part-00000-<uuid>-c000.snappy.parquet`.
pub(crate) fn is_part(name: &OsStr) -> bool {
    let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(PART_PREFIX)) else {
        return false;
    };
    let rest = rest.strip_prefix("r-").or(rest.strip_prefix("m-")).unwrap_or(rest);
    let mut segments = rest.split('.');
    let stem = segments.next().unwrap_or_default();
    let (number, job_id) = stem.split_once('-').unwrap_or((stem, ""));
    let is_known = |extension: &str| {
        PART_EXTENSIONS.split_whitespace().any(|known| known.eq_ignore_ascii_case(extension))
    };
    number.len() >= MIN_PART_DIGITS
        && number.bytes().all(|byte| byte.is_ascii_digit())
        && (number == stem || contains_uuid(job_id))
        && segments.all(is_known)
}

fn contains_uuid(text: &str) -> bool {
    let groups: Vec<_> = text.split(['-', '_']).collect();
    let is_hex = |group: &&str| group.bytes().all(|byte| byte.is_ascii_hexdigit());
    groups.windows(5).any(|uuid| {
        uuid.iter().all(is_hex) && uuid.iter().map(|group| group.len()).eq([8, 4, 4, 4, 12])
    })
}

/// Whether a commit may delete the file `name`: a part, a marker, or the checksum or AppleDouble file
/// of either.
pub(crate) fn is_replaceable(name: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let is_part_or_marker = |name: &str| {
        is_part(name.as_ref())
            || MARKER_FILES.contains(&name)
            || MARKER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let checksum_subject = name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
    [Some(name), checksum_subject, name.strip_prefix("._")]
        .into_iter()
        .flatten()
        .any(is_part_or_marker)
}

/// The table format whose transaction log is the directory `name`. The data files of such a table
/// include deleted and uncommitted rows.
pub(crate) fn get_table_format(name: &OsStr) -> Option<&'static str> {
    TABLE_LOGS.iter().find(|(log, _)| name == *log).map(|&(_, format)| format)
}

pub(crate) const TABLE_LOGS: [(&str, &str); 2] =
    [("_delta_log", "Delta Lake"), (".hoodie", "Apache Hudi")];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_engines_write_are_replaceable() {
        for name in [
            "part-000000.txt",
            "part-1000000.jsonl.GZ",
            "part-00000",
            "part-r-00003.deflate",
            "part-00000-0c6e2f2a-7d5b-4b0e-9a55-3f0d1c2b4a69-c000.snappy.parquet",
            "part-00000-0c6e2f2a-7d5b-4b0e-9a55-3f0d1c2b4a69_00007.c000.zstd.parquet",
            "part-00000-tid-81723-0c6e2f2a-7d5b-4b0e-9a55-3f0d1c2b4a69-12-1-c000.csv",
            ".part-00000.crc",
            "._SUCCESS.crc",
            "._part-000000.txt",
            "_committed_81723",
        ] {
            assert!(is_replaceable(name.as_ref()), "{name}");
        }
        for name in [
            "part-one.docx",
            "part-1.txt",
            "part-10234.pdf",
            "part-10234-notes.txt",
            "part-000000.txt.bak",
            "part-",
            ".notes.crc",
            "_notes",
            ".gitignore",
        ] {
            assert!(!is_replaceable(name.as_ref()), "{name}");
        }
    }
}
