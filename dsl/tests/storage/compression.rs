//! Compressed files are decoded, and archives are refused by name. Neither is read as text.

use std::fs;
use std::io::Write;
use std::process::Command;

use sortless::Context;

use crate::contract::{Store, assert_fails};

/// Each extension, the name of its codec, and whether this build has it.
const CODECS: [(&str, &str, bool); 7] = [
    ("gz", "gzip", true),
    ("sz", "Snappy", true),
    ("snappy", "Hadoop Snappy", true),
    ("zst", "zstd", cfg!(feature = "zstd")),
    ("bz2", "bzip2", cfg!(feature = "bzip2")),
    ("xz", "xz", cfg!(feature = "xz")),
    ("lz4", "lz4", cfg!(feature = "lz4")),
];

fn read_bytes(store: &Store, name: &str, bytes: &[u8]) -> sortless::Result<Vec<String>> {
    fs::write(store.directory.join(name), bytes).unwrap();
    store.read(name)
}

#[test]
fn every_codec_round_trips_and_detects_truncation() {
    let store =
        Store { cx: Context::builder().split_bytes(2000).build().unwrap(), ..Store::local() };
    let rows: Vec<String> = (0..5000u64).map(|n| format!("row {}", n * n)).collect();
    for (extension, codec, is_available) in CODECS {
        let name = format!("file.{extension}");
        if !is_available {
            store.assert_refused(&name, &format!("`{codec}` feature"));
            assert_fails(read_bytes(&store, &name, b"bytes"), &format!("`{codec}` feature"));
            continue;
        }
        store.write(&name, &[]).unwrap();
        assert!(store.read(&name).unwrap().is_empty(), "{name}");
        assert!(read_bytes(&store, &name, b"").unwrap().is_empty(), "{name}");
        assert_fails(read_bytes(&store, &name, b"plain text, despite the name\n"), codec);

        store.cx.slice(&rows).write_lines(store.get_path(&name)).unwrap();
        let bytes = fs::read(store.directory.join(&name)).unwrap();
        assert!(bytes.len() < rows.concat().len(), "{name} is not compressed");
        assert_eq!(
            read_bytes(&store, &name, &bytes.repeat(2)).unwrap(),
            [&rows[..], &rows].concat()
        );
        for missing_len in [1, 4, 8, 9] {
            assert_fails(read_bytes(&store, &name, &bytes[..bytes.len() - missing_len]), codec);
        }
        if extension != "snappy" {
            assert_eq!(read_bytes(&store, "no-extension", &bytes).unwrap(), rows, "{name}");
            assert_eq!(read_bytes(&store, "wrong.gz", &bytes).unwrap(), rows, "{name}");
        }
    }
}

#[test]
fn gzip_may_be_padded_with_zeros_but_not_followed_by_other_bytes() {
    let store = Store::local();
    store.put("a.gz", &["row"]);
    let member = fs::read(store.directory.join("a.gz")).unwrap();
    let padded = [&member[..], &[0; 100_000]].concat();
    assert_eq!(read_bytes(&store, "b.gz", &padded.repeat(2)).unwrap(), ["row"; 2]);
    assert_fails(read_bytes(&store, "c.gz", &[&padded[..], b"trailing text"].concat()), "gzip");
}

#[test]
fn a_snappy_file_may_have_hadoops_blocks_or_the_framing_format() {
    let store = Store::local();
    // One block of four bytes, in two chunks that each hold a literal.
    let blocks = b"\0\0\0\x04\0\0\0\x04\x02\x04a\n\0\0\0\x04\x02\x04b\n";
    assert_eq!(read_bytes(&store, "hadoop.snappy", blocks).unwrap(), ["a", "b"]);

    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    framed.write_all(b"a\nb\n").unwrap();
    let framed = framed.into_inner().unwrap();
    assert_eq!(read_bytes(&store, "framed.snappy", &framed).unwrap(), ["a", "b"]);
}

#[test]
#[cfg(feature = "zstd")]
fn a_zstd_window_is_read_if_it_fits_the_budget() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(b"row\n").unwrap();
    let bytes = encoder.finish().unwrap();
    let create_store = |memory_bytes| Store {
        cx: Context::builder().memory_bytes(memory_bytes).build().unwrap(),
        ..Store::local()
    };
    assert_eq!(read_bytes(&create_store(4 << 30), "long.zst", &bytes).unwrap(), ["row"]);
    assert_fails(
        read_bytes(&create_store(1 << 30), "long.zst", &bytes),
        "window is over the 512 MiB",
    );
}

#[test]
fn archives_are_refused_by_name_or_by_content() {
    let store = Store::local();
    store.put("member.txt", &["row"; 500_000]);
    let script =
        "tar cf plain member.txt && tar czf compressed.gz member.txt && cp compressed.gz a.tar.gz";
    let status = Command::new("sh").args(["-c", script]).current_dir(&store.directory).status();
    assert!(status.unwrap().success());
    for name in ["plain", "compressed.gz", "a.tar.gz"] {
        assert_fails(store.read(name), "it is a tar archive");
    }
    assert_fails(read_bytes(&store, "export.csv", b"PK\x03\x04\x14\0"), "zip archive");
    assert_fails(read_bytes(&store, "a.zip", b"text"), "zip archive");
    assert_fails(read_bytes(&store, "part-00000.deflate", b"x\x9c"), "Deflate");
    assert_eq!(read_bytes(&store, "lookalike", b"BZh9 PK\n").unwrap(), ["BZh9 PK"]);
}

#[test]
fn byte_lines_keeps_a_byte_order_mark() {
    let store = Store::local();
    for line in [&b"\xff\xfea\0"[..], b"\xef\xbb\xbfa"] {
        for row_count in [1, 300_000] {
            fs::write(store.directory.join("a"), [line, b"\n"].concat().repeat(row_count)).unwrap();
            let rows = store.cx.byte_lines(store.get_path("a")).filter(|row| row == line);
            assert_eq!(rows.count().unwrap(), row_count as u64);
        }
    }
}
