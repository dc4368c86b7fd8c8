//! The JSON Lines sources.

use std::borrow::Cow;

use bumpalo::Bump;
use smallvec::SmallVec;
use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::RowType;
use sortless_core::record::{encode_row, row_len};
use sortless_kernels::{as_text, line_spans};

use super::binding::Node;
use super::syntax::{describe_document, describe_lone_surrogate, mask_non_finite};
use super::template::LineTemplates;
use super::tokens::{RowState, Token};
use crate::file::{Chunk, FileFormat, Format, TextFormat};
use crate::format::bad_row::{
    Lenient, ParseBuffers, Policy, Problem, Rejection, RowParser, Strict,
};
use crate::format::text::shown;
use crate::record::{FieldReader, Malformed, Scalar, Schema, Variant};
use crate::{BadRow, Context, Dataset, List, Paths, Record, Ref, Result};

/// Keys are bound to fields from this many rows.
const SAMPLE_ROWS: usize = 1000;

impl Context {
    /// The values of JSON Lines files, in order. Keys may come in any order, keys that the record
    /// lacks are skipped, and an `Option`'s key may be left out. A bad row fails the job.
    ///
    /// Each field reads one key throughout a file: its exact name, or else the one key that differs
    /// from it only in case and word separators. A `String` field reads a number as its text, and
    /// `NaN`, `Infinity` and `-Infinity` are numbers.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("posts.jsonl");
    /// #[derive(sortless::Record)]
    /// struct Post { likes: Option<u32>, tags: Vec<String> }
    ///
    /// std::fs::write(&path, r#"{"id": 7, "tags": ["a", "b"]}"#)?;
    /// let tags = cx.json_lines::<Post>(&path).emit(|post, out| out.extend(post.tags));
    /// assert_eq!(tags.collect()?, ["a", "b"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn json_lines<T: Record>(&self, paths: impl Into<Paths>) -> Dataset<'static, T> {
        self.read_files("json_lines", paths.into(), JsonLines::of::<T, Strict>().into_reader())
    }

    /// As [`Context::json_lines`], but a bad row is a value. See [`Dataset::split_results`].
    ///
    /// The job still fails if the file is a JSON document, or two keys compete for one field.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// #[derive(sortless::Record)]
    /// struct Person { age: u8 }
    ///
    /// std::fs::write(&path, "{\"age\": 31}\n{\"age\": -1}\n")?;
    /// assert_eq!(cx.try_json_lines::<Person>(&path).filter_map(|row| Some(row.err()?.line)).collect()?, [2]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_json_lines<T: Record>(
        &self,
        paths: impl Into<Paths>,
    ) -> Dataset<'static, Result<T, BadRow>> {
        self.read_files("try_json_lines", paths.into(), JsonLines::of::<T, Lenient>().into_reader())
    }
}

/// The format for one record type.
#[derive(Clone, Copy)]
struct JsonLines {
    schema: Schema,
    row_type: &'static RowType,
    needs_line_numbers: bool,
    parse_chunk:
        fn(&mut Lines<'_>, &mut ParseBuffers, &Chunk<'_>, &mut BatchSink<'_>) -> TaskResult,
}

impl JsonLines {
    fn of<T: Record, P: Policy<T>>() -> Self {
        Self {
            schema: T::SCHEMA,
            row_type: RowType::of::<P::Row>(),
            needs_line_numbers: P::NUMBERS_LINES,
            parse_chunk: |parser, buffers, chunk, sink| {
                let lines = line_spans(chunk.bytes).map(|span| (span.start, span.end));
                buffers.send::<T, P, _>(parser, chunk, lines, sink)
            },
        }
    }

    fn into_reader(self) -> Box<dyn FileFormat> {
        Box::new(TextFormat { row_type: self.row_type, create_format: move || Ok(self) })
    }
}

impl Format for JsonLines {
    type Layout = Node;
    type State = ParseBuffers;
    const HEAD_BYTES: usize = 256 << 10;

    fn needs_line_numbers(&self) -> bool {
        self.needs_line_numbers
    }

