//! `Serde<T>` round-trips every serde type, and never confuses its encoding with postcard.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::net::{IpAddr, Ipv6Addr};

use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use sortless::record::{FieldReader, Malformed, Scalar, Variant};
use sortless::{Context, List, Record, Ref, Serde};

use crate::assert_error;

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + Debug + 'static>(
    values: impl IntoIterator<Item = T>,
) {
    for value in values {
        // `Debug` output compares NaN as equal to itself, and `-0.0` as different from `0.0`.
        assert_eq!(
            format!("{:?}", Serde::new(&value).unwrap().get().unwrap()),
            format!("{value:?}")
        );
    }
}

/// The bytes that every file format stores for `value`.
fn get_stored_bytes<T: Serialize + 'static>(value: &T) -> Vec<u8> {
    let (cx, file) = (Context::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    cx.slice(&[Serde::new(value).unwrap()]).save(file.path()).unwrap();
    cx.load::<Box<[u8]>>(file.path()).collect().unwrap().remove(0).into()
}

/// Deserializes `bytes` as if a file had stored them.
fn read_stored_bytes<T: DeserializeOwned + 'static>(bytes: &[u8]) -> sortless::Result<T> {
    struct BytesReader<'a>(&'a [u8]);
    impl<'a> FieldReader<'a> for BytesReader<'a> {
        fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
            Ok(self.0)
        }
        fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed> {
            Err(Malformed)
        }
        fn text(&mut self) -> Result<&'a str, Malformed> {
            Err(Malformed)
        }
        fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed> {
            Err(Malformed)
        }
        fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed> {
            Err(Malformed)
        }
        fn variant(&mut self, _: &'static [Variant]) -> Result<u8, Malformed> {
            Err(Malformed)
        }
    }
    Serde::<T>::read(&mut BytesReader(bytes)).unwrap().get()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Option<Option<()>>),
    Tuple(i8, char),
    Struct { host: IpAddr },
}

fn create_shapes() -> [Shape; 5] {
    let host = Ipv6Addr::LOCALHOST.into();
    [
        Shape::Unit,
        Shape::Newtype(None),
        Shape::Newtype(Some(None)),
        Shape::Tuple(-1, 'é'),
        Shape::Struct { host },
    ]
}

#[test]
fn skipped_fields_round_trip() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
        count: u8,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        last: Option<u8>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tags: Vec<String>,
    }
    for first in [None, Some(0), Some(255)] {
        assert_round_trip([None, Some(0)].map(|last| Sparse {
            first,
            count: 0,
            last,
            tags: vec![],
        }));
    }
}

#[test]
fn every_primitive_and_container_round_trips() {
    assert_round_trip([(
        u128::MAX,
        i128::MIN,
        u64::MAX,
        i64::MIN,
        u32::MAX,
        -7i32,
        9u16,
        -9i16,
        true,
    )]);
    assert_round_trip([(f64::NAN, -0.0f32, f32::INFINITY, f64::MIN_POSITIVE)]);
    assert_round_trip([None, Some(None), Some(Some(None)), Some(Some(Some(())))]);
    assert_round_trip(create_shapes());
    assert_round_trip([BTreeMap::from(create_shapes().map(|shape| ((shape, u128::MAX), [(); 2])))]);
    assert_round_trip([(c"bytes".to_owned(), "é".repeat(200), vec![Vec::<u8>::new()], [0u8; 0])]);
    assert_round_trip([serde_json::json!({"a": [1, -2, 0.5, null, {"b": "c"}]})]);

    let nan_with_payload = f32::from_bits(0xffc0_1234);
    assert_eq!(Serde::new(&nan_with_payload).unwrap().get().unwrap().to_bits(), 0xffc0_1234);
}

