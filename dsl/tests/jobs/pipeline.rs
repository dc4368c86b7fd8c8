//! Random pipelines over random records, each beside a plain sequential model of its rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::collection::vec;
use proptest::prelude::*;
use sortless::{Context, Dataset, Key, Record, Ref};

use crate::settings::sorted;

/// The model's row: a number that stands for a key, and a value.
type Row = (u8, u64);

/// A key type whose values stand for the numbers, in the same order.
pub(crate) trait Stands: Key {
    /// `salt` picks among the values that are one key.
    fn of(id: u8, salt: u64) -> Self;
    fn id(key: Ref<'_, Self>) -> u8;
}

impl Stands for i64 {
    fn of(id: u8, _: u64) -> Self {
        (i64::from(id) - 3) << 40
    }
    fn id(key: i64) -> u8 {
        ((key >> 40) + 3) as u8
    }
}

/// Empty, short and long, and each a prefix of the next.
impl Stands for String {
    fn of(id: u8, _: u64) -> Self {
        "k".repeat(id.into())
    }
    fn id(key: Ref<'_, Self>) -> u8 {
        key.len() as u8
    }
}

#[derive(Record, Key)]
pub(crate) struct Mixed {
    float: Option<f64>,
    parts: Vec<u8>,
}

impl Stands for Mixed {
    fn of(id: u8, salt: u64) -> Self {
        let sign = if salt.is_multiple_of(2) { 1.0 } else { -1.0 };
        let float = match id {
            0 => None,
            1 => Some(-2.5),
            2..6 => Some(0.0f64.copysign(sign)),
            _ => Some(f64::NAN.copysign(sign)),
        };
        Self { float, parts: vec![id; usize::from(id % 3) + 1] }
    }
    fn id(key: MixedRef<'_>) -> u8 {
        key.parts.get(0).unwrap()
    }
}

#[derive(Clone, Debug)]
enum Op {
    Rekey(u8),
    Filter(u64),
    FilterMap,
    Repeat,
    Emit,
    Sum,
    Max,
    CountByKey,
    CountByValue,
    Distinct,
    OrderByKey,
    OrderByValue,
    Skip(usize),
    Limit(usize),
    MapValues,
    MapInit,
    /// The fraction in percent, and the seed.
    Sample(u8, u64),
    /// These fail at a multiple of this many calls, and need [`RETRIES`].
    TryFilter(usize),
    TryEmit(usize),
    PartitionBy(usize),
    FoldByKey,
    Group,
    TopPerKey(usize),
    /// Shares the rows, and runs an action on them first or not.
    Share(bool),
    /// With another pipeline, or with a clone of these rows.
    Binary(Binary, Option<Box<Pipeline>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Binary {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
    Cogroup,
    Chain,
}

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    rows: Vec<Row>,
    from_iterator: bool,
    ops: Vec<Op>,
}

/// The `retries` setting that pipelines need: each `try_` operator fails this many times.
pub(crate) const RETRIES: usize = 2;

/// A join is left out if it would give more rows than this.
const MOST_ROWS: usize = 4000;

pub(crate) fn pipelines(depth: u32) -> BoxedStrategy<Pipeline> {
    let skewed = prop_oneof![3 => Just(3u8), 1 => 0..40u8];
    let values = || 0..50u64;
    let rows = prop_oneof![
        1 => vec((0..4u8, values()), 0..3),
        3 => vec((0..8u8, values()), 0..60),
        3 => vec((any::<u8>(), values()), 0..700),
        2 => vec((skewed, values()), 0..300),
    ];
    let plain = [
        Op::FilterMap,
        Op::Repeat,
        Op::Emit,
        Op::Sum,
        Op::Max,
        Op::CountByKey,
        Op::CountByValue,
        Op::Distinct,
        Op::OrderByKey,
        Op::OrderByValue,
        Op::MapValues,
        Op::MapInit,
        Op::FoldByKey,
        Op::Group,
        Op::Share(true),
        Op::Share(false),
    ];
    let mut op = prop_oneof![
        16 => proptest::sample::select(plain.to_vec()),
        1 => (1..=255u8).prop_map(Op::Rekey),
        1 => (1..9usize).prop_map(Op::PartitionBy),
        3 => (proptest::sample::select(vec![0, 10, 50, 50, 75, 90, 100]), 0..3u64)
            .prop_map(|(percent, seed)| Op::Sample(percent, seed)),
        1 => (1..40usize).prop_map(Op::TryFilter),
        1 => (1..40usize).prop_map(Op::TryEmit),
        1 => (0..7usize).prop_map(Op::TopPerKey),
        1 => (1..4u64).prop_map(Op::Filter),
        1 => (0..40usize).prop_map(Op::Skip),
        2 => (0..400usize).prop_map(Op::Limit),
    ]
    .boxed();
    if depth > 0 {
        use Binary::*;
        let kind =
            proptest::sample::select(vec![Inner, Left, Right, Full, Semi, Anti, Cogroup, Chain]);
        let right = proptest::option::weighted(0.8, pipelines(depth - 1).prop_map(Box::new));
        op = prop_oneof![2 => op, 1 => (kind, right).prop_map(|(kind, right)| Op::Binary(kind, right))].boxed();
    }
    (rows, any::<bool>(), vec(op, 0..6))
        .prop_map(|(rows, from_iterator, ops)| Pipeline { rows, from_iterator, ops })
        .boxed()
}

/// A dataset beside the rows that it must give.
pub(crate) struct Both<'env, K: Stands> {
    pub(crate) data: Dataset<'env, (K, u64)>,
    pub(crate) rows: Vec<Row>,
    pub(crate) ordered: bool,
}

fn by_key(rows: &[Row], total: impl Fn(&[u64]) -> u64) -> Vec<Row> {
    let mut groups = BTreeMap::<u8, Vec<u64>>::new();
    rows.iter().for_each(|&(key, value)| groups.entry(key).or_default().push(value));
    groups.into_iter().map(|(key, values)| (key, total(&values))).collect()
}

/// The expected rows of each `sample` in a pipeline. They are those of a run on one thread with default
/// sizes, which every other run must repeat.
enum Samples {
    Recording(Vec<Vec<Row>>),
    Replaying(std::vec::IntoIter<Vec<Row>>),
}

impl Samples {
    fn get_next(&mut self, compute: impl FnOnce() -> Vec<Row>) -> Vec<Row> {
        match self {
            Self::Recording(samples) => samples.push_mut(compute()).clone(),
            Self::Replaying(samples) => samples.next().unwrap(),
        }
    }
}

/// Asserts that `sample` is a part of `rows`, whose size is within six standard deviations of the mean.
fn assert_is_sample(sample: &[Row], rows: &[Row], percent: u8, ordered: bool) {
    let [sample, rows] =
        [sample, rows].map(|rows| if ordered { rows.to_vec() } else { sorted(rows.to_vec()) });
    let mut remaining = rows.iter();
    assert!(sample.iter().all(|row| remaining.any(|other| other == row)), "{sample:?} of {rows:?}");
    let fraction = f64::from(percent) / 100.0;
    let mean = rows.len() as f64 * fraction;
    let max_error = 6.0 * (mean * (1.0 - fraction)).sqrt();
    assert!((sample.len() as f64 - mean).abs() <= max_error, "{} of {}", sample.len(), rows.len());
}

/// A function that fails at every `period`th call, [`RETRIES`] times in all.
fn inject_failures(period: usize) -> impl Fn() -> Result<(), &'static str> + Send + Sync {
    let call_count = AtomicUsize::new(0);
    move || match call_count.fetch_add(1, Relaxed) + 1 {
        call if call % period == 0 && call / period <= RETRIES => Err("injected failure"),
        _ => Ok(()),
    }
}

