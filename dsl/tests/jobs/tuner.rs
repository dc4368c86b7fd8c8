//! The tuner, through its file. The search itself is tested beside its code.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use sortless::{Context, ContextBuilder, Result, Tuner};
use tempfile::tempdir;

fn generous() -> ContextBuilder {
    Context::builder().threads(2).memory_bytes(1 << 30)
}

/// What `job` gave, and what the tuner said.
fn run<R>(
    directory: &Path,
    builder: ContextBuilder,
    job: impl FnOnce(&Context) -> Result<R>,
) -> (Result<R>, String) {
    let notes = Arc::new(Mutex::new(String::new()));
    let said = Arc::clone(&notes);
    let outcome =
        Tuner::new(directory).on_note(move |note| *said.lock().unwrap() += note).run(builder, job);
    (outcome, notes.lock().unwrap().clone())
}

fn trials(directory: &Path) -> Vec<serde_json::Value> {
    let file: serde_json::Value =
        serde_json::from_slice(&fs::read(directory.join("history.json")).unwrap()).unwrap();
    file["history"]["trials"].as_array().unwrap().clone()
}

#[test]
fn every_run_keeps_the_limits_and_the_result_and_the_search_stops() {
    let (directory, long) = (tempdir().unwrap(), "a".repeat(5 << 20));
    let mut budgets = Vec::new();
    // The long row and the declared memory would each be refused under the least budget.
    let mut job = |cx: &Context| {
        budgets.push(cx.memory_bytes());
        let lengths = cx
            .items([long.clone()])
            .distinct()
            .map(|row| row.len() as u64)
            .task_memory_bytes(14 << 20);
        cx.range(0..5000).chain(lengths).distinct().sum()
    };
    let notes = Vec::from_iter((0..31).map(|_| {
        let (sum, note) = run(directory.path(), generous(), &mut job);
        assert_eq!(sum.unwrap(), 12_497_500 + (5 << 20));
        note
    }));
    assert!(
        notes[0].starts_with("trying memory 1.0 GiB, threads 2")
            && notes[30].starts_with("settled on"),
        "{notes:?}"
    );
    assert!(
        budgets.iter().all(|bytes| (32 << 20..=1 << 30).contains(bytes)) && budgets[1] < 1 << 27
    );
}

#[test]
fn a_job_that_samples_or_cannot_spill_keeps_what_it_needs() {
    let (samples, no_disk) = (tempdir().unwrap(), tempdir().unwrap());
    let sample = || {
        run(samples.path(), generous(), |cx| cx.range(0..500_000).sample(0.1, 7).sum()).0.unwrap()
    };
    let budget = || {
        run(no_disk.path(), generous().temp_dirs(["no/such"]), |cx| {
            cx.range(0..9).count().map(|_| cx.memory_bytes())
        })
        .0
        .unwrap()
    };
    let first = sample();
    assert!((0..6).all(|_| sample() == first && budget() == 1 << 30));
}

#[test]
fn runs_at_once_are_all_recorded_and_a_crash_loses_only_its_own() {
    let directory = tempdir().unwrap();
    let count = |cx: &Context| cx.range(0..9).count();
    run(directory.path(), generous(), count).0.unwrap();
    assert!(
        std::panic::catch_unwind(|| run::<()>(directory.path(), generous(), |_| panic!())).is_err()
    );
    fs::write(directory.path().join(".history.json"), "{\"torn").unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| run(directory.path(), generous(), count).0.unwrap()))
    });
    let ended = trials(directory.path())
        .iter()
        .map(|trial| !trial["outcome"].is_null())
        .collect::<Vec<_>>();
    assert_eq!(ended, [[true, false].as_slice(), &[true; 8]].concat());
}

#[test]
fn a_history_that_cannot_be_read_is_left_and_the_job_still_runs() {
    for (content, cause) in [("{\"version\": 99, \"history\": []}", "version 99"), ("{", "EOF")] {
        let directory = tempdir().unwrap();
        let path = crate::files::file(&directory, "history.json", content);
        let (budget, note) = run(directory.path(), generous(), |cx| Ok(cx.memory_bytes()));
        assert!(note.starts_with("this run is not tuned") && note.contains(cause), "{note}");
        assert_eq!(
            (budget.unwrap(), fs::read_to_string(path).unwrap().as_str()),
            (1 << 30, content)
        );
    }
}

#[test]
fn a_history_of_version_1_opens() {
    let directory = tempdir().unwrap();
    crate::files::file(&directory, "history.json", include_bytes!("../samples/history-1.json"));
    let mut before = trials(directory.path());
    // The tuner has no use for this field, and does not write it back.
    before.iter_mut().for_each(|it| _ = it["outcome"].as_object_mut().unwrap().remove("samples"));
    run(directory.path(), generous(), |cx| cx.range(0..9).count()).0.unwrap();
    assert_eq!(trials(directory.path()).split_last().unwrap().1, before);
}
