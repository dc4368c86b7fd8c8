#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    let seen = std::sync::Mutex::new(Vec::new());
    words.for_each(|word| seen.lock().unwrap().push(word.to_owned()))
}
