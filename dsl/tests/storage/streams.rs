//! Standard input and pipes: no row is lost, and an idle writer does not block a job that is done.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sortless::{Cancel, Context, Record};

use crate::child_process::{
    create_child_command, get_child_directory, run_with_timeout, wait_until,
};
use crate::contract::{Store, assert_fails};

fn create_fifo(store: &Store, name: &str) -> PathBuf {
    let path = store.directory.join(name);
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

/// A FIFO that holds `bytes`, and its writer, which stays open.
fn create_idle_fifo(store: &Store, name: &str, bytes: &[u8]) -> (PathBuf, File) {
    let path = create_fifo(store, name);
    let mut writer = File::options().read(true).write(true).open(&path).unwrap();
    writer.write_all(bytes).unwrap();
    (path, writer)
}

#[test]
fn standard_input_gives_its_first_row_while_open_and_is_not_read_twice() {
    if get_child_directory().is_some() {
        let cx = Context::new().unwrap();
        let mut header = String::new();
        std::io::stdin().read_line(&mut header).unwrap();
        assert_eq!(cx.lines("-").limit(1).collect().unwrap(), ["1"]);
        for path in ["-", "/dev/stdin"] {
            assert_fails(cx.lines(path).count(), "this process has already read");
        }
        return;
    }
    let mut command = create_child_command(&[], ".".as_ref());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut writer = child.stdin.take().unwrap();
    writer.write_all(b"header\n1\n").unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_limit_returns_while_the_writer_is_idle() {
    #[derive(Record)]
    struct Note {
        text: String,
    }
    for threads in [1, 4] {
        run_with_timeout(move || {
            let store = Store::local();
            let cx = Context::builder().threads(threads).build().unwrap();
            let (path, _writer) = create_idle_fifo(&store, "lines", b"a\nskip\nb\npartial");
            let lines = cx.lines(path).filter(|line| line != "skip");
            assert_eq!(lines.limit(2).collect().unwrap(), ["a", "b"]);

            let (path, _writer) =
                create_idle_fifo(&store, "csv", b"id,text\n1,\"a\nb\"\n2,\"open\n");
            let notes = cx.csv::<Note>(path).map(|note| note.text.to_owned());
            assert_eq!(notes.limit(1).collect().unwrap(), ["a\nb"]);

            let (path, _writer) = create_idle_fifo(&store, "json", b"{\"text\":\"a\"}\n");
            assert_eq!(cx.json_lines::<Note>(path).limit(1).count().unwrap(), 1);

            store.cx.range(0..2).save(store.get_path("saved")).unwrap();
            let saved = fs::read(store.directory.join("saved")).unwrap();
            let (path, _writer) = create_idle_fifo(&store, "records", &saved);
            assert_eq!(cx.load::<u64>(path).limit(1).collect().unwrap(), [0]);

            store.put("file.gz", &["a"]);
            let compressed = fs::read(store.directory.join("file.gz")).unwrap();
            let (path, _writer) = create_idle_fifo(&store, "gzip", &compressed);
            assert_eq!(cx.lines(path).limit(1).collect().unwrap(), ["a"]);
        });
    }
}

#[test]
fn a_cancel_ends_the_wait_for_an_idle_writer() {
    run_with_timeout(|| {
        let (store, cancel) = (Store::local(), Cancel::new());
        let (path, _writer) = create_idle_fifo(&store, "pipe", b"a\n");
        let (sender, receiver) = std::sync::mpsc::channel();
        let lines =
            store.cx.lines(path).filter(move |_| sender.send(()).is_ok()).cancel_on(&cancel);
        let job = std::thread::spawn(|| lines.count());
        receiver.recv().unwrap();
        cancel.cancel();
        assert_fails(job.join().unwrap(), "the job was cancelled");
    });
}

#[test]
fn a_named_pipe_is_read_again_only_after_a_complete_read() {
    run_with_timeout(|| {
        let store = Store::local();
        let path = create_fifo(&store, "pipe");
        let spawn_writer = || {
            let path = path.clone();
            std::thread::spawn(move || fs::write(path, "b\na\n").unwrap())
        };
        for _ in 0..2 {
            spawn_writer();
            let sorted = store.cx.lines(&path).order_by_ref(|&line| line.into());
            assert_eq!(sorted.limit(1).collect().unwrap(), ["a"]);
        }
        spawn_writer();
        assert_eq!(store.cx.lines(&path).limit(1).collect().unwrap(), ["b"]);
        assert_fails(store.cx.lines(&path).count(), "this process has already read");
    });
}

#[test]
fn rows_that_arrive_in_fragments_are_whole() {
    let store = Store::local();
    let path = create_fifo(&store, "pipe");
    let text = "name,size\r\n\"a\r\nb\",1\r\né,2\r\nlast,3";
    #[derive(Record)]
    struct Item {
        name: String,
        size: u8,
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = File::create(&path).unwrap();
            for byte in text.bytes() {
                writer.write_all(&[byte]).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        let items = store.cx.csv::<Item>(&path).map(|item| format!("{}={}", item.name, item.size));
        assert_eq!(items.limit(9).collect().unwrap(), ["a\r\nb=1", "é=2", "last=3"]);
    });
}
