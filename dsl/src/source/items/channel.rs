//! Reads a `std::sync::mpsc` channel with a timeout, so that an idle channel never blocks a job's end.
//!
//! `items` takes any iterable, which may borrow and so is not `Any`. A channel is recognised by a type
//! id that ignores lifetimes.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use sortless_core::exec::{Job, STOP_POLL, TaskResult};

use super::{ItemSource, TaskItems};
use crate::{Error, ErrorKind, Record};

/// The messages that the forwarding thread may read ahead of the job.
const FORWARDED_MESSAGES: usize = 64;

pub(super) struct Channel<T> {
    /// A receiver's iterator has no timeout, so a detached thread forwards it once the job starts.
    /// The iterator borrows nothing, and the thread ends at the first message after the job.
    unforwarded: Option<(mpsc::IntoIter<T>, mpsc::SyncSender<T>)>,
    receiver: Receiver<T>,
}

impl<T: Record> Channel<T> {
    /// Takes `items` if it is a `Receiver` or a receiver's iterator, and otherwise returns it.
    pub(super) fn try_from_iterable<I: IntoIterator<Item = T>>(items: I) -> Result<Self, I> {
        let items = match downcast_iterable::<I, Receiver<T>>(items) {
            Ok(receiver) => return Ok(Self { unforwarded: None, receiver }),
            Err(items) => items,
        };
        downcast_iterable::<I, mpsc::IntoIter<T>>(items).map(|messages| {
            let (sender, receiver) = mpsc::sync_channel(FORWARDED_MESSAGES);
            Self { unforwarded: Some((messages, sender)), receiver }
        })
    }
}

/// A type whose only parameter is its item type.
trait ChannelType: IntoIterator + 'static {}

impl<T: 'static> ChannelType for Receiver<T> {}
impl<T: 'static> ChannelType for mpsc::IntoIter<T> {}

fn downcast_iterable<I: IntoIterator, C: ChannelType<Item = I::Item>>(items: I) -> Result<C, I> {
    if typeid::of::<I>() != TypeId::of::<C>() {
        return Err(items);
    }
    let items = ManuallyDrop::new(items);
    // SAFETY: the ids show that `I` and `C` differ at most in lifetimes. A `ChannelType` has lifetimes
    // only in its item type, which the bound makes equal, so they are one type. `items` is not dropped.
    Ok(unsafe { std::mem::transmute_copy::<I, C>(&items) })
}

impl<T: Record> ItemSource for Channel<T> {
    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, None)
    }

    fn may_block(&self) -> bool {
        false
    }

    fn pull(&mut self, job: &Job, task: &mut TaskItems) -> TaskResult<bool> {
        if let Some((mut messages, sender)) = self.unforwarded.take() {
            let forward = Box::new(move || _ = messages.try_for_each(|it| sender.send(it)));
            spawn_forwarder(forward)?;
        }
        loop {
            job.check()?;
            match self.receiver.recv_timeout(STOP_POLL) {
                Ok(first) => {
                    task.fill(std::iter::once(first).chain(self.receiver.try_iter()));
                    return Ok(true);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(false),
            }
        }
    }
}

fn spawn_forwarder(forward: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
    let spawned = std::thread::Builder::new().name("sortless-channel".into()).spawn(forward);
    spawned.map(drop).map_err(|cause| ErrorKind::Resource { what: "threads", cause }.into())
}
