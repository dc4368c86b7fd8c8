//! The input of the graph jobs: on each line a page, then the pages that it links to.

use std::path::Path;

use sortless::{Context, Dataset};

/// Each link as `(from, Some(to))`, and a page that is alone on its line as `(page, None)`.
pub(crate) fn read_links(cx: &Context, path: &Path) -> Dataset<'static, (u64, Option<u64>)> {
    cx.lines(path).try_emit(|line, out| {
        let number = |word: &str| {
            word.parse::<u64>()
                .map_err(|_| format!("{word:?} in the line {line:?} is not a page's number"))
        };
        let mut pages = line.split_ascii_whitespace().map(number);
        let Some(from) = pages.next().transpose()? else { return Ok(()) };
        out.push((from, pages.next().transpose()?));
        for to in pages {
            out.push((from, Some(to?)));
        }
        Ok(())
    })
}
