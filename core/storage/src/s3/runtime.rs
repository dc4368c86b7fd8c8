//! Runs requests on a private Tokio runtime, so that a caller may be inside any runtime or none.

use std::io;
use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};

/// A request that is in flight.
pub(super) struct PendingRequest<R>(mpsc::Receiver<object_store::Result<R>>);

impl<R: Send + 'static> PendingRequest<R> {
    pub(super) fn start(
        request: impl Future<Output = object_store::Result<R>> + Send + 'static,
    ) -> io::Result<Self> {
        static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
            Builder::new_multi_thread().thread_name("sortless-s3").enable_all().build()
        });
        let (sender, receiver) = mpsc::channel();
        let runtime = RUNTIME.as_ref().map_err(io::Error::other)?;
        runtime.spawn(async move { _ = sender.send(request.await) });
        Ok(Self(receiver))
    }

    pub(super) fn wait(self) -> io::Result<R> {
        Ok(self.0.recv().map_err(io::Error::other)??)
    }
}
