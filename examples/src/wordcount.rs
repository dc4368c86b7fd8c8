//! Word count.

use std::cmp::Reverse;
use std::io::Write;
use std::path::PathBuf;

use sortless::{Context, Result};

use crate::Stdout;

/// Count the words of text files, split on ASCII whitespace
#[derive(clap::Args)]
pub(crate) struct Wordcount {
    /// Print only the N commonest, by falling count and then by word
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Files, directories or globs; `-` is standard input
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

impl Wordcount {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let mut counts = cx
            .lines(self.paths)
            .emit(|line, out| out.extend(line.split_ascii_whitespace()))
            .count_by_value();
        if let Some(top) = self.top {
            counts = counts.order_by_ref(|&(word, count)| (Reverse(count), word).into()).limit(top);
        }
        counts.try_for_each(|(word, count)| writeln!(stdout, "{word}\t{count}"))
    }
}
