//! Whole jobs under tiny budgets give what plain loops over a `Vec` do.
#![no_main]

use arbitrary::Arbitrary;
use sortless::{Context, Dataset, Shuffle};

type Row = (String, u64);

#[derive(Arbitrary, Debug)]
struct Input {
    sizes: [u8; 3],
    switches: [bool; 3],
    rows: Vec<(u8, u8)>,
    ops: Vec<Op>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Op {
    Rekey(u8),
    Sum,
    Distinct,
    First(u8),
    Least(u8),
    Twice,
    LeftJoin(u8),
    AntiJoin(u8),
}

fn row(key: u8, value: u8) -> Row {
    (format!("{key}").repeat(usize::from(key % 13)), value.into())
}

/// `rows` are sorted.
fn apply<'e>(op: Op, data: Dataset<'e, Row>, rows: &[Row]) -> (Dataset<'e, Row>, Vec<Row>) {
    let (each, groups) = (rows.iter().cloned(), rows.chunk_by(|a, b| a.0 == b.0));
    let above = |least: u8| data.clone().filter(move |(_, value)| value > least.into());
    let matches = |key: &str, least: u8| {
        rows.iter().filter(|row| row.0 == key && row.1 > least.into()).count()
    };
    match op {
        Op::Rekey(mask) => {
            let rekey = move |value: u64| row(value as u8 & mask, value as u8);
            (data.values().map(rekey), each.map(|row| rekey(row.1)).collect())
        }
        Op::Sum => (
            data.sum_by_key(),
            groups.map(|all| (all[0].0.clone(), all.iter().map(|row| row.1).sum())).collect(),
        ),
        Op::Distinct => {
            (data.distinct(), rows.chunk_by(Row::eq).map(|all| all[0].clone()).collect())
        }
        Op::First(n) => {
            (data.order_by_ref(|&row| row.into()).limit(n.into()), each.take(n.into()).collect())
        }
        Op::Least(n) => {
            let lists = data.group_by_key().order_by(|value| value).limit(n.into());
            let least = groups.flat_map(|all| all.iter().take(n.into()).cloned());
            (
                lists.emit(|key, values, out| out.extend(values.iter().map(|value| (key, value)))),
                least.collect(),
            )
        }
        Op::Twice => (data.clone().chain(data), [rows, rows].concat()),
        Op::LeftJoin(least) => {
            let joined = each.flat_map(|row| vec![row.clone(); matches(&row.0, least).max(1)]);
            (data.clone().left_join(above(least)).map_values(|(value, _)| value), joined.collect())
        }
        Op::AntiJoin(least) => (
            data.clone().anti_join(above(least)),
            each.filter(|row| matches(&row.0, least) == 0).collect(),
        ),
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let [block, split, budget] = input.sizes.map(|size| usize::from(size) + 1);
    let [sorted, compress, two_threads] = input.switches;
    let builder = Context::builder()
        .threads(1 + usize::from(two_threads))
        .block_bytes(block)
        .split_bytes(split);
    let builder = builder.memory_bytes(budget * budget).compress_spill(compress);
    let cx = builder.shuffle(if sorted { Shuffle::Sort } else { Shuffle::Auto }).build().unwrap();

    let mut rows: Vec<Row> = input.rows.iter().map(|&(key, value)| row(key, value)).collect();
    let mut data = cx.items(rows.clone());
    rows.sort();
    for &op in input.ops.iter().take(6) {
        if rows.len() < 100 {
            (data, rows) = apply(op, data, &rows);
            rows.sort();
        }
    }
    let mut got = data.collect().unwrap();
    got.sort();
    assert_eq!((got, cx.held_memory_bytes(), cx.held_disk_bytes()), (rows, 0, 0));
});
