#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    #[derive(sortless::Record)]
    struct Length(usize);
    words.map(|word| Length(word.len())).distinct().count().map(drop)
}
