#![forbid(unsafe_code)]

fn main() -> sortless::Result<()> {
    let words = sortless::Context::new()?.items(["word".to_owned()]);
    let seen = std::sync::Mutex::new(Vec::new());
    let lengths = words.emit(|word, out| {
        seen.lock().unwrap().push(out.format(format_args!("{word}!")));
        out.push(word.len());
    });
    lengths.count().map(drop)
}
