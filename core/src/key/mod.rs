//! Keys: records whose structure also defines their hash, equality and order.

mod canonical;
mod identity;
mod order;
mod pair_type;
mod seed;
mod sort_keys;

pub(crate) use canonical::send_with_canonical_keys;
pub(crate) use identity::{get_key, get_key_width, pack_keys, update_while_found};
pub(crate) use order::key_fits_prefix;
pub use order::{ByKey, ByValue, SortKey, Unordered};
pub(crate) use pair_type::KeyLookup;
pub use pair_type::PairType;
pub use seed::process_seed;
pub(crate) use seed::{create_hasher, get_partition_hasher};
pub(crate) use sort_keys::GROUP_ROWS;
pub use sort_keys::{KeyColumn, SortKeys, TotalOrder, TypedSortKeys};

use crate::record::Record;

/// A record that can be used as a grouping, join or sort key.
///
/// Keys compare field by field, as `#[derive(Ord)]` would, and strings compare by their bytes. A type's own
/// `Eq`, `Hash` and `Ord` are not used. Floats are keys: `-0.0` equals `0.0`, and all NaNs are equal and
/// greater than any number. Joins, aggregations and groups output such keys as `0.0` and as a positive NaN.
/// `None` equals `None`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "not a `Key`",
    note = "for a key that is borrowed from the row, use `key_by_ref` or `order_by_ref` and end \
            the closure with `.into()`; `emit` can push borrowed pairs too",
    note = "a `_ref` closure gets a reference to the row, so start a tuple pattern with `&`: `|&(name, n)| (n, name).into()`",
    note = "for a type of your own, add `Key` to its derives"
)]
pub trait Key: Record {}
