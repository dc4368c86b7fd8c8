//! A dataset: a typed handle to an operator of the plan.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use sortless_core::record::RowType;
use sortless_core::sample::UniquePart;

use crate::lineage::{SharedLineage, create_lineage};
use crate::operator::Operator;
use crate::plan::{AdviceTarget, Node, OperatorKind, Plan};
use crate::{Context, Record, Result};

/// Rows of type `T` that have not been computed yet. Nothing runs until an action is called.
///
/// Closures get each row in its borrowed form, [`Ref`](crate::Ref), and may borrow locals that outlive `'env`.
///
/// # Order
/// Sources and [`order_by`](Self::order_by) are ordered, row-wise operators keep the order that they
/// are given, and keyed operators drop it. Actions see ordered rows in their order.
///
/// # Memory
/// Sources and actions do not shuffle, and hold a few buffers for each thread. Each operator says what it holds.
///
/// # Failure
/// An error or panic in any closure stops the job at each thread's next batch, frees its memory, and
/// comes out of the action.
#[must_use = "a dataset does nothing until an action such as `collect` runs it"]
pub struct Dataset<'env, T: Record> {
    pub(crate) untyped: UntypedDataset<'env>,
    row_type: PhantomData<fn(T) -> T>,
}

/// A [`Dataset`] whose row type is known only at run time.
pub(crate) struct UntypedDataset<'env> {
    pub(crate) cx: Context,
    pub(crate) node: Arc<Node>,
    pub(crate) row_type: &'static RowType,
    /// Identifies the operator's closures, so that a cluster can verify that every process has the same.
    pub(crate) closure_type: TypeId,
    pub(crate) lineage: Arc<dyn SharedLineage + 'env>,
}

/// The ID of the type of `value`, whose lifetimes are ignored.
pub(crate) fn get_type_id<V>(_value: &V) -> TypeId {
    typeid::of::<V>()
}

impl<'env> UntypedDataset<'env> {
    pub(crate) fn new(
        cx: &Context,
        node: Node,
        (row_type, closure_type): (&'static RowType, TypeId),
        operator: Operator<'env>,
    ) -> Self {
        let lineage = create_lineage(operator);
        Self { cx: cx.clone(), node: Arc::new(node), row_type, closure_type, lineage }
    }

    fn from_operator(
        name: &str,
        kind: OperatorKind,
        types: (&'static RowType, TypeId),
        operator: Operator<'env>,
    ) -> Self {
        let inputs = operator.get_inputs();
        let cx = inputs[0].cx.clone();
        let input_nodes = inputs.into_iter().map(|input| Arc::clone(&input.node)).collect();
        let mut node = Node::new(name.to_owned(), kind, input_nodes);
        node.operator_mut().applies_call_policy = matches!(operator, Operator::Transform(_));
        node.operator_mut().advice_target = match &operator {
            Operator::Join(_) => Some(AdviceTarget::Join),
            Operator::Group(group) if group.value_order.is_none() => {
                Some(AdviceTarget::UnorderedGroup)
            }
            Operator::Transform(_) if kind.keeps_count() => Some(AdviceTarget::Map),
            _ => None,
        };
        Self::new(&cx, node, types, operator)
    }

    fn set_unique_part(&mut self, part: Option<UniquePart>) {
        let node = Arc::get_mut(&mut self.node).expect("a new operator has one handle");
        node.operator_mut().unique_part = part;
    }
}

impl Clone for UntypedDataset<'_> {
    fn clone(&self) -> Self {
        self.node.add_handle();
        let (node, lineage) = (Arc::clone(&self.node), Arc::clone(&self.lineage));
        Self { cx: self.cx.clone(), node, lineage, ..*self }
    }
}

impl Drop for UntypedDataset<'_> {
    fn drop(&mut self) {
        self.node.remove_handle();
    }
}

impl<'env, T: Record> Dataset<'env, T> {
    /// A dataset whose rows come from the source `operator`.
    pub(crate) fn from_source(cx: &Context, node: Node, operator: Operator<'env>) -> Self {
        let types = (RowType::of::<T>(), TypeId::of::<T>());
        Self { untyped: UntypedDataset::new(cx, node, types, operator), row_type: PhantomData }
    }

    /// A dataset whose rows come from `operator`, which has at least one input.
    pub(crate) fn from_operator(
        name: &str,
        kind: OperatorKind,
        closure_type: TypeId,
        operator: Operator<'env>,
    ) -> Self {
        let types = (RowType::of::<T>(), closure_type);
        let untyped = UntypedDataset::from_operator(name, kind, types, operator);
        Self { untyped, row_type: PhantomData }
    }

    /// As [`Dataset::from_operator`], for an operator that has no closure.
    pub(crate) fn from_builtin(name: &str, kind: OperatorKind, operator: Operator<'env>) -> Self {
        Self::from_operator(name, kind, TypeId::of::<T>(), operator)
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.untyped.node.ordered
    }

    /// Declares which `part` of a row is unique in the output of the operator that was just added.
    pub(crate) fn with_unique_part(mut self, part: Option<UniquePart>) -> Self {
        self.untyped.set_unique_part(part);
        self
    }

    /// The stages that would run, with each shuffle's kind and the reason for it. Print it.
    ///
    /// A shuffle is skipped if a join finds a small side, or if rows are still partitioned. That is
    /// known only as the job runs, and the same plan in its [`Metrics`](crate::Metrics) shows it.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let plan = cx.range(0..100).map(|n| n % 7).count_by_value().explain()?;
    /// assert_eq!(plan.to_string(), "\
    /// stage 1: range(0..100) -> map
    ///   => sort-free shuffle: count_by_value needs equal keys together, in no order
    /// stage 2: count_by_value of stage 1
    /// ");
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the plan is invalid, as with a `skip` of rows that have no order.
    pub fn explain(&self) -> Result<Plan> {
        Plan::new(&self.untyped.node, None, &self.untyped.cx)
    }
}

impl<T: Record> fmt::Debug for Dataset<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset<{}>({})", std::any::type_name::<T>(), self.untyped.node.name)
    }
}

/// Shares the rows. The first job that needs them computes them all, once, and they are kept until
/// the last handle is dropped. A source with no operator after it is read again instead, unless it
/// is an iterator, a pipe or a [`Source`](crate::Source). If one of its files has changed by then, the job fails.
///
/// ```
/// # let cx = sortless::Context::new()?;
/// let squares = cx.range(1..=3).map(|n| n * n);
/// let total = squares.clone().sum()?;
/// assert_eq!(squares.map(|n| 100 * n / total).collect()?, [7, 28, 64]);
/// # Ok::<_, sortless::Error>(())
/// ```
impl<T: Record> Clone for Dataset<'_, T> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), row_type: PhantomData }
    }
}
