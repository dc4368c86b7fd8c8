//! How fields are bound to columns, within a file and across the files of a source.

use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int32Type};
use parquet::file::properties::WriterProperties;
use sortless::Record;

use crate::assert_error;
use crate::fixture::Fixture;

#[derive(Debug, PartialEq, Record)]
struct Old {
    id: i32,
}

#[derive(Debug, PartialEq, Record)]
struct New {
    id: i32,
    score: Option<i32>,
}

fn create_scores() -> Fixture {
    Fixture::from_rows(&[New { id: 0, score: Some(5) }])
}

#[test]
fn an_optional_column_is_none_in_a_file_that_lacks_it() {
    let (old, new) = (Fixture::from_rows(&[Old { id: 1 }]), create_scores());
    let read_scores = |paths: [_; 2]| old.cx.parquet::<New>(paths).map(|row| row.score).collect();
    assert_eq!(read_scores([&old.path, &new.path]).unwrap(), [None, Some(5)]);
    assert_eq!(read_scores([&new.path, &old.path]).unwrap(), [Some(5), None]);
    assert_error(read_scores([&old.path, &old.path]), &["no column for field `score`", "[\"id\"]"]);
    assert_error(old.cx.try_parquet::<New>(&old.path).count(), &["at least one file"]);

    let tuples = old.cx.parquet::<(i32, Option<i32>)>([&old.path, &new.path]).collect();
    assert_eq!(tuples.unwrap(), [(1, None), (0, Some(5))]);
}

#[test]
fn a_file_with_none_of_the_columns_keeps_its_row_count() {
    #[derive(Record)]
    struct Score {
        score: Option<i32>,
    }
    let (old, new) =
        (Fixture::from_rows(&Vec::from_iter((0..1300).map(|id| Old { id }))), create_scores());
    let scores = old.cx.parquet::<Score>([&old.path, &new.path]).map(|row| row.score).collect();
    assert_eq!(scores.unwrap(), [vec![None; 1300], vec![Some(5)]].concat());
}

#[test]
fn a_required_column_must_be_in_every_file() {
    #[derive(Record)]
    struct Score {
        score: i32,
    }
    let (old, new) = (Fixture::from_rows(&[Old { id: 1 }]), create_scores());
    let outcome = old.cx.parquet::<Score>([&new.path, &old.path]).count();
    assert_error(outcome, &[&old.path.to_string_lossy(), "no column for field `score`"]);
}

#[test]
fn a_column_that_is_nested_differently_is_not_absent() {
    #[derive(Record)]
    struct Flat {
        score: Option<i32>,
    }
    #[derive(Debug, PartialEq, Record)]
    struct Nested {
        score: Option<Old>,
    }
    let flat = create_scores();
    let list = "optional group score (LIST) { repeated group list { required int32 element; } }";
    let list = Fixture::from_column::<Int32Type>(list, &[1]);
    let nested =
        Fixture::from_column::<Int32Type>("optional group score { required int32 id; }", &[1]);
    assert_eq!(nested.read::<Nested>().unwrap(), [Nested { score: Some(Old { id: 1 }) }]);

    let cx = &flat.cx;
    assert_error(cx.parquet::<Flat>([&flat.path, &list.path]).count(), &["\"score\" holds lists"]);
    assert_error(cx.parquet::<Flat>([&flat.path, &nested.path]).count(), &["holds structs"]);
    assert_error(cx.parquet::<Nested>([&nested.path, &list.path]).count(), &["holds lists"]);
    assert_error(cx.parquet::<Nested>([&nested.path, &flat.path]).count(), &["not structs"]);
}

#[test]
fn an_optional_struct_needs_all_of_its_required_columns_or_none() {
    #[derive(Record)]
    struct Outer<T> {
        inner: Option<T>,
    }
    #[derive(Record)]
    struct Wide {
        id: i32,
        rank: i32,
    }
    let old = Fixture::from_rows(&[Outer { inner: None }, Outer { inner: Some(Old { id: 1 }) }]);
    let new = Fixture::from_rows(&[Outer { inner: Some(Wide { id: 1, rank: 2 }) }]);
    let outcome = old.cx.parquet::<Outer<Wide>>([&old.path, &new.path]).count();
    assert_error(outcome, &["row 2, column `inner.rank`: the file lacks this column"]);
}

#[test]
fn one_column_is_never_bound_to_two_fields() {
    #[derive(Debug, PartialEq, Record)]
    struct Both {
        user_id: Option<i32>,
        #[record(rename = "userId")]
        legacy_id: Option<i32>,
    }
    let write_column =
        |name| Fixture::from_column::<Int32Type>(&format!("required int32 {name}"), &[1]);
    let (first, second) = (write_column("user_id"), write_column("userId"));
    let expected =
        [Both { user_id: Some(1), legacy_id: None }, Both { user_id: None, legacy_id: Some(1) }];
    assert_eq!(first.cx.parquet::<Both>([&first.path, &second.path]).collect().unwrap(), expected);
    assert_error(
        write_column("USER_ID").read::<Both>(),
        &["`user_id` and `userId` both match", "`rename`"],
    );
}

#[test]
fn a_uuid_is_read_as_its_text_or_its_bytes() {
    // These bytes are also valid UTF-8.
    let bytes = Vec::from_iter(0..16u8);
    let field = "required fixed_len_byte_array(16) id (UUID)";
    let fixture = Fixture::from_column::<FixedLenByteArrayType>(field, &[bytes.clone().into()]);
    assert_eq!(fixture.read::<String>().unwrap(), ["00010203-0405-0607-0809-0a0b0c0d0e0f"]);
    assert_eq!(fixture.read::<Box<[u8]>>().unwrap(), [bytes.into()]);
}

#[test]
fn annotated_binary_data_is_not_text() {
    let empty_document = vec![5, 0, 0, 0, 0];
    let field = "required binary x (BSON)";
    let fixture = Fixture::from_column::<ByteArrayType>(field, &[empty_document.clone().into()]);
    assert_error(fixture.read::<String>(), &["holds BSON", "`String` cannot take"]);
    assert_eq!(fixture.read::<Box<[u8]>>().unwrap(), [empty_document.into()]);
    for field in ["required binary x", "required binary x (JSON)", "required binary x (ENUM)"] {
        let fixture = Fixture::from_column::<ByteArrayType>(field, &["1".into()]);
        assert_eq!(fixture.read::<String>().unwrap(), ["1"]);
    }
}

#[test]
fn every_codec_is_read() {
    let values = Vec::from_iter(0..3000);
    let codecs = [
        Compression::BROTLI(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::SNAPPY,
    ];
    for codec in codecs {
        let properties = WriterProperties::builder().set_compression(codec).build();
        let fixture =
            Fixture::from_column_with::<Int32Type>("optional int32 x", &values, properties);
        assert_eq!(fixture.read::<i32>().unwrap(), values, "{codec}");
    }
}
