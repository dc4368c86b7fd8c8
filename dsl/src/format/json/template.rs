//! The lines of one file nearly always differ only in their values. A template is the text between the
//! values of a line that serde_json has accepted. A line that has the same text is read without
//! parsing its keys. Values other than plain strings and numbers are still validated by serde_json.

use serde::de::IgnoredAny;

use super::binding::{Node, read_entries};
use super::leaf::{parse_leaf, parse_string};
use super::syntax::measure_non_finite;
use super::tokens::{RowState, Token};
use crate::record::{ScalarKind, Schema, Value};

/// The most templates that are kept. Lines that omit optional keys need several.
const MAX_TEMPLATES: usize = 8;

/// The templates of one chunk's lines.
pub(super) struct LineTemplates<'n> {
    root: &'n Node,
    /// The one that matched last is first.
    templates: Vec<LineTemplate>,
    /// How many more templates may be built. It bounds the cost for lines of many shapes.
    remaining_count: usize,
}

struct LineTemplate {
    /// The text before each value, and the index of the field that reads it, if one does.
    values: Vec<(Box<[u8]>, Option<usize>)>,
    suffix: Box<[u8]>,
}

impl<'n> LineTemplates<'n> {
    /// Templates are built only for a struct whose fields each take one string, number or boolean.
    pub(super) fn new(root: &'n Node) -> Self {
        let is_leaf =
            |field: &Node| matches!(strip_option(&field.schema), Schema::Scalar(_) | Schema::Text);
        let is_flat = matches!(root.schema, Schema::Struct(_)) && root.children.iter().all(is_leaf);
        Self {
            root,
            templates: Vec::new(),
            remaining_count: if is_flat { MAX_TEMPLATES } else { 0 },
        }
    }

    /// Builds a template from a row that was read as a record, so all its keys are bound or ignored.
    pub(super) fn add_template(&mut self, state: &RowState<'_>) {
        let Some(remaining_count) = self.remaining_count.checked_sub(1) else { return };
        self.remaining_count = remaining_count;
        let line = state.input;
        let mut values = Vec::new();
        let mut end = 0;
        for (key, value) in read_entries(line) {
            let Some(Ok(field)) = key.map(|key| self.root.find_field(&key, 0, state.is_whole_file))
            else {
                return;
            };
            let start = value.as_ptr().addr() - line.as_ptr().addr();
            values.push((line.as_bytes()[end..start].into(), field));
            end = start + value.len();
        }
        self.templates.push(LineTemplate { values, suffix: line.as_bytes()[end..].into() });
    }

    /// The tokens of the row, if a template matches it and its values are valid.
    pub(super) fn parse_row<'a>(&mut self, state: &RowState<'a>) -> Option<&'a [Token<'a>]> {
        let fields = &self.root.children;
        let mut templates = self.templates.iter().enumerate();
        let (index, tokens) = templates
            .find_map(|(index, template)| Some((index, template.parse_row(fields, state)?)))?;
        self.templates.swap(0, index);
        Some(tokens)
    }
}

fn strip_option(schema: &Schema) -> &Schema {
    if let Schema::Option(inner) = schema { inner } else { schema }
}

impl LineTemplate {
    fn parse_row<'a>(&self, fields: &[Node], state: &RowState<'a>) -> Option<&'a [Token<'a>]> {
        let line = state.input;
        let tokens = state.scratch.alloc_slice_fill_copy(fields.len(), Token::Missing);
        let mut end = 0;
        for (prefix, field) in &self.values {
            let rest = line.as_bytes()[end..].strip_prefix(&**prefix)?;
            let start = line.len() - rest.len();
            let (len, value) = scan_common_value(rest)
                .or_else(|| Some((measure_value(line.get(start..)?)?, ValueKind::Other)))?;
            end = start + len;
            let Some(field) = *field else { continue };
            let schema = &fields[field].schema;
            let is_optional = matches!(schema, Schema::Option(_));
            let token = match (value, *strip_option(schema)) {
                (ValueKind::Null, _) if is_optional => continue,
                (ValueKind::Text, Schema::Text) => Token::Text(&line[start + 1..end - 1]),
                (ValueKind::Text, Schema::Scalar(kind)) => {
                    parse_string::<serde_json::Error>(kind, &line[start + 1..end - 1], state)
                        .ok()?
                }
                // A value that does not fit its field is rejected when the record reads the token.
                (ValueKind::Whole(whole), Schema::Scalar(_)) => {
                    Token::Scalar(Value::Unsigned(whole.into()))
                }
                (ValueKind::Decimal(decimal), Schema::Scalar(ScalarKind::Float(8))) => {
                    Token::Scalar(Value::F64(decimal))
                }
                (_, schema) => {
                    parse_leaf::<serde_json::Error>(schema, &line[start..end], state).ok()?
                }
            };
            tokens[field] =
                if is_optional { Token::Some(state.scratch.alloc([token])) } else { token };
        }
        (line.as_bytes()[end..] == *self.suffix).then_some(tokens)
    }
}

enum ValueKind {
    /// With no escapes.
    Text,
    Whole(u64),
    Decimal(f64),
    Null,
    Other,
}

/// The value that `bytes` start with, and its length, if it is of a common kind.
#[inline(always)]
fn scan_common_value(bytes: &[u8]) -> Option<(usize, ValueKind)> {
    match bytes {
        [b'"', text @ ..] => {
            let len = memchr::memchr2(b'"', b'\\', text).filter(|&len| text[len] == b'"')?;
            let has_controls = text[..len].iter().fold(false, |any, &byte| any | (byte < b' '));
            (!has_controls).then_some((len + 2, ValueKind::Text))
        }
        [b'n', b'u', b'l', b'l', ..] => Some((4, ValueKind::Null)),
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] => {
            let (whole, len) = scan_digits(bytes, 0, 0);
            let (all, end) = if bytes.get(len) == Some(&b'.') {
                scan_digits(bytes, len + 1, whole)
            } else {
                (whole, len)
            };
            match end - len {
                _ if matches!(bytes.get(end), Some(b'e' | b'E')) => None,
                0 if len < 20 => Some((len, ValueKind::Whole(whole))),
                // Both sides of the division are exact, so it is rounded correctly.
                2.. if end <= 16 => Some((
                    end,
                    ValueKind::Decimal(all as f64 / 10u64.pow((end - len - 1) as u32) as f64),
                )),
                2.. => Some((
                    end,
                    ValueKind::Decimal(
                        fast_float2::parse(&bytes[..end]).ok().filter(|_| len < 300)?,
                    ),
                )),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Adds the digits from `index` on to `value`, and returns where they end too.
#[inline(always)]
fn scan_digits(bytes: &[u8], mut index: usize, mut value: u64) -> (u64, usize) {
    while let Some(&digit @ b'0'..=b'9') = bytes.get(index) {
        (value, index) = (value.wrapping_mul(10).wrapping_add((digit - b'0').into()), index + 1);
    }
    (value, index)
}

/// The length of the value that `text` starts with. Whitespace before it does not match a template.
fn measure_value(text: &str) -> Option<usize> {
    if text.as_bytes().first()?.is_ascii_whitespace() {
        return None;
    }
    measure_non_finite(text).or_else(|| {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        values.next()?.ok().map(|_| values.byte_offset())
    })
}
