//! Handles to blocks that may be spilled, and blocks that are loaded into memory for borrowing.

use std::ops::Deref;

use super::Block;
use super::spill::Spilled;
use crate::Result;
use crate::record::{RowBuffer, RowType, Rows};

/// One block of a [`BlockList`](super::BlockList).
pub enum BlockHandle {
    /// In memory.
    Resident(Block),
    /// On disk.
    Spilled(Spilled),
}

impl BlockHandle {
    /// The size of the encoded rows.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Resident(block) => block.bytes().len(),
            Self::Spilled(spilled) => spilled.len as usize,
        }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        match self {
            Self::Resident(block) => block.row_count(),
            Self::Spilled(spilled) => spilled.rows,
        }
    }

    /// The block, if it is in memory.
    pub(crate) fn resident(&self) -> Option<&Block> {
        if let Self::Resident(block) = self { Some(block) } else { None }
    }

    /// Borrows the block if it is resident, and otherwise reads a copy from disk.
    pub(crate) fn load(&self) -> Result<BlockRef<'_>> {
        match self {
            Self::Resident(block) => Ok(BlockRef::Borrowed(block)),
            Self::Spilled(spilled) => spilled.read().map(BlockRef::Owned),
        }
    }

    /// Converts the handle into its block, reading it from disk if it is spilled.
    ///
    /// # Errors
    /// If the block is spilled and cannot be read.
    pub fn into_block(self) -> Result<Block> {
        match self {
            Self::Resident(block) => Ok(block),
            Self::Spilled(spilled) => spilled.read(),
        }
    }
}

pub(crate) enum BlockRef<'l> {
    Borrowed(&'l Block),
    Owned(Block),
}

impl Deref for BlockRef<'_> {
    type Target = Block;

    #[inline]
    fn deref(&self) -> &Block {
        match self {
            Self::Borrowed(block) => block,
            Self::Owned(block) => block,
        }
    }
}

/// All the rows of a block list in memory at once.
pub struct Loaded<'c>(pub(super) Vec<BlockRef<'c>>);

impl Loaded<'_> {
    /// The blocks in order.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.0.iter().map(Deref::deref)
    }

    /// The number of rows.
    pub(crate) fn row_count(&self) -> usize {
        self.blocks().map(Block::row_count).sum()
    }

    /// Decodes all rows into `buffer`, as one slice.
    pub(crate) fn decode_all<'b>(
        &'b self,
        row_type: &'static RowType,
        buffer: &'b mut RowBuffer,
    ) -> Rows<'b> {
        let mut rows = buffer.start(row_type);
        rows.reserve(self.row_count());
        self.blocks().for_each(|block| {
            row_type.decode_into(&mut block.bytes(), block.row_count(), &mut rows)
        });
        rows.finish()
    }
}
