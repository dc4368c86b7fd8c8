//! Every kind of record survives a shuffle, and every kind of key orders as `Ord` does.

use std::cmp::Reverse;
use std::fmt::Debug;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use sortless::record::{Field, ScalarKind, Schema};
use sortless::{Context, Copyable, Key, Record, Ref};

use crate::settings::{any_settings, seeded, sorted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Copyable, Key)]
struct Padded {
    flag: bool,
    wide: i128,
    letter: Option<char>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
enum Suit {
    Clubs,
    Hearts,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
enum Event<T, const N: usize> {
    Nothing,
    Pair(T, [i8; N]),
    Named { r#type: String, inner: Wrapper<T> },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
struct Wrapper<T>(Vec<T>, Result<Suit, u16>);

/// Sorting and deduplicating must agree with the standard library.
fn check<T: Key + Ord + Clone + Debug>(cx: &Context, rows: Vec<T>) -> Result<(), TestCaseError> {
    let mut expected = sorted(rows.clone());
    prop_assert_eq!(&cx.slice(&rows).order_by_ref(|&row| row.into()).collect()?, &expected);
    expected.dedup();
    prop_assert_eq!(sorted(cx.slice(&rows).distinct().collect()?), expected);
    Ok(())
}

fn texts() -> impl Strategy<Value = String> {
    "[\0\u{1}aé\u{10ffff}]{0,3}(x{200})?"
}

fn events() -> impl Strategy<Value = Event<String, 2>> {
    let outcome = proptest::result::maybe_ok(select(vec![Suit::Clubs, Suit::Hearts]), 254..258u16);
    prop_oneof![
        Just(Event::Nothing),
        (texts(), [-1..2i8, -1..2i8]).prop_map(|(text, pair)| Event::Pair(text, pair)),
        (texts(), vec(texts(), 0..3), outcome).prop_map(|(r#type, list, outcome)| Event::Named {
            r#type,
            inner: Wrapper(list, outcome)
        }),
    ]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn derived_generic_enums(settings in any_settings(), rows in vec(events(), 0..80)) {
        check(&settings.build()?, rows)?;
    }

    #[test]
    fn copyable_structs(settings in any_settings(), rows in vec((any::<bool>(), -2..2i128, option::of(any::<char>())), 0..80)) {
        check(&settings.build()?, rows.into_iter().map(|(flag, wide, letter)| Padded { flag, wide, letter }).collect())?;
    }

    #[test]
    fn byte_strings_reversed_inside_tuples(
        settings in any_settings(), rows in vec((vec(select(vec![0u8, 1, 2, 255]), 0..11), texts(), -1..2isize), 0..80)
    ) {
        let row = |(bytes, text, n): (Vec<u8>, _, _)| (Reverse(bytes.into_boxed_slice()), Reverse((text, Reverse(n))));
        check(&settings.build()?, rows.into_iter().map(row).collect())?;
    }

    #[test]
    fn nested_lists(settings in any_settings(), rows in vec((vec(vec(0..3u32, 0..3), 0..3), vec(option::of(0..2u16), 0..3)), 0..80)) {
        check(&settings.build()?, rows)?;
    }

    #[test]
    fn rows_of_no_bytes_and_of_few(settings in any_settings(), rows in vec(option::of(any::<i16>()), 0..80)) {
        let cx = settings.build()?;
        check(&cx, vec![(); rows.len()])?;
        check(&cx, rows.iter().map(|row| row.map(i128::from)).collect())?;
        check(&cx, rows)?;
    }
}

#[test]
fn floats_order_by_value_with_nan_last() {
    let floats = [f64::NAN, 1.5, f64::NEG_INFINITY, 0.0, -f64::NAN, -0.0, f64::INFINITY, -1.5];
    let ordered =
        Context::new().unwrap().slice(&floats).order_by(|x| x).map(f64::to_bits).collect().unwrap();
    assert_eq!(ordered, [2, 7, 3, 5, 1, 6, 0, 4].map(|at| floats[at].to_bits()));
}

#[test]
fn a_copyable_record_has_no_padding_and_is_its_own_view() {
    fn by_value<T: Copyable>(row: Ref<'_, T>) -> T {
        row
    }
    assert_eq!((size_of::<Padded>(), Padded::FIXED_BYTES), (32, Some(22)));
    assert_eq!(by_value::<(Suit, [u8; 2])>((Suit::Hearts, [1, 2])), (Suit::Hearts, [1, 2]));
}

#[test]
fn the_schema_names_fields_and_variants() {
    let variants = Event::<bool, 1>::SCHEMA.variants();
    assert_eq!(
        variants.iter().map(|variant| variant.name).collect::<Vec<_>>(),
        ["Nothing", "Pair", "Named"]
    );
    let Schema::Struct([first, _]) = variants[2].schema else { panic!("{:?}", variants[2]) };
    assert_eq!(*first, Field { name: "type", schema: Schema::Text });
    assert_eq!(<Vec<u16>>::SCHEMA, Schema::List(&Schema::Scalar(ScalarKind::Unsigned(2))));
}

#[test]
fn a_list_is_indexed_alike_in_a_value_and_in_a_block() {
    let (cx, lists) =
        (Context::new().unwrap(), [(vec![5u64, 6], vec!["a".to_owned(), "b".to_owned()])]);
    for rows in [cx.slice(&lists), cx.slice(&lists).limit(1)] {
        let picked = rows.map(|(numbers, words)| {
            format!("{:?} {:?} {:?} {words:?}", numbers.get(1), numbers.get(2), words.get(1))
        });
        assert_eq!(picked.collect().unwrap(), [r#"Some(6) None Some("b") ["a", "b"]"#]);
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_foreign_type_crosses_a_shuffle_through_serde() {
    use std::net::Ipv4Addr;
    let hosts = Context::new()
        .unwrap()
        .range(1..3)
        .try_map(|n| sortless::Serde::new(&Ipv4Addr::from_bits(n as u32)).map(|host| (n, host)));
    let names = hosts
        .order_by(|(n, _)| Reverse(n))
        .try_map(|(_, host)| host.get().map(|host| host.to_string()));
    assert_eq!(names.collect().unwrap(), ["0.0.0.2", "0.0.0.1"]);
}
