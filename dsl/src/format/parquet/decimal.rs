//! Conversions of a decimal, which is stored as an unscaled integer: `value = unscaled / 10^scale`.

use bumpalo::Bump;
use bumpalo::collections::String as BumpString;

use crate::record::{ScalarKind, Value};

/// The limits of a 256-bit decimal, the widest that Arrow and BigQuery write.
pub(super) const MAX_SCALE: u32 = 76;
const MAX_UNSCALED_BYTES: usize = 32;

/// The powers that an `f64` holds exactly.
const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// The powers that are below 2^63.
const POWERS_OF_FIVE: [u64; 28] = {
    let (mut powers, mut exponent) = ([1; 28], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 5;
        exponent += 1;
    }
    powers
};

/// A big-endian two's complement integer, unless it is empty or needs over 128 bits.
#[inline]
pub(super) fn parse_unscaled(bytes: &[u8]) -> Option<i128> {
    if let Some((extension, &low)) = bytes.split_last_chunk() {
        let value = i128::from_be_bytes(low);
        return extension.iter().all(|&byte| byte == (value >> 127) as u8).then_some(value);
    }
    let (&first, rest) = bytes.split_first()?;
    Some(rest.iter().fold((first as i8).into(), |high: i128, &byte| high << 8 | i128::from(byte)))
}

/// The value for a numeric field, by arithmetic. `None` leaves the decision to [`parse_number`].
#[inline(always)]
pub(super) fn convert_unscaled(unscaled: i128, scale: u32, kind: ScalarKind) -> Option<Value> {
    let ScalarKind::Float(bytes) = kind else {
        let unit = 10i128.checked_pow(scale)?;
        return (unscaled % unit == 0).then(|| Value::Signed(unscaled / unit));
    };
    let nearest = match POWERS_OF_TEN.get(scale as usize) {
        // Both operands are exact, so the division is the only rounding.
        Some(unit) if unscaled.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
            unscaled as i64 as f64 / unit
        }
        _ => divide_exactly(unscaled, scale)?,
    };
    // Rounding a second time gives the nearest `f32`, unless the first rounding ended on a tie.
    const EXTRA_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
    let is_tie = bytes == 4 && nearest.to_bits().trailing_zeros() == EXTRA_BITS - 1;
    (!is_tie).then_some(Value::F64(nearest))
}

/// The `f64` nearest to `unscaled / (5^scale * 2^scale)`, by one integer division.
fn divide_exactly(unscaled: i128, scale: u32) -> Option<f64> {
    let (magnitude, divisor) = (unscaled.unsigned_abs(), *POWERS_OF_FIVE.get(scale as usize)?);
    let Some(top_bit) = magnitude.checked_ilog2() else { return Some(0.0) };
    // The shift gives the quotient 63 or 64 bits.
    let shift = (63 + divisor.ilog2()) as i32 - top_bit as i32;
    let (dividend, is_truncated) = match shift {
        0.. => (magnitude << shift, false),
        _ => (magnitude >> -shift, magnitude.trailing_zeros() < shift.unsigned_abs()),
    };
    let quotient = (dividend / u128::from(divisor)) as u64;
    // The lowest bit records any remainder, so that an inexact quotient is never taken for a tie.
    let is_inexact = is_truncated || u128::from(quotient) * u128::from(divisor) != dividend;
    let biased_exponent = f64::MAX_EXP - 1 - shift - scale as i32;
    let power_of_two = f64::from_bits((biased_exponent as u64) << (f64::MANTISSA_DIGITS - 1));
    let nearest = (quotient | u64::from(is_inexact)) as f64 * power_of_two;
    Some(if unscaled < 0 { -nearest } else { nearest })
}

/// The value for a numeric field, from the text of a decimal. An integer field needs a whole number.
pub(super) fn parse_number(text: &str, kind: ScalarKind) -> Option<Value> {
    match kind {
        ScalarKind::Float(4) => {
            text.parse().ok().filter(|value: &f32| value.is_finite()).map(Value::F32)
        }
        ScalarKind::Float(_) => text.parse().ok().map(Value::F64),
        _ => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let value =
                whole.parse().map(Value::Signed).or_else(|_| whole.parse().map(Value::Unsigned));
            value.ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
        }
    }
}

/// The digits of a big-endian two's complement integer, unless it is empty or needs over 256 bits.
pub(super) fn format_wide_integer(bytes: &[u8]) -> Option<String> {
    let is_negative = *bytes.first()? >= 0x80;
    let sign_byte = if is_negative { 0xff } else { 0 };
    let (extension, low) = bytes.split_at(bytes.len().saturating_sub(MAX_UNSCALED_BYTES));
    if extension.iter().any(|&byte| byte != sign_byte) {
        return None;
    }
    // Least significant digit first. A negative value is inverted, and the last step adds one.
    let mut digits = vec![0];
    let steps = low.iter().map(|byte| (256, byte ^ sign_byte)).chain([(1, is_negative.into())]);
    for (factor, addend) in steps {
        let mut carry = u32::from(addend);
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    }
    let digits = digits.iter().rev().map(|&digit| char::from(b'0' + digit as u8));
    Some(is_negative.then_some('-').into_iter().chain(digits).collect())
}

/// Inserts the decimal point `scale` digits from the end of `integer`, with leading zeros as needed.
pub(super) fn insert_point<'a>(integer: &str, scale: u32, scratch: &'a Bump) -> &'a str {
    let (sign, digits) = integer.split_at(usize::from(integer.starts_with('-')));
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
    let mut text = BumpString::with_capacity_in(integer.len() + scale as usize + 2, scratch);
    text.push_str(sign);
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        text.push('.');
        text.extend(std::iter::repeat_n('0', scale as usize - fraction.len()));
        text.push_str(fraction);
    }
    text.into_bump_str()
}
