//! `s3://` paths, against a real server. These need `rclone`, and so run only with `--ignored`.

#[allow(dead_code)]
#[path = "../storage/contract.rs"]
mod contract;
mod proxy;
mod server;

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use proxy::Proxy;
use server::{Server, with_s3};
use sortless::{Context, Output, Record};

fn context(port: u16) -> Context {
    with_s3(Context::builder().threads(3).memory_bytes(64 << 20), port).build().unwrap()
}

fn create_store(server: &Server) -> contract::Store {
    let directory = server.root.path().join("bucket");
    contract::Store {
        cx: context(server.port),
        root: "s3://bucket".into(),
        directory,
        _cleanup: None,
    }
}

fn put(server: &Server, key: &str, text: &str) {
    let path = server.root.path().join("bucket").join(key);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
}

/// The names of the files below `directory`.
fn names(directory: &Path) -> Vec<String> {
    let all = glob::glob(directory.join("**/*").to_str().unwrap())
        .unwrap()
        .flatten()
        .filter(|path| path.is_file());
    all.map(|path| path.strip_prefix(directory).unwrap().display().to_string()).collect()
}

#[derive(Record, Debug, PartialEq, Clone)]
struct Note {
    id: u64,
    text: String,
}

#[test]
#[ignore = "needs rclone"]
fn every_format_reads_back_as_a_file_and_as_a_folder() {
    let server = Server::start();
    let cx = context(server.port);
    let notes: Vec<_> =
        (0..40_000).map(|id| Note { id, text: format!("line\n\"{id}\"") }).collect();
    for (name, is_folder) in [("one é%20+", false), ("many", true)] {
        let url = |extension: &str| format!("s3://bucket/out/{name}.{extension}");
        let output = |extension| {
            if is_folder {
                Output::folder(url(extension)).part_bytes(200_000)
            } else {
                url(extension).into()
            }
        };
        for extension in ["csv", "csv.gz"] {
            cx.slice(&notes).write_csv(output(extension)).unwrap();
            assert_eq!(cx.csv::<Note>(url(extension)).collect().unwrap(), notes);
        }
        cx.slice(&notes).write_json_lines(output("jsonl")).unwrap();
        assert_eq!(cx.json_lines::<Note>(url("jsonl")).collect().unwrap(), notes);
        cx.slice(&notes).write_parquet(output("parquet")).unwrap();
        assert_eq!(cx.parquet::<Note>(url("parquet")).collect().unwrap(), notes);
        cx.slice(&notes).save(output("sortless")).unwrap();
        assert_eq!(cx.load::<Note>(url("sortless")).collect().unwrap(), notes);
    }
    assert!(names(&server.root.path().join("bucket/out/many.csv")).len() > 2);
}

#[test]
#[ignore = "needs rclone"]
fn a_large_object_goes_in_parts_and_ranges_through_faults() {
    let server = Server::start();
    let (proxy, port) = Proxy::start(server.port);
    let cx = context(port);
    proxy.refusals.store(2, SeqCst);
    cx.range(0..200_000).map(|n| format!("{n:099}")).write_lines("s3://bucket/large").unwrap();
    assert_eq!((proxy.take_count("partNumber="), proxy.refusals.load(SeqCst)), (4, 0));

    [&proxy.refusals, &proxy.cuts].iter().for_each(|faults| faults.store(3, SeqCst));
    let numbers =
        cx.lines("s3://bucket/large").try_map(|line| line.parse::<u64>()).collect().unwrap();
    assert!(numbers.into_iter().eq(0..200_000));
    assert_eq!((proxy.refusals.load(SeqCst), proxy.cuts.load(SeqCst)), (0, 0));
    assert!((10..200).contains(&proxy.take_count("range: bytes=")));
}

#[test]
#[ignore = "needs rclone"]
fn a_listing_of_many_pages_is_read_whole_and_in_order() {
    let server = Server::start();
    let (proxy, port) = Proxy::start(server.port);
    (0..1100).for_each(|n| put(&server, &format!("logs/{n:04}"), &n.to_string()));
    let numbers = context(port)
        .lines("s3://bucket/logs/")
        .try_map(|line| line.parse::<u64>())
        .collect()
        .unwrap();
    assert!(numbers.into_iter().eq(0..1100));
    assert_eq!(proxy.take_count("continuation-token"), 1);
}

#[test]
#[ignore = "needs rclone"]
fn s3_listing_follows_the_contract() {
    contract::check_listing(&create_store(&Server::start()));
}

#[test]
#[ignore = "needs rclone"]
fn s3_commit_follows_the_contract() {
    contract::check_commit(&create_store(&Server::start()));
}

#[test]
#[ignore = "needs rclone"]
fn an_output_that_cannot_be_committed_is_refused_before_the_job_runs() {
    let server = Server::start();
    let (proxy, port) = Proxy::start(server.port);
    let store = contract::Store { cx: context(port), ..create_store(&server) };
    *proxy.forbidden.lock().unwrap() = Some("x-amz-copy-source");
    store.assert_refused("parts/", "403");
    *proxy.forbidden.lock().unwrap() = Some("?uploads");
    store.assert_refused("file", "403");
    assert!(store.list_files("").is_empty());
}

