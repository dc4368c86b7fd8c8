//! Random tables in random dialects, read with no settings.
//!
//! The expected outcome is derived from the table and its dialect, without the reader's code. Set
//! `PROPTEST_CASES` for a longer run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sortless::jiff::civil::{Date, date};
use sortless::{Context, Record};

#[derive(Clone, Debug, PartialEq, Record)]
struct Row {
    name: String,
    price: f64,
    day: Date,
    note: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quoting {
    Minimal,
    All,
    /// As Spark writes: minimal quoting, with a backslash before a quote or a backslash.
    Backslash,
    /// Cells are written as they are.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum DateStyle {
    Iso,
    DayFirst(char),
    MonthFirst(char),
}

#[derive(Clone, Debug)]
struct Dialect {
    separator: char,
    is_padded: bool,
    quoting: Quoting,
    decimal_mark: char,
    groups_thousands: bool,
    date_style: DateStyle,
    titles: &'static str,
    line_end: &'static str,
}

impl Dialect {
    const DEFAULT: Self = Self {
        separator: ',',
        is_padded: false,
        quoting: Quoting::Minimal,
        decimal_mark: '.',
        groups_thousands: false,
        date_style: DateStyle::Iso,
        titles: "",
        line_end: "\n",
    };

    fn format_price(&self, price: f64) -> String {
        let plain = price.to_string();
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let mut text = whole.to_owned();
        if self.groups_thousands && whole.len() > 3 {
            text.insert(whole.len() - 3, if self.decimal_mark == '.' { ',' } else { '.' });
        }
        if fraction.is_empty() { text } else { format!("{text}{}{fraction}", self.decimal_mark) }
    }

    fn format_date(&self, date: Date) -> String {
        let (day, month, year) = (date.day(), date.month(), date.year());
        match self.date_style {
            DateStyle::Iso => date.to_string(),
            DateStyle::DayFirst(mark) => format!("{day:02}{mark}{month:02}{mark}{year}"),
            DateStyle::MonthFirst(mark) => format!("{month:02}{mark}{day:02}{mark}{year}"),
        }
    }

