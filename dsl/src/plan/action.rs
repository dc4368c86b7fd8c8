//! The kinds of action that the planner distinguishes.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ActionKind {
    Collect,
    Count,
    Sum,
    Reduce,
    Fold,
    ForEach,
    WriteToSink,
    /// A file writer, with the name of its method.
    WriteFiles(&'static str),
}

impl ActionKind {
    /// The name in plans and metrics.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Collect => "collect",
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Reduce => "reduce",
            Self::Fold => "fold",
            Self::ForEach => "for_each",
            Self::WriteToSink => "write_to",
            Self::WriteFiles(name) => name,
        }
    }

    /// Whether the result is the same for any order of the rows.
    pub(super) fn ignores_order(self) -> bool {
        matches!(self, Self::Count | Self::Sum)
    }
}
