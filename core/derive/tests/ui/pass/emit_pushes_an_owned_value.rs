#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    words.emit(|word, out| out.push_copy(&word.to_uppercase())).count().map(drop)
}
