//! When hashing tables again is cheaper than following their changes.
//!
//! The rates were measured on one machine. Only their ratios matter, and a wrong choice costs
//! time, never correctness.

use std::time::Duration;

use super::Tracked;
use crate::config::Settings;

/// Nanoseconds to follow a byte of WAL: 25 to decode and send it, and 70 where all of it then has
/// to be marked and hashed again.
const DECODE: u64 = 35;
/// Nanoseconds to decode again a byte of WAL from before the checkpoint, which is not sent.
const REDECODE: u64 = 8;
/// Nanoseconds to hash a table: for each byte, for each row, and for the table itself.
const HASH: (u64, u64, u64) = (3, 120, 20_000_000);

/// A backlog this small is always decoded.
const SMALL_BACKLOG: u64 = 16 << 20;

/// About how long one process takes to hash a table.
pub fn time_to_hash(rows: u64, bytes: u64) -> Duration {
    Duration::from_nanos(bytes * HASH.0 + rows * HASH.1 + HASH.2)
}

/// The two shortcuts, as the settings allow them.
#[derive(Clone, Copy, Debug)]
pub struct Shortcuts {
    /// `None` turns both off.
    fraction: Option<f64>,
    min_changes: u64,
}

impl Shortcuts {
    /// As in ACE, zero stands for the default.
    pub fn new(settings: &Settings) -> Self {
        let (given, default) = (&settings.mtree.cdc, Settings::default().mtree.cdc);
        let fraction = match given.adaptive_drain_fraction {
            0.0 => default.adaptive_drain_fraction,
            fraction => fraction,
        };
        let min_changes = match given.adaptive_drain_min_changes {
            0 => default.adaptive_drain_min_changes,
            changes => changes,
        };
        Self {
            fraction: (fraction > 0.0).then_some(fraction),
            min_changes,
        }
    }

    /// The most updates of a table whose keys are worth marking.
    pub fn most_updates(self, tree: &Tracked) -> u64 {
        self.fraction.map_or(u64::MAX, |share| {
            self.min_changes.max((share * tree.rows as f64) as u64)
        })
    }

    /// Whether to pass over `new` bytes of WAL, which a stream reaches only after `old` bytes.
    /// Every tree is then stale, so the quiet ones count too.
    pub fn should_skip(self, old: u64, new: u64, trees: &[Tracked]) -> bool {
        let hashing: Duration = trees.iter().map(|t| time_to_hash(t.rows, t.bytes)).sum();
        self.fraction.is_some()
            && old + new > SMALL_BACKLOG
            && hashing < Duration::from_nanos(old * REDECODE + new * DECODE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: u64) -> Tracked {
        Tracked {
            rows,
            bytes: rows * 150,
            ..Tracked::default()
        }
    }

    #[test]
    fn a_busy_small_table_does_not_cost_a_huge_one_its_tree() {
        let shortcuts = Shortcuts::new(&Settings::default());
        assert!(shortcuts.should_skip(0, 1 << 30, &[table(10_000)]));
        assert!(!shortcuts.should_skip(0, 1 << 30, &[table(10_000), table(1_000_000_000)]));
    }

    #[test]
    fn a_negative_fraction_turns_both_shortcuts_off() {
        let mut settings = Settings::default();
        assert_eq!(
            Shortcuts::new(&settings).most_updates(&table(2_000_000)),
            20_000
        );
        settings.mtree.cdc.adaptive_drain_fraction = -1.0;
        let shortcuts = Shortcuts::new(&settings);
        assert_eq!(shortcuts.most_updates(&table(2_000_000)), u64::MAX);
        assert!(!shortcuts.should_skip(0, 1 << 40, &[table(1)]));
    }
}
