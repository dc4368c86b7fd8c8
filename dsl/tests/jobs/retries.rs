//! A failed attempt's rows and counts reach nothing.

use std::collections::HashSet;
use std::sync::Mutex;

use proptest::prelude::*;
use sortless::{Context, Counter, Out, Source, UserError};

use crate::settings::{any_settings, seeded, sorted};

/// Fails the first time that it is given each number.
#[derive(Default)]
struct Once(Mutex<HashSet<u64>>);

impl Once {
    fn fail(&self, n: u64) -> Result<(), &'static str> {
        if self.0.lock().unwrap().insert(n) { Err("flaky") } else { Ok(()) }
    }
}

struct Flaky(Once, Counter);

impl Source for Flaky {
    type Row = u64;

    fn splits(&self) -> Result<usize, UserError> {
        Ok(3)
    }

    fn read<'a>(&'a self, split: usize, out: &mut Out<'a, '_, u64>) -> Result<(), UserError> {
        out.extend((0..600).map(|n| 600 * split as u64 + n));
        self.1.add(600);
        Ok(self.0.fail(split as u64)?)
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_row_comes_and_counts_once(settings in any_settings(), unlucky in 0..1800u64) {
        let cx = settings.retries(1).build()?;
        let (read, spread, once) = (cx.counter("read"), cx.counter("spread"), Once::default());
        let shuffled = cx.source(Flaky(Once::default(), read.clone())).count_by_value();
        let round_robin = shuffled.try_emit(|(n, times), out| {
            out.push((n % 7, (n, times)));
            spread.add(1);
            Ok(if n == unlucky { once.fail(n) } else { Ok(()) }?)
        });
        let rows = round_robin.group_by_key().emit(|_, rows, out| out.extend(rows)).collect()?;
        prop_assert_eq!(sorted(rows), Vec::from_iter((0..1800).map(|n| (n, 1))));
        prop_assert_eq!((read.get(), spread.get()), (1800, 1800));
    }
}

#[test]
fn the_last_attempt_fails_the_job() {
    for retries in [0, 3] {
        let attempts = Mutex::new(0);
        let job =
            Context::builder().retries(retries).build().unwrap().range(0..1).try_filter(|_| {
                *attempts.lock().unwrap() += 1;
                Err("always")
            });
        assert_eq!(job.count().unwrap_err().to_string(), "always");
        assert_eq!(attempts.into_inner().unwrap(), retries + 1);
    }
}
