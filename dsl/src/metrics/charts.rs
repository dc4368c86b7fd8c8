//! The report's charts, as inline SVG.

use std::fmt::{self, Formatter};

use bytesize::ByteSize;
use html_escape::encode_text;

use super::text::{duration, name_of, plural};
use super::{Metrics, Phase, Phases, Stage, Task};

/// The width of a time chart, and the x coordinate of time zero.
const WIDTH: f64 = 1000.0;
const MARGIN: f64 = 70.0;
/// Tasks that are narrower than this are drawn together with their neighbours.
const MIN_TASK_WIDTH: f64 = 3.0;
/// The plan chart's row height, the width of its left margin for arcs, and its maximum label length.
const STAGE_HEIGHT: usize = 28;
const ARCS_WIDTH: usize = 58;
const STAGE_CHARS: usize = 84;
/// The maximum bar count of a partition chart. Beyond it, each bar shows the largest of several partitions.
const MAX_BARS: usize = 200;

/// Draws one stage per row, with an arc from each of its inputs. This layout is legible for any plan shape.
pub(super) fn plan(f: &mut Formatter<'_>, job: &Metrics) -> fmt::Result {
    let middle = |number: usize| number * STAGE_HEIGHT - STAGE_HEIGHT / 2;
    let (height, x) = (job.stages.len() * STAGE_HEIGHT, ARCS_WIDTH + 12);
    writeln!(f, r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="plan">"#)?;
    for stage in &job.stages {
        let y = middle(stage.number);
        for &input in &stage.inputs {
            let (from, bend) = (
                middle(input) + 3,
                ARCS_WIDTH as isize - (10 + 9 * (stage.number - input)).min(70) as isize,
            );
            writeln!(
                f,
                r#"<path class="edge" d="M{ARCS_WIDTH} {from}C{bend} {from} {bend} {0} {ARCS_WIDTH} {0}"/>"#,
                y - 3
            )?;
        }
        let (chain, rows) = (stage.operators.join(" → "), plural(stage.counts.rows_out, "row"));
        let time = if stage.tasks > 0 {
            format!(", {}", duration(stage.phases.total()))
        } else {
            String::new()
        };
        write!(
            f,
            r#"<g><title>{}</title><rect class="box" x="{ARCS_WIDTH}" y="{}" "#,
            encode_text(&chain),
            y - 12
        )?;
        write!(f, r#"width="{}" height="24" rx="5"/>"#, WIDTH as usize - ARCS_WIDTH - 1)?;
        write!(
            f,
            r#"<text x="{x}" y="{}"><tspan class="head">{}.</tspan> {}</text>"#,
            y + 4,
            stage.number,
            encode_text(&shortened(&chain))
        )?;
        writeln!(
            f,
            r#"<text class="end" x="{}" y="{}">{rows} out{time}</text></g>"#,
            WIDTH - 12.0,
            y + 4
        )?;
    }
    writeln!(f, "</svg>")
}

/// Replaces the middle of `line` with an ellipsis if it exceeds `STAGE_CHARS`.
fn shortened(line: &str) -> String {
    match line.chars().collect::<Vec<_>>() {
        all if all.len() <= STAGE_CHARS => line.to_owned(),
        all => all[..STAGE_CHARS / 4]
            .iter()
            .chain(&['…'])
            .chain(&all[all.len() - STAGE_CHARS / 4 * 3..])
            .collect(),
    }
}

fn x_of(job: &Metrics, seconds: f64) -> f64 {
    MARGIN + (WIDTH - MARGIN - 1.0) * seconds / job.seconds.max(f64::MIN_POSITIVE)
}

/// Writes the opening tag of a time chart, and its time axis at y = `height`.
fn open_over_time(f: &mut Formatter<'_>, job: &Metrics, name: &str, height: f64) -> fmt::Result {
    writeln!(
        f,
        r#"<svg class="{name}" viewBox="0 0 {WIDTH} {}" role="img" aria-label="{name}">"#,
        height + 20.0
    )?;
    (1..=5).map(|fifth| job.seconds * f64::from(fifth) / 5.0).try_for_each(|seconds| {
        let x = x_of(job, seconds);
        writeln!(f, r#"<path class="axis" d="M{x:.0} 0V{height}H{MARGIN}"/><text class="end" x="{x:.0}" y="{}">{}</text>"#, height + 14.0, duration(seconds))
    })
}

pub(super) fn timeline(f: &mut Formatter<'_>, job: &Metrics) -> fmt::Result {
    let threads = job.tasks.iter().map(|task| task.thread + 1).max().unwrap_or(1);
    let row = (480.0 / threads as f64).clamp(14.0, 50.0).floor();
    open_over_time(f, job, "timeline", 16.0 + threads as f64 * row)?;
    let turns = job
        .tasks
        .chunk_by(|a, b| a.stage == b.stage)
        .map(|same| (same[0].stage, x_of(job, same[0].start)));
    for ((stage, x), next) in turns.clone().zip(turns.skip(1).map(|turn| turn.1).chain([WIDTH])) {
        if next - x > 55.0 {
            writeln!(f, r#"<text x="{x:.0}" y="11">stage {stage}</text>"#)?;
        }
    }
    for thread in 0..threads {
        let top = 16.0 + thread as f64 * row;
        writeln!(f, r#"<text y="{}">thread {thread}</text>"#, top + row / 2.0 + 2.0)?;
        let mut tasks = job.tasks.iter().filter(|task| task.thread == thread).copied().peekable();
        while let Some(mut task) = tasks.next() {
            let joins = |task: &Task, next: &Task| {
                next.stage == task.stage
                    && x_of(job, next.end) - x_of(job, task.start) < MIN_TASK_WIDTH
            };
            while let Some(next) = tasks.next_if(|next| joins(&task, next)) {
                (task.tasks, task.end) = (task.tasks + next.tasks, next.end);
                task.phases += next.phases;
            }
            let (x, width) = (x_of(job, task.start), x_of(job, task.end) - x_of(job, task.start));
            let width = if width > 3.0 * MIN_TASK_WIDTH { width - 1.0 } else { width.max(0.5) };
            write!(
                f,
                "<g><title>Stage {}: {}, {}</title>",
                task.stage,
                plural(task.tasks, "task"),
                duration(task.phases.total())
            )?;
            for (phase, y, height) in stacked(task.phases, top, row - 4.0) {
                write!(
                    f,
                    r#"<rect class="{}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"/>"#,
                    name_of(phase)
                )?;
            }
            writeln!(f, "</g>")?;
        }
    }
    writeln!(f, "</svg>")
}

/// Returns the y coordinate and the height of each phase that is tall enough to be visible.
fn stacked(phases: Phases, top: f64, height: f64) -> impl Iterator<Item = (Phase, f64, f64)> {
    let parts = phases.iter().scan(top, move |y, (phase, seconds)| {
        let part = height * seconds / phases.total();
        Some((phase, std::mem::replace(y, *y + part), part))
    });
    parts.filter(|&(_, _, part)| part >= 0.2)
}

pub(super) fn memory(f: &mut Formatter<'_>, job: &Metrics) -> fmt::Result {
    const HEIGHT: f64 = 110.0;
    let max = job.peak_memory_bytes.max(job.peak_disk_bytes).max(1);
    open_over_time(f, job, "blocks", HEIGHT)?;
    writeln!(f, r#"<text y="12">{}</text><text y="{HEIGHT}">0</text>"#, ByteSize(max))?;
    let mut samples: Vec<_> = job
        .tasks
        .iter()
        .map(|task| (x_of(job, task.end) as u32, [task.disk_bytes, task.memory_bytes]))
        .collect();
    samples.sort_by_key(|sample| sample.0);
    for (line, class) in ["disk", "memory"].into_iter().enumerate() {
        write!(f, r#"<polyline class="{class}" points="{MARGIN},{HEIGHT}"#)?;
        for same in samples.chunk_by(|a, b| a.0 == b.0) {
            let bytes = same.iter().map(|sample| sample.1[line]).max().unwrap_or(0);
            write!(f, " {},{:.0}", same[0].0, HEIGHT - (HEIGHT - 6.0) * bytes as f64 / max as f64)?;
        }
        writeln!(f, r#""/>"#)?;
    }
    writeln!(f, "</svg>")
}

pub(super) fn partitions(f: &mut Formatter<'_>, stage: &Stage) -> fmt::Result {
    const SIZE: (f64, f64) = (600.0, 44.0);
    let Some(&max) = stage.partition_bytes.iter().max().filter(|_| stage.skew.is_some()) else {
        return Ok(());
    };
    let bars = stage.partition_bytes.chunks(stage.partition_bytes.len().div_ceil(MAX_BARS));
    let step = (SIZE.0 / bars.len() as f64).min(24.0);
    writeln!(
        f,
        r#"<svg width="{}" height="{}" role="img" aria-label="The partitions' sizes">"#,
        SIZE.0 + 180.0,
        SIZE.1
    )?;
    writeln!(
        f,
        r#"<text x="{:.0}" y="14">the largest has {}</text>"#,
        step * bars.len() as f64 + 8.0,
        ByteSize(max)
    )?;
    for (index, bar) in bars.enumerate() {
        let height =
            ((SIZE.1 - 4.0) * bar.iter().copied().max().unwrap_or(0) as f64 / max as f64).max(0.5);
        write!(
            f,
            r#"<rect class="bar" x="{:.1}" y="{:.1}" width="{:.1}" height="{height:.1}"/>"#,
            index as f64 * step,
            SIZE.1 - height,
            step - 1.0
        )?;
    }
    writeln!(f, "</svg>")
}
