//! Jobs on a real Spark. These need `spark-submit`, a JDK and `rclone`, and so run only with `--ignored`.
//!
//! Executors run this program again, assertions and all. So it keeps the rules that users must keep, and a
//! test that breaks them runs in a process of its own.

mod ambient_inputs;
mod faults;
mod files;
mod jobs;
#[path = "../jobs/pipeline.rs"]
mod pipeline;
mod processes;
#[path = "../s3/server.rs"]
mod server;
#[allow(dead_code)]
#[path = "../jobs/settings.rs"]
mod settings;

use std::path::PathBuf;

use sortless::{Context, Spark};

/// Two executors, which fetch from each other as if they were on two machines.
fn cluster() -> Spark {
    Spark::new(std::env::var("SORTLESS_TEST_MASTER").unwrap_or("local-cluster[2,1,1024]".into()))
        .set("spark.ui.enabled", "false")
        .set("spark.log.level", "OFF")
        .set("spark.task.maxFailures", "2")
        .set("spark.shuffle.readHostLocalDisk", "false")
}

/// A directory that the driver makes and removes.
fn scratch(cx: &Context) -> (PathBuf, Option<tempfile::TempDir>) {
    let mut directory = None;
    let path = cx.once(|| Ok(directory.insert(tempfile::tempdir()?).path().display().to_string()));
    (path.unwrap().into(), directory)
}

#[track_caller]
fn fails_with<T>(outcome: sortless::Result<T>, text: &str) {
    let error = outcome.err().expect("it fails").to_string();
    assert!(error.contains(text), "{error}");
}

macro_rules! tests {
    ($($test:path,)*) => { [$((stringify!($test), $test as fn(&Context))),*] };
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, scene] = &arguments[..]
        && flag == "--scene"
    {
        return processes::play(scene);
    }
    let tests = tests![
        jobs::pipelines_equal_their_models,
        jobs::a_loop_decides_on_the_driver,
        jobs::limits_stop_early_and_forgive_later_rows,
        jobs::samples_and_sums_equal_local_runs,
        jobs::much_reaches_the_driver_in_order,
        jobs::sources_and_sinks_of_the_users_own,
        jobs::metrics_count_every_task,
        files::every_format_reads_back_from_every_file_system,
        files::rows_with_newlines_cross_pieces,
        files::a_failed_job_commits_nothing,
        faults::errors_and_panics_reach_the_driver,
        faults::what_cannot_run_is_refused,
        faults::another_captured_value_is_caught,
        faults::another_file_is_caught,
        faults::a_cancel_stops_the_tasks,
        faults::a_retried_task_is_committed_and_counted_once,
        faults::a_killed_executors_maps_are_recomputed,
        faults::a_map_that_changes_when_recomputed_is_caught,
        ambient_inputs::every_kind_of_closure_has_the_drivers_clock,
        ambient_inputs::generators_follow_the_drivers_after_diverging,
        ambient_inputs::inputs_before_the_context_are_replayed_or_refused,
        processes::another_plan_is_caught,
        processes::what_is_missing_is_named,
        processes::nothing_outlives_the_driver,
    ];
    let has_flag = |flags: &[&str]| arguments.iter().any(|argument| flags.contains(&&**argument));
    let filters: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let is_selected =
        |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(*filter));
    let selected: Vec<_> = tests.into_iter().filter(|(name, _)| is_selected(name)).collect();
    if !has_flag(&["--ignored", "--include-ignored"]) {
        selected.iter().for_each(|(name, _)| println!("test {name} ... ignored, needs Spark"));
        return;
    }
    assert!(!selected.is_empty(), "no test matches {filters:?}");
    let cx = Context::builder().spark(cluster()).build().unwrap();
    for (name, test) in selected {
        let start = std::time::Instant::now();
        test(&cx);
        println!("test {name} ... ok ({:.1?})", start.elapsed());
    }
}
