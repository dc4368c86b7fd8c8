//! `label`, `throttle` and `task_memory_bytes` belong to the handle that they are called on.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sortless::{Context, Throttle};

fn create_context() -> Context {
    Context::builder().threads(4).block_bytes(256).memory_bytes(1 << 20).build().unwrap()
}

#[test]
fn a_label_on_a_clone_names_only_the_clone() {
    let original = create_context().range(0..9).map(|n| n).label("first");
    let (inherited, renamed) = (original.clone(), original.clone().label("second"));
    let both = original.clone().chain(renamed.clone());
    let labels = [original, inherited, renamed, both].map(|handle| {
        let plan = handle.explain().unwrap().to_string();
        (plan.contains("\"first\""), plan.contains("\"second\""))
    });
    assert_eq!(labels, [(true, false), (true, false), (false, true), (true, true)]);
}

#[test]
fn caps_on_a_clone_do_not_apply_to_other_handles() {
    let cx = create_context();
    let original = cx.range(0..9).map(|n| n);
    let error = original.clone().task_memory_bytes(1 << 30).count().unwrap_err();
    assert!(error.to_string().contains("leaves room for"), "{error}");
    assert_eq!(original.count().unwrap(), 9);

    let original = cx.range(0..9);
    let error = original.clone().throttle(&Throttle::new(1)).count().unwrap_err();
    assert!(error.to_string().contains("is neither"), "{error}");
    assert_eq!(original.count().unwrap(), 9);
}

#[test]
fn a_throttle_on_a_clone_applies_to_any_job_that_reads_the_clone() {
    let (running, peak, calls) = <(AtomicUsize, AtomicUsize, AtomicUsize)>::default();
    let original = create_context().range(0..200).map(|n| {
        peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(std::time::Duration::from_micros(200));
        running.fetch_sub(1, SeqCst);
        calls.fetch_add(1, SeqCst);
        n
    });
    let throttled = original.clone().throttle(&Throttle::new(1));
    // The job reaches the rows through the handle with no throttle first.
    assert_eq!(original.chain(throttled).count().unwrap(), 400);
    assert_eq!((peak.load(SeqCst), calls.load(SeqCst)), (1, 200));
}

#[test]
fn two_throttles_on_one_computation_are_an_error() {
    let original = create_context().range(0..9).map(|n| n);
    let [first, second] = [1, 2].map(|calls| original.clone().throttle(&Throttle::new(calls)));
    let error = first.chain(second).count().unwrap_err();
    assert!(error.to_string().contains("different throttles"), "{error}");
}
