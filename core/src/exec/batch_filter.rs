//! Selects rows of a batch through a selection vector, with no branch on which rows pass.

use sortless_kernels::{BATCH_ROWS, Flags, Selection};

use super::{BatchSink, TaskResult};
use crate::record::{RowBuffer, Rows};

/// One thread's buffers for filtering.
pub struct BatchFilter {
    /// Whether each row of the current batch is kept. The caller sets it.
    pub mask: Box<Flags>,
    selection: Box<Selection>,
    buffer: RowBuffer,
}

impl Default for BatchFilter {
    fn default() -> Self {
        let (selection, buffer) = Default::default();
        Self { mask: Box::new([false; BATCH_ROWS]), selection, buffer }
    }
}

impl BatchFilter {
    /// Sends the rows that are set in `mask` to `sink`, as one batch.
    pub fn send_selected(&mut self, rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult {
        self.selection.list(&self.mask, rows.len(), true);
        match self.selection.rows() {
            selected if selected.len() == rows.len() => sink(rows),
            selected => sink(self.buffer.gather(rows, selected.iter().map(|&row| row.into()))),
        }
    }
}