#[test]
#[ignore = "needs rclone"]
fn the_next_write_removes_the_parts_of_a_dead_process() {
    if let Ok(port) = std::env::var("SORTLESS_TEST_CHILD_PORT") {
        let rows =
            context(port.parse().unwrap()).range(0..1).map(|_| -> String { std::process::exit(0) });
        return rows.write_lines("s3://bucket/out/").unwrap();
    }
    let server = Server::start();
    let store = create_store(&server);
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
    child.env("SORTLESS_TEST_CHILD_PORT", server.port.to_string()).output().unwrap();
    assert!(store.list_files("out")[0].starts_with(".sortless-"));
    store.write("out/", &["row"]).unwrap();
    assert_eq!(store.list_files("out"), ["part-000000.txt"]);
}

#[test]
#[ignore = "needs rclone"]
fn a_failed_job_leaves_the_old_output_and_a_good_one_replaces_it() {
    let server = Server::start();
    let (proxy, port) = Proxy::start(server.port);
    let (cx, bucket) = (context(port), server.root.path().join("bucket"));
    ["file", "folder/part-000000.txt", "folder/part-000007.txt"]
        .iter()
        .for_each(|key| put(&server, key, "old"));
    let before = names(&bucket);
    for output in
        [Output::file("s3://bucket/file"), Output::folder("s3://bucket/folder").part_bytes(1 << 20)]
    {
        let rows = cx
            .range(0..150_000)
            .try_map(|n| if n < 149_999 { Ok(format!("{n:099}")) } else { Err("no") });
        assert_eq!(rows.write_lines(output).unwrap_err().to_string(), "no");
    }
    assert_eq!(names(&bucket), before);
    // One upload checks the permissions, and one holds the rows.
    assert_eq!(proxy.take_count("DELETE /bucket/file?uploadId="), 2);
    assert_eq!(cx.lines("s3://bucket").collect().unwrap(), ["old"; 3]);

    cx.lines("s3://bucket/folder")
        .map(|line| line.to_uppercase())
        .write_lines("s3://bucket/folder/")
        .unwrap();
    assert_eq!(names(&bucket), ["file", "folder/part-000000.txt"]);
    assert_eq!(cx.lines("s3://bucket/folder").collect().unwrap(), ["OLD"; 2]);
}

#[test]
#[ignore = "needs rclone"]
fn faults_name_their_cause_and_place() {
    let server = Server::start();
    let cx = context(server.port);
    let has =
        |error: sortless::Error, text: &str| assert!(error.to_string().contains(text), "{error}");
    let write = |url| cx.items([String::new()]).write_lines(url).unwrap_err();

    put(&server, "mine/thesis.txt", "years of work");
    put(&server, "days/1/part-000000.txt", "whole");
    put(&server, "days/2/_UNFINISHED", "");

    put(&server, "bad.csv", &format!("id,text\n{}x,y\n", "1,a\n".repeat(300_000)));
    put(&server, "moving", &"old line\n".repeat(3 << 20));

    has(write("s3://bucket/mine/"), "\"thesis.txt\", which is not a part");

    has(
        cx.lines("s3://bucket/days/*").count().unwrap_err(),
        "s3://bucket/days/2/ holds `_UNFINISHED`",
    );

    has(
        cx.csv::<Note>("s3://bucket/bad.csv").count().unwrap_err(),
        "s3://bucket/bad.csv, line 300002, column `id`",
    );
    has(cx.lines("s3://absent/key").count().unwrap_err(), "NoSuchBucket");

    let stranger = with_s3(Context::builder(), server.port)
        .s3_option("secret_access_key", "wrong")
        .build()
        .unwrap();
    has(stranger.lines("s3://bucket/bad.csv").count().unwrap_err(), "403");
    has(
        Context::builder().s3_option("regoin", "x").build().unwrap_err(),
        "\"regoin\" is not a known `s3_option`",
    );

    let rewritten = std::sync::Once::new();
    let lines = cx.lines("s3://bucket/moving").filter(|_| {
        rewritten.call_once(|| {
            context(server.port)
                .items(["new".to_owned()])
                .write_lines("s3://bucket/moving")
                .unwrap()
        });
        true
    });
    has(lines.count().unwrap_err(), "it changed while it was being read");
}

#[test]
#[ignore = "needs rclone"]
fn a_job_may_start_inside_tokio() {
    let server = Server::start();
    put(&server, "one", "line");
    let job = async { context(server.port).lines(vec!["s3://bucket/one"; 300]).count() };
    assert_eq!(
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(job).unwrap(),
        300
    );
}

#[test]
#[ignore = "needs rclone"]
fn a_commit_that_fails_midway_keeps_the_new_parts() {
    let server = Server::start();
    let (proxy, port) = Proxy::start(server.port);
    put(&server, "out/part-000007.txt", "old");
    let rows = context(port).range(0..1).map(|_| {
        *proxy.forbidden.lock().unwrap() = Some("x-amz-copy-source");
        "new".to_owned()
    });
    let error = rows.write_lines("s3://bucket/out/").unwrap_err();
    assert!(error.to_string().contains("no new part is lost"), "{error}");
    let read = |key: &str| fs::read_to_string(server.root.path().join(key)).unwrap();
    let moves = read("bucket/out/_UNFINISHED");
    assert_eq!(read(moves.trim_start_matches("s3://").split('\t').next().unwrap()), "new\n");
    assert_eq!(read("bucket/out/part-000007.txt"), "old");
}
