//! The order of enum keys, and the form of float keys.

use std::cmp::Reverse;

use sortless::{Context, Dataset, Key, Record};

use crate::settings::{in_each_context, sorted};

const WARNING: isize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
enum Level {
    Error = 40,
    Warning = WARNING,
    Notice,
    Trace = -1 << 4,
    Info = 20,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
#[repr(u64)]
enum Event {
    Closed(String) = u64::MAX,
    Opened { level: Level } = 3,
    Idle,
}

const LEVELS: [Level; 5] = [Level::Error, Level::Warning, Level::Notice, Level::Trace, Level::Info];

#[test]
fn enums_order_by_discriminant_as_derived_ord_does() {
    let mut events = vec![Event::Closed("b".into()), Event::Idle, Event::Closed("a".into())];
    events.extend(LEVELS.map(|level| Event::Opened { level }));
    let levels = sorted(LEVELS.to_vec());
    in_each_context(|cx| {
        let by_event = cx.slice(&events).order_by_ref(|&event| event.into());
        assert_eq!(by_event.collect().unwrap(), sorted(events.clone()));
        let top = cx.slice(&LEVELS).order_by(Reverse).limit(2);
        assert_eq!(top.collect().unwrap(), [Level::Error, Level::Notice]);
        let groups = cx.slice(&LEVELS).key_by(|_| ()).group_by_key().order_by(|level| level);
        assert_eq!(groups.limit(3).lists().collect().unwrap(), [((), levels[..3].to_vec())]);
    });
}

#[test]
fn saved_variants_are_numbered_in_declaration_order() {
    /// `Level` as it is declared, with no discriminants.
    mod plain {
        #[derive(Clone, Copy, Debug, PartialEq, sortless::Record)]
        pub(super) enum Level {
            Error,
            Warning,
            Notice,
            Trace,
            Info,
        }
    }
    let (cx, directory) = (Context::new().unwrap(), tempfile::tempdir().unwrap());
    let path = directory.path().join("levels");
    cx.slice(&LEVELS).save(&path).unwrap();
    let loaded = cx.load::<plain::Level>(&path).collect().unwrap();
    assert_eq!(format!("{loaded:?}"), format!("{LEVELS:?}"));
}

type FloatKey = (f64, Vec<Option<f32>>);

/// `row_count` rows whose keys are in non-canonical forms, and `filler_count` with unique keys.
fn create_rows(
    cx: &Context,
    row_count: u64,
    filler_count: u64,
) -> Dataset<'static, (FloatKey, u64)> {
    let nan = f32::from_bits(0xffc0_0001);
    cx.range(0..row_count + filler_count).map(move |n| match n < row_count {
        true => ((-0.0, vec![Some(nan), None, Some(-0.0)]), 1),
        false => ((n as f64 + 1.0, Vec::new()), 1),
    })
}

#[test]
fn every_keyed_operator_outputs_one_form_of_a_float_key() {
    let expected = (0, vec![Some(f32::NAN.abs().to_bits()), None, Some(0)]);
    in_each_context(|cx| {
        // Either side is broadcast, both are shuffled, or one key is too large for a table.
        for (left, right) in [((1, 0), (1, 200)), ((1, 200), (1, 0)), ((150, 200), (2, 200))] {
            let (left, right) =
                (|| create_rows(cx, left.0, left.1), || create_rows(cx, right.0, right.1));
            let outputs = [
                ("sum_by_key", left().sum_by_key().keys()),
                ("group_by_key", left().group_by_key().lists().keys()),
                ("cogroup", left().cogroup(right()).keys()),
                ("full_join", left().full_join(right()).keys()),
                ("semi_join", left().semi_join(right()).keys()),
            ];
            for (operator, keys) in outputs {
                let keys = keys.filter(|key| key.0 == 0.0).collect().unwrap();
                assert!(!keys.is_empty(), "{operator}");
                for (float, list) in keys {
                    let list = list.iter().map(|item| item.map(f32::to_bits));
                    assert_eq!((float.to_bits(), list.collect()), expected, "{operator}");
                }
            }
        }
    });
}
