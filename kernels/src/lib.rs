//! The inner loops of [sortless](https://docs.rs/sortless).
//!
//! Every kernel works on slices and is independent of threads, files, plans and record types. Each reuses its
//! buffers between calls, so it does not allocate in the steady state.

#[cfg(target_endian = "big")]
compile_error!("sortless views little-endian rows in place, and needs a little-endian target");

mod bloom;
#[cfg(target_arch = "x86_64")]
mod bloom_x86;
mod byte_list;
mod counting_sort;
mod cpu;
mod dialect;
mod fields;
mod key_batch;
mod key_table;
mod lines;
mod loser_tree;
mod matches;
mod mix;
mod plain;
#[cfg(target_arch = "x86_64")]
mod plain_avx2;
#[cfg(target_arch = "x86_64")]
mod plain_avx512;
mod quotes;
mod radix;
mod ranges;
mod scan;
#[cfg(target_arch = "x86_64")]
mod scan_x86;
mod selection;
#[cfg(target_arch = "x86_64")]
mod selection_avx512;
mod short;
mod top_n;
#[cfg(target_arch = "x86_64")]
mod window;
mod word;

pub use bloom::{BloomFilter, BloomPart, scale};
pub use byte_list::ByteList;
pub use counting_sort::CountingSort;
pub use cpu::{LINE_BYTES, prefetch, prefetch_item};
pub use dialect::{Dialect, Padding};
pub use fields::{FieldIndex, FieldSpans};
pub use key_batch::{BATCH_ROWS, KeyBatch, KeyWidth};
pub use key_table::KeyTable;
pub use lines::{LineSpans, line_spans};
pub use loser_tree::LoserTree;
pub use matches::{Match, Matches};
pub use mix::PartitionHash;
pub use plain::{FieldKind, Parsed};
pub use radix::{SortEntry, Sorter};
pub use ranges::{Prefix, Ranges};
pub use selection::{Flags, Selection};
pub use short::{as_text, copy_string, has_byte, load_string};
pub use top_n::TopN;
pub use word::{load_short, prefix_of};

/// A fixed seed, so that property tests generate the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 128,
        ..Default::default()
    }
}

/// Byte strings that share prefixes and straddle word boundaries, none a prefix of another.
#[cfg(test)]
fn terminated_keys(max: usize) -> impl proptest::strategy::Strategy<Value = Vec<Vec<u8>>> {
    use proptest::{collection::vec, prelude::*};
    let key = (0..3usize, vec(1..4u8, 0..6))
        .prop_map(|(shared, tail)| [vec![7; shared * 7], tail, vec![0]].concat());
    vec(key, 0..max)
}
