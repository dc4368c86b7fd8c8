//! The untyped plan: the operator graph, the planner that divides it into stages, and its text form.

mod action;
mod explain;
mod node;
mod planner;

pub(crate) use action::ActionKind;
pub(crate) use node::{AdviceTarget, Node, OperatorKind, OperatorOptions, with_stack_space};
pub use planner::Plan;
pub(crate) use planner::{Edge, Exchange, Stage};
