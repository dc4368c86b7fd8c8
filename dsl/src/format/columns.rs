//! A record as the flat columns of a table, and how columns are matched by name.

use smallvec::SmallVec;

use crate::record::{ScalarKind, Schema, Variant};
use crate::{ErrorKind, Record, Result};

/// A field with no parts.
#[derive(Clone, Debug)]
pub(super) struct Column {
    /// The names of the struct fields that lead to it, with dots between. It may be empty.
    pub(super) name: String,
    pub(super) kind: Kind,
    /// Whether it is, or lies inside, an `Option`.
    pub(super) optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar(ScalarKind),
    Text,
    Bytes,
    /// An enum whose variants have no fields. It is stored by name.
    Choice(&'static [Variant]),
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scalar(kind) => kind.fmt(f),
            Self::Text => f.write_str("String"),
            Self::Bytes => f.write_str("Box<[u8]>"),
            Self::Choice(_) => f.write_str("enum"),
        }
    }
}

/// The columns of `T`, in the order that its fields are visited.
pub(super) fn list_columns(record: RecordInfo, format: &str) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    let outcome = flatten(record.schema, "", false, &mut columns);
    let outcome = outcome.and_then(|()| {
        if columns.is_empty() { Err((String::new(), "has no fields")) } else { Ok(()) }
    });
    outcome.map(|()| columns).map_err(|(name, why)| {
        let (record, dot) = (record.name, if name.is_empty() { "" } else { "." });
        ErrorKind::Invalid(format!(
            "`{record}{dot}{name}` {why}, so {format} cannot hold it; JSON Lines and `save` can"
        ))
        .into()
    })
}

fn flatten(
    schema: &Schema,
    name: &str,
    optional: bool,
    columns: &mut Vec<Column>,
) -> Result<(), (String, &'static str)> {
    let within = |part: &dyn std::fmt::Display| {
        if name.is_empty() { part.to_string() } else { format!("{name}.{part}") }
    };
    // A tuple that is not inside a struct lends no names, so `(u64, Order)` keeps those of `Order`.
    let get_item_name = |position: &dyn std::fmt::Display, only: bool| {
        if name.is_empty() || only { name.to_owned() } else { within(position) }
    };
    let kind = match *schema {
        Schema::Scalar(kind) => Kind::Scalar(kind),
        Schema::Text => Kind::Text,
        Schema::Bytes => Kind::Bytes,
        Schema::Enum(variants) if variants.iter().all(|variant| width(&variant.schema) == 0) => {
            Kind::Choice(variants)
        }
        Schema::Option(inner) if has_required(inner) => return flatten(inner, name, true, columns),
        Schema::Struct(fields) => {
            return fields.iter().try_for_each(|field| {
                flatten(&field.schema, &within(&field.name), optional, columns)
            });
        }
        Schema::Tuple(fields) => {
            return fields.iter().try_for_each(|field| {
                flatten(
                    &field.schema,
                    &get_item_name(&field.name, fields.len() == 1),
                    optional,
                    columns,
                )
            });
        }
        Schema::Array(item, len) => {
            return (0..len).try_for_each(|position| {
                flatten(item, &get_item_name(&position, false), optional, columns)
            });
        }
        Schema::Option(_) => {
            return Err((name.to_owned(), "has a `Some` that looks like its `None`"));
        }
        Schema::Enum(_) => return Err((name.to_owned(), "is an enum with fields")),
        _ => return Err((name.to_owned(), "is a list")),
    };
    columns.push(Column { name: name.to_owned(), kind, optional });
    Ok(())
}

fn has_required(schema: &Schema) -> bool {
    match *schema {
        Schema::Option(_) => false,
        Schema::Struct(fields) | Schema::Tuple(fields) => {
            fields.iter().any(|field| has_required(&field.schema))
        }
        Schema::Array(item, len) => len > 0 && has_required(item),
        _ => true,
    }
}

/// The number of columns that a value takes.
pub(super) const fn width(schema: &Schema) -> usize {
    match *schema {
        Schema::Option(inner) => width(inner),
        Schema::Array(item, len) => len * width(item),
        Schema::Struct(mut fields) | Schema::Tuple(mut fields) => {
            let mut total = 0;
            while let [field, rest @ ..] = fields {
                total += width(&field.schema);
                fields = rest;
            }
            total
        }
        _ => 1,
    }
}

/// Whether the columns can be found by name: each has one, and no two share it.
pub(super) fn are_named(columns: &[Column]) -> bool {
    columns.iter().enumerate().all(|(index, column)| {
        !column.name.is_empty() && columns[..index].iter().all(|other| other.name != column.name)
    })
}