impl Pipeline {
    fn has_sample(&self) -> bool {
        self.ops.iter().any(|op| match op {
            Op::Binary(_, Some(right)) => right.has_sample(),
            op => matches!(op, Op::Sample(..)),
        })
    }
}

pub(crate) fn build<'env, K: Stands>(cx: &Context, pipeline: &'env Pipeline) -> Both<'env, K> {
    static REFERENCE: LazyLock<Context> =
        LazyLock::new(|| Context::builder().threads(1).retries(RETRIES).build().unwrap());
    let mut samples = Samples::Recording(Vec::new());
    if pipeline.has_sample() {
        build_with::<K>(&REFERENCE, pipeline, &mut samples);
    }
    if let Samples::Recording(recorded) = samples {
        samples = Samples::Replaying(recorded.into_iter());
    }
    build_with(cx, pipeline, &mut samples)
}

fn build_with<'env, K: Stands>(
    cx: &Context,
    pipeline: &'env Pipeline,
    samples: &mut Samples,
) -> Both<'env, K> {
    let source = if pipeline.from_iterator {
        cx.items(pipeline.rows.iter().copied())
    } else {
        cx.slice(&pipeline.rows)
    };
    let data = source.map(|(id, value)| (K::of(id, value), value));
    pipeline
        .ops
        .iter()
        .fold(Both { data, rows: pipeline.rows.clone(), ordered: true }, |both, op| {
            apply(cx, both, op, samples)
        })
}

