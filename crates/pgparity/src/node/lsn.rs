//! Positions in the write-ahead log.

use std::fmt;

use crate::sql::Quote;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lsn(pub u64);

impl Lsn {
    /// The bytes of WAL from `earlier` to here; zero if it is not earlier.
    pub fn since(self, earlier: Lsn) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl std::str::FromStr for Lsn {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (high, low) = text.split_once('/').unwrap_or(("", text));
        let half = |hex| u32::from_str_radix(hex, 16).map(u64::from);
        Ok(Self(half(high)? << 32 | half(low)?))
    }
}

impl Quote for Lsn {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{self}'::pg_catalog.pg_lsn")
    }
}
