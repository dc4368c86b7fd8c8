//! `emit`: outputs any number of rows for each input row, which they may borrow from.

use std::convert::Infallible;
use std::fmt::{self, Write};
use std::marker::PhantomData;

use bumpalo::Bump;
use sortless_core::exec::{BatchSink, Interrupt, TaskResult};
use sortless_core::record::{BatchWriter, RowBuffer, RowType, Rows, append_row};
use sortless_kernels::BATCH_ROWS;

use super::ClosureKind;
use crate::plan::OperatorKind;
use crate::{Dataset, Error, Record, Ref, UserError, View};

/// Copied rows are flushed once they reach this size, even if they are not yet a full batch.
const COPY_BYTES: usize = 64 << 10;

impl<'env, T: Record> Dataset<'env, T> {
    /// Calls `f` with each row and an [`Out`] to push rows into. They may borrow from the row or from
    /// your locals, so nothing is allocated. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let words = cx.items(["a b".to_owned()]).emit(|line, out| out.extend(line.split(' ')));
    /// assert_eq!(words.collect()?, ["a", "b"]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn emit<U: Record>(
        self,
        f: impl for<'a> Fn(Ref<'a, T>, &mut Out<'a, 'env, U>) + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.emit_as("emit", ClosureKind::Infallible, move |row, out| {
            f(row, out);
            Ok::<_, Infallible>(())
        })
    }

    /// As [`emit`](Self::emit), but `f` may fail, with `?` on any error. That stops the job and comes out
    /// of its action. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let stock = cx.items(["nails=40".to_owned()]).try_emit(|line, out| {
    ///     let (item, count) = line.split_once('=').ok_or("no `=`")?;
    ///     out.push((item, count.parse::<u64>()?));
    ///     Ok(())
    /// });
    /// assert_eq!(stock.collect()?, [("nails".to_owned(), 40)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn try_emit<U: Record>(
        self,
        f: impl for<'a> Fn(Ref<'a, T>, &mut Out<'a, 'env, U>) -> Result<(), UserError>
        + Send
        + Sync
        + 'env,
    ) -> Dataset<'env, U> {
        self.emit_as("try_emit", ClosureKind::Fallible, f)
    }

    fn emit_as<U: Record, E: Into<UserError>>(
        self,
        name: &'static str,
        closure_kind: ClosureKind,
        f: impl for<'a> Fn(Ref<'a, T>, &mut Out<'a, 'env, U>) -> Result<(), E> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.transform::<U, OutBuffers>(
            name,
            (OperatorKind::RowWise, closure_kind),
            move |buffers, rows, sink| {
                let mut out = buffers.open::<U>(sink);
                let mut rows = rows.iter();
                let outcome = loop {
                    let Some(&row) = rows.next().filter(|_| !out.is_closed()) else { break Ok(()) };
                    if let Err(error) = f(T::shorten(row), &mut out) {
                        break Err(Error::user(error));
                    }
                };
                out.close()?;
                Ok(outcome?)
            },
        )
    }
}

/// One thread's buffers behind an [`Out`].
#[derive(Default)]
pub(crate) struct OutBuffers {
    scratch: Bump,
    pushed_rows: RowBuffer,
    copied_bytes: Vec<u8>,
    decoded_rows: RowBuffer,
}

impl OutBuffers {
    pub(crate) fn open<'a, 'env, U: Record>(
        &'a mut self,
        sink: &'a mut BatchSink<'_>,
    ) -> Out<'a, 'env, U> {
        let Self { scratch, pushed_rows, copied_bytes, decoded_rows } = self;
        scratch.reset();
        Out {
            rows: pushed_rows.create_writer(),
            max_rows: BATCH_ROWS,
            scratch,
            downstream: Downstream {
                copied_bytes,
                copied_count: 0,
                decoded_rows,
                sink,
                halt: None,
            },
            env: PhantomData,
        }
    }
}

/// The part of an [`Out`] that does not depend on the row type.
struct Downstream<'a> {
    copied_bytes: &'a mut Vec<u8>,
    copied_count: usize,
    decoded_rows: &'a mut RowBuffer,
    sink: &'a mut BatchSink<'a>,
    halt: Option<Interrupt>,
}

