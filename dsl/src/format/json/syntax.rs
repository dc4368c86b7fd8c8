//! Text that is not standard JSON Lines: Python's non-finite numbers, lone surrogates, and whole JSON
//! documents.

use serde::de::IgnoredAny;

use crate::record::Schema;

/// What Python's `json` module writes for floats that are not finite, each with a JSON number of the
/// same length.
const NON_FINITE: [(&str, &str); 3] =
    [("NaN", "0.0"), ("Infinity", "0.000000"), ("-Infinity", "0.0000000")];

/// A copy of `text` that serde_json accepts, if it has one of [`NON_FINITE`] outside strings. Offsets
/// are unchanged, so each value can be read from the same span of `text`.
pub(super) fn mask_non_finite(text: &str) -> Option<String> {
    let bytes = text.as_bytes();
    let is_literal = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let mut masked: Option<String> = None;
    let mut index = 0;
    let mut in_string = false;
    while let Some(&byte) = bytes.get(index) {
        in_string ^= byte == b'"';
        if in_string {
            index += if byte == b'\\' { 2 } else { 1 };
            continue;
        }
        let span = index..index + bytes[index..].iter().take_while(is_literal).count();
        index = span.end.max(index + 1);
        let is_match = |(literal, _): &&(&str, &str)| literal.as_bytes() == &bytes[span.clone()];
        if let Some((_, number)) = NON_FINITE.iter().find(is_match) {
            masked.get_or_insert_with(|| text.to_owned()).replace_range(span, number);
        }
    }
    masked
}

/// The length of the one of [`NON_FINITE`] that `text` starts with.
pub(super) fn measure_non_finite(text: &str) -> Option<usize> {
    NON_FINITE.iter().find(|(literal, _)| text.starts_with(literal)).map(|(it, _)| it.len())
}

/// A message that names the last `\u` escape in `text` that is half of a surrogate pair.
pub(super) fn describe_lone_surrogate(text: &str) -> Option<String> {
    let read_unit = |index: usize| {
        let digits = text.get(index..index + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut lone = None;
    let mut index = 0;
    while let Some(distance) = text.as_bytes().get(index..).and_then(|it| memchr::memchr(b'\\', it))
    {
        index += distance;
        match (read_unit(index), read_unit(index + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => index += 6,
            (Some(0xd800..=0xdfff), _) => lone = Some(&text[index..index + 6]),
            _ => {}
        }
        index += 2;
    }
    lone.map(|escape| {
        format!("the escape `{escape}` is a lone surrogate, which is not a character")
    })
}

/// The message for a file that starts with `head` and is a JSON document, not a value on each line.
/// `is_whole` is whether `head` is the whole file.
pub(super) fn describe_document(head: &str, is_whole: bool, schema: Schema) -> Option<String> {
    let text = head.trim_ascii();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let len = match values.next()? {
        Ok(_) => values.byte_offset(),
        Err(error) if error.is_eof() && !is_whole => text.len(),
        Err(_) => return None,
    };
    let is_multiline = text[..len].contains('\n');
    let (form, filter) = match text.as_bytes()[0] {
        b'[' if is_multiline || (len == text.len() && !accepts_array(schema)) => {
            ("one JSON array", ".[]")
        }
        b'{' if is_multiline => ("pretty-printed JSON", "."),
        _ => return None,
    };
    Some(format!(
        "the file is {form}, but JSON Lines has one value on each line; `jq -c '{filter}'` converts it"
    ))
}

fn accepts_array(schema: Schema) -> bool {
    match schema {
        Schema::Option(inner) => accepts_array(*inner),
        Schema::Tuple([only]) => accepts_array(only.schema),
        Schema::Tuple(_) | Schema::Array(..) | Schema::List(_) | Schema::Bytes => true,
        Schema::Scalar(_) | Schema::Text | Schema::Struct(_) | Schema::Enum(_) => false,
    }
}
