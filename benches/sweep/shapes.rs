//! A sum, a join and a sort, on each type of key and row.

use anyhow::{Result, bail};
use sortless::{Context, Dataset, Key, Record, Ref};

use crate::{Case, Digest, count_and_sum, every_thousandth};

/// A row of a table, as a pair.
pub(crate) trait Shape: Record {
    type Key: Key;
    type Value: Record;

    fn into_pair(self) -> (Self::Key, Self::Value);

    /// The number that is summed.
    fn number(value: Ref<'_, Self::Value>) -> u64;
}

macro_rules! shape {
    ($name:ident { $($field:ident: $type:ty),* } => $key:ty, $make:expr) => {
        #[derive(Record)]
        pub(crate) struct $name { $($field: $type,)* v: u64 }

        impl Shape for $name {
            type Key = $key;
            type Value = u64;

            fn into_pair(self) -> ($key, u64) {
                let Self { $($field,)* v } = self;
                ($make, v)
            }

            fn number(value: u64) -> u64 {
                value
            }
        }
    };
}

#[derive(Record, Key)]
pub(crate) struct Place {
    country: String,
    number: u32,
}

shape!(Integer { k: u64 } => u64, k);
shape!(Text { k: String } => String, k);
shape!(Tuple { k: u32, l: u64 } => (u32, u64), (k, l));
shape!(Derived { k: String, l: u32 } => Place, Place { country: k, number: l });

#[derive(Record)]
pub(crate) struct Wide {
    k: u64,
    v: u64,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    note: String,
}

impl Shape for Wide {
    type Key = u64;
    type Value = Self;

    fn into_pair(self) -> (u64, Self) {
        (self.k, self)
    }

    fn number(row: WideRef<'_>) -> u64 {
        row.v + row.a + row.b + row.c + row.d + row.note.len() as u64
    }
}

type Rows<'r, S> = Dataset<'r, (<S as Shape>::Key, <S as Shape>::Value)>;

/// Runs `job`.
pub(crate) fn digest<'r, S: Shape>(
    job: &str,
    left: Rows<'r, S>,
    right: Rows<'r, S>,
) -> Result<Digest> {
    match job {
        "sum" => count_and_sum(left.map_values(S::number).sum_by_key().values()),
        "join" => count_and_sum(left.join(right).map(|(_, (a, b))| S::number(a) + S::number(b))),
        "sort" => Ok(every_thousandth(
            &left.order_by_ref(|row| row.0.into()).map(|(_, value)| S::number(value)).collect()?,
        )),
        other => bail!("there is no job {other:?}"),
    }
}

pub(crate) fn run<S: Shape>(cx: &Context, case: &Case) -> Result<()> {
    let pairs =
        |input| case.load(cx, input).map(|rows| Vec::from_iter(rows.into_iter().map(S::into_pair)));
    let (left, right) = (pairs(0)?, pairs(1)?);
    case.time(|| digest::<S>(&case.job, cx.slice(&left), cx.slice(&right)))
}
