//! Advice rules over an action's metrics. They use row and byte counts, never time, so a job gets the
//! same advice on a busy machine. Size thresholds are in blocks, and so scale with `block_bytes`.

use std::fmt;

use bytesize::ByteSize;
use serde::Serialize;
use sortless_core::Config;

use super::text::{grouped, plural};
use super::{Metrics, Stage};
use crate::metrics::Strategy;
use crate::plan::AdviceTarget;

/// Data under this many blocks (32 MiB) is processed too quickly to need advice.
const LARGE_BLOCKS: u64 = 1024;
/// A generous estimate of a thread's working memory in blocks, excluding buffered blocks.
const THREAD_BLOCKS: u64 = 512;

/// A recommended change, and the evidence for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The rule that matched.
    pub rule: Rule,
    /// How much the problem costs.
    pub severity: Severity,
    /// The number of the stage, unless it is about the whole job.
    pub stage: Option<usize>,
    /// The measurements that show the problem.
    pub evidence: String,
    /// What to change.
    pub remedy: String,
}

/// The problems that [`Advice`] can report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// One partition keeps a thread busy long after the others are done.
    Skew,
    /// Rows were spilled again, because their partitions were still too large.
    RepeatedSpilling,
    /// The configured memory budget is far above what the job needs.
    BudgetTooLarge,
    /// The configured memory budget is far below what the job needs, and the machine has enough memory.
    BudgetTooSmall,
    /// Starting tasks takes much of the time.
    TasksTooSmall,
    /// One task has most of a stage's input.
    TasksTooLarge,
    /// An input has to be decoded by one thread at a time.
    UnsplittableInput,
    /// Rows are sorted, and nothing uses their order.
    NeedlessSort,
    /// All the values of each key are buffered to compute one small result.
    GroupCouldReduce,
}

/// How much a problem costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// A small cost, or one that matters only if it grows.
    Low,
    /// A substantial part of a stage.
    Moderate,
    /// Most of a stage.
    Severe,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.stage.map(|stage| format!(", stage {stage}")).unwrap_or_default();
        write!(f, "advice ({}{place}): {} {}", self.severity, self.evidence, self.remedy)
    }
}

impl Rule {
    /// Returns advice if `measure` reaches `bounds[0]`. `bounds` holds the thresholds for low, moderate
    /// and severe.
    fn judge(
        self,
        measure: f64,
        bounds: [f64; 3],
        evidence: String,
        remedy: impl Into<String>,
    ) -> Option<Advice> {
        let reached = bounds
            .iter()
            .zip([Severity::Low, Severity::Moderate, Severity::Severe])
            .filter(|(bound, _)| measure >= **bound);
        Some(Advice {
            rule: self,
            severity: reached.map(|(_, severity)| severity).max()?,
            stage: None,
            evidence,
            remedy: remedy.into(),
        })
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub(super) fn advise(job: &Metrics, config: &Config) -> Vec<Advice> {
    let judge = RuleEvaluator { job, config, large: LARGE_BLOCKS * config.block_bytes as u64 };
    let rules = [
        RuleEvaluator::skew,
        RuleEvaluator::small_tasks,
        RuleEvaluator::large_tasks,
        RuleEvaluator::unsplittable,
        RuleEvaluator::needless_sort,
        RuleEvaluator::group,
    ];
    let of_stages = job.stages.iter().flat_map(|stage| {
        rules
            .iter()
            .filter_map(|rule| Some(Advice { stage: Some(stage.number), ..rule(&judge, stage)? }))
    });
    let mut advice: Vec<_> = of_stages.chain(judge.respilling()).chain(judge.budget()).collect();
    advice.sort_by_key(|advice| std::cmp::Reverse(advice.severity));
    advice
}

struct RuleEvaluator<'j> {
    job: &'j Metrics,
    config: &'j Config,
    large: u64,
}

impl RuleEvaluator<'_> {
    fn planned(&self, stage: &Stage) -> &crate::plan::Stage {
        &self.job.plan.stages[stage.number - 1]
    }

    /// The size of the rows that were shuffled into `stage`.
    fn shuffled_bytes(&self, stage: &Stage) -> u64 {
        stage.inputs.iter().map(|input| self.job.stages[input - 1].counts.bytes_out).sum()
    }

    /// The ratio of `part` to `whole / threads`, or zero if `part` is below the `large` threshold.
    fn shares(&self, part: u64, whole: u64) -> f64 {
        if part < self.large { 0.0 } else { ratio(part, whole) * self.job.threads as f64 }
    }

    fn skew(&self, stage: &Stage) -> Option<Advice> {
        // A hash join already distributes its hot keys across threads.
        let is_join = *self.planned(stage).advice_targets.first()? == Some(AdviceTarget::Join)
            && stage.strategy != Some(Strategy::Sorted);
        let (largest, total) = (
            *stage.partition_bytes.iter().max().filter(|_| !is_join)?,
            stage.partition_bytes.iter().sum(),
        );
        let (count, [size, whole]) = (stage.partition_bytes.len(), [largest, total].map(ByteSize));
        Rule::Skew.judge(
            self.shares(largest, total),
            [1.25, 1.5, 3.0],
            format!("One of the {count} partitions of {} has {size} of their {whole}, and one thread must finish it.", stage.operators[0]),
            "Look for a key that stands for a missing value, and filter it out; or add a second part to the key, and merge the parts' results.",
        )
    }

