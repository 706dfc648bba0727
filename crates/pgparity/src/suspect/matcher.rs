//! Matching rows from all nodes as they stream by. A key is forgotten once every node has shown
//! the same rows for it, so memory holds only what differs or has not arrived yet.

use std::borrow::Cow;
use std::hash::BuildHasher;

use hashbrown::hash_table::{Entry, HashTable};

use super::Keys;
use crate::catalog::ValueKind;
use crate::digest::all_equal;
use crate::error::{Error, Result};
use crate::node::copy;

/// One row as a search returns it.
#[derive(Clone, Copy, Debug)]
pub struct Hashed<'a> {
    pub hash: u64,
    /// The share of the search that the row's key belongs to.
    pub bucket: u32,
    pub key: &'a str,
}

impl<'a> Hashed<'a> {
    /// Reads a COPY line of row hash, bucket and key columns. Without key columns, the hash is
    /// the key.
    pub fn parse(line: &'a str) -> Result<Self> {
        // On fields this short, a plain loop beats a vectorised search.
        let split = |text: &'a str| {
            let tab = text.bytes().position(|byte| byte == b'\t')?;
            Some((&text[..tab], &text[tab + 1..]))
        };
        let parse = || {
            let (hash, rest) = split(line)?;
            let (bucket, key) = split(rest).unwrap_or((rest, hash));
            let hash = hash.parse::<i64>().ok()? as u64;
            Some(Self {
                hash,
                bucket: bucket.parse().ok()?,
                key,
            })
        };
        parse().ok_or_else(|| Error::database("the server sent a row without a hash"))
    }
}

#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    length: u32,
    bucket: u32,
}

impl Slot {
    fn key(self, text: &str) -> &str {
        &text[self.start..][..self.length as usize]
    }
}

pub struct Matcher {
    nodes: usize,
    kinds: Vec<ValueKind>,
    hasher: hashbrown::DefaultHashBuilder,
    /// The slots of the unmatched keys.
    pending: HashTable<u32>,
    slots: Vec<Slot>,
    free: Vec<u32>,
    /// Per slot and node, the number of rows and the sum of their hashes.
    counts: Vec<u32>,
    sums: Vec<u64>,
    /// The keys' text, with that of forgotten keys until the next compaction.
    text: String,
    live_text: usize,
}

impl Matcher {
    pub fn new(nodes: usize, kinds: Vec<ValueKind>) -> Self {
        Self {
            nodes,
            kinds,
            hasher: Default::default(),
            pending: HashTable::new(),
            slots: Vec::new(),
            free: Vec::new(),
            counts: Vec::new(),
            sums: Vec::new(),
            text: String::new(),
            live_text: 0,
        }
    }

    /// The number of unmatched keys.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// About how much memory the unmatched keys take.
    pub fn bytes(&self) -> usize {
        self.live_text + self.pending() * self.bytes_a_key()
    }

    /// What an unmatched key takes beside its text.
    pub fn bytes_a_key(&self) -> usize {
        28 + 12 * self.nodes
    }

    /// Counts a row, and returns whether its key was not pending before.
    pub fn add(&mut self, node: usize, row: Hashed) -> bool {
        let key = significant(&self.kinds, row.key);
        let (slots, text, hasher) = (&self.slots, &self.text, &self.hasher);
        let key_of = |slot: &u32| slots[*slot as usize].key(text);
        let entry = self.pending.entry(
            hasher.hash_one(&*key),
            |slot| key_of(slot) == key,
            |slot| hasher.hash_one(key_of(slot)),
        );
        let (entry, is_new) = match entry {
            Entry::Occupied(entry) => (entry, false),
            Entry::Vacant(entry) => {
                let slot = Slot {
                    start: self.text.len(),
                    length: key.len() as u32,
                    bucket: row.bucket,
                };
                self.text.push_str(&key);
                self.live_text += key.len();
                let at = self.free.pop().unwrap_or_else(|| {
                    self.slots.push(slot);
                    self.counts.resize(self.slots.len() * self.nodes, 0);
                    self.sums.resize(self.slots.len() * self.nodes, 0);
                    self.slots.len() as u32 - 1
                });
                self.slots[at as usize] = slot;
                (entry.insert(at), true)
            }
        };
        let at = *entry.get() as usize;
        let counts = &mut self.counts[at * self.nodes..][..self.nodes];
        let sums = &mut self.sums[at * self.nodes..][..self.nodes];
        if is_new {
            counts.fill(0);
            sums.fill(0);
        }
        counts[node] = counts[node].wrapping_add(1);
        sums[node] = sums[node].wrapping_add(row.hash);
        if all_equal(counts) && all_equal(sums) {
            self.free.push(entry.remove().0);
            self.live_text -= key.len();
            self.compact_if_sparse();
        }
        is_new
    }

