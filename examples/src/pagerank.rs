//! PageRank, as a loop of joins and sums. The links are partitioned once.

use std::cmp::Reverse;
use std::io::Write;
use std::path::PathBuf;

use sortless::{Context, Result};

use crate::Stdout;
use crate::graph::read_links;

const DAMPING: f64 = 0.85;

/// Rank the pages of a graph, and print them by falling rank
#[derive(clap::Args)]
pub(crate) struct Pagerank {
    /// How many rounds to run
    #[arg(long, value_name = "N")]
    iterations: usize,
    /// Print only the N best
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// On each line a page's number, then those of the pages that it links to
    path: PathBuf,
}

impl Pagerank {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let lines = read_links(cx, &self.path);
        let linked_to =
            lines.clone().filter_map(|(_, to)| Some((to?, ()))).reduce_by_key(|(), ()| ());
        let links = lines
            .cogroup(linked_to)
            .map_values(|(targets, _)| targets.iter().flatten().collect::<Vec<u64>>());
        let pages = links.clone().count()? as f64;

        let mut ranks = links.clone().map_values(|_| 1.0 / pages);
        for _ in 0..self.iterations {
            let received = links
                .clone()
                .join(ranks)
                .emit(|(_, (targets, rank)), out| {
                    let share = DAMPING * rank / targets.len() as f64;
                    out.extend(targets.iter().map(|to| (to, share)));
                })
                .sum_by_key();
            // What damping holds back, and the rank of pages with no links, is spread evenly.
            let spread = (1.0 - received.clone().values().sum()?) / pages;
            ranks = links
                .clone()
                .left_join(received)
                .map_values(move |(_, sum)| spread + sum.unwrap_or(0.0));
        }

        let mut best = ranks.order_by(|(page, rank)| (Reverse(rank), page));
        if let Some(top) = self.top {
            best = best.limit(top);
        }
        best.try_for_each(|(page, rank)| writeln!(stdout, "{page}\t{rank}"))
    }
}
