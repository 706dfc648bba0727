//! The three answers, and the proof that the first one takes.

use crate::error::Error;

/// A value that only a comparison which ran to its end can construct: a finished scan, trees that
/// had caught up, or equal answers from every node. `tests/architecture.rs` lists them.
pub(crate) trait Evidence {}

/// That nodes were compared to the end.
#[derive(Clone, Debug)]
pub struct Proof(());

impl<E: Evidence> From<E> for Proof {
    fn from(_: E) -> Self {
        Self(())
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Identical(Proof),
    Different,
    Unknown(Error),
    /// The job did its work, and makes no claim that nodes are identical.
    Done,
}

impl Verdict {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Identical(_) | Self::Done => 0,
            Self::Different => 1,
            Self::Unknown(_) => 2,
        }
    }

    /// The word for it in JSON, task history and metrics.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Identical(_) => "identical",
            Self::Different => "different",
            Self::Unknown(_) => "unknown",
            Self::Done => "done",
        }
    }

    /// The verdict on a whole, from those on its parts. An unknown part outranks a different
    /// one, so that a check that is partly broken never passes for a working one.
    pub fn overall(parts: impl IntoIterator<Item = Verdict>) -> Self {
        let rank = |verdict: &Verdict| match verdict {
            Self::Unknown(_) => 0,
            Self::Different => 1,
            Self::Done => 2,
            Self::Identical(_) => 3,
        };
        parts.into_iter().min_by_key(rank).unwrap_or(Self::Done)
    }
}

impl serde::Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}
