//! The jobs on rayon and hashbrown, each written for its own input and with no bound on memory. They
//! are the floor for what the engine's generality costs.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use rayon::prelude::*;

use crate::{Pair, PairJob};

/// So many that each one's table stays in cache.
const PARTITIONS: usize = 512;
/// Up to this many keys, one table for each thread beats partitioning.
const FEW_KEYS: usize = 50_000;
const DAMPING: f64 = 0.85;

fn per_thread<T: Sync>(rows: &[T]) -> rayon::slice::Chunks<'_, T> {
    rows.par_chunks(rows.len().div_ceil(rayon::current_num_threads()).max(1))
}

/// Rows by thread, and then by partition.
struct Partitioned<T>(Vec<Vec<Vec<T>>>);

impl<T: Copy + Send + Sync> Partitioned<T> {
    fn new(
        parts: impl ParallelIterator<Item: IntoIterator<Item = T>>,
        partition: impl Fn(&T) -> usize + Sync,
    ) -> Self {
        let scatter = parts.map(|rows| {
            let rows = rows.into_iter();
            let room = rows.size_hint().0 / PARTITIONS * 9 / 8;
            let mut partitions: Vec<Vec<T>> =
                (0..PARTITIONS).map(|_| Vec::with_capacity(room)).collect();
            rows.for_each(|row| partitions[partition(&row)].push(row));
            partitions
        });
        Self(scatter.collect())
    }

    fn rows(&self, partition: usize) -> impl Iterator<Item = T> {
        self.0.iter().flat_map(move |thread| &thread[partition]).copied()
    }
}

fn partition_of(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PARTITIONS.ilog2())) as usize
}

fn by_key(rows: &[Pair]) -> Partitioned<Pair> {
    Partitioned::new(per_thread(rows).map(|rows| rows.iter().copied()), |row| partition_of(row[0]))
}

fn each_partition() -> impl IndexedParallelIterator<Item = usize> {
    (0..PARTITIONS).into_par_iter()
}

fn add(a: Pair, b: Pair) -> Pair {
    [a[0] + b[0], a[1] + b[1]]
}

fn sums<K: Hash + Eq>(rows: impl Iterator<Item = (K, u64)>) -> HashMap<K, u64> {
    let mut sums = HashMap::new();
    rows.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    sums
}

/// The `n` least of `rows`, in order.
pub(crate) fn first<T>(mut rows: Vec<T>, n: usize, order: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    if n < rows.len() {
        rows.select_nth_unstable_by(n, &order);
        rows.truncate(n);
    }
    rows.sort_by(order);
    rows
}

pub(crate) fn pairs(job: PairJob, tables: &[&[Pair]]) -> Vec<u64> {
    let rows = tables[0];
    match job {
        PairJob::Sum => sum(rows).into(),
        PairJob::Join => join(rows, tables[1]).into(),
        PairJob::Top => top(rows).into(),
        PairJob::TopPerKey => top_per_key(rows).into(),
        PairJob::Sort => {
            let mut sorted = Vec::from_par_iter(rows.par_iter().copied());
            sorted.par_sort_unstable_by_key(|row| row[0]);
            vec![
                rows.len() as u64,
                sorted[0][0],
                sorted[rows.len() / 2][0],
                sorted[rows.len() - 1][0],
            ]
        }
    }
}

fn sum(rows: &[Pair]) -> Pair {
    let digest =
        |sums: HashMap<u64, u64>| [sums.len() as u64, sums.values().copied().max().unwrap_or(0)];
    let of = |rows: &[Pair]| sums(rows.iter().map(|&row| row.into()));
    if of(&rows[..rows.len().min(2 * FEW_KEYS)]).len() < FEW_KEYS {
        return digest(sums(per_thread(rows).map(of).collect::<Vec<_>>().into_iter().flatten()));
    }
    let rows = by_key(rows);
    let digests =
        each_partition().map(|partition| digest(sums(rows.rows(partition).map(Into::into))));
    digests.reduce(Pair::default, |a, b| [a[0] + b[0], a[1].max(b[1])])
}

/// The keys of `right` are taken to be unique.
fn join(left: &[Pair], right: &[Pair]) -> Pair {
    fn probe(table: &HashMap<u64, u64>, rows: impl Iterator<Item = Pair>) -> Pair {
        rows.filter_map(|[key, value]| Some([1, value + table.get(&key)?])).fold([0, 0], add)
    }
    if right.len() < FEW_KEYS {
        let table = right.iter().map(|&row| <(u64, u64)>::from(row)).collect();
        return per_thread(left)
            .map(|rows| probe(&table, rows.iter().copied()))
            .reduce(Pair::default, add);
    }
    let (left, right) = (by_key(left), by_key(right));
    let joined = each_partition().map_init(HashMap::new, |table, partition| {
        table.clear();
        table.extend(right.rows(partition).map(<(u64, u64)>::from));
        probe(table, left.rows(partition))
    });
    joined.reduce(Pair::default, add)
}

fn top(rows: &[Pair]) -> Pair {
    let best = per_thread(rows).flat_map_iter(|rows| {
        let (head, rest) = rows.split_at(rows.len().min(100));
        let mut best: BinaryHeap<_> = head.iter().map(|row| Reverse(row[1])).collect();
        for &[_, value] in rest {
            if let Some(mut least) = best.peek_mut().filter(|least| value > least.0) {
                least.0 = value;
            }
        }
        best
    });
    first(best.collect(), 100, Ord::cmp).iter().fold([0, 0], |all, value| add(all, [1, value.0]))
}

