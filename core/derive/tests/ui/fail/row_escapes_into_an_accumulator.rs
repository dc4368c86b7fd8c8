#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    words.fold(Vec::new, |all, word| all.push(word), |all, more| all.extend(more)).map(drop)
}