fn apply<'env, K: Stands>(
    cx: &Context,
    both: Both<'env, K>,
    op: &'env Op,
    samples: &mut Samples,
) -> Both<'env, K> {
    let Both { data, mut rows, ordered } = both;
    let row_wise = |data, rows| Both { data, rows, ordered };
    let keyed = |data, rows| Both { data, rows, ordered: false };
    let each = rows.iter().copied();
    match *op {
        Op::Rekey(keys) => {
            let rekey = move |id: u8, value: u64| ((u64::from(id) + value) % u64::from(keys)) as u8;
            let data = data.key_by(move |(key, value)| K::of(rekey(K::id(key), value), value));
            row_wise(
                data.emit(|(key, (_, value)), out| out.push((key, value))),
                each.map(|(id, v)| (rekey(id, v), v)).collect(),
            )
        }
        Op::Filter(n) => row_wise(
            data.filter(move |(_, v)| v % n == 0),
            each.filter(|(_, v)| v % n == 0).collect(),
        ),
        Op::FilterMap => row_wise(
            data.filter_map(|(key, v)| Some((K::own(key), v.checked_sub(9)?))),
            each.filter_map(|(id, v)| Some((id, v.checked_sub(9)?))).collect(),
        ),
        Op::Repeat => row_wise(
            data.flat_map(|(key, v)| {
                let id = K::id(key);
                (0..v % 3).map(move |n| (K::of(id, n), v + n))
            }),
            each.flat_map(|(id, v)| (0..v % 3).map(move |n| (id, v + n))).collect(),
        ),
        Op::Emit => row_wise(
            data.emit(|(key, v), out| {
                if v % 5 == 0 {
                    out.push_copy((&K::of(7, v), v));
                }
                out.push((key, v));
            }),
            each.flat_map(|(id, v)| (v % 5 == 0).then_some((7, v)).into_iter().chain([(id, v)]))
                .collect(),
        ),
        Op::Sum => keyed(data.sum_by_key(), by_key(&rows, |values| values.iter().sum())),
        Op::Max => keyed(
            data.reduce_by_key(|most, v| *most = v.max(*most)),
            by_key(&rows, |values| *values.iter().max().unwrap()),
        ),
        Op::CountByKey => keyed(data.count_by_key(), by_key(&rows, |values| values.len() as u64)),
        Op::CountByValue => keyed(
            data.count_by_value().emit(|((key, v), n), out| out.push((key, 3 * v + n))),
            sorted(rows)
                .chunk_by(|a, b| a == b)
                .map(|run| (run[0].0, 3 * run[0].1 + run.len() as u64))
                .collect(),
        ),
        Op::Distinct => {
            keyed(data.distinct(), sorted(rows).chunk_by(|a, b| a == b).map(|run| run[0]).collect())
        }
        // Ties keep their order, so a partial key settles the result only if the input is ordered.
        Op::OrderByKey if ordered => {
            rows.sort_by_key(|&(id, _)| id);
            Both { data: data.order_by_ref(|&(key, _)| key.into()), rows, ordered }
        }
        Op::OrderByValue if ordered => {
            rows.sort_by_key(|&(_, value)| Reverse(value % 7));
            Both { data: data.order_by(|(_, value)| Reverse(value % 7)), rows, ordered }
        }
        Op::OrderByKey | Op::OrderByValue => {
            rows.sort_by_key(|&(id, value)| (Reverse(id), value));
            Both {
                data: data.order_by_ref(|&(key, value)| (Reverse(key), value).into()),
                rows,
                ordered: true,
            }
        }
        Op::Skip(n) if ordered => row_wise(data.skip(n), each.skip(n).collect()),
        Op::Limit(n) if ordered || n >= rows.len() => {
            row_wise(data.limit(n), each.take(n).collect())
        }
        Op::Skip(_) | Op::Limit(_) => row_wise(data, rows),
        Op::MapValues => {
            row_wise(data.map_values(|v| v / 2), each.map(|(id, v)| (id, v / 2)).collect())
        }
        Op::MapInit => row_wise(
            data.map_init(|| 1, |one, (key, v)| (K::own(key), v + *one)),
            each.map(|(id, v)| (id, v + 1)).collect(),
        ),
        Op::Sample(percent, seed) => {
            let data = data.sample(f64::from(percent) / 100.0, seed);
            let sample = samples.get_next(|| {
                data.clone().map(|(key, value)| (K::id(key), value)).collect().unwrap()
            });
            assert_is_sample(&sample, &rows, percent, ordered);
            row_wise(data, sample)
        }
        Op::TryFilter(period) => {
            let fail = inject_failures(period);
            row_wise(
                data.try_filter(move |(_, v)| fail().map(|()| v % 4 > 0)),
                each.filter(|(_, v)| v % 4 > 0).collect(),
            )
        }
        Op::TryEmit(period) => {
            let fail = inject_failures(period);
            let data = data.try_emit(move |(key, v), out| {
                out.push((key, v + 1));
                Ok(fail()?)
            });
            row_wise(data, each.map(|(id, v)| (id, v + 1)).collect())
        }
        Op::PartitionBy(count) => {
            rows.sort_by_key(|&(id, _)| usize::from(id) % count);
            row_wise(data.partition_by(count, move |key| usize::from(K::id(key)) % count), rows)
        }
        Op::FoldByKey => {
            let all =
                data.fold_by_key(Vec::new, |all, v| all.push(v), |all, more| all.extend(more));
            keyed(
                all.map_values(|all| all.iter().sum()),
                by_key(&rows, |values| values.iter().sum()),
            )
        }
        Op::Group => {
            let groups = data.group_by_key().order_by(|v| v.to_string());
            let model = |values: &[u64]| {
                digest(
                    sorted(values.iter().map(|v| (v.to_string(), *v)).collect())
                        .into_iter()
                        .map(|pair| pair.1),
                )
            };
            keyed(groups.map_values(|values| digest(values.iter())), by_key(&rows, model))
        }
        Op::TopPerKey(n) => {
            rows.sort_by_key(|&(id, v)| (id, Reverse(v)));
            let top = rows.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.iter().take(n));
            keyed(data.group_by_key().order_by(Reverse).limit(n).ungroup(), top.copied().collect())
        }
        Op::Share(run_first) => {
            if run_first {
                assert_eq!(data.clone().count().unwrap(), rows.len() as u64);
            }
            row_wise(data, rows)
        }
        Op::Binary(kind, ref right) => {
            let right = right.as_ref().map_or_else(
                || row_wise(data.clone(), rows.clone()),
                |right| build_with::<K>(cx, right, samples),
            );
            combine(kind, row_wise(data, rows), right)
        }
    }
}