    /// Forgets the keys of the buckets that fail the test.
    pub fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        self.pending.retain(|at| {
            let slot = self.slots[*at as usize];
            if !keep(slot.bucket) {
                self.free.push(*at);
                self.live_text -= slot.length as usize;
            }
            keep(slot.bucket)
        });
        self.compact_if_sparse();
    }

    fn compact_if_sparse(&mut self) {
        if self.text.len() < self.live_text * 3 / 2 + self.pending.capacity() + (1 << 16) {
            return;
        }
        let mut text = String::with_capacity(self.live_text);
        for &at in &self.pending {
            let slot = &mut self.slots[at as usize];
            let key = slot.key(&self.text);
            slot.start = text.len();
            text.push_str(key);
        }
        self.text = text;
    }

    /// Adds to `keys` the unmatched keys that pass a test of their rows per node.
    pub fn finish(self, keys: &mut Keys, wanted: impl Fn(&[u32]) -> bool) {
        let mut pending: Vec<u32> = self.pending.into_iter().collect();
        // Arrival order is often key order, which makes the later sort cheap.
        pending.sort_unstable();
        for at in pending {
            let counts = &self.counts[at as usize * self.nodes..][..self.nodes];
            if wanted(counts) {
                keys.push_seen(self.slots[at as usize].key(&self.text), |node| {
                    counts[node] > 0
                });
            }
        }
    }
}

fn significant<'a>(kinds: &[ValueKind], key: &'a str) -> Cow<'a, str> {
    if !kinds.contains(&ValueKind::Numeric) {
        return key.into();
    }
    let fields = copy::fields(key)
        .zip(kinds)
        .map(|(field, kind)| kind.significant(field));
    fields.collect::<Vec<_>>().join("\t").into()
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::suspect::KeyOf;

    #[test]
    fn what_is_left_is_exactly_the_keys_whose_rows_differ() {
        let mut rng = fastrand::Rng::with_seed(7);
        for nodes in [2, 3, 5] {
            let mut rows = Vec::new();
            let mut model: BTreeMap<String, Vec<Vec<u64>>> = BTreeMap::new();
            for key in (0..20_000).map(|n| format!("key number {n}")) {
                let (usual, copies) = (rng.u64(..), 1 + rng.usize(..20) / 19);
                for node in 0..nodes {
                    let hashes = match rng.u8(..100) {
                        0 => vec![],
                        1 => vec![rng.u64(..)],
                        2 => vec![usual; copies + 1],
                        _ => vec![usual; copies],
                    };
                    rows.extend(hashes.iter().map(|&hash| (node, hash, key.clone())));
                    model.entry(key.clone()).or_default().push(hashes);
                }
            }
            rows.chunks_mut(5000).for_each(|chunk| rng.shuffle(chunk));

            let mut matcher = Matcher::new(nodes, vec![ValueKind::Text]);
            for (node, hash, key) in &rows {
                matcher.add(
                    *node,
                    Hashed {
                        hash: *hash,
                        bucket: 0,
                        key,
                    },
                );
            }
            let mut keys = Keys::new(KeyOf::Columns(vec![0]), nodes);
            matcher.finish(&mut keys, |_| true);

            let found: BTreeSet<_> = (0..keys.len()).map(|at| keys.get(at)).collect();
            let differing = model.iter().filter(|(_, rows)| !all_equal(rows));
            assert_eq!(found, differing.map(|(key, _)| key.as_str()).collect());
        }
    }

    #[test]
    fn numeric_keys_match_whatever_their_scale() {
        let mut matcher = Matcher::new(2, vec![ValueKind::Numeric, ValueKind::Text]);
        matcher.add(
            0,
            Hashed {
                hash: 1,
                bucket: 0,
                key: "10.0\t1.0",
            },
        );
        matcher.add(
            1,
            Hashed {
                hash: 1,
                bucket: 0,
                key: "10\t1.0",
            },
        );
        assert_eq!(matcher.pending(), 0);
    }
}
