//! The lines of any bytes, at any split size, are those of a plain split.
#![no_main]

use sortless_fuzz::{file, split_at};

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    // A first line of our own keeps the input from starting with a byte order mark.
    let (cx, bytes) = (split_at(usize::from(input.0) + 1), [b"a\n", input.1].concat());
    let file = file(&bytes);
    let plain = bytes.split_inclusive(|&byte| byte == b'\n');
    let plain =
        plain.map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line));
    assert_eq!(cx.byte_lines(file.path()).collect().unwrap(), Vec::from_iter(plain.map(Box::from)));

    let text = str::from_utf8(&bytes).map(|text| text.lines().map(str::to_owned).collect());
    assert_eq!(cx.lines(file.path()).collect().ok(), text.ok());
});