    fn small_tasks(&self, stage: &Stage) -> Option<Advice> {
        let mean = stage.input_bytes().max(self.shuffled_bytes(stage)) / stage.tasks.max(1);
        let remedy = match (stage.inputs.is_empty(), stage.counts.file_bytes) {
            (true, 0) => "Raise `split_bytes`, or give the source fewer splits.",
            (true, _) => "Join the small files into fewer, or raise `split_bytes`.",
            (false, _) => "Lower `partitions`, or leave it unset.",
        };
        Rule::TasksTooSmall.judge(
            if mean < self.config.block_bytes as u64 / 4 { stage.tasks as f64 } else { 0.0 },
            [2e3, 2e4, 2e5].map(|bound| bound * (self.job.threads as f64 / 16.0).max(1.0)),
            format!("Its {} take in {} each.", plural(stage.tasks, "task"), ByteSize(mean)),
            remedy,
        )
    }

    fn large_tasks(&self, stage: &Stage) -> Option<Advice> {
        let [size, whole] = [stage.largest_task_bytes, stage.input_bytes()].map(ByteSize);
        Rule::TasksTooLarge.judge(
            if stage.inputs.is_empty() { self.shares(size.0, whole.0) } else { 0.0 },
            [1.25, 1.5, 3.0],
            format!(
                "One task takes in {size} of the stage's {whole}, which leaves other threads idle."
            ),
            "Lower `split_bytes`, or give the source more splits, row groups or files.",
        )
    }

    fn unsplittable(&self, stage: &Stage) -> Option<Advice> {
        let bytes = stage.counts.unsplit_bytes;
        Rule::UnsplittableInput.judge(
            self.shares(bytes, stage.input_bytes()),
            [1.25, 3.0, 8.0],
            format!(
                "{} of {} came from a stream, which one thread at a time can decode.",
                ByteSize(bytes),
                stage.operators[0]
            ),
            format!(
                "Keep it as a plain UTF-8 file, or as at least {} compressed ones.",
                self.job.threads
            ),
        )
    }

    fn needless_sort(&self, stage: &Stage) -> Option<Advice> {
        let remedy = match stage.strategy {
            Some(Strategy::Sorted) => "Leave `shuffle` at `Auto`.",
            _ if self.planned(stage).has_unused_sort => {
                "Remove it. To order each key's values, use `order_by` on the groups."
            }
            _ => return None,
        };
        Rule::NeedlessSort.judge(
            ratio(self.shuffled_bytes(stage), self.large),
            [0.0, 1.0, 32.0],
            format!(
                "{} sorts {}, and nothing uses their order.",
                stage.operators[0],
                plural(stage.shuffled_rows, "row")
            ),
            remedy,
        )
    }

    fn group(&self, stage: &Stage) -> Option<Advice> {
        let (held, keys) = (self.shuffled_bytes(stage), stage.counts.rows_in);
        let &[first, second] = self.planned(stage).advice_targets.first_chunk()?;
        let is_group = first == Some(AdviceTarget::UnorderedGroup);
        let is_summary = second == Some(AdviceTarget::Map)
            && stage.shuffled_rows >= 16 * keys
            && held >= 16 * stage.counts.bytes_out;
        Rule::GroupCouldReduce.judge(
            if is_group && is_summary { ratio(held, self.large) } else { 0.0 },
            [1.0, 8.0, 64.0],
            format!("{} holds {} rows ({}) to give one small value for each of {}.", stage.operators[0], grouped(stage.shuffled_rows), ByteSize(held), plural(keys, "key")),
            "If that value can be built a row at a time, use `sum_by_key`, `reduce_by_key` or `fold_by_key`, which combine before the shuffle.",
        )
    }

    fn respilling(&self) -> Option<Advice> {
        let total = |count: fn(&Stage) -> u64| self.job.stages.iter().map(count).sum::<u64>();
        let (all, again) = (
            total(|stage| stage.counts.spilled_bytes),
            total(|stage| stage.counts.respilled_bytes),
        );
        let remedy = if self.config.partitions.is_some() {
            "Raise `partitions`, or leave it unset."
        } else {
            "Raise `memory_bytes`, or lower `threads` so that each has more."
        };
        Rule::RepeatedSpilling.judge(
            if again < self.large { 0.0 } else { ratio(again, all) },
            [0.2, 0.4, 0.6],
            format!("{} of the {} that were spilled were pieces of partitions that were still too large.", ByteSize(again), ByteSize(all)),
            remedy,
        )
    }

    /// Evaluates only an explicitly set budget. The default budget is an upper limit and reserves no memory.
    fn budget(&self) -> Option<Advice> {
        let (job, budget) = (self.job, ByteSize(self.config.memory_bytes? as u64));
        let blocks = job.peak_memory_bytes + job.peak_disk_bytes;
        let of_threads = job.threads as u64
            * (THREAD_BLOCKS * self.config.block_bytes as u64)
                .saturating_add(job.plan.task_bytes as u64);
        let need = ByteSize(2 * blocks + of_threads);
        let evidence = format!(
            "The budget is {budget}, and blocks peaked at {} in memory and on disk.",
            ByteSize(blocks)
        );
        if job.peak_disk_bytes == 0 {
            let measure =
                if job.input_bytes() < self.large { 0.0 } else { ratio(budget.0, need.0) };
            return Rule::BudgetTooLarge.judge(
                measure,
                [8.0, 32.0, f64::INFINITY],
                evidence,
                format!("A `memory_bytes` of {need} would do for this action."),
            );
        }
        let default =
            Config { memory_bytes: None, ..self.config.clone() }.budget().ok()?.total_bytes()
                as u64;
        let measure = if need.0 <= default { ratio(need.0, budget.0) } else { 0.0 };
        Rule::BudgetTooSmall.judge(measure, [8.0, 32.0, f64::INFINITY], evidence, format!("This machine has room for a `memory_bytes` of {need}, with which nothing would spill."))
    }
}