fn top_per_key(rows: &[Pair]) -> Pair {
    let rows = by_key(rows);
    let digests =
        each_partition().map_init(HashMap::<u64, (u64, [u64; 3])>::new, |table, partition| {
            rows.rows(partition).for_each(|[key, mut value]| {
                let (count, best) = table.entry(key).or_default();
                *count += 1;
                best.iter_mut()
                    .for_each(|held| (*held, value) = (value.max(*held), value.min(*held)));
            });
            table
                .drain()
                .map(|(_, (count, best))| [count.min(3), best.iter().sum()])
                .fold([0, 0], add)
        });
    digests.reduce(Pair::default, add)
}

/// Whole lines, in a part for each thread.
fn parts(text: &[u8]) -> Vec<std::ops::Range<usize>> {
    let threads = rayon::current_num_threads();
    let start = |part| match text.len() * part / threads {
        0 => 0,
        at => memchr::memchr(b'\n', &text[at - 1..]).map_or(text.len(), |end| at + end),
    };
    (0..threads).map(|part| start(part)..start(part + 1)).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'\n', text)
        .scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

fn write<'t>(lines: impl IntoIterator<Item = &'t [u8]>, path: &Path) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 18, File::create(path)?);
    lines
        .into_iter()
        .try_for_each(|line| out.write_all(line).and_then(|()| out.write_all(b"\n")))?;
    out.flush()
}

pub(crate) fn wordcount(text: &str, top: usize) -> Vec<(String, u64)> {
    let counts = parts(text.as_bytes())
        .into_par_iter()
        .map(|part| sums(text[part].split_ascii_whitespace().map(|word| (word, 1))));
    let hasher = DefaultHashBuilder::default();
    let counts = Partitioned::new(counts, |(word, _)| partition_of(hasher.hash_one(word)));
    let order = |a: &(&str, u64), b: &(&str, u64)| (b.1, a.0).cmp(&(a.1, b.0));
    let best = each_partition().flat_map_iter(|partition| {
        first(sums(counts.rows(partition)).into_iter().collect(), top, order)
    });
    first(best.collect(), top, order)
        .into_iter()
        .map(|(word, count)| (word.to_owned(), count))
        .collect()
}

pub(crate) fn sort(text: &[u8], output: &Path) -> io::Result<()> {
    // With a prefix beside each line, most comparisons do not touch the text.
    let prefix = |line: &[u8]| {
        u128::from_be_bytes(std::array::from_fn(|at| line.get(at).copied().unwrap_or(0)))
    };
    let keyed = parts(text)
        .into_par_iter()
        .flat_map_iter(|part| lines(&text[part]).map(|line| (prefix(line), line)));
    let mut keyed: Vec<_> = keyed.collect();
    keyed.par_sort_unstable();
    write(keyed.iter().map(|keyed| keyed.1), output)
}

pub(crate) fn dedup(text: &[u8], output: &Path) -> io::Result<()> {
    let hasher = DefaultHashBuilder::default();
    let all = parts(text).into_par_iter().map(|part| lines(&text[part]));
    let all = Partitioned::new(all, |line| partition_of(hasher.hash_one(line)));
    let distinct: Vec<HashSet<_>> =
        each_partition().map(|partition| all.rows(partition).collect()).collect();
    write(distinct.into_iter().flatten(), output)
}

/// Each line is one link. Pages get dense numbers once, so that a round needs no table.
pub(crate) fn pagerank(text: &str, iterations: usize, top: usize) -> Vec<(u64, f64)> {
    let link = |line: &str| {
        let (from, to) = line.split_once(' ')?;
        Some([from.parse().ok()?, to.parse().ok()?])
    };
    let links: Vec<Pair> =
        text.par_lines().map(|line| link(line).expect("a line is two numbers")).collect();
    let ends = Partitioned::new(
        per_thread(&links).map(|links| links.as_flattened().iter().copied()),
        |&page| partition_of(page),
    );
    let distinct =
        each_partition().flat_map_iter(|partition| ends.rows(partition).collect::<HashSet<_>>());
    let pages: Vec<u64> = distinct.collect();
    let numbers: HashMap<u64, u32> = pages.iter().copied().zip(0..).collect();
    let mut links: Vec<_> =
        links.into_par_iter().map(|[from, to]| (numbers[&to], numbers[&from])).collect();
    links.par_sort_unstable_by_key(|link| link.0);

    let (count, mut degrees) = (pages.len() as f64, vec![0u32; pages.len()]);
    links.iter().for_each(|link| degrees[link.1 as usize] += 1);
    let mut sources = vec![&links[..0]; pages.len()];
    links.chunk_by(|a, b| a.0 == b.0).for_each(|run| sources[run[0].0 as usize] = run);
    let mut ranks = vec![1.0 / count; pages.len()];
    for _ in 0..iterations {
        let shares: Vec<_> = ranks
            .par_iter()
            .zip(&degrees)
            .map(|(rank, &degree)| DAMPING * rank / f64::from(degree))
            .collect();
        sources
            .par_iter()
            .map(|run| run.iter().map(|link| shares[link.1 as usize]).sum())
            .collect_into_vec(&mut ranks);
        let spread = (1.0 - ranks.par_iter().sum::<f64>()) / count;
        ranks.par_iter_mut().for_each(|rank| *rank += spread);
    }
    first(pages.into_iter().zip(ranks).collect(), top, |a, b| {
        b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
    })
}
