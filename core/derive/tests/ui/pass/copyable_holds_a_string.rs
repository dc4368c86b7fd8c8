#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    #[derive(Clone, Copy, sortless::Copyable)]
    struct Word([u8; 8]);
    words.count().map(drop)
}
