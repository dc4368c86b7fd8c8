#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    words.emit(|word, out| out.push((word, 1u64))).sum_by_key().count().map(drop)
}
