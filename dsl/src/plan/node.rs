//! A node of the operator graph, without row types or closures.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;
use sortless_core::exec::{Cancel, Partitioning, Throttle};
use sortless_core::sample::UniquePart;

/// An operator's behaviour, as far as the planner depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperatorKind {
    Source {
        rereadable: bool,
    },
    /// Outputs exactly one row for each input row.
    OneToOne,
    /// Outputs any number of rows for each input row.
    RowWise,
    /// Outputs at most one row for each input row.
    FilterMap,
    /// Like `OneToOne`, and preserves the key of each pair.
    MapValues,
    /// Outputs a subset of its input rows, unchanged.
    Filter,
    /// Like `Filter`, but the selection may depend on row positions.
    Sample,
    /// Concatenates two inputs.
    Chain,
    /// Needs the rows of each key together.
    Keyed,
    /// Assigns each row to one of this many partitions, using a closure.
    Partition(usize),
    Order,
    Skip(usize),
    Limit(usize),
}

impl OperatorKind {
    /// Whether a row-wise operator preserves the row count.
    pub(crate) fn keeps_count(self) -> bool {
        matches!(self, Self::OneToOne | Self::MapValues)
    }

    /// The partitioning of a row-wise operator's output, given that of its input.
    pub(crate) fn get_output_partitioning(self, input: Partitioning) -> Partitioning {
        match self {
            Self::MapValues | Self::Filter | Self::Sample => input,
            _ => input.without_keys(),
        }
    }
}

/// The operators that advice rules look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AdviceTarget {
    Join,
    UnorderedGroup,
    /// A row-wise operator that outputs one row for each row.
    Map,
}

/// The options that the user has set on an operator through one `Dataset` handle.
#[derive(Clone, Debug, Default)]
pub(crate) struct OperatorOptions {
    pub(crate) label: Option<String>,
    /// `cancels` and `max_tasks` apply to the whole of any job that computes the operator.
    pub(crate) cancels: Vec<Cancel>,
    pub(crate) max_tasks: Option<usize>,
    pub(crate) throttle: Option<Throttle>,
    pub(crate) task_bytes: usize,
    /// Whether the operator is an iterator source that reports an unbounded length.
    pub(crate) is_endless: bool,
}

type Inputs = SmallVec<[Arc<Node>; 2]>;

/// An operator and one handle's options. Clones of a dataset share the operator, but not the options.
#[derive(Debug)]
pub(crate) struct Node {
    operator: Arc<OperatorNode>,
    pub(crate) options: Mutex<OperatorOptions>,
}

#[derive(Debug)]
pub(crate) struct OperatorNode {
    pub(crate) name: String,
    pub(crate) kind: OperatorKind,
    /// Whether the output order is guaranteed.
    pub(crate) ordered: bool,
    /// Whether every row's position is the same under any settings. After a keyed operator, even a
    /// sort leaves the order of ties open.
    pub(crate) has_deterministic_order: bool,
    /// The part of a row that is known to be unique across the output.
    pub(crate) unique_part: Option<UniquePart>,
    /// The maximum number of `sample` operators on a path from a source to this operator's output.
    pub(crate) sample_depth: u64,
    pub(crate) applies_call_policy: bool,
    pub(crate) advice_target: Option<AdviceTarget>,
    /// `None` once the operator's rows are cached.
    inputs: Mutex<Option<Inputs>>,
    /// The number of `Dataset` handles that refer to the operator.
    handles: AtomicUsize,
}

impl Deref for Node {
    type Target = OperatorNode;

    fn deref(&self) -> &OperatorNode {
        &self.operator
    }
}

impl Node {
    pub(crate) fn new(name: String, kind: OperatorKind, inputs: Inputs) -> Self {
        let ordered = match kind {
            OperatorKind::Source { .. } | OperatorKind::Order | OperatorKind::Partition(_) => true,
            OperatorKind::Keyed => false,
            _ => inputs.iter().all(|input| input.ordered),
        };
        let unique_part = inputs.first().and_then(|it| it.unique_part).filter(|&part| match kind {
            OperatorKind::Filter
            | OperatorKind::Sample
            | OperatorKind::Skip(_)
            | OperatorKind::Limit(_) => true,
            OperatorKind::Order | OperatorKind::Partition(_) => true,
            OperatorKind::MapValues => part == UniquePart::Key,
            _ => false,
        });
        let input_depth = inputs.iter().map(|input| input.sample_depth).max().unwrap_or(0);
        let operator = OperatorNode {
            name,
            kind,
            ordered,
            has_deterministic_order: kind != OperatorKind::Keyed
                && inputs.iter().all(|input| input.has_deterministic_order),
            unique_part,
            sample_depth: input_depth + u64::from(kind == OperatorKind::Sample),
            applies_call_policy: false,
            advice_target: None,
            inputs: Mutex::new(Some(inputs)),
            handles: AtomicUsize::new(1),
        };
        Self { operator: Arc::new(operator), options: Mutex::default() }
    }

    /// Returns a node for the same operator, with `change` applied to a copy of the options.
    pub(crate) fn with_options(&self, change: impl FnOnce(&mut OperatorOptions)) -> Self {
        let mut options = self.options.lock().clone();
        change(&mut options);
        Self { operator: Arc::clone(&self.operator), options: Mutex::new(options) }
    }

    /// The operator of a node that has just been created.
    pub(crate) fn operator_mut(&mut self) -> &mut OperatorNode {
        Arc::get_mut(&mut self.operator).expect("a new operator has one node")
    }

    /// Creates a source node. A source with several handles is cached only if it is not `rereadable`.
    pub(crate) fn source(name: impl Into<String>, rereadable: bool) -> Self {
        Self::new(name.into(), OperatorKind::Source { rereadable }, Inputs::new())
    }

    /// Marks the operator as supporting `throttle` and `task_memory_bytes`.
    pub(crate) fn with_call_policy(mut self) -> Self {
        self.operator_mut().applies_call_policy = true;
        self
    }

    /// The operator's name and label, as shown in a plan.
    pub(crate) fn title(&self) -> String {
        self.options
            .lock()
            .label
            .as_ref()
            .map_or_else(|| self.name.clone(), |label| format!("{} {label:?}", self.name))
    }
}

impl OperatorNode {
    /// An ID that is unique among the operators of a plan.
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The input nodes, or `None` if the operator's rows are cached.
    pub(crate) fn inputs(&self) -> Option<Inputs> {
        self.inputs.lock().clone()
    }

    pub(crate) fn forget_inputs(&self) {
        *self.inputs.lock() = None;
    }

    pub(crate) fn add_handle(&self) {
        self.handles.fetch_add(1, Relaxed);
    }

    pub(crate) fn remove_handle(&self) {
        self.handles.fetch_sub(1, Relaxed);
    }

    /// Whether the operator is a source that each handle reads again, instead of caching it.
    pub(crate) fn is_rereadable(&self) -> bool {
        self.kind == OperatorKind::Source { rereadable: true }
    }

    /// Whether the operator's rows must be cached for another handle.
    pub(crate) fn is_shared(&self) -> bool {
        !self.is_rereadable() && self.handles.load(Relaxed) > 1
    }
}

impl Drop for OperatorNode {
    fn drop(&mut self) {
        with_stack_space(|| self.forget_inputs());
    }
}

/// Calls `f`, on a new stack segment if the current one is nearly full. Recursive plan traversals use it.
pub(crate) fn with_stack_space<R>(f: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(64 << 10, 1 << 20, f)
}
