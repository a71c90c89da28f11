//! A throwaway store and project, and plain views of folders to compare.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crucible_trees::{Candidate, Store, TreeId};
use fastrand::Rng;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(Vec<u8>),
}

pub(crate) type Files = BTreeMap<PathBuf, Item>;

pub(crate) struct Lab {
    temp: tempfile::TempDir,
    pub(crate) root: PathBuf,
    pub(crate) store: Arc<Store>,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let temp = tempfile::Builder::new().prefix("träd lab").tempdir().unwrap();
        let root = temp.path().join("project");
        fs::create_dir(&root).unwrap();
        Self { store: Arc::new(Store::open(temp.path().join("store")).unwrap()), root, temp }
    }

    /// A lab whose project is a repository in which `script` has run.
    pub(crate) fn git(script: &str) -> Self {
        let lab = Self::new();
        lab.sh(&format!("git init -q; {script}"));
        lab
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    pub(crate) fn reopen(&mut self) {
        self.store = Arc::new(Store::open(self.path("store")).unwrap());
    }

    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    pub(crate) fn snapshot(&self) -> TreeId {
        self.store.snapshot(&self.root, &[]).unwrap()
    }

    pub(crate) fn rev(&self, rev: &str) -> TreeId {
        self.store.snapshot_rev(&self.root, rev, &[]).unwrap()
    }

    /// Makes the project hold just these files, and takes a snapshot.
    pub(crate) fn tree(&self, files: &Files) -> TreeId {
        write(&self.root, files);
        self.snapshot()
    }

    pub(crate) fn files(&self, tree: TreeId) -> Files {
        read(self.store.folder(tree).unwrap().path())
    }

    /// The tree's paths, joined by spaces.
    pub(crate) fn list(&self, tree: TreeId) -> String {
        let changes = self.store.changes(TreeId::empty(), tree).unwrap();
        changes.iter().map(|change| change.path.display().to_string()).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn cat(&self, tree: TreeId, path: &str) -> String {
        fs::read_to_string(self.store.folder(tree).unwrap().path().join(path)).unwrap()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = crucible_trees::remove_all(self.temp.path());
    }
}

/// Runs a script that must succeed. In it, `save` commits everything.
pub(crate) fn sh(dir: &Path, script: &str) -> String {
    let prelude = r#"git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always "$@"; }
        save() { git add -A; git commit -q --allow-empty -m work; }"#;
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{prelude}\n{script}")]).current_dir(dir).env_clear();
    let output = command.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{script}\n{stdout}\n{stderr}");
    stdout
}

pub(crate) fn candidate(source: TreeId) -> Candidate {
    Candidate { source, reference: None, recipe: Default::default() }
}

pub(crate) fn paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(PathBuf::from).collect()
}

/// Everything under `root` but `.git`.
pub(crate) fn read(root: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git") {
        let (path, name, found) = (entry.path(), PathBuf::from(entry.file_name()), entry.metadata().unwrap());
        if found.is_dir() {
            files.extend(read(&path).into_iter().map(|(below, item)| (name.join(below), item)));
        } else if found.is_symlink() {
            files.insert(name, Item::Link(path.read_link().unwrap().as_os_str().as_bytes().into()));
        } else {
            assert!(found.is_file(), "{path:?}");
            let kind = if found.permissions().mode() & 0o100 == 0 { Item::File } else { Item::Program };
            files.insert(name, kind(fs::read(path).unwrap()));
        }
    }
    files
}

/// Replaces everything under `root` but `.git`.
pub(crate) fn write(root: &Path, files: &Files) {
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git") {
        crucible_trees::remove_all(&entry.path()).unwrap();
    }
    for (path, item) in files {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match item {
            Item::Link(target) => symlink(OsStr::from_bytes(target), path).unwrap(),
            Item::File(bytes) => fs::write(path, bytes).unwrap(),
            Item::Program(bytes) => {
                fs::write(&path, bytes).unwrap();
                fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
            }
        }
    }
}

/// Adds, removes and replaces a few text files and links, under few and awkward names so that they often meet.
pub(crate) fn mutate(random: &mut Rng, files: &mut Files) {
    const NAMES: [&[u8]; 8] = [b"a", b"a.c", b"a0", b"-b c", b"\"q\\", b"new\nline", b"caf\xC3\xA9", b"\xFF\xFE"];
    for _ in 0..random.usize(1..6) {
        let path: PathBuf = (0..random.usize(1..4)).map(|_| OsStr::from_bytes(NAMES[random.usize(..8)])).collect();
        let path = random.choice(files.keys()).filter(|_| random.u8(..3) == 0).cloned().unwrap_or(path);
        files.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
        let lines =
            (0..random.usize(..30)).map(|n| if random.u8(..8) == 0 { "x\r\n".into() } else { format!("{n}\n") });
        let text = (lines.collect::<String>() + ["", "no end"][random.usize(..2)]).into_bytes();
        match random.u8(..7) {
            0 => None,
            1 => files.insert(path, Item::Link([&b"../a"[..], b"./x//y/", b"gone"][random.usize(..3)].into())),
            2 => files.insert(path, Item::Program(text)),
            _ => files.insert(path, Item::File(text)),
        };
    }
}

/// A seeded succession of sets of files.
pub(crate) fn history(seed: u64, len: usize) -> Vec<Files> {
    let (mut random, mut files) = (Rng::with_seed(seed), Files::new());
    let next = |_| {
        mutate(&mut random, &mut files);
        files.clone()
    };
    (0..len).map(next).collect()
}

pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Runs `test` where the modes of files count, even for root. The processes that it starts are bound by them too.
pub(crate) fn without_privilege(test: impl FnOnce() + Send) {
    use rustix::thread::{CapabilitySet, capabilities, remove_capability_from_bounding_set, set_capabilities};
    let bound = || {
        let mut sets = capabilities(None).unwrap();
        for overriding in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
            _ = remove_capability_from_bounding_set(overriding);
            sets.effective -= overriding;
            sets.inheritable -= overriding;
        }
        set_capabilities(None, sets).unwrap();
        test();
    };
    std::thread::scope(|scope| scope.spawn(bound).join().unwrap());
}