    fn layout(&self, head: &Chunk<'_>, whole: bool) -> Result<(Node, usize)> {
        bind_keys(self.schema, head, whole).map(|root| (root, 0))
    }

    fn parse(
        &self,
        root: &Node,
        parsing: &mut Self::State,
        chunk: &Chunk<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let is_whole_file = chunk.file.piece.is_none();
        let mut parser = Lines { root, templates: LineTemplates::new(root), is_whole_file };
        (self.parse_chunk)(&mut parser, parsing, chunk, sink)
    }
}

/// Binds the fields of `schema` to the keys in the first rows of a file.
fn bind_keys(schema: Schema, head: &Chunk<'_>, is_whole: bool) -> Result<Node> {
    let mask = |text| mask_non_finite(text).map_or(Cow::Borrowed(text), Cow::Owned);
    let valid_prefix = |bytes| <[u8]>::utf8_chunks(bytes).next().map_or("", |part| part.valid());
    let mut lines = line_spans(head.bytes)
        .filter(|span| !head.bytes[span.clone()].trim_ascii().is_empty())
        .map(|span| (span.start, mask(valid_prefix(&head.bytes[span]))));
    let Some(first) = lines.next() else { return Ok(Node::new(schema, "")) };

    let is_valid_object = first.1.trim_ascii_start().starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(&first.1).is_ok();
    if !is_valid_object
        && let Some(problem) = describe_document(&mask(valid_prefix(head.bytes)), is_whole, schema)
    {
        return Err(head.error(first.0, problem));
    }

    // The first row usually has every key under its exact name, and then no other row matters.
    let mut root = Node::new(schema, "");
    if root.bind_sample(&[(first.0, &first.1)]).is_ok() && root.is_exact() {
        return Ok(root);
    }
    let sample: Vec<_> = [first].into_iter().chain(lines).take(SAMPLE_ROWS).collect();
    let sample: Vec<_> = sample.iter().map(|(offset, line)| (*offset, &**line)).collect();
    let mut root = Node::new(schema, "");
    root.bind_sample(&sample).map_err(|(offset, conflict)| head.error(offset, conflict.message))?;
    Ok(root)
}

struct Lines<'n> {
    root: &'n Node,
    templates: LineTemplates<'n>,
    /// See [`Node::find_field`].
    is_whole_file: bool,
}

impl Lines<'_> {
    /// Parses `line` with serde_json. If that fails, it is parsed again with the extensions that
    /// [`RowState::original`] enables.
    fn parse_tokens<'a>(
        &mut self,
        line: &'a str,
        scratch: &'a Bump,
    ) -> Result<&'a [Token<'a>], Box<Rejection>> {
        let mut state = RowState::new(line, scratch, self.is_whole_file);
        let mut parsed = state.parse_row(self.root);
        if parsed.is_err() {
            let input = mask_non_finite(line).map_or(line, |masked| scratch.alloc_str(&masked));
            state = RowState::new(input, scratch, self.is_whole_file);
            state.original = Some(line);
            parsed = state.parse_row(self.root);
        }
        let tokens = parsed.map_err(|error| self.explain_failure(&state, &error))?;
        self.templates.add_template(&state);
        Ok(tokens)
    }

    #[cold]
    fn explain_failure(&self, state: &RowState<'_>, error: &serde_json::Error) -> Box<Rejection> {
        if let Err(conflict) = self.root.verify_keys(state.input, self.is_whole_file) {
            let column = Some(conflict.field_name.to_owned());
            let problem = Problem { column, message: conflict.message };
            return Box::new(Rejection { problem, is_fatal: true });
        }
        let mut message = error.to_string().replace(" at line 1 column ", " at byte ");
        // serde_json's messages for a lone surrogate do not name it.
        if error.is_syntax() && (message.contains("surrogate") || message.contains("hex escape")) {
            let parsed = &state.input[..state.input.floor_char_boundary(error.column())];
            message = describe_lone_surrogate(parsed).unwrap_or(message);
        }
        if error.is_syntax() && state.input.trim_ascii_end().contains('\r') {
            message.push_str("; a line must end with LF or CRLF, not with CR alone");
        } else if error.is_syntax() && error.column() == 1 {
            message = format!("{} is not JSON: {message}", shown(state.input.as_bytes()));
        }
        let problem = Problem { column: state.failed_field.get().map(str::to_owned), message };
        Box::new(Rejection { problem, is_fatal: state.is_fatal.get() })
    }
}

