//! Metrics as text.

use std::fmt;

use bytesize::ByteSize;

use super::{Counts, Metrics, Phase, Stage};

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.write(f, |f, index| {
            self.stages[index].facts().try_for_each(|fact| writeln!(f, "  {fact}"))
        })?;
        writeln!(f, "{}", self.summary())?;
        self.counters
            .iter()
            .try_for_each(|(name, count)| writeln!(f, "counter {name:?}: {count}"))?;
        self.advice.iter().try_for_each(|advice| writeln!(f, "{advice}"))
    }
}

impl Metrics {
    pub(super) fn summary(&self) -> String {
        let [memory, budget, disk] =
            [self.peak_memory_bytes, self.budget_bytes, self.peak_disk_bytes].map(ByteSize);
        let verb = if self.error.is_some() { "failed after" } else { "took" };
        let (action, time, threads) =
            (&self.action, duration(self.seconds), plural(self.threads as u64, "thread"));
        format!(
            "{action} {verb} {time} on {threads}; blocks peaked at {memory} in a budget of {budget}, and {disk} on disk"
        )
    }
}

impl Stage {
    /// The stage's metrics as lines of text.
    pub(super) fn facts(&self) -> impl Iterator<Item = String> {
        let Counts {
            rows_in,
            bytes_in,
            rows_out,
            bytes_out,
            spilled_bytes,
            respilled_bytes,
            retries,
            ..
        } = self.counts;
        let (first, shuffled) = (&self.operators[0], plural(self.shuffled_rows, "row"));
        let (size_in, size_out, tasks) =
            (ByteSize(bytes_in), ByteSize(bytes_out), plural(self.tasks, "task"));
        let phases =
            self.phases.iter().filter(|&(_, seconds)| seconds > self.phases.total() / 100.0);
        let phases: Vec<_> = phases
            .map(|(phase, seconds)| format!("{} {}", name_of(phase), duration(seconds)))
            .collect();
        [
            self.strategy.map(|strategy| format!("{first} took {shuffled} and chose {strategy}")),
            self.combiner_hit_rate
                .map(|rate| format!("its combiners merged {:.0}% of them", 100.0 * rate)),
            self.skew.map(|skew| {
                format!(
                    "{}, the largest {skew:.1} times the mean",
                    plural(self.partition_bytes.len() as u64, "partition")
                )
            }),
            Some(format!(
                "{} in ({size_in}), {} out ({size_out})",
                plural(rows_in, "row"),
                grouped(rows_out)
            )),
            (self.tasks > 0).then(|| format!("{tasks}: {}", phases.join(", "))),
            (spilled_bytes > 0).then(|| {
                format!(
                    "spilled {}, of which {} again",
                    ByteSize(spilled_bytes),
                    ByteSize(respilled_bytes)
                )
            }),
            (retries > 0).then(|| plural(retries, "repeated attempt")),
        ]
        .into_iter()
        .flatten()
    }
}

pub(super) fn name_of(phase: Phase) -> String {
    format!("{phase:?}").to_lowercase()
}

pub(super) fn duration(seconds: f64) -> String {
    format!("{:.1?}", std::time::Duration::from_secs_f64(seconds))
}

/// Formats `number` with commas as thousands separators.
pub(super) fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

pub(super) fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}
