//! The variations of the settings under which a job is checked.

use crate::{ContextBuilder, Shuffle};

type Change = (&'static str, fn(ContextBuilder) -> ContextBuilder);

/// Changes of the same kind are mutually exclusive.
const KINDS: [&[Change]; 6] = [
    &[("each keyed operator's input backwards", |settings| ContextBuilder {
        backwards: true,
        ..settings
    })],
    &[("the sorted shuffle", |settings| settings.shuffle(Shuffle::Sort))],
    &[
        ("blocks and splits of one row", |settings| settings.block_bytes(1).split_bytes(1)),
        ("blocks and splits of a few rows", |settings| settings.block_bytes(64).split_bytes(200)),
    ],
    &[("2 threads", |settings| settings.threads(2)), ("5 threads", |settings| settings.threads(5))],
    &[
        ("1 partition", |settings| settings.partitions(1)),
        ("7 partitions", |settings| settings.partitions(7)),
    ],
    &[
        ("a budget of 1 byte", |settings| settings.memory_bytes(1)),
        ("a budget of 20 kB", |settings| settings.memory_bytes(20_000)),
    ],
];
const MIXES: usize = 30;

/// Returns each change alone, which best isolates a cause, and then random combinations from a fixed seed.
pub(super) fn variants(plain: &ContextBuilder) -> Vec<(String, ContextBuilder)> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut mix = || {
        KINDS.iter().filter_map(|kind| kind.get(random.usize(..=kind.len()))).collect::<Vec<_>>()
    };
    let alone = KINDS.iter().flat_map(|kind| kind.iter()).map(|change| vec![change]);
    let apply = |changes: Vec<&Change>| {
        let name = Vec::from_iter(changes.iter().map(|change| change.0)).join(", ");
        (name, changes.iter().fold(plain.clone(), |settings, change| change.1(settings)))
    };
    alone
        .chain(std::iter::repeat_with(&mut mix).filter(|changes| changes.len() > 1).take(MIXES))
        .map(apply)
        .collect()
}
