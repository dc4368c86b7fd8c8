//! Fills one `Vec` from many threads, so that collecting has no serial copy at its end.
//!
//! Invariants:
//! 1. Sections cover the spare capacity exactly, and do not overlap.
//! 2. The first `len` slots of a section are initialized, and the section owns their values.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::slab::advise_huge_pages;

/// A range of a `Vec` that one thread fills.
pub struct Section<'v, T> {
    slots: &'v mut [MaybeUninit<T>],
    len: usize,
}

impl<T> Section<'_, T> {
    /// Adds `items`, or as many as fit.
    #[inline]
    pub fn extend(&mut self, items: impl Iterator<Item = T>) {
        let mut written = 0;
        for (slot, item) in self.slots[self.len..].iter_mut().zip(items) {
            slot.write(item);
            written += 1;
        }
        self.len += written;
    }
}

impl<T> Drop for Section<'_, T> {
    fn drop(&mut self) {
        // SAFETY: invariant 2.
        unsafe { self.slots[..self.len].assume_init_drop() };
    }
}

/// Builds a `Vec` from sections of the given `lengths`. `fill` receives each section in its own mutex.
///
/// # Errors
/// If `fill` fails.
///
/// # Panics
/// If `fill` succeeds without filling every section.
pub fn fill_vec<T, E>(
    lengths: &[usize],
    fill: impl for<'v> FnOnce(&[parking_lot::Mutex<Section<'v, T>>]) -> Result<(), E>,
) -> Result<Vec<T>, E> {
    let total = lengths.iter().fold(0, |total: usize, &len| total.strict_add(len));
    let mut vec = Vec::with_capacity(total);
    let mut spare = &mut vec.spare_capacity_mut()[..total];
    advise_huge_pages(spare);
    let section =
        |&len| Section { slots: spare.split_off_mut(..len).expect("the lengths add up"), len: 0 };
    let mut sections: Vec<_> = lengths.iter().map(section).map(parking_lot::Mutex::new).collect();

    // `fill` is generic over `'v`, so it can swap these sections only with each other.
    fill(&sections)?;
    assert!(
        sections
            .iter_mut()
            .map(|lock| lock.get_mut())
            .all(|section| section.len == section.slots.len())
    );
    sections.into_iter().for_each(std::mem::forget);
    // SAFETY: every section was full, so by invariants 1 and 2 all `total` slots are initialized,
    // and forgetting the sections has transferred ownership of the values to the `Vec`.
    unsafe { vec.set_len(total) };
    Ok(vec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::rc::Rc;

    #[test]
    fn sections_are_laid_end_to_end() {
        let filled = fill_vec(&[2, 0, 3], |sections| {
            sections[2].lock().extend("cdef".chars().map(String::from));
            sections[0].lock().extend("ab".chars().map(String::from));
            Ok::<_, ()>(())
        });
        assert_eq!(filled.unwrap(), ["a", "b", "c", "d", "e"]);
    }

    #[test]
    fn a_failure_drops_what_was_written() {
        let item = Rc::new(());
        let filled = fill_vec(&[2, 2], |sections| {
            sections[1].lock().extend(std::iter::once(item.clone()));
            Err(())
        });
        assert_eq!((filled, Rc::strong_count(&item)), (Err(()), 1));
    }

    #[test]
    #[should_panic = "assertion failed"]
    fn a_short_section_is_never_handed_out() {
        let _ = fill_vec::<String, ()>(&[1], |_| Ok(()));
    }
}
