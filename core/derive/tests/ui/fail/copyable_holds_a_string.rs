#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    #[derive(Clone, Copy, sortless::Copyable)]
    struct Word(&'static str);
    words.count().map(drop)
}
