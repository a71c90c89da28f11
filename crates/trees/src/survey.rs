//! Finds what a store lacks of a tree, and whether the tree is within the limits.

use std::collections::{HashMap, HashSet};

use crucible_types::{Digest, guard};

use crate::error::{Error, Limit, Result};
use crate::objects::Kind;
use crate::store::{Extent, Store};
use crate::tree::{Mode, Node, TreeId};

/// The most missing objects that one survey lists.
pub(crate) const MAX_MISSING: usize = 16_384;
const MAX_LINK_BYTES: u64 = 4095;

impl Store {
    /// The objects that are missing, as far as the folders that are here tell.
    pub(crate) fn missing(&self, tree: TreeId) -> Result<Vec<Digest>> {
        self.objects.pack.refresh()?;
        let losses = self.objects.pack.losses();
        let mut whole = guard(&self.whole);
        if whole.0 != losses {
            *whole = (losses, HashMap::new());
        }
        let mut survey = Survey { store: self, whole: &mut whole.1, seen: HashSet::new(), missing: Vec::new() };
        survey.folder(tree, 0)?;
        Ok(survey.missing)
    }

    pub(crate) fn require(&self, tree: TreeId) -> Result<()> {
        self.missing(tree)?.first().map_or(Ok(()), |&id| Err(Error::Damaged { id }))
    }
}

/// Visits each distinct folder once, however often a tree repeats it.
struct Survey<'a> {
    store: &'a Store,
    whole: &'a mut HashMap<TreeId, Extent>,
    /// Folders known not to be whole, and missing objects.
    seen: HashSet<Digest>,
    missing: Vec<Digest>,
}

impl Survey<'_> {
    /// `None` if something is missing.
    fn folder(&mut self, tree: TreeId, depth: u64) -> Result<Option<Extent>> {
        Limit::DEPTH.check(depth)?;
        if tree == TreeId::empty() {
            return Ok(Some(Extent::default()));
        }
        if let Some(extent) = self.whole.get(&tree) {
            return Ok(Some(*extent));
        }
        if self.seen.contains(&tree.0) {
            return Ok(None);
        }
        if !self.store.objects.has(tree.0) {
            return Ok(self.lack(tree.0));
        }
        let (mut total, mut is_whole) = (Extent::default(), true);
        for entry in self.store.entries(tree)?.iter() {
            if self.missing.len() == MAX_MISSING {
                return Ok(None);
            }
            let (part, levels) = match entry.node.tree() {
                Some(below) => (self.folder(below, depth + 1)?, 1),
                None => (self.leaf(entry.node)?, 0),
            };
            is_whole &= part.is_some();
            let part = part.unwrap_or_default();
            total.entries += part.entries + 1;
            total.bytes += part.bytes;
            total.depth = total.depth.max(part.depth + levels);
            total.longest_path = total.longest_path.max(entry.name.len() as u64 + levels + part.longest_path);
            Limit::ENTRIES.check(total.entries)?;
            Limit::BYTES.check(total.bytes)?;
        }
        Limit::DEPTH.check(total.depth)?;
        Limit::PATH.check(total.longest_path)?;
        if is_whole {
            self.whole.insert(tree, total);
        } else {
            self.seen.insert(tree.0);
        }
        Ok(is_whole.then_some(total))
    }

    fn leaf(&mut self, node: Node) -> Result<Option<Extent>> {
        let objects = &self.store.objects;
        let Some(header) = objects.pack.find(node.id).map(|slot| slot.header) else { return Ok(self.lack(node.id)) };
        if header.kind != Kind::Blob {
            return Err(Error::Refused("a file's id names something else"));
        }
        if node.mode == Mode::Link
            && (!(1..=MAX_LINK_BYTES).contains(&header.size) || objects.get(node.id)?.contains(&0))
        {
            return Err(Error::Refused("a link's target is not a path"));
        }
        Ok(Some(Extent { bytes: header.size, ..Extent::default() }))
    }

    fn lack(&mut self, id: Digest) -> Option<Extent> {
        if self.seen.insert(id) {
            self.missing.push(id);
        }
        None
    }
}
