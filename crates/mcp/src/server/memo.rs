//! Which job last measured the same thing. The measurement itself is in that job's receipt.

use std::collections::HashMap;

use crucible_broker::{Call, Keys};
use crucible_types::{Digest, Id};

/// At least this many of the newest entries are kept, and at most twice as many.
const GENERATION: usize = 50_000;

#[derive(Default)]
pub(super) struct Memo {
    young: HashMap<Key, Id>,
    old: HashMap<Key, Id>,
}

/// Equal for two calls exactly when either's measurement answers the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(Digest);

impl Key {
    /// `part` names what the call sees of its candidate.
    pub(super) fn new(call: &Call, part: Digest, keys: Keys, scope: Id) -> Self {
        Self(Digest::of_json(&(part, keys.identity, keys.limits, call.exclusive, scope)))
    }
}

impl Memo {
    pub(super) fn get(&self, key: Key) -> Option<Id> {
        self.young.get(&key).or_else(|| self.old.get(&key)).copied()
    }

    pub(super) fn put(&mut self, key: Key, id: Id) {
        if self.young.len() == GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_entries_are_forgotten() {
        let key = |number: u64| Key(Digest::of(number.to_le_bytes()));
        let (mut memo, last) = (Memo::default(), 2 * GENERATION as u64);
        (0..=last).for_each(|number| memo.put(key(number), Id(number)));
        memo.put(key(last - 1), Id(0));
        let found = [0, last / 2, last - 1].map(|number| memo.get(key(number)));
        assert_eq!(found, [None, Some(Id(last / 2)), Some(Id(0))]);
    }
}
