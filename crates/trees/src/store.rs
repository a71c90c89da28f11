//! The store itself: its folder, and trees in and out of its objects.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crucible_types::{Digest, guard};

use crate::error::{At, Error, Limit, Result};
use crate::objects::{Header, Kind, Objects, is_binary};
use crate::tree::{self, Entry, Node, TreeId};

/// How many decoded entries are kept in memory.
const CACHED_ENTRIES: usize = 500_000;
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Any number of threads and processes may use one store's folder at once.
pub struct Store {
    pub(crate) dir: PathBuf,
    pub(crate) objects: Objects,
    decoded: Mutex<Decoded>,
    /// Trees found whole, and the pack's count of losses when they were.
    pub(crate) whole: Mutex<(u64, HashMap<TreeId, Extent>)>,
    /// Objects that another store has announced, until their chunks are all here: each one's list, and when.
    pub(crate) announced: Mutex<HashMap<Digest, (Header, Digest, Instant)>>,
    /// Base folders that this process has compared with their trees.
    pub(crate) inspected: Mutex<HashSet<PathBuf>>,
    pub(crate) warnings: Mutex<Warnings>,
}

/// All that were given, and how many of them have been taken.
#[derive(Default)]
pub(crate) struct Warnings {
    pub(crate) all: Vec<String>,
    pub(crate) taken: usize,
}

#[derive(Default)]
struct Decoded {
    folders: HashMap<TreeId, Arc<[Entry]>>,
    entries: usize,
}

/// How much room a tree takes when it is written out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
    pub(crate) depth: u64,
    pub(crate) longest_path: u64,
}

impl Store {
    /// Makes `dir` if it is missing. A store that cannot be written can still be read.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        let dir = fs::create_dir_all(dir).and_then(|()| dir.canonicalize()).at("create", dir)?;
        Ok(Self {
            objects: Objects::open(&dir)?,
            dir,
            decoded: Mutex::default(),
            whole: Mutex::default(),
            announced: Mutex::default(),
            inspected: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    /// A folder of the store, made if it is missing.
    pub(crate) fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let path = self.dir.join(name);
        fs::create_dir_all(&path).at("create", &path).map(|()| path)
    }

    /// The file in which something is remembered about `subject`. Losing it costs only time.
    pub(crate) fn memo(&self, subject: &[u8]) -> Result<PathBuf> {
        Ok(self.subfolder("memos")?.join(Digest::of(subject).hex()))
    }

    pub(crate) fn entries(&self, id: TreeId) -> Result<Arc<[Entry]>> {
        if id == TreeId::empty() {
            return Ok(Arc::default());
        }
        if let Some(entries) = guard(&self.decoded).folders.get(&id) {
            return Ok(entries.clone());
        }
        if self.objects.header(id.0)?.kind != Kind::Tree {
            return Err(Error::Refused("a folder's id names something else"));
        }
        let entries = tree::decode(&self.objects.get(id.0)?);
        Ok(self.remember(id, entries.ok_or(Error::Refused("a folder is malformed, or has a forbidden name"))?))
    }

    /// Of entries that share a name, the first counts.
    pub(crate) fn put_entries(&self, mut entries: Vec<Entry>) -> Result<TreeId> {
        if entries.is_empty() {
            return Ok(TreeId::empty());
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        let bytes = tree::encode(&entries);
        Limit::LISTING.check(bytes.len() as u64)?;
        let id = TreeId(self.objects.put(Kind::Tree, &bytes)?);
        self.remember(id, entries);
        Ok(id)
    }

    /// A file's content, unless it is binary or huge. A file that is absent counts as empty.
    pub(crate) fn text(&self, node: Option<Node>) -> Result<Option<Vec<u8>>> {
        let Some(node) = node else { return Ok(Some(Vec::new())) };
        if self.objects.header(node.id)?.size > MAX_TEXT_BYTES {
            return Ok(None);
        }
        Ok(Some(self.objects.get(node.id)?).filter(|bytes| !is_binary(bytes)))
    }

    /// Whether a tree has come in or gone out, which the caller may then be counting on.
    pub(crate) fn has_handled_trees(&self) -> bool {
        !guard(&self.decoded).folders.is_empty()
    }

    fn remember(&self, id: TreeId, entries: Vec<Entry>) -> Arc<[Entry]> {
        let entries: Arc<[Entry]> = entries.into();
        let mut decoded = guard(&self.decoded);
        if decoded.entries > CACHED_ENTRIES {
            *decoded = Decoded::default();
        }
        if decoded.folders.insert(id, entries.clone()).is_none() {
            decoded.entries += entries.len();
        }
        entries
    }
}
