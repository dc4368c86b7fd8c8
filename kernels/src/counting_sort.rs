//! Groups row indices by a small integer in two linear passes, without reading the rows.

/// A stable counting sort of row indices by bucket.
#[derive(Debug, Default)]
pub struct CountingSort {
    /// Bucket `b` is `order[bounds[b]..bounds[b + 1]]`.
    bounds: Vec<u32>,
    order: Vec<u32>,
}

impl CountingSort {
    /// Sorts the row indices `0..labels.len()` by `labels`, which are bucket indices below `buckets`.
    ///
    /// # Panics
    /// If a label is out of range, or there are more than `u32::MAX` rows.
    pub fn sort(&mut self, buckets: usize, labels: &[u32]) {
        assert!(u32::try_from(labels.len()).is_ok(), "row numbers are 32 bits wide");
        self.bounds.clear();
        self.bounds.resize(buckets + 1, 0);
        self.order.resize(labels.len(), 0);

        // Each cursor advances from its bucket's start to its end, which is the next bucket's start.
        let cursors = &mut self.bounds[1..];
        count(labels, cursors, |label| label as usize);
        exclusive_prefix_sum(cursors);
        distribute(labels, cursors, |label| label as usize, &mut self.order, |row, _| row as u32);
    }

    /// The row indices in `bucket`, in ascending order.
    #[inline]
    pub fn bucket(&self, bucket: usize) -> &[u32] {
        &self.order[self.bounds[bucket] as usize..self.bounds[bucket + 1] as usize]
    }
}

/// Items are processed in groups of this size, and all of a group's addresses are loaded before any store.
/// That halves the time if speculative store bypass is disabled.
const GROUP: usize = 8;

/// As `array::map`, which is not always inlined.
#[inline(always)]
fn buckets_of<I: Copy>(group: &[I; GROUP], bucket: impl Fn(I) -> usize) -> [usize; GROUP] {
    let mut buckets = [0; GROUP];
    (0..GROUP).for_each(|index| buckets[index] = bucket(group[index]));
    buckets
}

/// Adds each item to the count of its bucket.
#[inline(always)]
pub(crate) fn count<I: Copy>(items: &[I], counts: &mut [u32], bucket: impl Fn(I) -> usize) {
    let (groups, rest) = items.as_chunks::<GROUP>();
    for group in groups {
        buckets_of(group, &bucket).into_iter().for_each(|bucket| counts[bucket] += 1);
    }
    rest.iter().for_each(|&item| counts[bucket(item)] += 1);
}

/// Writes `make(index, item)` to `out` at the cursor of each item's bucket, and advances that cursor.
#[inline(always)]
pub(crate) fn distribute<I: Copy, O>(
    items: &[I],
    cursors: &mut [u32],
    bucket: impl Fn(I) -> usize,
    out: &mut [O],
    make: impl Fn(usize, I) -> O,
) {
    let mut advance = |bucket: usize| {
        cursors[bucket] += 1;
        cursors[bucket] as usize - 1
    };
    let (groups, rest) = items.as_chunks::<GROUP>();
    for (first, group) in (0..).step_by(GROUP).zip(groups) {
        let mut places = buckets_of(group, &bucket);
        places.iter_mut().for_each(|place| *place = advance(*place));
        (0..GROUP).for_each(|index| out[places[index]] = make(first + index, group[index]));
    }
    for (number, &item) in (GROUP * groups.len()..).zip(rest) {
        out[advance(bucket(item))] = make(number, item);
    }
}

/// Replaces `counts` with their exclusive prefix sums.
pub(crate) fn exclusive_prefix_sum(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += std::mem::replace(count, total);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_bucket_holds_its_rows_in_order(rounds in vec(vec(0..9u32, 0..200), 1..3)) {
            let mut sort = CountingSort::default();
            for labels in rounds {
                sort.sort(9, &labels);
                for bucket in 0..9 {
                    let rows: Vec<u32> =
                        (0..labels.len() as u32).filter(|&row| labels[row as usize] == bucket).collect();
                    prop_assert_eq!(sort.bucket(bucket as usize), rows);
                }
            }
        }
    }
}
