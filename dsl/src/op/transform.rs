//! The operator that implements all row-wise methods, such as `map` and `filter`. Only the loop over one
//! batch is compiled for each closure.

use std::marker::PhantomData;

use sortless_core::exec::{BatchSink, PipelineCallback, TaskResult, adapted, described};
use sortless_core::record::{RowType, Rows};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Dataset, Record, Ref, Result};

/// What a user's closure may do, besides computing rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClosureKind {
    Infallible,
    /// It may return an error, after which the batch can be retried.
    Fallible,
    /// It has mutable state for each thread.
    Stateful,
}

pub(crate) struct TransformOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    pub(crate) closure_kind: ClosureKind,
    output_type: &'static RowType,
    transform: Box<dyn Transform + 'env>,
}

impl TransformOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (guard, task_bytes) = context.guard(self.closure_kind == ClosureKind::Fallible);
        let (job, kind) = (context.job, context.node.kind);
        context.upstream(&self.input)(&mut |input| {
            let output = adapted(
                input,
                self.output_type,
                kind.get_output_partitioning(input.properties().partitioning),
                || self.transform.create_instance(),
                |instance, rows, sink| {
                    guard.run(job, self.output_type, sink, &mut |sink| instance.process(rows, sink))
                },
            );
            let get_row_count = |task| input.get_row_count(task).filter(|_| kind.keeps_count());
            callback(&described(output, task_bytes, get_row_count))
        })
    }
}

/// A row-wise function with its types erased.
trait Transform: Send + Sync {
    fn create_instance(&self) -> Box<dyn TransformInstance + '_>;
}

/// A [`Transform`] with the state of one thread.
trait TransformInstance {
    fn process(&mut self, rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult;
}

/// A closure that creates a thread's state. As an associated type, the state needs no lifetime bound, and
/// `map_init` does not require one.
pub(super) trait StateFactory: Send + Sync {
    type State;

    fn create_state(&self) -> Self::State;
}

impl<S, F: Fn() -> S + Send + Sync> StateFactory for F {
    type State = S;

    fn create_state(&self) -> S {
        self()
    }
}

struct TypedTransform<T, I, F> {
    state_factory: I,
    process_batch: F,
    input_type: PhantomData<fn(T)>,
}

impl<T: Record, I: StateFactory, F> Transform for TypedTransform<T, I, F>
where
    F: Fn(&mut I::State, &[Ref<'_, T>], &mut BatchSink<'_>) -> TaskResult + Send + Sync,
{
    fn create_instance(&self) -> Box<dyn TransformInstance + '_> {
        Box::new(TypedInstance { transform: self, state: self.state_factory.create_state() })
    }
}

struct TypedInstance<'t, T, I: StateFactory, F> {
    transform: &'t TypedTransform<T, I, F>,
    state: I::State,
}

impl<T: Record, I: StateFactory, F> TransformInstance for TypedInstance<'_, T, I, F>
where
    F: Fn(&mut I::State, &[Ref<'_, T>], &mut BatchSink<'_>) -> TaskResult,
{
    fn process(&mut self, rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult {
        rows.with::<T, _>(|rows| (self.transform.process_batch)(&mut self.state, rows, sink))
    }
}

impl<'env, T: Record> Dataset<'env, T> {
    /// Adds a row-wise operator. `process_batch` gets its thread's state, and must give the sink at least
    /// one batch of `U`, even an empty one, for each batch of input.
    pub(super) fn transform<U: Record, S: Default>(
        self,
        name: &'static str,
        (kind, closure_kind): (OperatorKind, ClosureKind),
        process_batch: impl Fn(&mut S, &[Ref<'_, T>], &mut BatchSink<'_>) -> TaskResult
        + Send
        + Sync
        + 'env,
    ) -> Dataset<'env, U> {
        let closure_type = crate::dataset::get_type_id(&process_batch);
        // `S::default` itself would need `S: 'env`.
        let state_factory = || S::default();
        let transform = Box::new(TypedTransform::<T, _, _> {
            state_factory,
            process_batch,
            input_type: PhantomData,
        });
        let (input, output_type) = (self.untyped, RowType::of::<U>());
        let operator = TransformOperator { input, closure_kind, output_type, transform };
        Dataset::from_operator(name, kind, closure_type, Operator::Transform(operator))
    }
}
