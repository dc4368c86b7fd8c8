//! CSV as people save it gives the clean file's rows, or a message that names the cause.

use sortless::jiff::civil::{Date, date};
use sortless::{Context, Csv, Record, Result};

use crate::files::file;

#[derive(Debug, PartialEq, Record)]
struct Sale {
    item: String,
    unit_price: f64,
    sold: Date,
    units: Option<u32>,
}

/// The same in one task and in many.
fn read(content: impl AsRef<[u8]>, csv: Csv) -> Result<Vec<Sale>, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = file(&directory, "a.csv", content);
    let [whole, split] = [1 << 20, 9].map(|bytes| {
        let cx = Context::builder().threads(1).split_bytes(bytes).build().unwrap();
        cx.csv_with(&path, csv.clone()).collect().map_err(|error| error.to_string())
    });
    assert_eq!(whole, split);
    whole
}

fn clean() -> Result<Vec<Sale>, String> {
    Ok(vec![
        Sale {
            item: "café".into(), unit_price: 1250.5, sold: date(2025, 4, 3), units: Some(1200)
        },
        Sale { item: "saw".into(), unit_price: 7.0, sold: date(2025, 4, 23), units: None },
    ])
}

const CLEAN: &str = "item,unit_price,sold,units\ncafé,1250.5,2025-04-03,1200\nsaw,7,2025-04-23,\n";

#[test]
fn each_spelling_gives_the_clean_rows() {
    let spellings = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        format!("\u{feff}{CLEAN}"),
        "sold, item, units, unit_price\n2025-04-03, café, 1200, 1250.5\n2025-04-23, \"saw\", , 7\n"
            .to_owned(),
        format!("Sales, by item\nprinted 2025\n\n{CLEAN}"),
        CLEAN.replace("item,unit_price", " ITEM , Unit Price "),
        CLEAN.replace("1250.5", " 1250.50 ").replace(",\n", ",N/A\n"),
        CLEAN.replace("1250.5", "\"1,250.5\"").replace("1200", "\"1,200\""),
        CLEAN.replace(',', ";").replace("1250.5", "1.250,5").replace("1200", "1.200"),
        CLEAN.replace(',', ";").replace("1250.5", "1 250,5"),
        CLEAN.replace("2025-04-03", "03/04/2025").replace("2025-04-23", "23/04/2025"),
        CLEAN.replace("2025-04-03", "4/3/2025").replace("2025-04-23", "4/23/2025"),
        CLEAN.replace("2025-04-03", "3.4.2025").replace("2025-04-23", "2025/04/23"),
        CLEAN.replace("2025-04-03", "3 Apr 2025").replace("2025-04-23", "\"April 23, 2025\""),
        "units,note,sold,unit_price,item\n1200,x,2025-04-03,1250.5,café\n,y,2025-04-23,7,saw"
            .to_owned(),
    ];
    for text in spellings {
        assert_eq!(read(&text, Csv::new()), clean(), "{text}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, Csv::new()), clean());
}

#[test]
fn a_day_that_does_not_exist_is_not_blamed_on_an_offset() {
    let (cx, directory) = (Context::new().unwrap(), tempfile::tempdir().unwrap());
    let path = file(&directory, "a.csv", "2025-02-30 10:00:00\n");
    let times = cx.csv_with::<sortless::jiff::civil::DateTime>(path, Csv::new().header(false));
    let error = times.count().unwrap_err().to_string();
    assert!(error.ends_with("does not start with a day of the calendar"), "{error}");
}

#[test]
fn an_ambiguous_file_names_the_setting_that_decides() {
    let latin1: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();
    let cases = [
        (
            CLEAN.replace("2025-04-03", "03/04/2025").into_bytes(),
            "date_format",
            Csv::new().date_format("%d/%m/%Y"),
        ),
        (
            CLEAN.replace(',', ";").replace("1250.5", "12505e-1").replace("1200", "1.200").into(),
            "decimal_mark",
            Csv::new().decimal_mark(','),
        ),
        (CLEAN.split_once('\n').unwrap().1.into(), "header", Csv::new().header(false)),
        (CLEAN.replace(',', "^").into(), "separator", Csv::new().separator('^')),
        (latin1, "encoding", Csv::new().encoding("windows-1252")),
    ];
    for (content, setting, csv) in cases {
        let error = read(&content, Csv::new()).unwrap_err();
        assert!(error.contains(&format!("`Csv::{setting}`")), "{error}");
        assert_eq!(read(&content, csv), clean());
    }
}

#[test]
fn a_missing_column_is_named_beside_those_there_are() {
    let error = read(CLEAN.replace("sold", "day"), Csv::new()).unwrap_err();
    let expected =
        r#"line 1: the header has no column `sold`; it has "item", "unit_price", "day", "units""#;
    assert!(error.ends_with(expected), "{error}");
}
