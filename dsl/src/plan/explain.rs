//! A plan as text.

use std::fmt;

use super::{Exchange, Plan};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, |_, _| Ok(()))
    }
}

impl Plan {
    /// Writes the plan. `annotate` is called with each stage's index, to add lines below that stage.
    pub(crate) fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        annotate: impl Fn(&mut fmt::Formatter<'_>, usize) -> fmt::Result,
    ) -> fmt::Result {
        for (index, stage) in self.stages.iter().enumerate() {
            write!(f, "stage {}: {}", index + 1, stage.operators[0])?;
            for (input, word) in stage.inputs.iter().zip(["of", "and"]) {
                write!(f, " {word} stage {input}")?;
            }
            stage.operators[1..].iter().try_for_each(|operator| write!(f, " -> {operator}"))?;
            writeln!(f)?;
            annotate(f, index)?;
            if let Some((exchange, consumer)) = &stage.exit {
                writeln!(f, "  => {}", reason(*exchange, consumer))?;
            }
        }
        Ok(())
    }
}

fn reason(exchange: Exchange, consumer: &str) -> String {
    match exchange {
        Exchange::SortFree { .. } => {
            format!("sort-free shuffle: {consumer} needs equal keys together, in no order")
        }
        Exchange::Sorted => {
            format!("sorted shuffle: the `Shuffle::Sort` setting forces it on {consumer}")
        }
        Exchange::Range => {
            format!("sorted shuffle on sampled ranges: {consumer} needs a total order")
        }
        Exchange::Custom => format!("sort-free shuffle: {consumer} names each row's partition"),
        Exchange::TopN(n) => format!("top {n} on each thread: a limit reads no more of {consumer}"),
        Exchange::Keep => format!("kept: the rows of {consumer} are shared"),
        Exchange::First(n) => format!("no shuffle: the stage stops once it has {n} rows"),
    }
}
