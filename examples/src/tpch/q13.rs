//! Query 13: how many customers have placed each number of ordinary orders.

use std::cmp::Reverse;
use std::io::Write;

use memchr::memmem::Finder;
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Customer {
    c_custkey: u64,
}

#[derive(Record)]
struct Order {
    o_custkey: u64,
    o_comment: String,
}

pub(super) fn customer_distribution(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    let (special, requests) = (Finder::new("special"), Finder::new("requests"));
    let is_special = |text: &[u8]| {
        special.find(text).is_some_and(|at| requests.find(&text[at + "special".len()..]).is_some())
    };
    let orders = tables
        .read::<Order>("orders")
        .filter(|o| !is_special(o.o_comment.as_bytes()))
        .map(|o| o.o_custkey)
        .count_by_value();
    tables
        .read::<Customer>("customer")
        .map(|c| (c.c_custkey, ()))
        .left_join(orders)
        .map(|(_, ((), orders))| orders.unwrap_or(0))
        .count_by_value()
        .order_by(|(orders, customers)| Reverse((customers, orders)))
        .try_for_each(|(orders, customers)| writeln!(stdout, "{orders}\t{customers}"))
}
