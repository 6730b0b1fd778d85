//! The versions of the engine's behaviour.
//!
//! A stored session replays only under the version that ran it, so a released version never
//! changes. Code that differs between versions asks a method of [`SemanticsVersion`].

use serde::{Deserialize, Serialize};

/// A version of the engine's behaviour, as a session's header stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SemanticsVersion(pub u32);

impl SemanticsVersion {
    /// The version under which new sessions run.
    pub const CURRENT: Self = Self(2);
    /// The version in which an output needs no `kind`. No animal may start a session under it.
    pub const BEFORE_DEVICE_KINDS: Self = Self(1);

    /// Returns whether this is the version from before devices had kinds.
    ///
    /// In it every pulse queues, the end of a session cancels none, and `weight` is not reserved.
    pub fn predates_device_kinds(self) -> bool {
        self == Self::BEFORE_DEVICE_KINDS
    }

    /// Returns whether this program can replay a session that ran under this version.
    pub fn is_supported(self) -> bool {
        self <= Self::CURRENT
    }
}

impl Default for SemanticsVersion {
    fn default() -> Self {
        Self::CURRENT
    }
}
