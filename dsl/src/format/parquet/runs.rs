//! Reads Parquet's hybrid of repeated and bit-packed runs, which holds levels and dictionary indices.

use bytes::Bytes;

/// Numbers of up to 32 bits each.
pub(super) struct Runs {
    bytes: Bytes,
    bits: usize,
    /// Where the next run's header is.
    next: usize,
    run: OperatorContext,
    /// How many numbers `run` still has.
    left: usize,
}

enum OperatorContext {
    Repeated(usize),
    Packed { at_bit: usize },
}

impl Runs {
    pub(super) fn new(bytes: Bytes, bits: usize) -> Option<Self> {
        (bits <= 32).then_some(Self {
            bytes,
            bits,
            next: 0,
            run: OperatorContext::Repeated(0),
            left: 0,
        })
    }

    /// Fills `out` with what `f` makes of the next numbers. Fails if they end, or `f` does.
    #[inline]
    pub(super) fn fill<V: Copy>(
        &mut self,
        mut out: &mut [V],
        f: impl Fn(usize) -> Option<V>,
    ) -> Option<()> {
        while !out.is_empty() {
            while self.left == 0 {
                self.start_run()?;
            }
            let part = out.split_off_mut(..self.left.min(out.len()))?;
            self.left -= part.len();
            match &mut self.run {
                OperatorContext::Repeated(number) => part.fill(f(*number)?),
                OperatorContext::Packed { at_bit } => {
                    let (bytes, bits, start) = (&self.bytes[..], self.bits, *at_bit);
                    *at_bit += part.len() * bits;
                    if *at_bit > 8 * bytes.len() {
                        return None;
                    }
                    for (index, slot) in part.iter_mut().enumerate() {
                        *slot = f(number_at(bytes, start + index * bits, bits))?;
                    }
                }
            }
        }
        Some(())
    }

    fn start_run(&mut self) -> Option<()> {
        let mut rest = self.bytes.get(self.next..)?;
        let header = u32::try_from(read_varint(&mut rest)?).ok()? as usize;
        let (start, count) = (self.bytes.len() - rest.len(), header >> 1);
        (self.run, self.left, self.next) = if header & 1 == 1 {
            (OperatorContext::Packed { at_bit: 8 * start }, 8 * count, start + count * self.bits)
        } else {
            let end = start + self.bits.div_ceil(8);
            (OperatorContext::Repeated(number_at(self.bytes.get(start..end)?, 0, 32)), count, end)
        };
        Some(())
    }
}

/// Reads an unsigned LEB128 number from the front of `bytes`, and advances past it.
#[inline]
pub(super) fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    const MAX_BYTES: usize = 10;
    let varint = bytes.split_off(..=bytes.iter().take(MAX_BYTES).position(|&byte| byte < 0x80)?)?;
    Some(varint.iter().rfold(0, |high, &byte| high << 7 | u64::from(byte & 0x7f)))
}

/// So many `bits` of `bytes` from number `at_bit` on, with zeros past their end.
#[inline(always)]
fn number_at(bytes: &[u8], at_bit: usize, bits: usize) -> usize {
    let rest = &bytes[at_bit / 8..];
    let word = rest.first_chunk().map_or_else(
        || rest.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
        |&word| u64::from_le_bytes(word),
    );
    (word >> (at_bit % 8) & ((1 << bits) - 1)) as usize
}
