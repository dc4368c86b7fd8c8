//! Random pipelines equal their models, under any settings.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use sortless::{Context, ContextBuilder, Metrics};

use crate::pipeline::{Both, Mixed, Pipeline, RETRIES, Stands, build, pipelines};
use crate::settings::{any_settings, seeded, sorted};

fn check<K: Stands>(cx: &Context, pipeline: &Pipeline, limit: usize) -> Result<(), TestCaseError> {
    let fresh = || build::<K>(cx, pipeline).data.map(|(key, value)| (K::id(key), value));
    let Both { rows, ordered, data } = build::<K>(cx, pipeline);
    drop(data);
    let settled = |rows| if ordered { rows } else { sorted(rows) };
    let rows = settled(rows);

    prop_assert_eq!(&settled(fresh().collect()?), &rows);
    match limit % 3 {
        0 => {
            let mut seen = Vec::new();
            fresh().for_each(|row| seen.push(row))?;
            prop_assert_eq!(settled(seen), rows);
        }
        1 => prop_assert_eq!(
            settled(fresh().fold(
                Vec::new,
                |all, row| all.push(row),
                |all, more| all.extend(more)
            )?),
            rows
        ),
        _ => {
            let some = settled(fresh().limit(limit).collect()?);
            prop_assert_eq!(some.len(), limit.min(rows.len()));
            let mut rest = rows.iter();
            let is_among = |row| {
                if ordered { rest.next() == Some(row) } else { rest.any(|other| other == row) }
            };
            prop_assert!(some.iter().all(is_among));
        }
    }
    prop_assert_eq!((cx.held_memory_bytes(), cx.held_disk_bytes()), (0, 0));
    Ok(())
}

#[test]
fn the_pipelines_reach_every_strategy_and_are_retried() {
    static RETRY_COUNT: AtomicU64 = AtomicU64::new(0);
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let cases = (any_settings(), pipelines(2));
    let run = |(settings, pipeline): (ContextBuilder, Pipeline)| {
        let seen = Arc::clone(&seen);
        let note = move |metrics: &Metrics| {
            RETRY_COUNT.fetch_add(metrics.stages.iter().map(|it| it.counts.retries).sum(), Relaxed);
            seen.lock()
                .unwrap()
                .extend(metrics.stages.iter().filter_map(|stage| Some(stage.strategy?.to_string())))
        };
        check::<i64>(&settings.retries(RETRIES).on_metrics(note).build()?, &pipeline, 0)
    };
    TestRunner::new(seeded(600)).run(&cases, run).unwrap();
    // Three that have no side, and three more with either.
    assert_eq!(seen.lock().unwrap().len(), 9, "{seen:?}");
    assert!(RETRY_COUNT.load(Relaxed) > 100, "{RETRY_COUNT:?} retries");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn integer_keys(settings in any_settings(), pipeline in pipelines(2), limit in 0..90usize) {
        check::<i64>(&settings.retries(RETRIES).build()?, &pipeline, limit)?;
    }

    #[test]
    fn string_keys(settings in any_settings(), pipeline in pipelines(2), limit in 0..90usize) {
        check::<String>(&settings.retries(RETRIES).build()?, &pipeline, limit)?;
    }

    #[test]
    fn derived_keys_with_floats(settings in any_settings(), pipeline in pipelines(2), limit in 0..90usize) {
        check::<Mixed>(&settings.retries(RETRIES).build()?, &pipeline, limit)?;
    }
}
