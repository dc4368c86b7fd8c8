//! What makes the shuffle fast, each claim as a test. `allocations.rs` has the one about allocation,
//! and `sortless-core` the one about merging.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use sortless::record::{FieldReader, FieldWriter, Form, Malformed, Schema};
use sortless::{Context, Key, Record, Shuffle, View};

/// How often the order of a `Watched` key has been asked for. A comparison has no other way to it.
static ORDER_ASKED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many more times this thread may hash or look up a `Watched` key before it panics.
    pub(crate) static REMAINING_HASHES: Cell<u64> = const { Cell::new(u64::MAX) };
}

#[derive(Clone, Copy)]
pub(crate) struct Watched(pub(crate) u64);

impl Record for Watched {
    type Ref<'a> = Self;
    const SCHEMA: Schema = u64::SCHEMA;

    fn view(&self) -> Self {
        *self
    }
    fn own(row: Self) -> Self {
        row
    }
    fn shorten<'a, 'b: 'a>(row: Self) -> Self {
        row
    }
    fn write(row: Self, writer: &mut impl FieldWriter) {
        fn form<W: FieldWriter>(_: &W) -> Form {
            W::FORM
        }
        ORDER_ASKED.fetch_add((form(writer) == Form::Ordered).into(), SeqCst);
        if form(writer) == Form::Identity {
            let remaining = REMAINING_HASHES.get().checked_sub(1);
            REMAINING_HASHES.set(remaining.expect("too many key hashes"));
        }
        writer.scalar(row.0);
    }
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        reader.scalar().map(Self)
    }
}

impl View<'_> for Watched {
    type Record = Self;
    fn into_ref(self) -> Self {
        self
    }
}

impl Key for Watched {}

#[test]
fn the_sort_free_shuffle_never_asks_for_key_order() {
    let asked_under = |shuffle| {
        let cx = Context::builder().shuffle(shuffle).block_bytes(64).build().unwrap();
        let pairs = || cx.range(0..9000).key_by(|n| Watched(n % 3000));
        assert_eq!(pairs().sum_by_key().join(pairs()).distinct().count().unwrap(), 9000);
        ORDER_ASKED.swap(0, SeqCst)
    };
    assert_eq!(asked_under(Shuffle::Auto), 0);
    assert!(asked_under(Shuffle::Sort) >= 3 * 9000);
}

const ROWS: u64 = 200_000;

/// Whether `job` called its second argument before the last row had been mapped, and its peak memory.
fn overlap(
    pipelined: bool,
    job: impl Fn(&Context, sortless::Dataset<'_, (u64, u64)>, &(dyn Fn() + Sync)),
) -> (bool, usize) {
    let cx = Context::builder()
        .threads(2)
        .slow_start(if pipelined { 0.0 } else { 1.0 })
        .partitions(8)
        .block_bytes(64)
        .build()
        .unwrap();
    let (mapped, early) = (AtomicUsize::new(0), AtomicBool::new(false));
    let pairs = cx.range(0..ROWS).map(|n| {
        mapped.fetch_add(1, SeqCst);
        (n % 2000, 1)
    });
    job(&cx, pairs, &|| _ = early.fetch_or(mapped.load(SeqCst) < ROWS as usize, SeqCst));
    (early.into_inner(), cx.peak_memory_bytes())
}

#[test]
fn a_reducer_consumes_blocks_before_the_last_map_ends() {
    // A key comes back only after far more rows than the combiner holds, so only reducers merge.
    let run = |pipelined| {
        overlap(pipelined, |_, pairs, reducing| {
            let sums = pairs.reduce_by_key(|sum, n| {
                reducing();
                *sum += n;
            });
            assert_eq!(sums.map(|(_, sum)| sum).sum().unwrap(), ROWS);
        })
    };
    let ((early, peak), (early_behind_barrier, barrier_peak)) = (run(true), run(false));
    assert!(early && !early_behind_barrier);
    assert!(peak < barrier_peak / 4, "{peak} bytes against {barrier_peak}");
}

#[test]
fn a_join_gives_rows_before_its_last_map_ends() {
    let run = |pipelined| {
        overlap(pipelined, |cx, pairs, joining| {
            let joined = pairs.join(cx.range(0..2000).key_by(|n| n)).map(|_| joining());
            assert_eq!(joined.count().unwrap(), ROWS);
        })
    };
    assert!(run(true).0 && !run(false).0);
}

#[test]
fn explain_gives_each_shuffle_and_its_reason() {
    let plan = |shuffle, limit: Option<usize>| {
        let cx = Context::builder().shuffle(shuffle).build().unwrap();
        let job = cx
            .lines("a.txt")
            .key_by(|line| line.len() as u64)
            .join(cx.range(0..9).key_by(|n| n))
            .order_by(|(n, _)| n);
        limit
            .into_iter()
            .fold(job.map(|(n, _)| n).skip(2), |job, n| job.limit(n))
            .explain()
            .unwrap()
            .to_string()
    };
    let expected = "\
stage 1: lines(a.txt) -> key_by
  => sort-free shuffle: join needs equal keys together, in no order
stage 2: range(0..9) -> key_by
  => sort-free shuffle: join needs equal keys together, in no order
stage 3: join of stage 1 and stage 2
  => top 5 on each thread: a limit reads no more of order_by
stage 4: order_by of stage 3 -> map -> skip(2)
  => no shuffle: the stage stops once it has 3 rows
stage 5: limit(3) of stage 4
";
    assert_eq!(plan(Shuffle::Auto, Some(3)), expected);
    let forced = plan(Shuffle::Sort, None);
    assert!(
        forced.contains("sorted shuffle: the `Shuffle::Sort` setting forces it on join"),
        "{forced}"
    );
    assert!(
        forced.contains("sorted shuffle on sampled ranges: order_by needs a total order"),
        "{forced}"
    );
}
