//! Query 1: totals and means of what has been shipped, by return flag and status.

use std::io::Write;

use sortless::jiff::civil::{Date, date};
use sortless::{Record, Result};

use super::Tables;
use crate::Stdout;

#[derive(Record)]
struct Item {
    l_returnflag: char,
    l_linestatus: char,
    l_quantity: f64,
    l_extendedprice: f64,
    l_discount: f64,
    l_tax: f64,
    l_shipdate: Date,
}

pub(super) fn pricing_summary(tables: Tables<'_>, stdout: &mut Stdout) -> Result<()> {
    tables
        .read::<Item>("lineitem")
        .filter(|item| item.l_shipdate <= date(1998, 9, 2))
        .map(|item| {
            let net = item.l_extendedprice * (1.0 - item.l_discount);
            let sums = [
                item.l_quantity,
                item.l_extendedprice,
                net,
                net * (1.0 + item.l_tax),
                item.l_discount,
            ];
            ((item.l_returnflag, item.l_linestatus), (sums, 1u64))
        })
        .sum_by_key()
        .order_by(|(group, _)| group)
        .try_for_each(|((flag, status), ([quantity, price, net, charge, discount], count))| {
            let [mean_quantity, mean_price, mean_discount] =
                [quantity, price, discount].map(|sum| sum / count as f64);
            write!(stdout, "{flag}\t{status}\t{quantity}\t{price}\t{net}\t{charge}\t")?;
            writeln!(stdout, "{mean_quantity}\t{mean_price}\t{mean_discount}\t{count}")
        })
}
