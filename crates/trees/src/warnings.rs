//! What a snapshot holds in place of what its user probably meant. Each of these can be intended, so none is an error.

use std::ffi::OsStr;
use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crucible_types::guard;

use crate::error::Result;
use crate::git;
use crate::store::{Store, Warnings};
use crate::tree::{self, Entry, Mode, Node, TreeId};

const MAX_WARNINGS: usize = 16;
const ATTRIBUTES: &str = ".gitattributes";
const POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";
/// That line, a SHA-256 and a size of up to 15 digits.
const POINTER_BYTES: RangeInclusive<u64> = 126..=140;

/// The first of each kind in a tree, and how many there are.
#[derive(Default)]
struct Findings {
    links: Option<(PathBuf, usize)>,
    pointers: Option<(PathBuf, usize)>,
}

impl Store {
    /// What the snapshots since the last call may have missed, each with what to do. A store gives no warning twice,
    /// and 16 at most.
    pub fn take_warnings(&self) -> Vec<String> {
        let Warnings { all, taken } = &mut *guard(&self.warnings);
        let from = std::mem::replace(taken, all.len());
        all[from..].to_vec()
    }

    fn warn(&self, text: String) {
        let all = &mut guard(&self.warnings).all;
        if all.len() < MAX_WARNINGS && !all.contains(&text) {
            all.push(text);
        }
    }

    pub(crate) fn warn_of_submodule(&self, dir: &Path) {
        self.warn(format!(
            "the submodule {} is not checked out, so jobs see none of its files: \
             run `git submodule update --init --recursive` if they need them",
            dir.display()
        ));
    }

    /// Looks through the snapshot of `root`. It reads only links, attribute files and, where LFS is used, small files.
    pub(crate) fn review(&self, root: &Path, tree: TreeId) -> TreeId {
        let root = &root.canonicalize().unwrap_or_else(|_| root.to_owned());
        let above = root.ancestors().take_while(|dir| !git::is_top(dir)).filter_map(Path::parent);
        let uses_lfs = above.flat_map(|dir| fs::read(dir.join(ATTRIBUTES))).any(|text| mentions_lfs(&text));
        let mut found = Findings::default();
        // Damage to the store is for those who use the tree to report.
        _ = self.review_folder(root, root, tree, uses_lfs, &mut found);
        let name = |(first, count): (PathBuf, usize)| match count {
            1 => first.display().to_string(),
            _ => format!("{} (and {} more)", first.display(), count - 1),
        };
        if let Some(link) = found.links.map(name) {
            self.warn(format!(
                "the link {link} leads out of the candidate, so a change to its target is not noticed: \
                 copy the target in, or print its checksum in `fingerprint_cmd`"
            ));
        }
        if let Some(file) = found.pointers.map(name) {
            self.warn(format!(
                "{file} is a Git LFS pointer, which jobs see in place of the content: \
                 run `git lfs install` and `git lfs pull` if they need it"
            ));
        }
        tree
    }

    fn review_folder(&self, root: &Path, dir: &Path, tree: TreeId, lfs: bool, found: &mut Findings) -> Result<()> {
        let entries = self.entries(tree)?;
        let attributes = tree::find(&entries, ATTRIBUTES.as_ref()).filter(Node::is_leaf);
        let lfs = lfs || self.text(attributes)?.is_some_and(|text| mentions_lfs(&text));
        for Entry { name, node } in entries.iter() {
            let kind = match node.mode {
                Mode::Tree => {
                    self.review_folder(root, &dir.join(name), TreeId(node.id), lfs, found)?;
                    continue;
                }
                Mode::Link if !destination(dir, &self.objects.get(node.id)?).starts_with(root) => &mut found.links,
                Mode::File | Mode::Executable if lfs && self.is_pointer(*node)? => &mut found.pointers,
                _ => continue,
            };
            kind.get_or_insert_with(|| (dir.join(name), 0)).1 += 1;
        }
        Ok(())
    }

    fn is_pointer(&self, file: Node) -> Result<bool> {
        let size = self.objects.header(file.id)?.size;
        Ok(POINTER_BYTES.contains(&size) && self.objects.get(file.id)?.starts_with(POINTER_START))
    }
}

fn mentions_lfs(attributes: &[u8]) -> bool {
    attributes.split(u8::is_ascii_whitespace).any(|word| word == b"filter=lfs")
}

/// Where a link in `dir` leads, by its text alone.
fn destination(dir: &Path, target: &[u8]) -> PathBuf {
    let mut path = dir.to_owned();
    for part in Path::new(OsStr::from_bytes(target)).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}
