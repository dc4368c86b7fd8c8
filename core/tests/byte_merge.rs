//! Rows are partitioned and their blocks merged with no row decoded.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sortless_core::Config;
use sortless_core::exec::{Job, Runtime};
use sortless_core::key::PairType;
use sortless_core::memory::BlockList;
use sortless_core::record::{
    FieldReader, FieldWriter, Malformed, Record, RowBuffer, Rows, Schema, View,
};
use sortless_core::shuffle::HashShuffle;

static DECODED: AtomicUsize = AtomicUsize::new(0);

struct Watched(String);

#[derive(Clone, Copy)]
struct WatchedRef<'a>(&'a str);

impl Record for Watched {
    type Ref<'a> = WatchedRef<'a>;
    const SCHEMA: Schema = Schema::Text;

    fn view(&self) -> WatchedRef<'_> {
        WatchedRef(&self.0)
    }
    fn own(row: WatchedRef<'_>) -> Self {
        Self(row.0.to_owned())
    }
    fn shorten<'a, 'b: 'a>(row: WatchedRef<'b>) -> WatchedRef<'a> {
        row
    }
    fn write(row: WatchedRef<'_>, writer: &mut impl FieldWriter) {
        writer.text(row.0);
    }
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        DECODED.fetch_add(1, SeqCst);
        reader.text().map(WatchedRef)
    }
}

impl<'a, 'b: 'a> View<'a> for WatchedRef<'b> {
    type Record = Watched;
    fn into_ref(self) -> WatchedRef<'a> {
        self
    }
}

#[test]
fn merging_decodes_no_row() {
    let job = Job::new(
        Runtime::new(Config { threads: 1, block_bytes: 64, ..Config::default() }).unwrap().into(),
        Default::default(),
        None,
    );
    let pair_type = PairType::of::<u64, Watched>();
    let shuffle = HashShuffle::with_partitions(&job, pair_type, 5);
    for map in 0..3 {
        let mut writer = shuffle.writer();
        (0..1000).for_each(|n| {
            writer
                .push(Rows::new::<(u64, Watched)>(&[(1000 * map + n, WatchedRef("row"))]))
                .unwrap()
        });
        writer.finish().unwrap();
    }
    let mut merged = BlockList::default();
    shuffle.seal().unwrap().into_iter().for_each(|partition| merged.append(partition));
    assert_eq!((merged.row_count(), DECODED.load(SeqCst)), (3000, 0));

    let mut keys = Vec::new();
    let read = merged.consume(pair_type.row_type, &mut RowBuffer::default(), &mut |rows| {
        rows.with::<(u64, Watched), _>(|rows| keys.extend(rows.iter().map(|row| row.0)));
        Ok(())
    });
    read.unwrap();
    keys.sort();
    assert_eq!((keys, DECODED.load(SeqCst)), ((0..3000).collect(), 3000));
}
