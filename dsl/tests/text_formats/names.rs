//! Loose matching ignores case and word separators, never symbols, in every format.

use sortless::{Csv, Record};

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Record)]
enum Label {
    A,
    B,
    C,
    NotSet,
    V15,
}

#[derive(Debug, PartialEq, Record)]
struct Offer {
    unit_price: u32,
}

#[test]
fn a_variant_is_matched_without_case_and_word_separators() {
    let read_both = |text: &str| {
        let quoted = format!("\"{text}\"\n");
        [read_csv_with::<Label>(&quoted, Csv::new().header(false)), read_json(&quoted)]
    };
    for text in ["NotSet", "not_set", "NOT SET", "not-set", "Not.Set", " not - set "] {
        assert_eq!(read_both(text), [Ok(vec![Label::NotSet]), Ok(vec![Label::NotSet])], "{text}");
    }
    for text in ["A+", "C#", "A-", "-B", "B.", "(A)", "C++", "not/set", "v1.5", "v1 5", "A*"] {
        for outcome in read_both(text) {
            assert_error(outcome, &["line 1", text, "is not one of A, B, C"]);
        }
    }
}

#[test]
fn a_column_is_matched_without_case_and_word_separators() {
    let read_both = |name: &str| {
        [read_csv::<Offer>(&format!("{name}\n7\n")), read_json(&format!("{{\"{name}\":7}}\n"))]
    };
    for name in ["Unit Price", "unitPrice", "UNIT-PRICE", "unit.price", "_unit_price"] {
        for outcome in read_both(name) {
            assert_eq!(outcome, Ok(vec![Offer { unit_price: 7 }]), "{name}");
        }
    }
    for name in ["Unit Price %", "unit_price ($)", "#unit_price", "unit/price", "unit_price-"] {
        for outcome in read_both(name) {
            assert_error(outcome, &["line 1", "`unit_price`", "rename"]);
        }
    }
}

#[test]
fn a_header_with_a_symbol_is_suggested_for_rename() {
    assert_error(read_csv::<Note>("id,Text %\n1,a\n"), &["#[record(rename = \"Text %\")]"]);
}

#[test]
fn an_exact_name_beats_a_loose_one() {
    assert_eq!(read_csv("_id,id,text\n9,1,a\n"), make_notes(&["a"]));
    assert_error(read_csv::<Note>("_id,ID,text\n9,1,a\n"), &["columns 1 and 2"]);
}

#[test]
fn two_fields_never_share_a_column() {
    #[derive(Debug, PartialEq, Record)]
    struct Document {
        id: u32,
        _id: Option<u32>,
    }
    assert_error(read_csv::<Document>("id\n1\n"), &["no column `_id`"]);
    assert_eq!(read_json("{\"id\":1}\n"), Ok(vec![Document { id: 1, _id: None }]));
    assert_error(read_json::<Document>("{\"ID\":1}\n"), &["line 1", "both `id` and `_id`"]);
}
