//! Connected components, by passing the least label along links until nothing changes.

use std::io::Write;
use std::path::PathBuf;

use sortless::{Context, Min, Result};

use crate::Stdout;
use crate::graph::read_links;

/// Print each page of a graph with the least page that it is connected to
#[derive(clap::Args)]
pub(crate) struct Components {
    /// On each line a page's number, then those of the pages that it links to
    path: PathBuf,
}

impl Components {
    pub(crate) fn run(self, cx: &Context, stdout: &mut Stdout) -> Result<()> {
        let links = read_links(cx, &self.path).flat_map(|(from, to)| {
            let to = to.unwrap_or(from);
            [(from, to), (to, from)]
        });
        let mut labels = links.clone().map(|(page, _)| (page, Min(page))).sum_by_key();
        // Only a page whose label has just changed has news for its neighbours.
        let mut changed = labels.clone();
        while changed.clone().count()? > 0 {
            let offers = links.clone().join(changed).values().sum_by_key();
            let both = labels
                .left_join(offers)
                .map_values(|(label, offer)| (label, offer.filter(|offer| offer.0 < label.0)));
            changed = both.clone().filter_map(|(page, (_, better))| Some((page, better?)));
            labels = both.map_values(|(label, better)| better.unwrap_or(label));
        }
        labels
            .order_by(|(page, _)| page)
            .try_for_each(|(page, Min(label))| writeln!(stdout, "{page}\t{label}"))
    }
}
