#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    words.emit(|word, out| out.push(word.to_uppercase().as_str())).count().map(drop)
}