#[test]
fn flattened_fields_and_every_enum_representation_round_trip() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(f64),
        Pair { shape: Shape, maybe: Option<Option<u8>> },
        Nothing,
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        Empty,
        Full { inner: Untagged },
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "type", content = "value")]
    enum Adjacent {
        Empty,
        Full(Internal, u128),
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Flattened {
        id: i128,
        #[serde(flatten)]
        internal: Internal,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Extensible {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<u32, Shape>,
    }
    let create_internals = || {
        let pairs = create_shapes().map(|shape| Untagged::Pair { shape, maybe: Some(None) });
        let all = pairs.into_iter().chain([Untagged::Number(f64::NAN), Untagged::Nothing]);
        all.map(|inner| Internal::Full { inner }).chain([Internal::Empty])
    };
    assert_round_trip(create_internals());
    assert_round_trip(
        create_internals().map(|it| Adjacent::Full(it, u128::MAX)).chain([Adjacent::Empty]),
    );
    assert_round_trip(create_internals().map(|internal| Flattened { id: i128::MIN, internal }));
    assert_round_trip([Extensible { id: 1, rest: (0..).zip(create_shapes()).collect() }]);
}

#[test]
fn names_that_differ_between_serializing_and_deserializing_round_trip() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(rename_all(serialize = "camelCase"), rename_all_fields(serialize = "camelCase"))]
    enum Event {
        NoUser,
        SignedIn { user_name: Option<String>, age: u8 },
    }
    assert_round_trip([Event::NoUser, Event::SignedIn { user_name: Some("ann".into()), age: 3 }]);
}

#[test]
fn a_struct_whose_visitor_takes_only_sequences_round_trips() {
    #[derive(Debug, Serialize)]
    struct Meters {
        value: u32,
    }
    struct MetersVisitor;
    impl<'de> Visitor<'de> for MetersVisitor {
        type Value = Meters;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }
        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Meters, A::Error> {
            Ok(Meters { value: items.next_element()?.unwrap() })
        }
    }
    impl<'de> Deserialize<'de> for Meters {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_struct("Meters", &["value"], MetersVisitor)
        }
    }
    assert_round_trip(create_shapes().map(|shape| (Meters { value: 7 }, shape)));
}

/// These types start with bytes that postcard stores verbatim, and end with a length. For some length
/// of the last field, any fixed header would make the encoding valid as postcard too.
#[test]
fn a_tagged_value_is_never_valid_postcard() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Skipping {
        #[serde(default, skip_serializing_if = "is_zero")]
        position: [f64; 3],
        name: String,
    }
    fn is_zero(position: &[f64; 3]) -> bool {
        *position == [0.0; 3]
    }
    let names = || (0..300).map(|len| "x".repeat(len));
    assert_round_trip(names().map(|name| ([100u8; 32], name)));
    assert_round_trip(names().map(|name| ([Ipv6Addr::UNSPECIFIED; 2], name)));
    assert_round_trip(names().map(|name| Skipping { position: [0.0; 3], name }));
}

#[test]
fn a_postcard_value_that_resembles_a_tagged_one_is_read_as_postcard() {
    let tagged = get_stored_bytes(&[1u8; 3]);
    assert_eq!(read_stored_bytes::<[u8; 3]>(&tagged).unwrap(), [1; 3]);
    // The postcard form of a byte array is its bytes.
    assert_eq!(read_stored_bytes::<[u8; 30]>(&tagged).unwrap()[..], tagged);
    assert_eq!(read_stored_bytes::<[u8; 32]>(&[0xff; 32]).unwrap(), [0xff; 32]);
}

/// Files keep these bytes, so they must never change.
#[test]
fn the_stored_form_is_stable() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Pair {
        a: u8,
        b: Vec<Shape>,
    }
    let value = Pair { a: 7, b: vec![Shape::Unit, Shape::Newtype(Some(None))] };
    let payload = b"\x16\x02\x10\x01a\x03\x07\x10\x01b\x14\x17\x00\x04Unit\x18\x01\x07Newtype\x13\x12\x19\x19";
    let stored = [&[0xff; 20][..], payload].concat();
    assert_eq!(get_stored_bytes(&value), stored);
    assert_eq!(read_stored_bytes::<Pair>(&stored).unwrap(), value);
}

#[test]
fn a_corrupt_value_is_an_error() {
    let stored = get_stored_bytes(&create_shapes().to_vec());
    for len in 0..stored.len() {
        assert!(read_stored_bytes::<Vec<Shape>>(&stored[..len]).is_err(), "{len} bytes");
    }
    assert_error(
        read_stored_bytes::<Vec<Shape>>(&[&stored[..], &[0]].concat()),
        &["1 bytes follow"],
    );
    assert_error(read_stored_bytes::<String>(&stored), &["expected a string"]);

    let open_sequences = [vec![0xff; 19], vec![0x14; 1_000_000]].concat();
    assert_error(read_stored_bytes::<serde_json::Value>(&open_sequences), &["nests over"]);
}
