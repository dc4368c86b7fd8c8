//! Computes which bytes of delimited text are inside quotes, as a bitmask for each 64-byte block.
//!
//! A prefix XOR over the quote bits handles many blocks at once, but misreads a literal quote, as in
//! `5" disk`. A quote that would open in the middle of a field is therefore cleared from the mask, and its
//! block is recomputed. The result is exactly that of a byte-by-byte state machine.

/// The quoting state that is carried from one block to the next.
#[derive(Clone, Copy)]
pub(crate) struct Quoting {
    /// 1 if the last byte was inside quotes.
    inside: u64,
    /// 1 if a quote in the next byte would be a valid opening quote.
    may_open: u64,
    /// 1 if the last byte was an opening or closing quote.
    ends_with_quote: u64,
    /// Nonzero once a closing quote has been followed by anything but a quote or a field end.
    trailing_text: u64,
}

impl Quoting {
    pub(crate) const START: Self =
        Self { inside: 0, may_open: 1, ends_with_quote: 0, trailing_text: 0 };

    pub(crate) fn is_inside(self) -> bool {
        self.inside != 0
    }

    pub(crate) fn has_trailing_text(self) -> bool {
        self.trailing_text != 0
    }

    /// Sets the first `blocks` masks of `inside`, from the masks of `quotes` and of possible field `ends`.
    #[inline(always)]
    pub(crate) fn mark<const N: usize>(
        &mut self,
        quotes: &[u64; N],
        ends: &[u64; N],
        inside: &mut [u64; N],
        blocks: usize,
    ) {
        if blocks == N && self.try_mark(quotes, ends, inside) == 0 {
            return;
        }
        for index in 0..blocks {
            let (mut quotes, inside) = (quotes[index], std::array::from_mut(&mut inside[index]));
            while let stray @ 1.. = self.try_mark(&[quotes], &[ends[index]], inside) {
                quotes ^= stray & stray.wrapping_neg();
            }
        }
    }

    /// Returns the union of the blocks' masks of quotes that open in the middle of a field, and advances the
    /// state only if it is zero. The loops have no dependency between blocks, so the compiler vectorizes
    /// them.
    #[inline(always)]
    fn try_mark<const N: usize>(
        &mut self,
        quotes: &[u64; N],
        ends: &[u64; N],
        inside: &mut [u64; N],
    ) -> u64 {
        const { assert!(N <= 64, "a word has a bit for each block") };
        // Each holds the last bit of every block. A left shift turns that into the carry from the previous
        // block.
        let (mut flips, mut opens) = (0, 0);
        for index in 0..N {
            inside[index] = prefix_xor(quotes[index]);
            flips |= inside[index] >> 63 << index;
        }
        let ends_inside = prefix_xor(flips ^ self.inside);
        let (starts_inside, mut openers) = (ends_inside << 1 | self.inside, [0; N]);
        for index in 0..N {
            inside[index] ^= (starts_inside >> index & 1).wrapping_neg();
            openers[index] = (ends[index] | quotes[index]) & !inside[index];
            opens |= openers[index] >> 63 << index;
        }
        let (may_open, mut stray) = (opens << 1 | self.may_open, 0);
        for index in 0..N {
            stray |= quotes[index] & inside[index] & !(openers[index] << 1 | may_open >> index & 1);
        }
        if stray == 0 {
            // A quote that is followed by unquoted text is a closing quote.
            let text_after = |block: usize, carry: u64| {
                (quotes[block] << 1 | carry) & !(openers[block] | inside[block])
            };
            let mut trailing_text = self.trailing_text | text_after(0, self.ends_with_quote);
            for block in 1..N {
                trailing_text |= text_after(block, quotes[block - 1] >> 63);
            }
            *self = Self {
                inside: ends_inside >> (N - 1) & 1,
                may_open: opens >> (N - 1),
                ends_with_quote: quotes[N - 1] >> 63,
                trailing_text,
            };
        }
        stray
    }
}

/// Sets each bit to the XOR of itself and all lower bits.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ bits << shift)
}
