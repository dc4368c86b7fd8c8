//! Uploads an object in concurrent parts, or in one request if it is small.

use std::collections::VecDeque;
use std::io::{self, Write};

use object_store::{MultipartUpload, ObjectStoreExt};

use super::Object;
use super::runtime::PendingRequest;
use crate::{FileWriter, TransferBudget};

/// The smallest part that S3 accepts.
const MIN_PART_BYTES: usize = 5 << 20;
/// S3 accepts 10,000 parts. Doubling their size this often reaches its largest object.
const PARTS_PER_DOUBLING: usize = 1000;
const MAX_DOUBLING_COUNT: usize = 10;
const MAX_PARTS_IN_FLIGHT: usize = 16;

pub(super) struct ObjectWriter {
    object: Object,
    budget: TransferBudget,
    buffer: Vec<u8>,
    part_count: usize,
    in_flight: VecDeque<PendingRequest<()>>,
    upload: Option<Box<dyn MultipartUpload>>,
}

impl ObjectWriter {
    pub(super) fn new(object: Object, budget: TransferBudget) -> Self {
        let (buffer, in_flight) = Default::default();
        Self { object, budget, buffer, part_count: 0, in_flight, upload: None }
    }

    /// Starts the multipart upload, unless it has been started.
    pub(super) fn start_upload(&mut self) -> io::Result<&mut Box<dyn MultipartUpload>> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self.object.request(async |client, key| client.put_multipart(&key).await)?,
        };
        Ok(self.upload.insert(upload))
    }

    fn get_part_bytes(&self) -> usize {
        MIN_PART_BYTES << (self.part_count / PARTS_PER_DOUBLING).min(MAX_DOUBLING_COUNT)
    }

    fn send_part(&mut self) -> io::Result<()> {
        let budget_bytes = self.budget.thread_count * self.budget.bytes_per_thread;
        let max_in_flight = (budget_bytes / self.get_part_bytes()).clamp(1, MAX_PARTS_IN_FLIGHT);
        while self.in_flight.len() >= max_in_flight {
            self.in_flight.pop_front().map(PendingRequest::wait).transpose()?;
        }
        let payload = std::mem::take(&mut self.buffer).into();
        let request = self.start_upload()?.put_part(payload);
        self.in_flight.push_back(PendingRequest::start(request)?);
        self.part_count += 1;
        Ok(())
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.get_part_bytes() {
            self.send_part()?;
            self.buffer.reserve_exact(self.get_part_bytes());
        }
        self.buffer.write(&bytes[..bytes.len().min(self.get_part_bytes() - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for ObjectWriter {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.part_count == 0 {
            let payload = std::mem::take(&mut self.buffer).into();
            return self
                .object
                .request(async |client, key| client.put(&key, payload).await.map(drop));
        }
        self.send_part()?;
        while let Some(part) = self.in_flight.pop_front() {
            part.wait()?;
        }
        let mut upload = self.upload.take().expect("a part was sent");
        let complete = async move {
            let result = upload.complete().await;
            if result.is_err() {
                _ = upload.abort().await;
            }
            result.map(drop)
        };
        PendingRequest::start(complete)?.wait()
    }
}

impl Drop for ObjectWriter {
    fn drop(&mut self) {
        // A part that arrived after the abort would be stored, and billed, indefinitely.
        self.in_flight.drain(..).for_each(|part| _ = part.wait());
        if let Some(mut upload) = self.upload.take() {
            _ = PendingRequest::start(async move { upload.abort().await })
                .and_then(PendingRequest::wait);
        }
    }
}