/// A number that depends on the order of `values`.
fn digest(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |digest, v| (3 * digest + v) % 1009)
}

fn combine<'env, K: Stands>(
    kind: Binary,
    left: Both<'env, K>,
    right: Both<'env, K>,
) -> Both<'env, K> {
    use Binary::*;
    let mix =
        |v: Option<u64>, w: Option<u64>| 2 * v.map_or(0, |v| v + 1) + w.map_or(0, |w| 3 * w + 1);
    let mut rows = Vec::new();
    for id in 0..=u8::MAX {
        let [vs, ws] = [&left, &right].map(|side| {
            Vec::from_iter(side.rows.iter().filter(|row| row.0 == id).map(|row| row.1))
        });
        if rows.len() + vs.len() * ws.len() > MOST_ROWS {
            return left;
        }
        let values: Vec<u64> = match (kind, vs.is_empty(), ws.is_empty()) {
            (_, true, true) => vec![],
            (Inner | Left | Right | Full, false, false) => {
                vs.iter().flat_map(|&v| ws.iter().map(move |&w| mix(Some(v), Some(w)))).collect()
            }
            (Left | Full, _, true) => vs.iter().map(|&v| mix(Some(v), None)).collect(),
            (Right | Full, true, _) => ws.iter().map(|&w| mix(None, Some(w))).collect(),
            (Semi, _, false) | (Anti, _, true) => vs,
            (Cogroup, ..) => vec![mix(vs.into_iter().max(), Some(ws.into_iter().sum()))],
            _ => vec![],
        };
        rows.extend(values.into_iter().map(|value| (id, value)));
    }
    let (a, b) = (left.data, right.data);
    let data = match kind {
        Inner => a.join(b).map_values(move |(v, w)| mix(Some(v), Some(w))),
        Left => a.left_join(b).map_values(move |(v, w)| mix(Some(v), w)),
        Right => a.right_join(b).map_values(move |(v, w)| mix(v, Some(w))),
        Full => a.full_join(b).map_values(move |(v, w)| mix(v, w)),
        Semi => a.semi_join(b),
        Anti => a.anti_join(b),
        Cogroup => {
            a.cogroup(b).map_values(move |(vs, ws)| mix(vs.iter().max(), Some(ws.iter().sum())))
        }
        Chain => {
            return Both {
                data: a.chain(b),
                rows: [left.rows, right.rows].concat(),
                ordered: left.ordered && right.ordered,
            };
        }
    };
    Both { data, rows, ordered: false }
}
