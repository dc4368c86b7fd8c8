#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    #[derive(sortless::Record)]
    struct Word<'a>(&'a str);
    words.count().map(drop)
}