    fn format_cell(&self, text: &str) -> String {
        let needs_quotes = text.contains([self.separator, '"', '\n', '\r'])
            || (self.is_padded && text.starts_with(' '));
        match self.quoting {
            Quoting::Backslash if needs_quotes => {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Quoting::Minimal if needs_quotes => format!("\"{}\"", text.replace('"', "\"\"")),
            Quoting::All => format!("\"{}\"", text.replace('"', "\"\"")),
            _ => text.to_owned(),
        }
    }

    fn format_table(&self, rows: &[Row]) -> String {
        let separator = format!("{}{}", self.separator, if self.is_padded { " " } else { "" });
        let format_line = |cells: [&str; 4]| {
            cells.map(|cell| self.format_cell(cell)).join(&separator) + self.line_end
        };
        let format_row = |row: &Row| {
            format_line([
                &row.name,
                &self.format_price(row.price),
                &self.format_date(row.day),
                &row.note,
            ])
        };
        self.titles.replace('\n', self.line_end)
            + &format_line(["name", "price", "day", "note"])
            + &rows.iter().map(format_row).collect::<String>()
    }

    /// Removes from `row` what this dialect cannot represent.
    fn restrict(&self, mut row: Row) -> Row {
        if self.quoting == Quoting::Never {
            for text in [&mut row.name, &mut row.note] {
                *text = text.replace([self.separator, '\n', '\r'], "").trim().to_owned();
            }
        }
        row
    }
}

/// Whether `text` has one `,` or `.`, which could be a decimal mark or a thousands separator.
fn is_ambiguous_price(text: &str) -> bool {
    matches!(text.split(['.', ',']).collect::<Vec<_>>()[..],
        [whole, fraction] if whole.len() <= 3 && whole != "0" && fraction.len() == 3)
}

/// The cells of a file under one escape.
struct Tokenized {
    records: Vec<Vec<String>>,
    /// The number of records with a quote inside an unquoted cell.
    stray_quote_count: usize,
}

/// `None` if a quote is not closed, or text follows a closing quote.
fn tokenize(content: &str, dialect: &Dialect, escape: char) -> Option<Tokenized> {
    let is_end = |letter: &char| [dialect.separator, '\r', '\n'].contains(letter);
    let mut letters = content.chars().peekable();
    let mut tokenized = Tokenized { records: Vec::new(), stray_quote_count: 0 };
    let mut record = Vec::new();
    let mut has_stray_quote = false;
    while letters.peek().is_some() {
        letters.next_if(|&letter| letter == ' ' && dialect.is_padded);
        let mut cell = String::new();
        if letters.next_if_eq(&'"').is_some() {
            loop {
                match letters.next()? {
                    '"' if letters.next_if_eq(&'"').is_some() => cell.push('"'),
                    '"' => break,
                    letter if letter == escape => {
                        let escaped = letters.next_if(|&next| next == '"' || next == escape);
                        cell.push(escaped.unwrap_or(escape));
                    }
                    letter => cell.push(letter),
                }
            }
            while letters.next_if_eq(&' ').is_some() {}
        } else {
            cell.extend(std::iter::from_fn(|| letters.next_if(|letter| !is_end(letter))));
            has_stray_quote |= cell.contains('"');
        }
        record.push(cell);
        if letters.next_if(is_end)? != dialect.separator {
            letters.next_if(|&letter| letter == '\n' && dialect.line_end == "\r\n");
            tokenized.records.push(std::mem::take(&mut record));
            tokenized.stray_quote_count += usize::from(std::mem::take(&mut has_stray_quote));
        }
    }
    Some(tokenized)
}

/// What the reader must return.
struct Expectation {
    rows: Vec<Row>,
    /// Whether it may return an error instead.
    may_fail: bool,
}

/// The table, unless no cell decides its quoting and the file has another valid reading.
fn apply_default_quoting(dialect: &Dialect, table: &[Row]) -> Expectation {
    let exact = |may_fail| Expectation { rows: table.to_vec(), may_fail };
    let content = Dialect { titles: "", ..dialect.clone() }.format_table(table);
    let doubled = tokenize(&content, dialect, '"');
    let escaped = tokenize(&content, dialect, '\\');
    let (tokenized, may_fail) = match (dialect.quoting, doubled, escaped) {
        (Quoting::Minimal | Quoting::All, ..) => return exact(false),
        (_, Some(doubled), _) if doubled.stray_quote_count == 0 => (doubled, false),
        (Quoting::Backslash, ..) | (Quoting::Never, None, None) => return exact(true),
        (Quoting::Never, Some(doubled), escaped) => {
            let escaped = escaped.filter(|it| it.stray_quote_count < doubled.stray_quote_count);
            escaped.map_or((doubled, false), |escaped| (escaped, true))
        }
        (Quoting::Never, None, Some(escaped)) => (escaped, true),
    };
    let to_row = |record: &Vec<String>| {
        let [name, price, day, note, extra @ ..] = &record[..] else { return None };
        extra.iter().all(|cell| cell.trim().is_empty()).then_some(())?;
        let price = table.iter().find(|row| dialect.format_price(row.price) == *price)?.price;
        let day = table.iter().find(|row| dialect.format_date(row.day) == *day)?.day;
        Some(Row { name: name.clone(), price, day, note: note.clone() })
    };
    let rows: Vec<_> = tokenized.records[1..].iter().filter_map(to_row).collect();
    Expectation { may_fail: may_fail || rows.len() + 1 < tokenized.records.len(), rows }
}

fn derive_expectation(dialect: &Dialect, table: &[Row]) -> Expectation {
    let Expectation { rows: table, mut may_fail } = apply_default_quoting(dialect, table);
    let mut rows = table.clone();

    // With no deciding price, the mark is a point. A price with a comma then equals no row.
    let prices: Vec<_> = table.iter().map(|row| dialect.format_price(row.price)).collect();
    let decides_mark = |text: &String| text.contains(['.', ',']) && !is_ambiguous_price(text);
    if prices.iter().any(|text| is_ambiguous_price(text)) {
        let is_decided = prices.iter().any(decides_mark);
        may_fail |= match is_decided {
            true => dialect.separator == ',' && dialect.decimal_mark == ',',
            false => dialect.separator == ';' || prices.iter().any(|text| text.contains(',')),
        };
        for (row, text) in rows.iter_mut().zip(&prices).filter(|_| !is_decided) {
            row.price = text.parse().unwrap_or(f64::NAN);
        }
    }

    // With no deciding date, dots mean day first, and slashes are an error.
    let is_order_decided = table.iter().any(|row| row.day.day() > 12);
    for Row { day, .. } in rows.iter_mut().filter(|_| !is_order_decided) {
        match dialect.date_style {
            DateStyle::MonthFirst('.') => *day = date(day.year(), day.day(), day.month()),
            DateStyle::MonthFirst('/') | DateStyle::DayFirst('/') if day.day() != day.month() => {
                may_fail = true;
                *day = Date::MIN;
            }
            _ => {}
        }
    }

    Expectation { rows, may_fail }
}

fn any_row() -> impl Strategy<Value = Row> {
    let text = || prop_oneof!["[a-c]{1,3}", "[a\"\\\\]{0,4}", "[ab ,;|\t\"\\\\\n\r]{0,5}"];
    let price = (0..3000u32, select(vec![1.0, 10.0, 1000.0]), select(vec![1, 7]));
    (text(), price, 1..=12i8, prop_oneof![1..=12i8, 1..=28i8], text()).prop_map(
        |(name, (digits, scale, factor), month, day, note)| Row {
            name,
            price: f64::from(digits * factor) / scale,
            day: date(2025, month, day),
            note,
        },
    )
}

fn any_dialect() -> impl Strategy<Value = Dialect> {
    use DateStyle::*;
    let dialect = (
        select(vec![',', ';', '\t', '|']),
        prop::bool::weighted(0.2),
        select(vec![Quoting::Minimal, Quoting::All, Quoting::Backslash, Quoting::Never]),
        (select(vec!['.', ',']), any::<bool>()),
        select(vec![Iso, DayFirst('/'), MonthFirst('/'), DayFirst('.'), MonthFirst('.')]),
        select(vec!["", "Sales\n", "Sales, by day\nYear;2025\n\n", "# exported\t1\n"]),
        select(vec!["\n", "\r\n", "\r"]),
    )
        .prop_map(|(separator, is_padded, quoting, numbers, date_style, titles, line_end)| {
            let (decimal_mark, groups_thousands) = numbers;
            Dialect {
                separator,
                is_padded,
                quoting,
                decimal_mark,
                groups_thousands,
                date_style,
                titles,
                line_end,
            }
        })
        .prop_filter("a comma in a number needs quotes", |it| {
            let has_commas = it.decimal_mark == ',' || it.groups_thousands;
            !(it.quoting == Quoting::Never && it.separator == ',' && has_commas)
        });
    prop_oneof![1 => Just(Dialect::DEFAULT), 5 => dialect]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_table_is_read_exactly_or_by_the_documented_default_or_refused(
        dialect in any_dialect(),
        table in vec(any_row(), 1..5),
        split_bytes in select(vec![11, 60, 1 << 20]),
    ) {
        let table: Vec<_> = table.into_iter().map(|row| dialect.restrict(row)).collect();
        let content = dialect.format_table(&table);
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &content)?;
        let cx = Context::builder().threads(1).split_bytes(split_bytes).build()?;
        let expectation = derive_expectation(&dialect, &table);

        match cx.csv::<Row>(file.path()).collect() {
            Ok(rows) => prop_assert_eq!(&rows, &expectation.rows, "{:?}", content),
            Err(error) => prop_assert!(expectation.may_fail, "{}\n{:?}", error, content),
        }
        // The good rows beside bad ones are not misread either.
        for row in cx.try_csv::<Row>(file.path()).collect().into_iter().flatten().flatten() {
            prop_assert!(expectation.rows.contains(&row), "{:?}\n{:?}", row, content);
        }
    }
}
