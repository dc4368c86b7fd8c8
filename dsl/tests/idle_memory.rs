//! An idle context returns its memory. This is a program of its own, as it measures the process.
#![cfg(target_os = "linux")]

use std::time::{Duration, Instant};

use sortless::{Context, Result};

fn get_anonymous_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() >> 10
}

#[test]
fn an_idle_context_releases_free_blocks_and_keeps_cached_rows() -> Result<()> {
    let cx = Context::builder().threads(2).memory_bytes(2 << 30).build()?;
    let cached = cx.range(0..100_000).map(|n| n * 3);
    let expected_sum = cached.clone().sum()?;
    let baseline_mib = get_anonymous_mib();
    for _round in 0..2 {
        let rows = cx.range(0..20_000).map(|n| (n * 7919 % 20_000, "x".repeat(10_000)));
        assert_eq!(rows.order_by(|(key, _)| key).count()?, 20_000);
        assert!(cx.peak_memory_bytes() > 180 << 20);

        let deadline = Instant::now() + Duration::from_secs(60);
        while get_anonymous_mib() > baseline_mib + 40 {
            assert!(Instant::now() < deadline, "{} MiB are still resident", get_anonymous_mib());
            std::thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(cached.clone().sum()?, expected_sum);
    }
    Ok(())
}
