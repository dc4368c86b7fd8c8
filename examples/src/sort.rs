//! A total order of lines.

use std::path::PathBuf;

use sortless::{Context, Result};

/// Sort lines by their bytes
#[derive(clap::Args)]
pub(crate) struct Sort {
    /// Files, directories or globs; `-` is standard input
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

impl Sort {
    pub(crate) fn run(self, cx: &Context) -> Result<()> {
        cx.byte_lines(self.paths).order_by_ref(|&line| line.into()).write_lines(self.output)
    }
}
