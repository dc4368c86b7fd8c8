//! Storage for buffered rows: pooled blocks, grouped into block lists, that spill to disk under memory
//! pressure.

mod block;
mod block_handle;
mod block_list;
mod fill;
mod mapped;
mod partition_writer;
mod pool;
mod reclaim;
mod shard_index;
mod slab;
mod spill;

pub use block::Block;
pub use block_handle::{BlockHandle, Loaded};
pub use block_list::BlockList;
pub use fill::{Section, fill_vec};
pub(crate) use mapped::{Mapped, MappedWriter};
pub use partition_writer::Scatterer;
pub(crate) use partition_writer::{BlockAddedCallback, PartitionWriter};
pub use pool::Pool;
pub(crate) use pool::Reservation;
pub(crate) use reclaim::IdleReclaimer;
pub use spill::Spilled;
