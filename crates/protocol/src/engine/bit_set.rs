//! A set of schedule or variable indices that is copied without allocating.
//!
//! Every index must be below 64, which the compiler ensures by limiting those lists.

/// A set of indices below 64, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BitSet(pub u64);

impl BitSet {
    pub(crate) const EMPTY: Self = Self(0);

    pub(crate) fn contains(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    pub(crate) fn insert(&mut self, index: usize) {
        self.0 |= 1 << index;
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contains_only_the_inserted_indices() {
        let mut set = BitSet::EMPTY;
        assert!(set.is_empty());
        set.insert(0);
        set.insert(63);
        let members: Vec<usize> = (0..64).filter(|&index| set.contains(index)).collect();
        assert_eq!(members, [0, 63]);
    }
}
