//! The example jobs, run as a user would run them.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

struct TestDirectory(TempDir);

impl TestDirectory {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, content)| fs::write(directory.path().join(name), content).unwrap());
        Self(directory)
    }

    /// The exit code, standard output and standard error.
    fn run(&self, line: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sortless-examples"));
        let output = command.args(line.split(' ')).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    /// Standard output, which must be the same under both shuffles.
    fn rows(&self, line: &str) -> String {
        let [auto, sort] = ["auto --threads 3", "sort"]
            .map(|shuffle| self.run(&format!("{line} --shuffle {shuffle}")));
        assert_eq!((auto.0, sort.0, &auto.1), (0, 0, &sort.1), "{}", auto.2);
        auto.1
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn text_jobs() {
    let directory =
        TestDirectory::with(&[("a", b"to be\tor not\nto be\n"), ("b", b"that is\nto be")]);
    assert_eq!(directory.rows("wordcount --top 3 a b"), "be\t3\nto\t3\nis\t1\n");
    assert_eq!(directory.rows("grep be --limit 2 b a"), "to be\nto be\tor not\n");
    assert_eq!(directory.rows("sort a b --output sorted"), "");
    assert_eq!(directory.read("sorted"), "that is\nto be\nto be\nto be\tor not\n");
    assert_eq!(directory.rows("dedup b b --output unique"), "");
    assert!(["that is\nto be\n", "to be\nthat is\n"].contains(&directory.read("unique").as_str()));
}

#[test]
fn pairs_jobs() {
    let bytes = |numbers: &[u64]| numbers.iter().flat_map(|n| n.to_le_bytes()).collect::<Vec<_>>();
    let directory = TestDirectory::with(&[
        ("a", &bytes(&[7, 10, 2, 25, 7, 20])),
        ("b", &bytes(&[7, 1, 9, 1])),
        ("cut", &[0; 20]),
    ]);
    assert_eq!(directory.rows("pairs sum a"), "2\t30\n");
    assert_eq!(directory.rows("pairs join a b"), "2\t32\n");
    assert_eq!(directory.rows("pairs top a"), "3\t55\n");
    assert_eq!(directory.rows("pairs sort a"), "3\t2\t7\t7\n");
    assert_eq!(
        directory
            .run("pairs sum a --repeat 3")
            .2
            .lines()
            .filter(|line| line.starts_with("seconds "))
            .count(),
        3
    );
    assert_eq!(directory.run("pairs sum cut").2, "error: cut ends 4 bytes into a 16-byte record\n");
}

#[test]
fn a_failure_prints_its_cause_and_exits_with_one() {
    let (code, rows, log) = TestDirectory::with(&[]).run("wordcount missing.txt --explain");
    assert_eq!((code, rows.as_str()), (1, ""));
    assert!(log.starts_with("stage 1: lines(missing.txt) -> emit\n"), "{log}");
    assert!(log.contains("error: cannot read missing.txt: No such file"), "{log}");
}

#[test]
fn top_per_key() {
    let bytes: Vec<u8> =
        [7u64, 1, 7, 9, 7, 5, 7, 6, 2, 30].iter().flat_map(|n| n.to_le_bytes()).collect();
    assert_eq!(TestDirectory::with(&[("a", &bytes)]).rows("pairs top-per-key a"), "4\t50\n");
}

#[test]
fn components_reach_a_fixed_point() {
    let directory = TestDirectory::with(&[("a", b"5 4\n3 4 2\n\n7\n9 8\n1 2\n")]);
    assert_eq!(directory.rows("components a"), "1\t1\n2\t1\n3\t1\n4\t1\n5\t1\n7\t7\n8\t8\n9\t8\n");
}

#[test]
fn a_long_pause_ends_a_visit() {
    let log = "time,user,page\n2025-01-01T11:00:00Z,a,/c\n2025-01-01T10:20:00Z,a,/b\n2025-01-01T10:30:00Z,b,/a\n2025-01-01T10:00:00Z,a,/a\n";
    let expected = "a\t2025-01-01T10:00:00Z\t1200\t2\t/a\t/b\na\t2025-01-01T11:00:00Z\t0\t1\t/c\t/c\nb\t2025-01-01T10:30:00Z\t0\t1\t/a\t/a\n";
    assert_eq!(TestDirectory::with(&[("log", log.as_bytes())]).rows("visits log"), expected);
}

/// Holds rows to those `expected`, with numbers within a relative `tolerance`.
fn assert_close(rows: &str, expected: &str, tolerance: f64) {
    let cells = |text: &'_ str| {
        text.trim().split(['\t', '|', '\n', ' ']).map(str::to_owned).collect::<Vec<_>>()
    };
    let is_close = |(a, b): (&String, &String)| {
        a == b
            || a.parse::<f64>()
                .ok()
                .zip(b.parse::<f64>().ok())
                .is_some_and(|(a, b)| (a / b - 1.0).abs() < tolerance)
    };
    let (ours, theirs) = (cells(rows), cells(expected));
    assert!(
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close),
        "{rows}\nis not\n{expected}"
    );
}

#[test]
fn pagerank_spreads_the_rank_of_a_page_with_no_links() {
    let (_, rows, _) = TestDirectory::with(&[("a", b"1 2\n")]).run("pagerank --iterations 40 a");
    assert_close(&rows, &format!("2 {}\n1 {}", 37.0 / 57.0, 20.0 / 57.0), 1e-9);
}

