//! Any bytes decode to rows or to an error, and a row that decodes encodes to one that is the same.
#![no_main]

use sortless::Record;
use sortless_core::record::{append_row, decode_row, row_len};
use sortless_fuzz::Everything;

fn check<T: Record + PartialEq + std::fmt::Debug>(mut bytes: &[u8]) {
    while let Ok(row) = decode_row::<T>(&mut bytes) {
        let mut again = Vec::new();
        append_row::<T>(row, &mut again);
        assert_eq!(again.len(), row_len::<T>(row));
        assert_eq!(T::own(decode_row::<T>(&mut &again[..]).unwrap()), T::own(row));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check::<Everything>(bytes);
    check::<(Option<char>, Vec<Vec<u32>>, Result<bool, String>)>(bytes);
    check::<[Option<sortless::jiff::Timestamp>; 2]>(bytes);
});
