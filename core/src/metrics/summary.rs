//! Transfers the metrics of a cluster task to the driver's log.

use super::log::Runner;
use super::{Counts, Log, Phase, Phases, StageLog, Task};

/// One tuple for each stage that ran: the stage number, counts, seconds per phase, peak memory and disk
/// bytes, and combiner input and output rows.
pub type Summary = Vec<(usize, Vec<u64>, [f64; Phase::ALL.len()], [u64; 2], (u64, u64))>;

impl Log {
    /// Drains the log into a `Summary`, which can be encoded as a row.
    pub fn summarize(&self) -> Summary {
        let (stages, tasks) = self.take();
        let disk_bytes = tasks.iter().map(|task| task.disk_bytes).max().unwrap_or(0);
        let is_used = |stage: &StageLog| {
            stage.counts != Counts::default() || stage.phases != Phases::default()
        };
        let summarize = |(number, stage): (usize, StageLog)| {
            (
                number,
                stage.counts.to_list(),
                stage.phases.0,
                [stage.peak_memory_bytes, disk_bytes],
                stage.combiner_rows,
            )
        };
        (1..).zip(stages).filter(|(_, stage)| is_used(stage)).map(summarize).collect()
    }

    /// Adds the `summary` of a task of `stage` that ran on `process` and ended `end` seconds into the job.
    pub fn absorb(&self, summary: &Summary, stage: usize, process: u64, end: f64) {
        let mut start = end - summary.iter().flat_map(|part| part.2).sum::<f64>();
        let mut state = self.state.lock();
        for (number, counts, phases, [memory_bytes, disk_bytes], (taken, sent)) in
            summary.iter().cloned()
        {
            let (counts, phases, tasks) =
                (Counts::from_list(&counts), Phases(phases), u64::from(number == stage));
            let (began, rows) = (start.max(0.0), &mut state.stages[number - 1].combiner_rows);
            *rows = (rows.0 + taken, rows.1 + sent);
            start += phases.total();
            let (start, end) = (began, start.max(began));
            let task = Task {
                stage: number,
                thread: 0,
                tasks,
                start,
                end,
                counts,
                phases,
                memory_bytes,
                disk_bytes,
            };
            state.add(task, Runner::Process(process));
        }
    }
}