impl<T: Record> RowParser<T> for Lines<'_> {
    type Position = (usize, usize);

    fn span(&self, (start, end): (usize, usize)) -> std::ops::Range<usize> {
        start..end
    }

    #[inline(always)]
    fn parse_clean<'a>(
        &mut self,
        bytes: &'a [u8],
        (start, end): (usize, usize),
        scratch: &'a Bump,
        push: impl FnMut(Ref<'a, T>),
    ) -> usize {
        let tokens = as_text(&bytes[start..end]).and_then(|line| {
            self.templates.parse_row(&RowState::new(line, scratch, self.is_whole_file))
        });
        let read = |tokens| T::read(&mut Tokens { tokens, outer: SmallVec::new(), scratch }).ok();
        tokens.and_then(read).map(push).is_some().into()
    }

    fn parse<'a>(
        &mut self,
        bytes: &'a [u8],
        (start, end): (usize, usize),
        scratch: &'a Bump,
    ) -> Result<Option<Ref<'a, T>>, Box<Rejection>> {
        let line = as_text(&bytes[start..end])
            .ok_or_else(|| Rejection::bad_row("the text is not UTF-8"))?;
        if line.trim_ascii_start().is_empty() {
            return Ok(None);
        }
        let tokens = self.parse_tokens(line, scratch)?;
        let row = T::read(&mut Tokens { tokens, outer: SmallVec::new(), scratch });
        row.map(Some).map_err(|_| Rejection::bad_row("the record refused this value"))
    }
}

/// Gives tokens, which have been checked against the schema, to a record.
struct Tokens<'a> {
    tokens: &'a [Token<'a>],
    /// What follows the variants that are being read.
    outer: SmallVec<[&'a [Token<'a>]; 2]>,
    scratch: &'a Bump,
}

impl<'a> Tokens<'a> {
    #[inline(always)]
    fn next(&mut self) -> Result<&'a Token<'a>, Malformed> {
        loop {
            match self.tokens.split_off_first() {
                Some(token) => return Ok(token),
                None => self.tokens = self.outer.pop().ok_or(Malformed)?,
            }
        }
    }

    fn within(&self, tokens: &'a [Token<'a>]) -> Self {
        Self { tokens, outer: SmallVec::new(), scratch: self.scratch }
    }
}

impl<'a> FieldReader<'a> for Tokens<'a> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed> {
        if let Token::Scalar(value) = *self.next()? {
            S::from_value(value).ok_or(Malformed)
        } else {
            Err(Malformed)
        }
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&'a str, Malformed> {
        if let Token::Text(text) = self.next()? { Ok(text) } else { Err(Malformed) }
    }

    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        if let Token::Bytes(bytes) = self.next()? { Ok(bytes) } else { Err(Malformed) }
    }

    #[inline(always)]
    fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed> {
        if let Token::Some(tokens) = self.next()? {
            T::read(&mut self.within(tokens)).map(Some)
        } else {
            Ok(None)
        }
    }

    fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed> {
        let Token::List(len, tokens) = *self.next()? else { return Err(Malformed) };
        let (mut items, mut bytes) =
            (self.within(tokens), bumpalo::collections::Vec::new_in(self.scratch));
        for _ in 0..len {
            let (item, start) = (T::read(&mut items)?, bytes.len());
            bytes.resize(start + row_len::<T>(item), 0);
            encode_row::<T>(item, &mut bytes[start..]);
        }
        List::from_encoded(len, bytes.into_bump_slice())
    }

    fn variant(&mut self, _: &'static [Variant]) -> Result<u8, Malformed> {
        let Token::Variant(number, fields) = *self.next()? else { return Err(Malformed) };
        self.outer.push(std::mem::replace(&mut self.tokens, fields));
        Ok(number)
    }
}