/// The names to write. A column that has none, or repeats one, is told apart by its position.
pub(super) fn names_to_write(columns: &[Column]) -> impl Iterator<Item = String> {
    columns.iter().enumerate().map(|(index, Column { name, .. })| match name.as_str() {
        "" => format!("column_{}", index + 1),
        _ if columns[..index].iter().any(|other| other.name == *name) => {
            format!("{name}_{}", index + 1)
        }
        _ => name.clone(),
    })
}

/// Whether two names differ only in case and word separators. See [`normalize_name`].
#[inline]
pub(super) fn alike(a: &str, b: &str) -> bool {
    // Nearly all names that differ do so in their first letters.
    let mut letters = a
        .bytes()
        .zip(b.bytes())
        .take_while(|(a, b)| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    letters.all(|(a, b)| a.eq_ignore_ascii_case(&b)) && normalize_name(a) == normalize_name(b)
}

/// `name` in lower case, without word separators.
///
/// Whitespace and underscores are always separators. Hyphens and dots are separators only between
/// two words, so `A-` differs from `A`. Between two digits a separator is kept as `_`, so `1.5`
/// differs from `15`.
fn normalize_name(name: &str) -> SmallVec<[char; 32]> {
    let is_joiner = |letter: &char| matches!(letter, '-' | '.' | '\u{2010}'..='\u{2014}');
    let is_separator = |letter: char| {
        letter.is_whitespace() || matches!(letter, '_' | '\u{feff}') || is_joiner(&letter)
    };
    let mut normalized = SmallVec::<[char; 32]>::new();
    let mut rest = name;
    while !rest.is_empty() {
        let after_gap = rest.trim_start_matches(is_separator);
        let gap = &rest[..rest.len() - after_gap.len()];
        let mut letters = after_gap.chars();
        let next = letters.next();
        match (normalized.last(), next) {
            _ if gap.is_empty() => {}
            (Some(before), Some(after)) if before.is_numeric() && after.is_numeric() => {
                normalized.push('_');
            }
            (Some(before), Some(after)) if before.is_alphanumeric() && after.is_alphanumeric() => {}
            _ => normalized.extend(gap.chars().filter(is_joiner)),
        }
        normalized.extend(next.into_iter().flat_map(char::to_lowercase));
        rest = letters.as_str();
    }
    normalized
}

/// Why a name was not found among others.
pub(super) enum Unmatched {
    Missing,
    /// These two positions both have it.
    Twice(usize, usize),
}

/// The position of `name` among `names`: the same name, or failing that, one that is [`alike`].
pub(super) fn position_of<S: AsRef<str>>(
    name: &str,
    names: impl Iterator<Item = S> + Clone,
) -> Result<usize, Unmatched> {
    for is_it in [|a: &str, b: &str| a == b, alike] {
        let mut found = names.clone().enumerate().filter(|(_, other)| is_it(name, other.as_ref()));
        match (found.next(), found.next()) {
            (Some((only, _)), None) => return Ok(only),
            (Some((first, _)), Some((second, _))) => return Err(Unmatched::Twice(first, second)),
            _ => {}
        }
    }
    Err(Unmatched::Missing)
}

/// The position among `names` of each of `columns`. As [`position_of`], but a name that also matches
/// another of the `columns` is matched only exactly, so two fields never share one column.
pub(super) fn bind_columns<S: AsRef<str>>(
    columns: &[Column],
    names: &[S],
) -> Vec<Result<usize, Unmatched>> {
    let bind = |column: &Column| {
        let position = position_of(&column.name, names.iter())?;
        let name = names[position].as_ref();
        let also_matches = |other: &Column| {
            other.name != column.name
                && position_of(&other.name, names.iter()).is_ok_and(|other| other == position)
        };
        let is_shared = name != column.name
            && columns.iter().filter(|other| alike(&other.name, name)).any(also_matches);
        if is_shared { Err(Unmatched::Missing) } else { Ok(position) }
    };
    columns.iter().map(bind).collect()
}

/// The number of the variant called `name`, or a message that lists them.
pub(super) fn variant_named(name: &str, variants: &[Variant]) -> Result<u8, String> {
    let names = variants.iter().map(|variant| variant.name);
    let found = position_of(name, names.clone()).map(|index| index as u8);
    found.map_err(|_| format!("is not one of {}", names.collect::<Vec<_>>().join(", ")))
}

/// What formats need to know of a record type.
#[derive(Clone, Copy)]
pub(super) struct RecordInfo {
    pub(super) name: &'static str,
    pub(super) schema: &'static Schema,
}

impl RecordInfo {
    pub(super) fn of<T: Record>() -> Self {
        Self { name: std::any::type_name::<T>(), schema: const { &T::SCHEMA } }
    }
}
