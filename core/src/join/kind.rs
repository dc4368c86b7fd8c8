//! The kinds of join, and the one typed function of a join: assembling output rows from row indices.

use crate::exec::{BatchSink, TaskResult};
use crate::key::{Key, PairType, send_with_canonical_keys};
use crate::record::{Record, Ref, RowBuffer, RowType, Rows};

/// Which rows of one side are output as single-side rows, that is, without a row of the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmitMode {
    /// No rows.
    Never,
    /// Each row whose key is on the other side, once, as in a semi join.
    Matched,
    /// Each row whose key is not on the other side, as in an outer or anti join.
    Unmatched,
}

impl EmitMode {
    #[inline(always)]
    pub(super) fn emits(self, is_matched: bool) -> bool {
        self == if is_matched { Self::Matched } else { Self::Unmatched }
    }
}

/// A kind of join between values `L` and `R`.
pub trait JoinKind<L: Record, R: Record>: 'static {
    /// The value of a joined row.
    type Joined: Record;
    /// Whether each pair of rows with equal keys is output.
    const EMITS_PAIRS: bool;
    /// Which left rows are output without a right row.
    const LEFT: EmitMode;
    /// Which right rows are output without a left row.
    const RIGHT: EmitMode;

    /// The joined value, or `None` for a combination that the constants rule out.
    fn join_values<'a>(
        left: Option<Ref<'a, L>>,
        right: Option<Ref<'a, R>>,
    ) -> Option<Ref<'a, Self::Joined>>;
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident -> $joined:ty, $pairs:literal, $left:ident, $right:ident, $make:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl<L: Record, R: Record> JoinKind<L, R> for $name {
            type Joined = $joined;
            const EMITS_PAIRS: bool = $pairs;
            const LEFT: EmitMode = EmitMode::$left;
            const RIGHT: EmitMode = EmitMode::$right;

            #[inline(always)]
            fn join_values<'a>(left: Option<Ref<'a, L>>, right: Option<Ref<'a, R>>) -> Option<Ref<'a, $joined>> {
                $make(left, right)
            }
        }
    )*};
}
kinds! {
    /// Only the pairs.
    Inner -> (L, R), true, Never, Never, Option::zip;
    /// The pairs, and the unmatched left rows.
    LeftOuter -> (L, Option<R>), true, Unmatched, Never, |l, r| Option::zip(l, Some(r));
    /// The pairs, and the unmatched right rows.
    RightOuter -> (Option<L>, R), true, Never, Unmatched, |l, r| Some(l).zip(r);
    /// The pairs, and the unmatched rows of both sides.
    FullOuter -> (Option<L>, Option<R>), true, Unmatched, Unmatched, |l, r| Some((l, r));
    /// The matched left rows.
    Semi -> L, false, Matched, Never, |l, _| l;
    /// The unmatched left rows.
    Anti -> L, false, Unmatched, Never, |l, _| l;
}

/// The rows of one side, and for each output row an index into them.
pub(super) type Indexed<'i> = (Rows<'i>, &'i [u32]);

type Assemble =
    fn(Option<Indexed<'_>>, Option<Indexed<'_>>, &mut RowBuffer, &mut BatchSink<'_>) -> TaskResult;

/// One input of a join.
#[derive(Clone, Copy)]
pub struct JoinSide {
    /// The type of its rows.
    pub pair_type: &'static PairType,
    /// Which of its rows are output without a row of the other side.
    pub mode: EmitMode,
}

/// A join with its types erased. Hash joins build their table on `right` and probe it with `left`, so
/// they flip the join if the user's left side is the smaller.
#[derive(Clone, Copy)]
pub struct JoinType {
    /// The probe side.
    pub left: JoinSide,
    /// The build side.
    pub right: JoinSide,
    pub(super) output_type: &'static RowType,
    pub(super) emits_pairs: bool,
    is_flipped: bool,
    assemble: Assemble,
}

impl JoinType {
    /// The join `J` of `(K, L)` with `(K, R)`.
    pub const fn of<K: Key, L: Record, R: Record, J: JoinKind<L, R>>() -> Self {
        Self {
            left: JoinSide { pair_type: PairType::of::<K, L>(), mode: J::LEFT },
            right: JoinSide { pair_type: PairType::of::<K, R>(), mode: J::RIGHT },
            output_type: RowType::of::<(K, J::Joined)>(),
            emits_pairs: J::EMITS_PAIRS,
            is_flipped: false,
            assemble: assemble::<K, L, R, J>,
        }
    }

    /// The same join with its sides exchanged. Its output rows are unchanged.
    pub(super) fn flipped(self) -> Self {
        Self { left: self.right, right: self.left, is_flipped: !self.is_flipped, ..self }
    }

    /// Emits to `sink` one batch with an output row for each index. If both sides are given, they must have
    /// the same number of indices.
    #[inline]
    pub(super) fn emit(
        &self,
        left: Option<Indexed<'_>>,
        right: Option<Indexed<'_>>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        match self.is_flipped {
            false => (self.assemble)(left, right, buffer, sink),
            true => (self.assemble)(right, left, buffer, sink),
        }
    }
}

fn assemble<K: Key, L: Record, R: Record, J: JoinKind<L, R>>(
    left: Option<Indexed<'_>>,
    right: Option<Indexed<'_>>,
    buffer: &mut RowBuffer,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let (left_rows, left_indices) = left.unwrap_or((Rows::empty(), &[]));
    let (right_rows, right_indices) = right.unwrap_or((Rows::empty(), &[]));
    left_rows.with::<(K, L), _>(|left_rows| {
        right_rows.with::<(K, R), _>(|right_rows| {
            let mut output = buffer.start(RowType::of::<(K, J::Joined)>());
            // Only the loops that this kind of join can reach are compiled.
            if const { J::EMITS_PAIRS } && left.is_some() && right.is_some() {
                let rows = left_indices.iter().zip(right_indices).map(|(&left, &right)| {
                    let (key, value) = left_rows[left as usize];
                    join_row::<K, L, R, J>(key, Some(value), Some(right_rows[right as usize].1))
                });
                output.extend::<(K, J::Joined)>(left_indices.len(), rows);
            } else if const { !matches!(J::LEFT, EmitMode::Never) } && left.is_some() {
                let rows = left_indices.iter().map(|&index| {
                    let (key, value) = left_rows[index as usize];
                    join_row::<K, L, R, J>(key, Some(value), None)
                });
                output.extend::<(K, J::Joined)>(left_indices.len(), rows);
            } else if const { !matches!(J::RIGHT, EmitMode::Never) } {
                let rows = right_indices.iter().map(|&index| {
                    let (key, value) = right_rows[index as usize];
                    join_row::<K, L, R, J>(key, None, Some(value))
                });
                output.extend::<(K, J::Joined)>(right_indices.len(), rows);
            }
            send_with_canonical_keys::<K, J::Joined>(output.finish(), sink)
        })
    })
}

/// Builds an output row, shortening the lifetimes of its parts to a common one.
#[inline(always)]
fn join_row<'a, 'k: 'a, 'l: 'a, 'r: 'a, K: Record, L: Record, R: Record, J: JoinKind<L, R>>(
    key: Ref<'k, K>,
    left: Option<Ref<'l, L>>,
    right: Option<Ref<'r, R>>,
) -> Ref<'a, (K, J::Joined)> {
    let joined = J::join_values(left.map(L::shorten), right.map(R::shorten));
    (K::shorten(key), joined.expect("a join requests only the rows that its kind has"))
}
