//! Query 18: the hundred dearest orders of more than 300 units, with their customers.

use std::cmp::Reverse;
use std::io::Write;

use sortless::jiff::civil::Date;
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Customer {
    c_custkey: u64,
    c_name: String,
}

#[derive(Record)]
struct Order {
    o_orderkey: u64,
    o_custkey: u64,
    o_orderdate: Date,
    o_totalprice: f64,
}

#[derive(Record)]
struct Item {
    l_orderkey: u64,
    l_quantity: f64,
}

pub(super) fn large_volume_customers(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    let large = tables
        .read::<Item>("lineitem")
        .map(|l| (l.l_orderkey, l.l_quantity))
        .sum_by_key()
        .filter(|(_, units)| units > 300.0);
    let customers =
        tables.read::<Customer>("customer").emit(|c, out| out.push((c.c_custkey, c.c_name)));
    tables
        .read::<Order>("orders")
        .key_by(|o| o.o_orderkey)
        .join(large)
        .values()
        .key_by(|(o, _)| o.o_custkey)
        .join(customers)
        .values()
        .order_by(|((o, _), _)| (Reverse(o.o_totalprice), o.o_orderdate))
        .limit(100)
        .try_for_each(|((o, units), name)| {
            let OrderRef { o_custkey, o_orderkey, o_orderdate, o_totalprice } = o;
            writeln!(
                stdout,
                "{name}\t{o_custkey}\t{o_orderkey}\t{o_orderdate}\t{o_totalprice}\t{units}"
            )
        })
}
