//! A folder as a value: its entries, and their one encoding, which is git's.

use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::{fmt, str::FromStr};

use crucible_types::{BadDigest, Digest};
use serde::{Deserialize, Serialize};

use crate::objects::{Kind, take};

/// Names the content, exec bits and links of a folder and all beneath it. Empty folders are no part of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TreeId(pub(crate) Digest);

impl TreeId {
    /// The tree without files, which every store has.
    pub fn empty() -> Self {
        static EMPTY: LazyLock<Digest> = LazyLock::new(|| Kind::Tree.id(&[]));
        Self(*EMPTY)
    }

    /// What stands for this tree in its parent.
    pub(crate) fn node(self) -> Option<Node> {
        (self != Self::empty()).then_some(Node { mode: Mode::Tree, id: self.0 })
    }

    /// What lies beneath a node.
    pub(crate) fn under(node: Option<Node>) -> Self {
        node.and_then(Node::tree).unwrap_or_else(Self::empty)
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TreeId {
    type Err = BadDigest;

    fn from_str(text: &str) -> Result<Self, BadDigest> {
        text.parse().map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
    Tree = 0o40000,
}

impl Mode {
    pub(crate) fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Tree => "40000",
        }
    }

    pub(crate) fn permissions(self) -> u32 {
        match self {
            Self::File => 0o644,
            Self::Executable | Self::Tree => 0o755,
            Self::Link => 0o777,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) mode: Mode,
    pub(crate) id: Digest,
}

impl Node {
    pub(crate) fn tree(self) -> Option<TreeId> {
        (self.mode == Mode::Tree).then_some(TreeId(self.id))
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.mode != Mode::Tree
    }
}

/// Folders hold these sorted by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) name: OsString,
    pub(crate) node: Node,
}

/// Whether a tree may have an entry of this name. With `.git`, a tree could plant configuration that git would obey.
pub(crate) fn is_allowed(name: &OsStr) -> bool {
    let name = name.as_bytes();
    (1..=255).contains(&name.len())
        && !matches!(name, b"." | b"..")
        && !name.eq_ignore_ascii_case(b".git")
        && !name.iter().any(|byte| matches!(byte, b'/' | 0))
}

pub(crate) fn find(entries: &[Entry], name: &OsStr) -> Option<Node> {
    entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok().map(|place| entries[place].node)
}

/// Every name in either folder, in order, with what each has under it.
pub(crate) fn pairs<'a>(
    mut a: &'a [Entry],
    mut b: &'a [Entry],
) -> impl Iterator<Item = (&'a OsStr, Option<Node>, Option<Node>)> {
    std::iter::from_fn(move || {
        let order = match (a.first(), b.first()) {
            (Some(left), Some(right)) => left.name.cmp(&right.name),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let left = if order.is_le() { a.split_off_first() } else { None };
        let right = if order.is_ge() { b.split_off_first() } else { None };
        Some((left.or(right)?.name.as_os_str(), left.map(|entry| entry.node), right.map(|entry| entry.node)))
    })
}

/// Git sorts a folder as if its name ended in a slash.
fn git_cmp(a: &Entry, b: &Entry) -> Ordering {
    fn tail(entry: &Entry, from: usize) -> Option<u8> {
        entry.name.as_bytes().get(from).copied().or(entry.node.tree().map(|_| b'/'))
    }
    let shared = a.name.len().min(b.name.len());
    a.name.as_bytes()[..shared].cmp(&b.name.as_bytes()[..shared]).then_with(|| tail(a, shared).cmp(&tail(b, shared)))
}

pub(crate) fn in_git_order(entries: &[Entry]) -> Vec<&Entry> {
    let mut ordered: Vec<_> = entries.iter().collect();
    ordered.sort_by(|a, b| git_cmp(a, b));
    ordered
}

pub(crate) fn encode(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * 56);
    for Entry { name, node } in in_git_order(entries) {
        for part in [node.mode.octal().as_bytes(), b" ", name.as_bytes(), b"\0", &node.id.0] {
            bytes.extend_from_slice(part);
        }
    }
    bytes
}

/// Accepts only what [`encode`] makes of allowed, distinct names. Nothing written from a decoded tree can therefore
/// leave its folder or go through one of its links.
pub(crate) fn decode(mut bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (mode, rest) = [Mode::File, Mode::Executable, Mode::Link, Mode::Tree]
            .into_iter()
            .find_map(|mode| Some((mode, bytes.strip_prefix(mode.octal().as_bytes())?.strip_prefix(b" ")?)))?;
        let end = rest.iter().position(|&byte| byte == 0)?;
        let name = OsStr::from_bytes(&rest[..end]);
        bytes = &rest[end + 1..];
        let node = Node { mode, id: Digest(take(&mut bytes)?) };
        if !is_allowed(name) || node.tree() == Some(TreeId::empty()) {
            return None;
        }
        entries.push(Entry { name: name.to_owned(), node });
    }
    let canonical = entries.is_sorted_by(|a, b| git_cmp(a, b).is_lt());
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    (canonical && entries.is_sorted_by(|a, b| a.name < b.name)).then_some(entries)
}