/// A public test file, or `None` if their directory is absent and the test is to be skipped.
fn read_test_data(name: &str) -> Option<String> {
    let directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    if !directory.exists() {
        let is_required = std::env::var_os("SORTLESS_REQUIRE_TEST_DATA").is_some();
        assert!(!is_required, "SORTLESS_REQUIRE_TEST_DATA is set, but {directory:?} is absent");
        eprintln!("skipped: {directory:?} is absent");
        return None;
    }
    Some(fs::read_to_string(directory.join(name)).unwrap())
}

#[test]
fn pagerank_gives_the_graphalytics_results() {
    let graphs = [
        ("example-directed", "PR", 2),
        ("example-undirected", "PR", 2),
        ("dir", "output", 14),
        ("undir", "output", 26),
    ];
    for (graph, answer, iterations) in graphs {
        let read = |kind| read_test_data(&format!("graphalytics/{graph}-{kind}"));
        let Some((input, expected)) = read("input").zip(read(answer)) else { return };
        let (_, rows, _) = TestDirectory::with(&[("a", input.as_bytes())])
            .run(&format!("pagerank --iterations {iterations} a"));
        let mut rows: Vec<_> = rows.lines().collect();
        rows.sort_by_key(|row| row.split('\t').next().unwrap().parse::<u64>().unwrap());
        assert_close(&rows.join("\n"), &expected, 1e-4);
    }
}

#[test]
fn tpch_gives_the_published_answers() {
    for query in [1, 3, 4, 5, 18] {
        let Some(answer) = read_test_data(&format!("tpch-answers/sf0.01/q{query:02}.csv")) else {
            return;
        };
        let (_, rows, _) = TestDirectory::with(&[]).run(&format!("tpch {query}"));
        assert_close(&rows, answer.split_once('\n').unwrap().1, 1e-9);
    }
}

/// Its one published answer is at scale 1.
#[test]
fn tpch_13_counts_customers_with_no_ordinary_order() {
    let orders = b"o_custkey,o_comment\n1,a\n1,requests special\n2,special new requests\n";
    let directory =
        TestDirectory::with(&[("customer.csv", b"c_custkey\n1\n2\n3\n"), ("orders.csv", orders)]);
    assert_eq!(directory.rows("tpch 13 ."), "0\t2\n2\t1\n");
}

#[test]
fn metrics_a_report_and_a_history_are_written() {
    let directory = TestDirectory::with(&[("a", b"to be or not to be")]);
    let (code, rows, log) =
        directory.run("wordcount a --top 1 --metrics m --report r --tune t --explain");
    assert_eq!((code, rows.as_str()), (0, "be\t2\n"));
    assert!(
        log.starts_with("tuner: trying") && log.contains("count_by_value took 6 rows"),
        "{log}"
    );
    let metrics: serde_json::Value = serde_json::from_str(&directory.read("m")).unwrap();
    assert_eq!(metrics[0]["stages"][0]["file_bytes"], 18);
    assert!(
        directory.read("r").contains("<svg")
            && directory.read("t/history.json").contains("seconds")
    );

    assert_eq!(directory.run("wordcount missing --report r").0, 1);
    assert!(directory.read("r").contains("cannot read missing"));
}

/// The tasks that succeeded, according to the event logs that Spark wrote to `directory`.
fn count_spark_tasks(directory: &std::path::Path) -> usize {
    let logs =
        fs::read_dir(directory).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    logs.map(|log| String::from_utf8_lossy(&log).matches(r#""Reason":"Success""#).count()).sum()
}

#[test]
#[ignore = "needs Spark"]
fn jobs_on_spark_equal_their_local_runs() {
    let number = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
    let links: String = (0..40_000).map(|n| format!("{} {}\n", number(n), number(n * n))).collect();
    let directory = TestDirectory::with(&[("it's-$HOME-é", links.as_bytes())]);
    let master = std::env::var("SORTLESS_TEST_MASTER").unwrap_or("local-cluster[2,1,1024]".into());
    let jobs = [
        "wordcount --top 50 F",
        "sort F --output -",
        "tpch 5",
        "tpch 13",
        "pagerank --iterations 3 --top 50 F",
    ];
    for job in jobs.map(|job| job.replace('F', "it's-$HOME-é")) {
        let (local_code, local, local_log) = directory.run(&job);
        assert_eq!(local_code, 0, "{job}: {local_log}");
        let event_directory = tempfile::tempdir().unwrap();
        let spark_options = format!(
            "--spark {master} --conf spark.ui.enabled=false --conf spark.eventLog.enabled=true \
             --conf spark.eventLog.compress=false --conf spark.eventLog.rolling.enabled=false \
             --conf spark.eventLog.dir={}",
            event_directory.path().display()
        );
        let (code, remote, log) = directory.run(&format!("{job} {spark_options}"));
        assert!(count_spark_tasks(event_directory.path()) > 0, "{job} ran no task on Spark: {log}");
        let [local, remote] =
            [&local, &remote].map(|rows| Vec::from_iter(rows.split(['\t', '\n'])));
        assert_eq!((code, local.len() > 5, remote.len()), (0, true, local.len()), "{job}: {log}");
        let is_close = |a: &str, b: &str| {
            Some((a.parse::<f64>().ok()? / b.parse::<f64>().ok()? - 1.0).abs() < 1e-12)
        };
        local
            .iter()
            .zip(remote)
            .for_each(|(&a, b)| assert!(a == b || is_close(a, b) == Some(true), "{job}: {a}, {b}"));
    }
}
