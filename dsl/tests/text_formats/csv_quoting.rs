//! Quotes, escapes, padding and long separators.

use sortless::Csv;

use crate::harness::*;

#[test]
fn quotes_are_text_in_a_file_that_has_no_quoting() {
    let content = "id\ttext\n1\t\"open\n2\tb\n3\ta \"c\" d\n4\te\n";
    let expected = make_notes(&["\"open", "b", "a \"c\" d", "e"]);
    assert_eq!(read_csv(content), expected);
    assert_eq!(read_csv(&content.replace('\t', ",")), expected);
    assert_eq!(read_csv_with(&content[8..], Csv::new().header(false)), expected);
    assert_eq!(read_csv("id\ttext\n1\t\"Al\" Smith\n"), make_notes(&["\"Al\" Smith"]));
}

#[test]
fn a_stray_quote_in_an_unread_column_merges_no_rows() {
    let content = "id\ttext\tsize\n1\ta\t\"big\n2\tb\t\n3\tc\t5\" wide\n";
    assert_eq!(read_csv(content), make_notes(&["a", "b", "c"]));
}

#[test]
fn a_file_with_both_quoted_cells_and_literal_quotes_needs_a_setting() {
    let content = "id\ttext\n1\t\"Low\"\n2\t\"Al\" Smith\n";
    assert_error(try_read_csv::<Note>(content, Csv::new()), &["line 3", "`Csv::quote`"]);
    let as_typed = make_notes(&["\"Low\"", "\"Al\" Smith"]);
    assert_eq!(read_csv_with(content, Csv::new().quote(None)), as_typed);

    let rows = try_read_csv::<Note>(content, Csv::new().quote('"')).unwrap();
    assert_eq!(rows[0].as_ref().unwrap().text, "Low");
    assert_error(rows[1].clone(), &["line 3", "text after its closing quote"]);
}

