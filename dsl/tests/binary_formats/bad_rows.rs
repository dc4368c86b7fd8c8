//! Values that their fields cannot take, in the strict source and in `try_parquet`.

use sortless::{BadRow, Context, ErrorKind, Record};

use crate::assert_error;
use crate::fixture::Fixture;

#[derive(Record)]
struct Stored {
    count: Option<i64>,
    name: Box<[u8]>,
    side: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Record)]
enum Side {
    Buy,
}

#[derive(Debug, PartialEq, Record)]
struct Checked {
    count: u8,
    name: String,
    side: Side,
}

fn create_row(count: Option<i64>, name: &[u8], side: &str) -> Stored {
    Stored { count, name: name.into(), side: side.into() }
}

#[test]
fn a_bad_row_has_its_file_row_column_and_values() {
    let fixture = Fixture::from_rows(&[
        create_row(Some(1), b"a", "Buy"),
        create_row(Some(300), b"b", "Buy"),
        create_row(None, b"c", "Buy"),
        create_row(Some(4), b"d\xff", "Buy"),
        create_row(Some(5), b"e", "Hold"),
        create_row(Some(6), b"f", "Buy"),
    ]);
    let (good, bad) = fixture.cx.try_parquet::<Checked>(&fixture.path).split_results();
    assert_eq!(good.map(|row| row.count).collect().unwrap(), [1, 6]);
    let bad = bad.collect().unwrap();
    let first = BadRow {
        path: fixture.path.display().to_string(),
        line: 2,
        column: Some("count".into()),
        problem: "300 is not a whole number that fits `u8`".into(),
        text: r#"count=300, name="b", side="Buy""#.into(),
    };
    assert_eq!(bad[0], first);
    let positions =
        Vec::from_iter(bad.iter().map(|row| (row.line, row.column.as_deref().unwrap())));
    assert_eq!(positions, [(2, "count"), (3, "count"), (4, "name"), (5, "side")]);
    assert_eq!(bad[1].text, r#"count=null, name="c", side="Buy""#);
    assert_eq!(bad[2].text, r#"count=4, name="d\xff", side="Buy""#);

    let error = fixture.read::<Checked>().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BadRow { line: 2, .. }), "{error}");
    assert_eq!(error.to_string(), first.to_string());
    assert_error(fixture.read::<Checked>(), &["a.parquet, row 2, column `count`: 300 is not"]);
    assert_eq!(fixture.cx.parquet::<Checked>(&fixture.path).limit(1).count().unwrap(), 1);
}

#[test]
fn rows_are_numbered_within_each_file_across_batches_and_row_groups() {
    const ROW_COUNT: u64 = 140_000;
    let is_bad = |index: u64| index % 511 < 2 || index == ROW_COUNT - 1;
    let fixture = Fixture::from_rows(&Vec::from_iter(
        (0..ROW_COUNT).map(|index| 256 * u64::from(is_bad(index))),
    ));
    let expected =
        Vec::from_iter((0..ROW_COUNT).map(|index| is_bad(index).then_some(index + 1))).repeat(2);
    for threads in [1, 3] {
        let cx = Context::builder().threads(threads).build().unwrap();
        let rows = cx.try_parquet::<u8>([&fixture.path, &fixture.path]);
        assert!(rows.map(|row| row.err().map(|bad| bad.line)).collect().unwrap() == expected);
    }
}

#[test]
fn a_column_of_the_wrong_type_fails_try_parquet() {
    let fixture = Fixture::from_rows(&[true]);
    assert_error(fixture.cx.try_parquet::<u8>(&fixture.path).count(), &["holds BOOLEAN"]);
}
