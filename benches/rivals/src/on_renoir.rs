//! The jobs on Renoir, in the forms that its documentation recommends: local folds before each
//! shuffle, and large fixed batches.

use std::path::Path;

use anyhow::{Context, Result, bail};
use renoir::Stream;
use renoir::operator::Operator;
use renoir::prelude::*;

use crate::{Pair, PairJob};

const BATCH_ROWS: usize = 8192;
/// A side of a join with fewer rows is sent whole to every thread.
const BROADCAST_ROWS: usize = 100_000;

fn context(threads: usize) -> Result<StreamContext> {
    Ok(StreamContext::new(RuntimeConfig::local(threads as u64)?))
}

fn source(cx: &StreamContext, rows: &'static [Pair]) -> Stream<impl Operator<Out = Pair> + use<>> {
    let part = move |part, parts| {
        let start = |part: u64| rows.len() * part as usize / parts as usize;
        rows[start(part)..start(part + 1)].iter().copied()
    };
    cx.stream_par_iter(part).batch_mode(BatchMode::fixed(BATCH_ROWS))
}

/// Keeps the `n` greatest values, greatest first.
fn offer(best: &mut Vec<u64>, n: usize, value: u64) {
    if best.len() < n || value > best[n - 1] {
        best.truncate(n - 1);
        best.insert(best.partition_point(|&held| held >= value), value);
    }
}

pub(crate) fn pairs(job: PairJob, tables: &[&'static [Pair]], threads: usize) -> Result<Vec<u64>> {
    let cx = context(threads)?;
    let rows = source(&cx, tables[0]);
    let add = |all: &mut Pair, one: Pair| *all = [all[0] + one[0], all[1] + one[1]];
    let count_and_sum = |best: Vec<u64>| [best.len() as u64, best.iter().sum()];
    let merge = |n| {
        move |best: &mut Vec<u64>, more: Vec<u64>| {
            more.into_iter().for_each(|value| offer(best, n, value))
        }
    };
    let output = match job {
        PairJob::Sum => {
            let most = |all: &mut Pair, one: Pair| *all = [all[0] + one[0], all[1].max(one[1])];
            let sums = rows.group_by_sum(|row| row[0], |row| row[1]).drop_key();
            sums.map(|sum| [1, sum]).fold_assoc([0, 0], most, most).collect_vec()
        }
        PairJob::Join => {
            let joined = rows.join_with(source(&cx, tables[1]), |row| row[0], |row| row[0]);
            let both = |(a, b): (Pair, Pair)| [1, a[1] + b[1]];
            if tables[1].len() < BROADCAST_ROWS {
                let joined = joined.ship_broadcast_right().local_hash().inner();
                joined.map(move |(_, pair)| both(pair)).fold_assoc([0, 0], add, add).collect_vec()
            } else {
                joined
                    .ship_hash()
                    .local_hash()
                    .inner()
                    .drop_key()
                    .map(both)
                    .fold_assoc([0, 0], add, add)
                    .collect_vec()
            }
        }
        PairJob::Top => rows
            .fold_assoc(Vec::new(), |best, row| offer(best, 100, row[1]), merge(100))
            .map(count_and_sum)
            .collect_vec(),
        PairJob::TopPerKey => {
            let best = rows.group_by_fold(
                |row| row[0],
                Vec::new(),
                |best, row| offer(best, 3, row[1]),
                merge(3),
            );
            best.drop_key().map(count_and_sum).fold_assoc([0, 0], add, add).collect_vec()
        }
        PairJob::Sort => bail!("Renoir sorts on one thread"),
    };
    cx.execute_blocking();
    Ok(output.get().context("the job gave nothing")?.concat())
}

pub(crate) fn wordcount(path: &Path, top: usize, threads: usize) -> Result<Vec<(String, u64)>> {
    let cx = context(threads)?;
    let counts = cx
        .stream_file(path)
        .batch_mode(BatchMode::fixed(BATCH_ROWS))
        .flat_map(|line| line.split_ascii_whitespace().map(str::to_owned).collect::<Vec<_>>())
        .group_by_fold(String::clone, 0u64, |count, _| *count += 1, |count, more| *count += more)
        .collect_vec();
    cx.execute_blocking();
    let counts = counts.get().context("the job gave nothing")?;
    Ok(crate::by_hand::first(counts, top, |a, b| (b.1, &a.0).cmp(&(a.1, &b.0))))
}