#[test]
fn a_backslash_escape_is_inferred() {
    let cases = [
        (r#""a \"b\" c""#, r#"a "b" c"#),
        (r#""5\"""#, r#"5""#),
        (r#""a\", b""#, r#"a", b"#),
        ("\"a\\\"\nb\"", "a\"\nb"),
        (r#""C:\\x \"y\" \z""#, r#"C:\x "y" \z"#),
    ];
    for (field, text) in cases {
        let content = format!("id,text\n1,{field}\n2,\\\\host\n3,\"\"\n");
        assert_eq!(read_csv(&content), make_notes(&[text, r"\\host", ""]), "{content}");
    }
}

#[test]
fn a_file_that_is_valid_with_an_escape_and_with_no_quoting_needs_a_setting() {
    let content = "id,text\n1,\"a\n2,\\\"b\"\n";
    assert_error(read_csv::<Note>(content), &["line 2", "`Csv::escape` or `Csv::quote`"]);
    assert_eq!(read_csv_with(content, Csv::new().escape('\\')), make_notes(&["a\n2,\"b"]));
}

#[test]
fn an_inch_mark_does_not_close_a_cell_that_ends_in_a_backslash() {
    let content = "id,text\n1,\"C:\\\"\n2,5\"\n";
    assert_error(read_csv::<Note>(content), &["line 3", "`Csv::escape`"]);
    assert_eq!(read_csv_with(content, Csv::new().escape('"')), make_notes(&["C:\\", "5\""]));
}

#[test]
fn a_backslash_is_text_in_valid_rfc_4180() {
    let content = r#"id,text
1,"C:\dir\"
2,"a\\b, \""c\"""
3,"\"
"#;
    assert_eq!(read_csv(content), make_notes(&[r"C:\dir\", r#"a\\b, \"c\""#, r"\"]));
}

#[test]
fn quoting_that_is_contradicted_after_the_sample_fails_the_job() {
    let cases = [
        (r#""a\\b""#, r#""a \"b\" c""#, "`Csv::escape`"),
        (r#""a\\b""#, r#""a\",b""#, "`Csv::escape`"),
        (r#""a\\b""#, "\"a\\\"\nb\"", "`Csv::escape`"),
        ("plain", "\"open\n2,b\n3,a \"c\" d", "`Csv::quote`"),
        ("\"Al\" Smith", "\"Low\"", "`Csv::quote`"),
        ("\"Al\" Smith", "\"a,b\"", "`Csv::quote`"),
    ];
    for (early, late, setting) in cases {
        let rows = repeat_past_sample(&format!("1,{early},{}\n", "x".repeat(300)));
        let content = format!("id,text,other\n{rows}2,{late},x\n");
        assert_error(try_read_csv::<Note>(&content, Csv::new()), &["line 18", setting]);
    }
}

#[test]
fn each_dialect_is_split_correctly_beyond_the_sample() {
    let text = format!("{}\n2,\"b,c", "a".repeat(200));
    let cases = [
        (format!("1,\"{}\"\n", text.replace('"', "\\\"")), ",", Csv::new()),
        (format!("1, \"{}\"\n", text.replace('"', "\"\"")), ", ", Csv::new()),
        (format!("1::'{text}'\n"), "::", Csv::new().separator_str("::").quote('\'')),
    ];
    for (row, separator, csv) in cases {
        let rows = repeat_past_sample(&row);
        let expected = vec![Note { id: 1, text: text.clone() }; rows.len() / row.len()];
        assert!(read_csv_with(&format!("id{separator}text\n{rows}"), csv) == Ok(expected), "{row}");
    }
}

#[test]
fn a_quote_opens_a_cell_after_padding() {
    let expected = make_notes(&["bolt, long", "nut"]);
    for content in [
        "id, text, note\n1, \"bolt, long\", new\n2, nut, old\n",
        "id, \"a, b\", text\n1, x,   \"bolt, long\"\n2, y, nut\n",
        "id | text         | note\n1  | \"bolt, long\" | new\n2  | nut          | old\n",
        "id,text\n1,\"bolt, long\" \n2,nut\n",
    ] {
        assert_eq!(read_csv(content), expected, "{content}");
    }
    assert_eq!(read_csv_with("1, \"bolt, long\"\n2, nut\n", Csv::new().header(false)), expected);
    assert_eq!(read_csv("id,text\n1, nut\n"), make_notes(&[" nut"]));
}

#[test]
fn a_long_separator_never_cuts_a_cell() {
    for separator in ["||", "|~|", ";;", "~|~", "::", "→"] {
        let cut = &separator[..separator.ceil_char_boundary(1)];
        for text in [format!("a{cut}b"), "ab".into()] {
            let content = format!("id,text,note\n1,{text},\n2,c,d\n").replace(',', separator);
            let expected = make_notes(&[&text, "c"]);
            if cut != separator {
                assert_eq!(read_csv_with(&content, Csv::new().separator_str(separator)), expected);
            }
            let inferred = read_csv(&content);
            if inferred != expected {
                assert_error(inferred, &["line ", "`Csv::separator_str`"]);
            }
        }
    }
    assert_error(read_csv::<Note>("id||text\n1||a|\n"), &["line 2", "\"||\""]);
    assert_error(read_csv_with::<Note>("1||a\n", Csv::new().header(false)), &["line 1", "\"||\""]);
    assert_eq!(read_csv("id;;text\n1;x;a\n2;;b\n"), make_notes(&["a", "b"]));
    assert_eq!(read_csv_with("id→text\n1→é\n", Csv::new().separator('→')), make_notes(&["é"]));
}

#[test]
fn written_cells_read_back_in_each_dialect() {
    let texts = [r#"a "b" c"#, r"C:\dir\", r#"\","#, "it's", "\\\"\n", "", r#""x" y"#, r"a,\\"];
    let notes = make_notes(&texts).unwrap();
    for csv in [Csv::new(), Csv::new().escape('\\'), Csv::new().quote('\'').escape('^')] {
        let content = write_csv(&notes, csv.clone()).unwrap();
        assert_eq!(read_csv_with(&content, csv).as_ref(), Ok(&notes), "{content}");
    }
    let spark = write_csv(&notes[..1], Csv::new().escape('\\')).unwrap();
    assert_eq!(spark, "id,text\n1,\"a \\\"b\\\" c\"\n");
    let unquoted = Csv::new().quote(None);
    assert_eq!(write_csv(&notes[..1], unquoted.clone()).unwrap(), "id,text\n1,a \"b\" c\n");
    assert_error(write_csv(&notes, unquoted), &["needs quotes", "`Csv::quote`"]);
}

#[test]
fn invalid_settings_are_named() {
    let cases = [
        (Csv::new().separator_str(""), "`separator`"),
        (Csv::new().separator('"'), "`separator`"),
        (Csv::new().quote('é'), "`quote`"),
        (Csv::new().escape('n'), "`escape`"),
        (Csv::new().quote(None).escape('\\'), "`escape`"),
    ];
    for (csv, setting) in cases {
        assert_error(read_csv_with::<Note>("id,text\n", csv), &[setting]);
    }
    assert_error(write_csv::<Note>(&[], Csv::new().separator_str("||")), &["one ASCII character"]);
}
