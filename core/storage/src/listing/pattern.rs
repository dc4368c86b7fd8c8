//! Matches relative paths against a glob, one path component at a time.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::names::{is_hidden, is_staging};

const WILDCARDS: [char; 3] = ['*', '?', '['];

enum Segment {
    /// `**`: any number of directories.
    Recursive,
    /// One component. It matches a hidden name only if it is itself spelled like one, as `_*` is.
    Name { glob: glob::Pattern, matches_hidden: bool },
}

/// Selects each file that a glob matches, and each visible file below a directory that it matches.
/// The default pattern matches the root.
#[derive(Default)]
pub(super) struct PathPattern {
    segments: Vec<Segment>,
    /// True if the glob ends in `/`.
    matches_directories_only: bool,
}

impl PathPattern {
    /// Splits `path` into the directory above its first wildcard and a pattern for the rest. Returns
    /// `None` if it has no wildcard.
    pub(super) fn parse(path: &Path) -> Option<io::Result<(PathBuf, Self)>> {
        let has_wildcard = |path: &Path| path.to_string_lossy().contains(WILDCARDS);
        let root = path.ancestors().find(|ancestor| !has_wildcard(ancestor))?;
        let rest = path.strip_prefix(root).ok().filter(|rest| has_wildcard(rest))?;
        let parse_segment = |name: &OsStr| match &*name.to_string_lossy() {
            "**" => Ok(Segment::Recursive),
            text => glob::Pattern::new(text)
                .map(|glob| Segment::Name { glob, matches_hidden: is_hidden(name, true) })
                .map_err(io::Error::other),
        };
        let matches_directories_only = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let segments = rest.iter().map(parse_segment).collect::<io::Result<_>>();
        Some(
            segments.map(|segments| (root.to_owned(), Self { segments, matches_directories_only })),
        )
    }

    /// Whether the file at `relative_path` is selected.
    pub(super) fn selects_file(&self, relative_path: &Path) -> bool {
        self.advance(relative_path, false).contains(&self.segments.len())
    }

    /// Whether `relative_path` may be, or may contain, a selected file.
    pub(super) fn may_select(&self, relative_path: &Path) -> bool {
        !self.advance(relative_path, true).is_empty() || self.selects_file(relative_path)
    }

    /// Runs the pattern as a nondeterministic automaton, and returns its states after `relative_path`.
    /// A state is the number of segments matched.
    fn advance(&self, relative_path: &Path, ends_in_directory: bool) -> Vec<usize> {
        let mut states = Vec::new();
        self.add_state(0, &mut states);
        let mut names = relative_path.iter().peekable();
        while let Some(name) = names.next() {
            let is_directory = ends_in_directory || names.peek().is_some();
            for state in std::mem::take(&mut states) {
                if let Some(next) = self.get_next_state(state, name, is_directory) {
                    self.add_state(next, &mut states);
                }
            }
        }
        states
    }

    fn get_next_state(&self, state: usize, name: &OsStr, is_directory: bool) -> Option<usize> {
        let is_visible = !is_hidden(name, is_directory);
        match self.segments.get(state) {
            None => is_visible.then_some(state),
            Some(Segment::Recursive) => (is_visible && is_directory).then_some(state),
            Some(Segment::Name { glob, matches_hidden }) => {
                let may_be_file =
                    state + 1 == self.segments.len() && !self.matches_directories_only;
                let is_match = (is_directory || may_be_file)
                    && (is_visible || (*matches_hidden && !is_staging(name)))
                    && glob.matches(&name.to_string_lossy());
                is_match.then_some(state + 1)
            }
        }
    }

    /// Adds `state`, and the states that follow from a `**` matching no directory.
    fn add_state(&self, state: usize, states: &mut Vec<usize>) {
        if !states.contains(&state) {
            states.push(state);
            if let Some(Segment::Recursive) = self.segments.get(state) {
                self.add_state(state + 1, states);
            }
        }
    }
}
