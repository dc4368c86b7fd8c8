//! Files are cut among tasks, and written by them.

use std::fs;
use std::path::Path;

use sortless::{Context, Output, Record};

use crate::server::{Server, with_s3};
use crate::{cluster, fails_with, scratch};

#[derive(Record, Debug, PartialEq, Clone)]
struct Note {
    id: u64,
    text: String,
}

pub(crate) fn names(cx: &Context, directory: &Path) -> Vec<String> {
    let list = || {
        let names =
            fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().display().to_string()));
        names.collect::<Result<_, _>>().map(crate::settings::sorted)
    };
    cx.once(list).unwrap()
}

pub(crate) fn every_format_reads_back_from_every_file_system(cx: &Context) {
    let ((directory, _directory), mut server) = (scratch(cx), None);
    let port = cx.once(|| Ok(server.insert(Server::start()).port)).unwrap();
    let cx = with_s3(Context::builder().spark(cluster().task_input_bytes(15_000)), port)
        .build()
        .unwrap();
    let note = |id| Note { id, text: format!("note {id}") };
    let (notes, expected) = (|| cx.range(0..3000).map(note), Vec::from_iter((0..3000).map(note)));
    let roots = [
        directory.display().to_string(),
        format!("file://{}/hadoop", directory.display()),
        "s3://bucket".into(),
    ];
    for root in roots {
        let url = |name| format!("{root}/{name}");
        notes().write_csv(url("one.csv")).unwrap();
        notes().write_csv(url("many.csv.gz/")).unwrap();
        let twice = cx.csv::<Note>([url("one.csv"), url("many.csv.gz/part-*")]).collect().unwrap();
        assert_eq!(twice, [&expected[..], &expected].concat());
        notes().write_json_lines(url("one.jsonl")).unwrap();
        assert_eq!(cx.json_lines::<Note>(url("one.jsonl")).collect().unwrap(), expected);
        notes().write_parquet(url("parquet/")).unwrap();
        assert_eq!(cx.parquet::<Note>(url("parquet")).collect().unwrap(), expected);
        notes().save(url("saved/")).unwrap();
        cx.load::<Note>(url("saved")).skip(1).save(url("saved/")).unwrap();
        assert_eq!(cx.load::<Note>(url("saved")).collect().unwrap(), expected[1..]);
    }
    let bucket = cx
        .once(|| {
            Ok(server.iter().map(|it| it.root.path().display().to_string()).collect::<String>())
        })
        .unwrap();
    for directory in
        [directory.clone(), directory.join("hadoop"), Path::new(&bucket).join("bucket")]
    {
        let all = [names(&cx, &directory), names(&cx, &directory.join("saved"))].concat();
        assert!(
            all.iter().all(|name| !name.contains(".sortless-") && !name.contains("UNFINISHED")),
            "{all:?}"
        );
    }

    // A large Parquet file is cut between its row groups.
    let path = directory.join("groups.parquet");
    let small_groups = || {
        Context::builder().block_bytes(16).build()?.range(0..3000).map(note).write_parquet(&path)
    };
    cx.once(|| Ok(small_groups()?)).unwrap();
    assert_eq!(cx.parquet::<Note>(&path).collect().unwrap(), expected);

    cx.range(0..9)
        .key_by(|n| n % 2)
        .partition_by(3, |n| 2 * n as usize)
        .map_values(|n| n)
        .save(directory.join("parts/"))
        .unwrap();
    assert_eq!(names(&cx, &directory.join("parts")).len(), 3);
    assert_eq!(
        cx.load::<(u64, u64)>(directory.join("parts/part-000002.sortless"))
            .values()
            .collect()
            .unwrap(),
        [1, 3, 5, 7]
    );
}

pub(crate) fn rows_with_newlines_cross_pieces(cx: &Context) {
    let (directory, _directory) = scratch(cx);
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |ends: &[&str]| {
        let cells = [
            "plain",
            "5\" disk",
            "\"a\n1,b\n\"\"\n\"",
            "\"\n\n\"",
            &format!("\"{}\"", "2,long\n".repeat(90)),
            "bad,row",
        ];
        let row = |id| {
            format!(
                "{id},{}{}",
                cells[random.usize(..cells.len())],
                ends[random.usize(..ends.len())]
            )
        };
        format!("\u{feff}A title\nid,text\n0,a\n0,b\n{}", (0..14).map(row).collect::<String>())
    };
    let (unix, mixed, mac) = (text(&["\n"]), text(&["\n", "\r\n", "\r", "\n\n"]), text(&["\r"]));
    let utf16: Vec<u8> =
        unix.encode_utf16().take_while(|&unit| unit != 0).flat_map(u16::to_le_bytes).collect();
    let files = [unix.into_bytes(), mixed.into_bytes(), mac.into_bytes(), utf16];
    cx.once(|| {
        Ok(files
            .iter()
            .enumerate()
            .try_for_each(|(n, bytes)| fs::write(directory.join(n.to_string()), bytes))?)
    })
    .unwrap();

    let read = |cx: &Context| {
        let rows =
            cx.try_csv::<Note>(&directory).map(|row| row.map(Note::own).map_err(|bad| bad.line));
        (rows.collect().unwrap(), cx.lines(&directory).collect().unwrap())
    };
    let expected = cx.once(|| Ok(read(&Context::new()?))).unwrap();
    assert!(expected.0.iter().any(Result::is_err) && expected.0.len() == 4 * 16);
    let cx =
        Context::builder().spark(cluster().task_input_bytes(197)).split_bytes(50).build().unwrap();
    assert_eq!(read(&cx), expected);
}

pub(crate) fn a_failed_job_commits_nothing(cx: &Context) {
    let (directory, _directory) = scratch(cx);
    let output = Output::folder(directory.join("out"));
    cx.range(0..2).map(|n| n.to_string()).write_lines(output.clone()).unwrap();
    let rows =
        cx.range(0..100).try_map(|n| if n < 99 { Ok(String::new()) } else { Err("the last row") });
    fails_with(rows.write_lines(output), "the last row");
    assert_eq!(cx.lines(directory.join("out")).collect().unwrap(), ["0", "1"]);
    assert_eq!(names(cx, &directory), ["out"]);
}
