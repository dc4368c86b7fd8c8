//! Binds the columns of a record to the columns of one file.

use parquet::basic::{ConvertedType, LogicalType as Annotation, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::logical_type::LogicalType;
use crate::format::columns::{Column, Unmatched, are_named, position_of};

/// The column of a file that a field reads.
#[derive(Clone, Copy)]
pub(super) struct BoundColumn {
    /// The index among the file's leaf columns.
    pub(super) index: usize,
    pub(super) logical_type: LogicalType,
}

/// For each of the record's `columns`, the file's column, or `None` if it is optional and absent.
pub(super) fn bind_columns(
    columns: &[Column],
    schema: &SchemaDescriptor,
) -> Result<Vec<Option<BoundColumn>>, String> {
    let (names, is_by_name) = (list_column_names(schema), are_named(columns));
    let mut bindings: Vec<Option<BoundColumn>> = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        let index = match is_by_name {
            true => find_by_name(column, columns, &names, schema)?,
            false => Some(position).filter(|&position| position < names.len()),
        };
        let Some(index) = index else {
            if !column.optional {
                return Err(describe_missing_column(columns, position, schema));
            }
            bindings.push(None);
            continue;
        };
        let name = &names[index];
        if let Some(other) = bindings.iter().position(|it| it.is_some_and(|it| it.index == index)) {
            return Err(format!(
                "fields `{}` and `{}` both match column {name:?}; give one of them a `rename`",
                columns[other].name, column.name
            ));
        }
        let logical_type = LogicalType::resolve(&schema.column(index), column.kind)
            .map_err(|problem| format!("column {name:?} {problem}"))?;
        bindings.push(Some(BoundColumn { index, logical_type }));
    }
    Ok(bindings)
}

pub(super) fn describe_missing_column(
    columns: &[Column],
    position: usize,
    schema: &SchemaDescriptor,
) -> String {
    let (field, advice) = match are_named(columns) {
        true => (format!("`{}`", columns[position].name), "; `rename` sets a field's column"),
        false => ((position + 1).to_string(), ""),
    };
    format!("it has no column for field {field}; it has {:?}{advice}", list_column_names(schema))
}

fn list_column_names(schema: &SchemaDescriptor) -> Vec<String> {
    schema.columns().iter().map(|column| column.path().string()).collect()
}

fn find_by_name(
    column: &Column,
    columns: &[Column],
    names: &[String],
    schema: &SchemaDescriptor,
) -> Result<Option<usize>, String> {
    let Column { name, kind, .. } = column;
    let is_other_field =
        |stored: &str| stored != name && columns.iter().any(|other| other.name == stored);
    // A column that has another field's exact name is no candidate for a loose match.
    let matches = |index: &usize| position_of(name, [&names[*index]].into_iter()).is_ok();
    let candidates: Vec<usize> =
        (0..names.len()).filter(matches).filter(|&index| !is_other_field(&names[index])).collect();
    match position_of(name, candidates.iter().map(|&index| &names[index])) {
        Ok(found) => Ok(Some(candidates[found])),
        Err(Unmatched::Twice(first, second)) => Err(format!(
            "{:?} and {:?} are both named like `{name}`; `rename` sets a field's exact column",
            names[candidates[first]], names[candidates[second]]
        )),
        // The data of a field that is nested differently in this file must not be read as absent.
        Err(Unmatched::Missing) => {
            match find_nesting_conflict(name, schema.root_schema(), "", &is_other_field) {
                Some(conflict) => {
                    Err(format!("{conflict}, which field `{name}` of type `{kind}` cannot take"))
                }
                None => Ok(None),
            }
        }
    }
}

/// Describes a group that is called `name`, or a list or leaf that is called as a parent of `name` is.
fn find_nesting_conflict(
    name: &str,
    group: &Type,
    group_path: &str,
    is_other_field: &dyn Fn(&str) -> bool,
) -> Option<String> {
    group.get_fields().iter().find_map(|field| {
        let (info, path) = (field.get_basic_info(), format!("{group_path}{}", field.name()));
        let is_list = info.repetition() == Repetition::REPEATED
            || matches!(
                info.converted_type(),
                ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE
            );
        let parents = name.match_indices('.').map(|(end, _)| &name[..end]);
        let is_parent = position_of(&path, parents).is_ok() && !is_other_field(&path);
        let is_same = position_of(&path, [name].into_iter()).is_ok();
        let contents = match field.is_group() {
            _ if is_list => (is_same || is_parent).then_some("lists or maps")?,
            true if is_same => "structs",
            true => return find_nesting_conflict(name, field, &format!("{path}."), is_other_field),
            false if is_parent && info.logical_type_ref() != Some(&Annotation::Unknown) => {
                "values that are not structs"
            }
            false => return None,
        };
        Some(format!("column {path:?} holds {contents}"))
    })
}
