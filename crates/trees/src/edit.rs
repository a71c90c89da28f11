//! Comparing stored trees and making one from another, at a cost that follows the difference.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Limit, Result};
use crate::store::Store;
use crate::tree::{self, Entry, Mode, Node, TreeId};

/// A file or link that was added, altered or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Relative to the tree.
    pub path: PathBuf,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
}

/// The names along a path, and what is to be there.
type Edit<'a> = (Vec<&'a OsStr>, Option<Node>);

impl Store {
    /// In the order of their paths, except that where a file replaces a folder, the folder's files go first.
    pub fn changes(&self, a: TreeId, b: TreeId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.compare(a, b, Path::new(""), &mut changes).map(|()| changes)
    }

    fn compare(&self, a: TreeId, b: TreeId, at: &Path, changes: &mut Vec<Change>) -> Result<()> {
        if a == b {
            return Ok(());
        }
        for (name, old, new) in tree::pairs(&self.entries(a)?, &self.entries(b)?).filter(|(_, old, new)| old != new) {
            let (below_old, below_new) = (TreeId::under(old), TreeId::under(new));
            let change = Change { path: at.join(name), old: old.filter(Node::is_leaf), new: new.filter(Node::is_leaf) };
            if change.old.is_some() {
                changes.push(change.clone());
            }
            self.compare(below_old, below_new, &change.path, changes)?;
            if change.old.is_none() && change.new.is_some() {
                changes.push(change);
            }
        }
        Ok(())
    }

    /// `onto`, with these relative files or folders as they are in `from`, and absent if they are absent there.
    pub fn graft(&self, onto: TreeId, from: TreeId, paths: &[PathBuf]) -> Result<TreeId> {
        let mut edits = Vec::new();
        for path in paths {
            let mut names = names(path)?;
            // A link on the way would decide what is found at the path, so it is grafted too.
            for len in 1..names.len() {
                let is_link = |tree| self.lookup(tree, &names[..len]).map(|n| n.is_some_and(|n| n.mode == Mode::Link));
                if is_link(onto)? || is_link(from)? {
                    names.truncate(len);
                    break;
                }
            }
            let node = self.lookup(from, &names)?;
            edits.push((names, node));
        }
        self.edit(onto, edits)
    }

    /// `tree` without these relative files or folders.
    pub fn without(&self, tree: TreeId, paths: &[PathBuf]) -> Result<TreeId> {
        self.edit(tree, paths.iter().map(|path| Ok((names(path)?, None))).collect::<Result<_>>()?)
    }

    pub(crate) fn lookup(&self, tree: TreeId, names: &[&OsStr]) -> Result<Option<Node>> {
        names.iter().try_fold(tree.node(), |node, name| Ok(tree::find(&self.entries(TreeId::under(node))?, name)))
    }

    /// An edit of a folder is made before those beneath it.
    pub(crate) fn edit(&self, tree: TreeId, mut edits: Vec<Edit>) -> Result<TreeId> {
        edits.sort_by(|a, b| a.0.cmp(&b.0));
        self.edit_at(tree.node(), &edits, 0).map(TreeId::under)
    }

    fn edit_at(&self, mut node: Option<Node>, mut edits: &[Edit], depth: usize) -> Result<Option<Node>> {
        while let Some(((_, new), rest)) = edits.split_first().filter(|((names, _), _)| names.len() == depth) {
            (node, edits) = (*new, rest);
        }
        if edits.is_empty() {
            return Ok(node);
        }
        let old = self.entries(TreeId::under(node))?;
        let mut entries = Vec::with_capacity(old.len());
        let mut rest = &old[..];
        for group in edits.chunk_by(|a, b| a.0[depth] == b.0[depth]) {
            let name = group[0].0[depth];
            let (before, from_name) = rest.split_at(rest.partition_point(|entry| *entry.name < *name));
            entries.extend_from_slice(before);
            let found = from_name.first().filter(|entry| entry.name == name).map(|entry| entry.node);
            rest = &from_name[usize::from(found.is_some())..];
            entries.extend(self.edit_at(found, group, depth + 1)?.map(|node| Entry { name: name.to_owned(), node }));
        }
        entries.extend_from_slice(rest);
        // Removing what would lie beneath a file leaves the file.
        Ok(self.put_entries(entries)?.node().or(node.filter(Node::is_leaf)))
    }
}

/// The names along a relative path.
pub(crate) fn names(path: &Path) -> Result<Vec<&OsStr>> {
    let names = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) if tree::is_allowed(name) => Ok(name),
        _ => Err(Error::BadPath { path: path.to_owned() }),
    });
    let names = names.collect::<Result<Vec<_>>>()?;
    Limit::DEPTH.check(names.len().saturating_sub(1) as u64).map(|()| names)
}
