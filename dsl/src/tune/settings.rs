//! The tuned settings, and their mapping to the particle swarm's search space.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use sortless_core::Config;

use crate::Result;

/// A point in the search space. Sizes and counts are base-2 logarithms, so steps are multiplicative.
pub(super) type Point = [f64; 7];

/// A partitions coordinate below this value means that the engine chooses the partition count.
const MIN_PARTITIONS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) memory_bytes: usize,
    threads: usize,
    partitions: Option<usize>,
    block_bytes: usize,
    split_bytes: usize,
    compress_spill: Option<bool>,
    slow_start: f64,
}

impl Settings {
    pub(super) fn of(config: &Config) -> Result<Self> {
        let Config {
            threads,
            partitions,
            block_bytes,
            split_bytes,
            compress_spill,
            slow_start,
            ..
        } = *config;
        let memory_bytes = config.budget()?.total_bytes();
        Ok(Self {
            memory_bytes,
            threads,
            partitions,
            block_bytes,
            split_bytes,
            compress_spill,
            slow_start,
        })
    }

    /// Applies the settings to `config`. The row size limit is preserved, so that no candidate rejects a
    /// row that `config` accepts.
    pub(super) fn apply(self, config: Config) -> Result<Config> {
        let Self {
            memory_bytes,
            threads,
            partitions,
            block_bytes,
            split_bytes,
            compress_spill,
            slow_start,
        } = self;
        let (memory_bytes, row_bytes) =
            (Some(memory_bytes), Some(config.budget()?.row_bytes().max(config.block_bytes)));
        Ok(Config {
            memory_bytes,
            threads,
            partitions,
            block_bytes,
            split_bytes,
            compress_spill,
            slow_start,
            row_bytes,
            ..config
        })
    }

    pub(super) fn point(self) -> Point {
        let log = |number: usize| (number as f64).log2();
        let partitions =
            self.partitions.map_or(MIN_PARTITIONS - 2.0, |count| log(count).max(MIN_PARTITIONS));
        let compress =
            self.compress_spill.map_or(0.0, |compress| if compress { 1.0 } else { -1.0 });
        [
            log(self.memory_bytes),
            log(self.threads),
            partitions,
            log(self.block_bytes),
            log(self.split_bytes),
            compress,
            self.slow_start,
        ]
    }

    /// The lower and upper bounds of a search that starts from `self`.
    pub(super) fn bounds(self, least_memory_bytes: usize) -> [Point; 2] {
        let start = self.point();
        let min = [(least_memory_bytes as f64).log2(), 0.0, 0.0, 14.0, 17.0, -1.0, 0.0];
        let max = [start[0], start[1], 10.0, 17.0, 22.0, 1.0, 1.0];
        [
            std::array::from_fn(|index| min[index].min(start[index])),
            std::array::from_fn(|index| max[index].max(start[index])),
        ]
    }

    /// The settings at a point, with memory and threads capped at those of `self`.
    pub(super) fn at(
        self,
        [memory, threads, partitions, block, split, compress, slow_start]: Point,
    ) -> Self {
        let power = |log: f64| log.round().exp2() as usize;
        Self {
            memory_bytes: (memory.exp2() as usize).next_multiple_of(1 << 20).min(self.memory_bytes),
            threads: (threads.exp2().round() as usize).clamp(1, self.threads),
            partitions: (partitions >= MIN_PARTITIONS).then(|| power(partitions)),
            block_bytes: power(block),
            split_bytes: power(split),
            compress_spill: (compress.abs() > 0.5).then_some(compress > 0.0),
            slow_start: (slow_start * 10.0).round() / 10.0,
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [memory, block, split] = [self.memory_bytes, self.block_bytes, self.split_bytes]
            .map(|bytes| ByteSize(bytes as u64));
        let or_auto = |value: Option<String>| value.unwrap_or_else(|| "auto".into());
        let (partitions, compress) = (
            self.partitions.map(|it| it.to_string()),
            self.compress_spill.map(|it| it.to_string()),
        );
        write!(
            f,
            "memory {memory}, threads {}, partitions {}, blocks {block}, splits {split}, ",
            self.threads,
            or_auto(partitions)
        )?;
        write!(f, "compression {}, slow start {}", or_auto(compress), self.slow_start)
    }
}
