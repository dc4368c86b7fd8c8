//! Cuts a web log into visits: a secondary sort, and a plain loop over each user's hits.

use std::io::Write;
use std::path::PathBuf;

use sortless::jiff::{SignedDuration, Timestamp};
use sortless::{Context, Record, Result};

use crate::Stdout;

#[derive(Record)]
struct Hit {
    user: String,
    time: Timestamp,
    page: String,
}

/// Print each visit's user, start, seconds, hits, first page and last page
#[derive(clap::Args)]
pub(crate) struct Visits {
    /// A longer pause than this ends a visit
    #[arg(long, value_name = "N", default_value_t = 30)]
    pause_minutes: u32,
    /// CSV with the columns user, time and page, in any order of rows
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

impl Visits {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let pause = SignedDuration::from_mins(self.pause_minutes.into());
        cx.csv::<Hit>(self.paths)
            .emit(|hit, out| out.push((hit.user, (hit.time, hit.page))))
            .group_by_key()
            .order_by_ref(|&hit| hit.into())
            .emit(|user, hits, out| {
                let mut hits = hits.iter().peekable();
                while let Some(first) = hits.next() {
                    let (mut last, mut count) = (first, 1u64);
                    while let Some(next) =
                        hits.next_if(|next| next.0.duration_since(last.0) <= pause)
                    {
                        (last, count) = (next, count + 1);
                    }
                    out.push((user, first, last, count));
                }
            })
            .order_by_ref(|&(user, (start, _), ..)| (user, start).into())
            .try_for_each(|(user, (start, entry), (end, exit), hits)| {
                let seconds = end.duration_since(start).as_secs();
                writeln!(stdout, "{user}\t{start}\t{seconds}\t{hits}\t{entry}\t{exit}")
            })
    }
}
