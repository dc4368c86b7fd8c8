#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    words.key_by_ref(|word| word.trim().into()).count().map(drop)
}