impl Downstream<'_> {
    /// Sends `pushed_rows` and then the copied rows, unless the sink has returned an `Interrupt`.
    fn send(&mut self, row_type: &'static RowType, pushed_rows: Rows<'_>) {
        let count = std::mem::take(&mut self.copied_count);
        if self.halt.is_none() {
            self.halt = (self.sink)(pushed_rows).err();
        }
        if self.halt.is_none() && count > 0 {
            let copies = row_type.decode(&mut &self.copied_bytes[..], count, self.decoded_rows);
            self.halt = (self.sink)(copies).err();
        }
        self.copied_bytes.clear();
    }
}

/// Where [`Dataset::emit`]'s closure puts its rows.
///
/// Rows go downstream at each full batch, so one call may push any number. Once a limit is met or the
/// job has failed, they are dropped.
pub struct Out<'a, 'env: 'a, U: Record> {
    rows: BatchWriter<'a, U>,
    /// The limit on the length of `rows`. It is zero while copied rows are pending, so that later rows
    /// are copied too and stay in order.
    max_rows: usize,
    scratch: &'a Bump,
    downstream: Downstream<'a>,
    env: PhantomData<&'a &'env ()>,
}

impl<'a, U: Record> Out<'a, '_, U> {
    /// Adds a row that borrows from the input row, from your locals, or from nothing.
    #[inline]
    pub fn push(&mut self, row: impl View<'a, Record = U>) {
        let row = row.into_ref();
        if self.rows.len() < self.max_rows { self.rows.push(row) } else { self.push_when_full(row) }
    }

    /// Adds each of `rows`. It stops early once no more are needed, so they may be endless.
    #[inline]
    pub fn extend(&mut self, rows: impl IntoIterator<Item: View<'a, Record = U>>) {
        for row in rows {
            self.push(row);
            if self.is_closed() {
                return;
            }
        }
    }

    /// Adds a copy of a row that does not live long enough for [`Out::push`]. The copy goes into a
    /// recycled buffer.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let shouted = cx.items(["hi".to_owned()]).emit(|word, out| out.push_copy((&word.to_uppercase(), word)));
    /// assert_eq!(shouted.collect()?, [("HI".to_owned(), "hi".to_owned())]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    #[inline]
    pub fn push_copy<'b>(&mut self, row: impl View<'b, Record = U>) {
        self.copy(row.into_ref());
    }

    /// Formats a string that can be part of a pushed row, with no allocation of its own. Its memory is
    /// reused after the current batch of input; for very many strings from one row, use
    /// [`Out::push_copy`].
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let names = cx.range(7..9).emit(|n, out| out.push(out.format(format_args!("part-{n:03}"))));
    /// assert_eq!(names.collect()?, ["part-007", "part-008"]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Panics
    /// As `format!` does, if a formatting trait returns an error.
    pub fn format(&self, arguments: fmt::Arguments<'_>) -> &'a str {
        let mut text = bumpalo::collections::String::new_in(self.scratch);
        text.write_fmt(arguments).expect("a formatting trait returned an error");
        text.into_bump_str()
    }

    /// Whether further rows would be dropped. A loop with no end of its own should stop then.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.downstream.halt.is_some()
    }

    fn push_when_full(&mut self, row: Ref<'a, U>) {
        if self.downstream.copied_count > 0 {
            self.copy(row);
        } else {
            self.flush();
            self.rows.push(row);
        }
    }

    #[inline]
    fn copy(&mut self, row: Ref<'_, U>) {
        let Downstream { copied_bytes, copied_count, .. } = &mut self.downstream;
        append_row::<U>(row, copied_bytes);
        *copied_count += 1;
        self.max_rows = 0;
        if *copied_count == BATCH_ROWS || copied_bytes.len() >= COPY_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.downstream.send(RowType::of::<U>(), self.rows.as_rows());
        self.rows.clear();
        self.max_rows = BATCH_ROWS;
    }

    /// Flushes the remaining rows, and returns the sink's `Interrupt`, if any.
    pub(crate) fn close(mut self) -> TaskResult {
        self.flush();
        self.downstream.halt.map_or(Ok(()), Err)
    }
}

impl<U: Record> fmt::Debug for Out<'_, '_, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Out").field("closed", &self.is_closed()).finish_non_exhaustive()
    }
}
