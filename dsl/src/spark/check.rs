//! Detects a closure that captured different values on a worker and on the driver, by running it on the
//! same sample rows in both processes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sortless_core::exec::{Interrupt, MaterializedRows, Pipeline, with_pipeline};
use sortless_core::memory::BlockList;
use xxhash_rust::xxh3::xxh3_64;

use super::Assignment;
use super::connection::failure;
use super::journal::ADVICE;
use crate::op::{ClosureKind, TransformOperator};
use crate::plan::{Edge, Node};
use crate::run::OperatorContext;
use crate::{Record, Result};

pub(super) const SAMPLE_ROWS: usize = 32;
/// A closure may output unbounded rows, so only a prefix of its output is compared.
const COMPARED_BYTES: usize = 64 << 10;

/// The first input rows of an operator, encoded.
#[derive(Default)]
pub(super) struct Sample {
    pub(super) rows: usize,
    pub(super) bytes: Vec<u8>,
}

/// A worker's sample of an operator's input, and the digest of the operator's output for it.
#[derive(Record)]
pub(super) struct ClosureSample {
    /// The index in `Tasks::checks`.
    pub(super) check: usize,
    pub(super) rows: usize,
    pub(super) bytes: Box<[u8]>,
    pub(super) digest: Option<u64>,
}

/// A row-wise operator whose output is compared between processes.
pub(super) struct Check<'c> {
    pub(super) node: &'c Node,
    transform: &'c TransformOperator<'c>,
}

impl<'c> Check<'c> {
    /// `None` for a closure that can fail, has state or declares memory, because it may have side effects.
    pub(super) fn new(node: &'c Node, transform: &'c TransformOperator<'c>) -> Option<Self> {
        let is_pure = transform.closure_kind == ClosureKind::Infallible
            && node.options.lock().task_bytes == 0;
        is_pure.then_some(Self { node, transform })
    }

    pub(super) fn edge(&self) -> Edge {
        Edge::Input(self.node.id(), 0)
    }

    /// Runs the operator on the `rows` rows encoded in `bytes`, and hashes its output. `None` if it fails.
    pub(super) fn digest(
        &self,
        context: OperatorContext<'_>,
        rows: usize,
        bytes: &[u8],
    ) -> Option<u64> {
        let mut block_list = BlockList::default();
        block_list.push_encoded(context.job.pool(), bytes, rows).ok()?;
        let assignment = Assignment::of_rows(self.edge(), MaterializedRows::from(block_list));
        catch_unwind(AssertUnwindSafe(|| {
            let context =
                OperatorContext { node: self.node, task_inputs: Some(&assignment), ..context };
            with_pipeline(&|callback| self.transform.execute(context, callback), digest_of)
        }))
        .ok()?
        .ok()
    }

    /// Recomputes a worker's digest on the driver, and fails on a mismatch. A nondeterministic closure,
    /// whose digest differs between two runs on the driver, passes.
    pub(super) fn verify(
        &self,
        context: OperatorContext<'_>,
        closure_sample: &ClosureSample,
    ) -> Result<()> {
        let digest = || self.digest(context, closure_sample.rows, &closure_sample.bytes);
        match digest() {
            own if closure_sample.digest.is_none()
                || own == closure_sample.digest
                || own != digest() =>
            {
                Ok(())
            }
            _ => Err(failure(format!(
                "`{}` gives other rows on an executor than on the driver, so its closure has captured another value. \
                 {ADVICE}. If it is meant to differ, turn `Spark::check_closures` off",
                self.node.title()
            ))),
        }
    }
}

/// Hashes the first rows of a single-task pipeline.
fn digest_of(pipeline: &dyn Pipeline) -> Result<u64> {
    let (mut reader, mut bytes) = (pipeline.reader(), Vec::new());
    let read = reader.claim().and_then(|_| {
        reader.read(&mut |rows| {
            rows.append_encoded(&mut bytes);
            if bytes.len() < COMPARED_BYTES { Ok(()) } else { Err(Interrupt::Finished) }
        })
    });
    if let Err(Interrupt::Failed(error)) = read { Err(error) } else { Ok(xxh3_64(&bytes)) }
}
