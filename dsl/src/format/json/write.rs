//! The JSON Lines writer.

use sortless_core::record::Rows;

use crate::file::{Encoding, write_file};
use crate::format::text::write_value;
use crate::record::{FieldWriter, Scalar, Schema, Value, Variant};
use crate::{Dataset, List, Output, Record, Ref, Result};

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and writes each row as a line of JSON, in their order if they have one. Dates
    /// and floats that are not finite are written as strings.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("out.jsonl");
    /// #[derive(sortless::Record)]
    /// struct Post { likes: Option<u32>, tags: Vec<char> }
    ///
    /// cx.items([Post { likes: None, tags: vec!['a'] }]).write_json_lines(&path)?;
    /// assert_eq!(std::fs::read_to_string(&path)?, "{\"likes\":null,\"tags\":[\"a\"]}\n");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the job or a write fails. Whatever was at the [`Output`] is then left as it was.
    pub fn write_json_lines(self, output: impl Into<Output>) -> Result<()> {
        write_file(&self.untyped, "write_json_lines", &output.into(), &JsonLines(append_rows::<T>))
    }
}

struct JsonLines(fn(Rows<'_>, &mut Vec<u8>));

impl Encoding for JsonLines {
    fn get_extension(&self) -> &str {
        "jsonl"
    }

    fn encode(&self, rows: Rows<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.0(rows, out);
        Ok(())
    }
}

fn append_rows<T: Record>(rows: Rows<'_>, out: &mut Vec<u8>) {
    rows.with::<T, _>(|rows| {
        for &row in rows {
            T::write(row, &mut Json { out, in_object: false });
            out.push(b'\n');
        }
    });
}

struct Json<'o> {
    out: &'o mut Vec<u8>,
    in_object: bool,
}

impl Json<'_> {
    /// Writes brackets round `items`, each of which writes a comma after itself.
    #[inline(always)]
    fn bracket(&mut self, brackets: &[u8], items: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.in_object, brackets == b"{}");
        self.out.extend(brackets.first());
        items(self);
        self.out.pop_if(|last| *last == b',');
        self.out.extend(brackets.last());
        self.in_object = outer;
    }
}

impl FieldWriter for Json<'_> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        let value = value.into_value();
        let quote = match value {
            Value::Char(letter) => return self.text(letter.encode_utf8(&mut [0; 4])),
            Value::Bool(_) | Value::Unsigned(_) | Value::Signed(_) => None,
            Value::F32(float) if float.is_finite() => None,
            Value::F64(float) if float.is_finite() => None,
            _ => Some(b'"'),
        };
        self.out.extend(quote);
        write_value(value, self.out);
        self.out.extend(quote);
    }

    #[inline(always)]
    fn text(&mut self, value: &str) {
        // With no early exit this test is vectorised, and for a field's name it folds away.
        if value
            .bytes()
            .fold(false, |any, byte| any | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
        {
            serde_json::to_writer(&mut *self.out, value).expect("a `Vec` takes any write");
        } else {
            self.out.push(b'"');
            self.out.extend_from_slice(value.as_bytes());
            self.out.push(b'"');
        }
    }

    fn bytes(&mut self, value: &[u8]) {
        self.list::<u8>(value.into());
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        match value {
            Some(value) => T::write(value, self),
            None => self.out.extend_from_slice(b"null"),
        }
    }

    fn list<T: Record>(&mut self, items: List<'_, T>) {
        self.bracket(b"[]", |json| items.iter().for_each(|item| json.field::<T>("", item)));
    }

    fn variant(&mut self, _: u8, variant: &'static Variant, fields: impl FnOnce(&mut Self)) {
        if variant.schema == Schema::Tuple(&[]) {
            return self.text(variant.name);
        }
        self.bracket(b"{}", |json| {
            json.text(variant.name);
            json.out.push(b':');
            json.compound(&variant.schema, fields);
        });
    }

    #[inline(always)]
    fn compound(&mut self, schema: &'static Schema, fields: impl FnOnce(&mut Self)) {
        let brackets: &[u8] = match schema {
            Schema::Struct(_) => b"{}",
            Schema::Tuple([_]) => b"",
            _ => b"[]",
        };
        self.bracket(brackets, fields);
    }

    #[inline(always)]
    fn field<T: Record>(&mut self, name: &'static str, value: Ref<'_, T>) {
        if self.in_object {
            self.text(name);
            self.out.push(b':');
        }
        T::write(value, self);
        self.out.push(b',');
    }
}
