//! A filter with a limit, which stops reading once it has enough.

use std::io::Write;
use std::path::PathBuf;

use memchr::memmem::Finder;
use sortless::{Context, Result};

use crate::Stdout;

/// Print the lines that contain TEXT, in input order
#[derive(clap::Args)]
pub(crate) struct Grep {
    /// What to look for, as it is written
    text: String,
    /// Print only the first N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Files, directories or globs; `-` is standard input
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

impl Grep {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let text = Finder::new(&self.text);
        let mut found = cx.byte_lines(self.paths).filter(|line| text.find(line).is_some());
        if let Some(limit) = self.limit {
            found = found.limit(limit);
        }
        found.try_for_each(|line| stdout.write_all(line).and_then(|()| stdout.write_all(b"\n")))
    }
}
