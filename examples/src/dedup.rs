//! Distinct lines, with no sort.

use std::path::PathBuf;

use sortless::{Context, Result};

/// Write each distinct line once, in any order
#[derive(clap::Args)]
pub(crate) struct Dedup {
    /// Files, directories or globs; `-` is standard input
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

impl Dedup {
    pub(crate) fn run(self, cx: &Context) -> Result<()> {
        cx.byte_lines(self.paths).distinct().write_lines(self.output)
    }
}
