//! A board's lines, and sets of them, as types that cannot name a line that the board lacks.
//!
//! Lines count from 0 here, and from 1 in files and on the board's labels. Raising a limit past what a
//! set can hold fails to compile, where a bare `1 << line` would wrap.

use core::ops;
use serde::{Deserialize, Serialize};

/// The index of one of `N` lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Line<const N: usize>(u8);

/// A subset of `N` lines, stored as a bit mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32")]
pub struct LineSet<const N: usize>(u32);

impl<const N: usize> Line<N> {
    /// Returns the line at `index`. Panics if `index` is `N` or more; `try_from` does not.
    pub const fn new(index: usize) -> Self {
        assert!(index < N);
        Self(index as u8)
    }

    /// Returns the line's zero-based index.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl<const N: usize> TryFrom<u8> for Line<N> {
    type Error = &'static str;

    fn try_from(index: u8) -> Result<Self, Self::Error> {
        if usize::from(index) >= N {
            return Err("the board has no such line");
        }
        Ok(Self(index))
    }
}

impl<const N: usize> LineSet<N> {
    /// The empty set.
    pub const EMPTY: Self = Self(0);
    /// The set of all `N` lines.
    pub const ALL: Self = Self(u32::MAX >> (32 - N));

    /// Returns the bit mask, in which bit 0 is line 0.
    pub fn bits(self) -> u32 {
        self.0
    }

    /// Returns whether the set has no line.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Returns whether the set has `line`.
    pub fn contains(self, line: Line<N>) -> bool {
        !(self & line).is_empty()
    }

    /// Inserts `line` if `is_present`, and otherwise removes it.
    pub fn set(&mut self, line: Line<N>, is_present: bool) {
        *self = if is_present {
            *self | line
        } else {
            *self - line
        };
    }

    /// Returns the lines in ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = Line<N>> + Clone {
        core::iter::from_fn(move || {
            let line = if self.0 == 0 {
                None
            } else {
                Some(Line(find_lowest_bit(self.0)))
            };
            // This clears the lowest set bit.
            self.0 &= self.0.wrapping_sub(1);
            line
        })
    }
}

/// Returns the index of the lowest set bit of `bits`, which must not be 0.
///
/// A Pico has no instruction for this, so it uses the method of Leiserson, Prokop and Randall
/// (1998), "Using de Bruijn sequences to index a 1 in a computer word".
#[inline(always)]
fn find_lowest_bit(bits: u32) -> u8 {
    const DE_BRUIJN_SEQUENCE: u32 = 0x077c_b531;
    /// The shift that leaves the top five bits, which differ for each shift of the sequence.
    const HASH_SHIFT: u32 = 27;
    const INDEX_BY_HASH: [u8; 32] = {
        let mut table = [0; 32];
        let mut index = 0;
        while index < 32 {
            table[((DE_BRUIJN_SEQUENCE << index) >> HASH_SHIFT) as usize] = index;
            index += 1;
        }
        table
    };
    let lowest_bit = bits & !bits.wrapping_sub(1);
    INDEX_BY_HASH[(lowest_bit.wrapping_mul(DE_BRUIJN_SEQUENCE) >> HASH_SHIFT) as usize]
}

/// Bits past the last line are dropped.
impl<const N: usize> From<u32> for LineSet<N> {
    fn from(bits: u32) -> Self {
        Self(bits & Self::ALL.0)
    }
}

impl<const N: usize> From<Line<N>> for LineSet<N> {
    fn from(line: Line<N>) -> Self {
        Self(1 << line.0 & Self::ALL.0)
    }
}

impl<const N: usize> FromIterator<Line<N>> for LineSet<N> {
    fn from_iter<I: IntoIterator<Item = Line<N>>>(lines: I) -> Self {
        lines.into_iter().fold(Self::EMPTY, ops::BitOr::bitor)
    }
}

/// Implements a set operator whose right operand is a set or a line. `-` is the set difference.
macro_rules! impl_set_operator {
    ($trait:ident $method:ident, $($op:tt)+) => {
        impl<const N: usize, T: Into<Self>> ops::$trait<T> for LineSet<N> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Self(self.0 $($op)+ other.into().0)
            }
        }
    };
}

impl_set_operator!(BitOr bitor, |);
impl_set_operator!(BitAnd bitand, &);
impl_set_operator!(BitXor bitxor, ^);
impl_set_operator!(Sub sub, & !);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterates_in_ascending_order_and_drops_bits_past_the_last_line() {
        assert!(LineSet::<32>::ALL.iter().map(Line::index).eq(0..32));
        assert!(
            LineSet::<4>::from(0b1_1010)
                .iter()
                .map(Line::index)
                .eq([1, 3])
        );
    }
}
