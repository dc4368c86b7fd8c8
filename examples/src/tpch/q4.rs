//! Query 4: by priority, one quarter's orders of which some item came late.

use std::io::Write;

use sortless::jiff::civil::{Date, date};
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Order {
    o_orderkey: u64,
    o_orderdate: Date,
    o_orderpriority: String,
}

#[derive(Record)]
struct Item {
    l_orderkey: u64,
    l_commitdate: Date,
    l_receiptdate: Date,
}

pub(super) fn order_priority(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    let late = tables
        .read::<Item>("lineitem")
        .filter(|l| l.l_commitdate < l.l_receiptdate)
        .map(|l| (l.l_orderkey, ()));
    tables
        .read::<Order>("orders")
        .filter(|o| (date(1993, 7, 1)..date(1993, 10, 1)).contains(&o.o_orderdate))
        .emit(|o, out| out.push((o.o_orderkey, o.o_orderpriority)))
        .semi_join(late)
        .values()
        .count_by_value()
        .order_by_ref(|&(priority, _)| priority.into())
        .try_for_each(|(priority, count)| writeln!(stdout, "{priority}\t{count}"))
}
