//! Metrics as one HTML page, with no script and no outside request.

use std::fmt::{self, Formatter};

use html_escape::encode_text;

use super::text::{grouped, name_of};
use super::{Metrics, Phase, charts};

/// An HTML report on some actions. For each it has the advice, a diagram of the plan, a timeline of the
/// tasks, the memory over time and the partitions' sizes. Print it into a file.
///
/// ```
/// let (send, metrics) = std::sync::mpsc::channel();
/// let cx = sortless::Context::builder().on_metrics(move |job| _ = send.send(job.clone())).build()?;
/// cx.range(0..1000).distinct().label("<ids>").count()?;
/// let page = sortless::metrics::Report::new(&[metrics.recv()?]).to_string();
/// assert!(page.contains("&lt;ids&gt;"));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Report<'m>(&'m [Metrics]);

impl<'m> Report<'m> {
    /// Creates a report on `actions`. The longest action and any failed actions are initially expanded.
    pub fn new(actions: &'m [Metrics]) -> Self {
        Self(actions)
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            r#"<!doctype html><html lang="en"><meta charset="utf-8"><title>sortless report</title>"#
        )?;
        writeln!(
            f,
            r#"<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">"#
        )?;
        writeln!(f, "<style>{}</style><h1>sortless report</h1>", include_str!("report.css"))?;
        let longest = self.0.iter().map(|job| job.seconds).fold(0.0, f64::max);
        for job in self.0 {
            let open = if job.seconds == longest || job.error.is_some() { " open" } else { "" };
            let advice = if job.advice.is_empty() { "" } else { "; there is advice" };
            writeln!(
                f,
                "<details{open}><summary>{}{advice}</summary>",
                encode_text(&job.summary())
            )?;
            write_action(f, job)?;
            writeln!(f, "</details>")?;
        }
        writeln!(f, "</html>")
    }
}

fn write_action(f: &mut Formatter<'_>, job: &Metrics) -> fmt::Result {
    if let Some(error) = &job.error {
        writeln!(f, r#"<p class="advice severe">{}</p>"#, encode_text(error))?;
    }
    for advice in &job.advice {
        writeln!(
            f,
            r#"<p class="advice {}">{}</p>"#,
            advice.severity,
            encode_text(&advice.to_string())
        )?;
    }
    writeln!(f, "<h2>Plan</h2><figure>")?;
    charts::plan(f, job)?;
    writeln!(f, "</figure><h2>Tasks</h2><figure>")?;
    charts::timeline(f, job)?;
    let keys = Phase::ALL
        .map(name_of)
        .map(|name| format!(r#"<span class="key {name}">{name}</span>"#))
        .join(" ");
    writeln!(
        f,
        "<figcaption>{keys}<br>A row is a thread. A task's height is shared out by where its time went.</figcaption>"
    )?;
    writeln!(f, "</figure><h2>Blocks</h2><figure>")?;
    charts::memory(f, job)?;
    writeln!(
        f,
        r#"<figcaption><span class="key memory">in memory</span><span class="key disk">on disk</span></figcaption></figure>"#
    )?;

    writeln!(f, "<h2>Stages</h2><table>")?;
    for stage in &job.stages {
        writeln!(
            f,
            "<tr><th>Stage {}<td><b>{}</b>",
            stage.number,
            encode_text(&stage.operators.join(" → "))
        )?;
        stage.facts().try_for_each(|fact| writeln!(f, "<br>{}", encode_text(&fact)))?;
        charts::partitions(f, stage)?;
    }
    for (name, &count) in &job.counters {
        writeln!(f, "<tr><th>Counter<td>{}: {}", encode_text(name), grouped(count))?;
    }
    writeln!(f, "</table>")
}
