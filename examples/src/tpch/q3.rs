//! Query 3: the ten most valuable orders of one market segment that have not been shipped.

use std::cmp::Reverse;
use std::io::Write;

use sortless::jiff::civil::{Date, date};
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Customer {
    c_custkey: u64,
    c_mktsegment: String,
}

#[derive(Record)]
struct Order {
    o_orderkey: u64,
    o_custkey: u64,
    o_orderdate: Date,
    o_shippriority: u8,
}

#[derive(Record)]
struct Item {
    l_orderkey: u64,
    l_extendedprice: f64,
    l_discount: f64,
    l_shipdate: Date,
}

pub(super) fn shipping_priority(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    let day = date(1995, 3, 15);
    let customers = tables
        .read::<Customer>("customer")
        .filter(|c| c.c_mktsegment == "BUILDING")
        .map(|c| (c.c_custkey, ()));
    let orders = tables
        .read::<Order>("orders")
        .filter(|o| o.o_orderdate < day)
        .key_by(|o| o.o_custkey)
        .semi_join(customers)
        .map(|(_, o)| (o.o_orderkey, (o.o_orderdate, o.o_shippriority)));
    tables
        .read::<Item>("lineitem")
        .filter(|l| l.l_shipdate > day)
        .map(|l| (l.l_orderkey, l.l_extendedprice * (1.0 - l.l_discount)))
        .join(orders)
        .map(|(key, (revenue, order))| ((key, order), revenue))
        .sum_by_key()
        .order_by(|((_, (date, _)), revenue)| (Reverse(revenue), date))
        .limit(10)
        .try_for_each(|((key, (date, priority)), revenue)| {
            writeln!(stdout, "{key}\t{revenue}\t{date}\t{priority}")
        })
}
