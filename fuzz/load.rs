//! Any frames after a good header give rows or an error. Their checksums are right or not, at will.
#![no_main]

use std::sync::LazyLock;

use sortless_fuzz::{Everything, file, split_at};

#[derive(Debug, arbitrary::Arbitrary)]
enum Piece<'a> {
    Raw(&'a [u8]),
    Frame { rows: u8, compress: bool, bytes: &'a [u8] },
}

fn frame(rows: u32, stored: &[u8]) -> Vec<u8> {
    let header = [rows, stored.len() as u32].map(u32::to_le_bytes).concat();
    [&header, &crc32fast::hash(&[&header, stored].concat()).to_le_bytes()[..], stored].concat()
}

fn compressed(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

fn trailer(rows: u64) -> Vec<u8> {
    frame(0, &compressed(&rows.to_le_bytes()))
}

static HEADER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let empty = file(b"");
    split_at(1).slice::<Everything>(&[]).save(empty.path()).unwrap();
    std::fs::read(empty.path()).unwrap().strip_suffix(&trailer(0)[..]).unwrap().to_vec()
});

libfuzzer_sys::fuzz_target!(|pieces: Vec<Piece<'_>>| {
    let (mut bytes, mut total) = (HEADER.clone(), 0);
    for piece in pieces {
        match piece {
            Piece::Raw(raw) => bytes.extend(raw),
            Piece::Frame { rows, compress, bytes: rest } => {
                bytes.extend(frame(
                    rows.into(),
                    &if compress { compressed(rest) } else { rest.to_vec() },
                ));
                total += u64::from(rows);
            }
        }
    }
    let (cx, file) = (split_at(100), file(&[bytes, trailer(total)].concat()));
    if let Ok(rows) = cx.load::<Everything>(file.path()).collect() {
        cx.slice(&rows).save(file.path()).unwrap();
        assert_eq!(cx.load::<Everything>(file.path()).collect().unwrap(), rows);
    }
});
