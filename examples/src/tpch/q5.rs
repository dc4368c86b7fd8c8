//! Query 5: for each nation of Asia, a year's revenue from its own suppliers to its own customers.

use std::cmp::Reverse;
use std::io::Write;

use sortless::jiff::civil::{Date, date};
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Region {
    r_regionkey: u8,
    r_name: String,
}

#[derive(Record)]
struct Nation {
    n_nationkey: u8,
    n_regionkey: u8,
    n_name: String,
}

#[derive(Record)]
struct Supplier {
    s_suppkey: u64,
    s_nationkey: u8,
}

#[derive(Record)]
struct Customer {
    c_custkey: u64,
    c_nationkey: u8,
}

#[derive(Record)]
struct Order {
    o_orderkey: u64,
    o_custkey: u64,
    o_orderdate: Date,
}

#[derive(Record)]
struct Item {
    l_orderkey: u64,
    l_suppkey: u64,
    l_extendedprice: f64,
    l_discount: f64,
}

pub(super) fn local_supplier_volume(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    let asia =
        tables.read::<Region>("region").filter(|r| r.r_name == "ASIA").key_by(|r| r.r_regionkey);
    let nations = tables
        .read::<Nation>("nation")
        .key_by(|n| n.n_regionkey)
        .semi_join(asia)
        .emit(|(_, n), out| out.push((n.n_nationkey, n.n_name)));
    let suppliers = tables.read::<Supplier>("supplier").map(|s| ((s.s_suppkey, s.s_nationkey), ()));
    let customers = tables
        .read::<Customer>("customer")
        .map(|c| (c.c_nationkey, c.c_custkey))
        .semi_join(nations.clone())
        .map(|(nation, customer)| (customer, nation));
    let orders = tables
        .read::<Order>("orders")
        .filter(|o| (date(1994, 1, 1)..date(1995, 1, 1)).contains(&o.o_orderdate))
        .map(|o| (o.o_custkey, o.o_orderkey))
        .join(customers)
        .values();
    tables
        .read::<Item>("lineitem")
        .map(|l| (l.l_orderkey, (l.l_suppkey, l.l_extendedprice * (1.0 - l.l_discount))))
        .join(orders)
        .map(|(_, ((supplier, revenue), nation))| ((supplier, nation), revenue))
        .semi_join(suppliers)
        .map(|((_, nation), revenue)| (nation, revenue))
        .sum_by_key()
        .join(nations)
        .values()
        .order_by(|(revenue, _)| Reverse(revenue))
        .try_for_each(|(revenue, name)| writeln!(stdout, "{name}\t{revenue}"))
}
