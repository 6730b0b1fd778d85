//! Fixed-point numbers that hold exactly what MED-PC printed.
//!
//! A float would turn the event code of `3565512.049` into 48.

const DECIMAL_PLACES: usize = 9;
/// The most digits before the point, which keeps a value times any time unit within 128 bits.
const MAX_WHOLE_DIGITS: usize = 16;
/// A number with more digits than this is taken for a float that was printed in full.
const MAX_EXACT_DIGITS: usize = 16;
/// The number of significant decimal digits that a 64-bit float preserves.
const FLOAT_DIGITS: usize = 15;
/// The number of decimal places that MED-PC prints by default.
const DEFAULT_PLACES: usize = 3;

/// The value, in billionths, of the last digit of a fraction, indexed by the fraction's length.
const LAST_DIGIT_VALUES: [u64; DECIMAL_PLACES + 1] = [
    1_000_000_000,
    100_000_000,
    10_000_000,
    1_000_000,
    100_000,
    10_000,
    1000,
    100,
    10,
    1,
];

/// A number, stored as a count of billionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Decimal(pub i128);

/// The two parts of a [`Decimal`], as 64-bit integers, which divide faster than 128-bit ones.
#[derive(Clone, Copy)]
pub(super) struct DecimalParts {
    pub whole: i64,
    pub billionths: i64,
}

impl Decimal {
    pub(super) const ZERO: Self = Self(0);
    pub(super) const ONE: Self = Self(10_i128.pow(DECIMAL_PLACES as u32));
    /// The value -987.987, with which a MedState program marks the end of an array's data.
    pub(super) const ARRAY_TERMINATOR: Self = Self(-987_987 * Self::ONE.0 / 1000);

    /// Returns `whole` plus `billionths` / 10⁹.
    pub(super) fn from_parts(whole: i64, billionths: i64) -> Self {
        Self(i128::from(whole) * Self::ONE.0 + i128::from(billionths))
    }

    /// Parses `text`, or returns `None` if it is not a plain decimal number.
    ///
    /// The decimal mark may be a comma, as Windows prints it in many locales.
    #[inline(always)]
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (sign, magnitude) = match text.strip_prefix('-') {
            Some(magnitude) => (-1, magnitude),
            None => (1, text),
        };
        let mark_index = magnitude
            .bytes()
            .position(|byte| matches!(byte, b'.' | b','));
        let (whole, fraction) = match mark_index {
            Some(index) => (&magnitude[..index], &magnitude[index + 1..]),
            None => (magnitude, ""),
        };
        let digit_count = whole.len() + fraction.len();
        if whole.len() > MAX_WHOLE_DIGITS
            || digit_count == 0
            || !fraction.bytes().all(|byte| byte.is_ascii_digit())
        {
            return None;
        }

        // A float printed in full, such as 1.81400000000000002, has noise after its 15th digit.
        let reliable_places = if digit_count > MAX_EXACT_DIGITS {
            FLOAT_DIGITS
                .saturating_sub(whole.len())
                .clamp(DEFAULT_PLACES, DECIMAL_PLACES)
        } else {
            DECIMAL_PLACES
        };
        let (kept, discarded) = fraction.split_at(fraction.len().min(reliable_places));
        let rounds_up = matches!(discarded.as_bytes(), [b'5'..=b'9', ..]);
        let billionths =
            (parse_digits(kept)? + u64::from(rounds_up)) * LAST_DIGIT_VALUES[kept.len()];
        let whole = i128::from(parse_digits(whole)?);
        Some(Self(sign * (whole * Self::ONE.0 + i128::from(billionths))))
    }

    /// Returns the whole and fractional parts, both of which have the number's sign.
    pub(super) fn split(self) -> DecimalParts {
        const ONE: i64 = Decimal::ONE.0 as i64;
        match i64::try_from(self.0) {
            Ok(billionths) => DecimalParts {
                whole: billionths / ONE,
                billionths: billionths % ONE,
            },
            Err(_) => DecimalParts {
                whole: (self.0 / Self::ONE.0) as i64,
                billionths: (self.0 % Self::ONE.0) as i64,
            },
        }
    }

    /// Returns the number as a `u32`, or `None` if it has a fraction or is out of range.
    pub(super) fn to_u32(self) -> Option<u32> {
        let parts = self.split();
        if parts.billionths != 0 {
            return None;
        }
        parts.whole.try_into().ok()
    }
}

/// Parses a run of ASCII digits, of which an empty run is 0. Any other character gives `None`.
fn parse_digits(text: &str) -> Option<u64> {
    let mut number = 0;
    for byte in text.bytes() {
        if !byte.is_ascii_digit() {
            return None;
        }
        number = number * 10 + u64::from(byte - b'0');
    }
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_parts(text: &str) -> Option<(i64, i64)> {
        let parts = Decimal::parse(text)?.split();
        Some((parts.whole, parts.billionths))
    }

    #[test]
    fn an_event_code_is_exact_with_either_decimal_mark() {
        assert_eq!(parse_parts("3565512.049"), Some((3_565_512, 49_000_000)));
        assert_eq!(parse_parts("3565512,049"), Some((3_565_512, 49_000_000)));
        assert_eq!(Decimal::parse("-987.987"), Some(Decimal::ARRAY_TERMINATOR));
    }

    #[test]
    fn the_rounding_error_of_a_printed_float_is_removed() {
        assert_eq!(parse_parts("1.81400000000000002"), Some((1, 814_000_000)));
        assert_eq!(parse_parts("1.81399999999999998"), Some((1, 814_000_000)));
    }

    #[test]
    fn text_that_is_not_a_plain_number_is_refused() {
        for text in ["", "-", ".", "1e3", "1.2.3", "12345678901234567"] {
            assert_eq!(Decimal::parse(text), None, "{text:?}");
        }
    }
}
