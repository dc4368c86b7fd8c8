//! The syntax of a delimited file, and the scalar tokenizer that handles every such syntax.

use crate::FieldSpans;

/// How the fields of a delimited file are separated and quoted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// One or more bytes, none of which is a line end or the quote.
    pub separator: Vec<u8>,
    /// Opens a quoted field at the start of a field, and is text anywhere else.
    pub quote: Option<u8>,
    /// Inside quotes, makes a following quote or escape literal. A doubled quote is always literal.
    pub escape: Option<u8>,
    /// Which spaces next to a separator are not part of a field.
    pub padding: Padding,
}

/// Spaces around a separator. Unless it is `None`, a quote opens a field after spaces too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Every space is text.
    None,
    /// One space follows each separator, as in `a, b`.
    Leading,
    /// Any number of spaces surround each field, as in `a | b`.
    Both,
}

/// RFC 4180.
impl Default for Dialect {
    fn default() -> Self {
        Self { separator: vec![b','], quote: Some(b'"'), escape: None, padding: Padding::None }
    }
}

impl Dialect {
    /// The field at index `position` in a `row` of `bytes`, with its quotes and without padding.
    #[inline]
    pub fn field<'b>(
        &self,
        bytes: &'b [u8],
        row: FieldSpans<'_>,
        position: usize,
    ) -> Option<&'b [u8]> {
        // The index records only the first byte of a separator.
        let separator_rest = if position == 0 { 0 } else { self.separator.len() - 1 };
        let field = &bytes[row.get(position)?][separator_rest..];
        if self.padding == Padding::None {
            return Some(field);
        }
        let trimmed = &field[count_leading_spaces(field)..];
        Some(if self.padding == Padding::Both {
            &trimmed[..trimmed.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
        } else if self.is_quoted(trimmed) {
            trimmed
        } else {
            field.strip_prefix(b" ").filter(|_| position > 0).unwrap_or(field)
        })
    }

    /// Every field of a `row`, as [`Dialect::field`] returns it.
    pub fn fields<'b>(
        &self,
        bytes: &'b [u8],
        row: FieldSpans<'_>,
    ) -> impl Iterator<Item = &'b [u8]> + Clone {
        (0..row.count()).filter_map(move |position| self.field(bytes, row, position))
    }

    /// Whether `field` starts with the quote.
    #[inline]
    pub fn is_quoted(&self, field: &[u8]) -> bool {
        self.quote.is_some_and(|quote| field.first() == Some(&quote))
    }

    /// The index of the quote that closes the one at the start of `text`.
    pub fn find_closing_quote(&self, text: &[u8]) -> Option<usize> {
        let quote = self.quote?;
        let escape = self.escape.unwrap_or(quote);
        let mut index = 1;
        loop {
            index += text.get(index..)?.iter().position(|&byte| byte == quote || byte == escape)?;
            if text[index] == quote && text.get(index + 1) != Some(&quote) {
                return Some(index);
            }
            index += 2;
        }
    }

    /// The length of the field at the start of `text`, and whether anything follows its closing
    /// quote. `None` if its quote is not closed.
    pub(crate) fn measure_field(&self, text: &[u8]) -> Option<(usize, bool)> {
        let start = if self.padding == Padding::None { 0 } else { count_leading_spaces(text) };
        let quoted_len = if self.is_quoted(&text[start..]) {
            start + self.find_closing_quote(&text[start..])? + 1
        } else {
            0
        };
        let ends_field = |&index: &usize| match text[index] {
            b'\r' | b'\n' => true,
            byte => byte == self.separator[0] && text[index..].starts_with(&self.separator),
        };
        let len = (quoted_len..text.len()).find(ends_field).unwrap_or(text.len());
        Some((len, quoted_len > 0 && len > quoted_len))
    }

    /// Whether the SIMD scanner can index `bytes`. It does not support escapes, padding or multi-byte
    /// separators.
    pub(crate) fn is_vectorizable(&self, bytes: &[u8]) -> bool {
        let occurs = |byte: Option<u8>| byte.is_some_and(|byte| bytes.contains(&byte));
        self.separator.len() == 1
            && !occurs(self.escape)
            && (self.padding == Padding::None || !occurs(self.quote))
    }
}

fn count_leading_spaces(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b' ').count()
}
