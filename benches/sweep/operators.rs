//! Each operator and action, on pairs of integers.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use sortless::{Context, Dataset, Max, Min};

use crate::{Case, Digest, count_and_sum, every_thousandth};

type Pairs<'r> = Dataset<'r, (u64, u64)>;

pub(crate) fn run(cx: &Context, case: &Case) -> Result<()> {
    let (left, right) = (case.load(cx, 0)?, case.load(cx, 1)?);
    case.time(|| digest(&case.job, cx.slice(&left), cx.slice(&right)))
}

fn digest<'r>(job: &str, left: Pairs<'r>, right: Pairs<'r>) -> Result<Digest> {
    count_and_sum(match job {
        "filter" => left.filter(|(key, _)| key % 3 == 0).values(),
        "map" => left.map(|(key, value)| key % 1000 + value),
        "flat_map" => left.flat_map(|(key, value)| [key % 1000, value]),
        "chain" => left.chain(right).values(),
        "limit" => left.filter(|(key, _)| key % 1000 == 0).limit(1000).map(|_| 1),
        "skip" => left.order_by(|(_, value)| value).skip(1000).limit(1000).values(),
        "distinct" => left.keys().distinct().map(|key| key % 1000),
        "count_by_key" => left.count_by_key().map(|(_, count)| count * count),
        "min and max by key" => left
            .map_values(|value| (Min(value), Max(value)))
            .sum_by_key()
            .map(|(_, (least, most))| most.0 - least.0),
        "group_by_key, median" => left
            .group_by_key()
            .order_by(|value| value)
            .map_values(|all| all.get((all.len() - 1) / 2).unwrap_or(0))
            .values(),
        "group_by_key, top 3" => left.group_by_key().order_by(Reverse).limit(3).ungroup().values(),
        "cogroup" => left.cogroup(right).map(|(_, (a, b))| a.iter().chain(b).max().unwrap_or(0)),
        "join" => left.join(right).map(|(_, (a, b))| a + b),
        "left_join" => left.left_join(right).map(|(_, (a, b))| a + b.unwrap_or(0)),
        "right_join" => left.right_join(right).map(|(_, (a, b))| a.unwrap_or(0) + b),
        "full_join" => left.full_join(right).map(|(_, (a, b))| a.unwrap_or(0) + b.unwrap_or(0)),
        "semi_join" => left.semi_join(right).values(),
        "anti_join" => left.anti_join(right).values(),
        "partition_by" => {
            return Ok(every_thousandth(
                &left.partition_by(64, |key| key as usize % 64).values().collect()?,
            ));
        }
        "collect" => {
            return Ok(every_thousandth(&left.map(|(key, value)| key % 1000 + value).collect()?));
        }
        "for_each" => {
            let mut all = (0, 0);
            left.for_each(|(key, value)| all = (all.0 + 1, all.1 + key % 1000 + value))?;
            return Ok(all);
        }
        other => bail!("there is no job {other:?}"),
    })
}
