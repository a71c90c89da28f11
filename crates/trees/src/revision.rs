//! Snapshots of git revisions.
//!
//! Git itself checks the files out, into a temporary folder, so filters and line ends are as in any checkout. The last
//! few results are remembered, and a new commit costs only the files in which it differs from the latest of them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::{self, Dir, Scratch, Stamps};
use crate::edit::names;
use crate::error::{At, Error, Result};
use crate::git::{Repo, fields, text};
use crate::scan::Scan;
use crate::store::Store;
use crate::tree::TreeId;

const REMEMBERED: usize = 16;
const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";

/// A commit's files beneath the candidate's folder, apart from those in submodules.
#[derive(Clone, Serialize, Deserialize)]
struct Checkout {
    commit: String,
    tree: TreeId,
    /// Paths from the candidate's folder, with commits.
    submodules: Vec<(OsString, String)>,
}

/// What a path holds in the newer of two commits.
struct Difference {
    /// From the top.
    path: PathBuf,
    mode: String,
    id: String,
}

/// All but the commit that decides what a checkout holds.
struct Settings {
    fingerprint: Vec<u8>,
    filters: Vec<String>,
    is_sparse: bool,
}

impl Store {
    /// The files that a checkout of `rev` would have under `root`. As in a checkout, a submodule that is not
    /// initialised and paths outside a sparse checkout's patterns are absent.
    pub fn snapshot_rev(&self, root: &Path, rev: &str, exclude: &[PathBuf]) -> Result<TreeId> {
        let repo = Repo::discover(root)?.ok_or_else(|| Error::NoRepository { root: root.into() })?;
        let commit = repo.resolve(rev)?.ok_or_else(|| Error::UnknownRevision { rev: rev.into() })?;
        let checkout = self.checkout(&repo, &commit)?;
        if checkout.tree == TreeId::empty() && checkout.submodules.is_empty() && repo.prefix.file_name().is_some() {
            return Err(Error::NotInRevision { root: root.into(), rev: rev.into() });
        }
        Ok(self.review(root, self.with_submodules(&repo, &checkout, &self.exclusions(exclude))?))
    }

    fn with_submodules(&self, repo: &Repo, checkout: &Checkout, excluded: &[PathBuf]) -> Result<TreeId> {
        let root = repo.top().join(&repo.prefix);
        let inside = excluded.iter().filter_map(|path| path.strip_prefix(&root).ok());
        let inside: Vec<_> = inside.filter(|path| names(path).is_ok_and(|names| !names.is_empty())).collect();
        let mut edits = Vec::new();
        for (path, commit) in &checkout.submodules {
            let (path, dir) = (Path::new(path), root.join(path));
            if inside.iter().any(|excluded| path.starts_with(excluded)) {
                continue;
            }
            if fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_none()) {
                self.warn_of_submodule(&dir);
                continue;
            }
            let tree = match repo.submodule(&repo.prefix.join(path))? {
                Some(inner) if inner.resolve(commit)?.is_some() => {
                    self.with_submodules(&inner, &self.checkout(&inner, commit)?, excluded)?
                }
                _ => return Err(Error::Submodule { path: dir, commit: commit.clone() }),
            };
            edits.push((names(path)?, tree.node()));
        }
        self.without(self.edit(checkout.tree, edits)?, &inside.into_iter().map(PathBuf::from).collect::<Vec<_>>())
    }

    fn checkout(&self, repo: &Repo, commit: &str) -> Result<Checkout> {
        let settings = Settings::read(repo)?;
        let memo = self.memo(&settings.fingerprint)?;
        let mut recent: Vec<Checkout> =
            fs::read(&memo).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let nearest = recent.iter().find(|known| known.commit == commit).or(recent.first());
        let nearest = nearest.filter(|known| self.require(known.tree).is_ok());
        if let Some(same) = nearest.filter(|known| known.commit == commit) {
            return Ok(same.clone());
        }
        // The earlier commit may have been pruned since, and other attributes can change any file.
        let shortcut = nearest.and_then(|known| Some((known.clone(), differences(repo, &known.commit, commit).ok()?)));
        let shortcut = shortcut.filter(|(_, found)| !found.iter().any(|one| one.path.ends_with(".gitattributes")));
        let (start, found) = match shortcut {
            Some(shortcut) => shortcut,
            None => {
                let nothing = text(&repo.git("hash-object").args(["-t", "tree", "--stdin"]).run()?);
                let found = differences(repo, &nothing, commit)?;
                (Checkout { commit: nothing, tree: TreeId::empty(), submodules: Vec::new() }, found)
            }
        };
        let checkout = self.advance(repo, &settings, start, commit, found)?;
        recent.retain(|known| known.commit != commit);
        recent.insert(0, checkout.clone());
        recent.truncate(REMEMBERED);
        serde_json::to_vec(&recent).map_err(Into::into).and_then(|json| fs::write(&memo, json)).at("write", &memo)?;
        Ok(checkout)
    }

    fn advance(
        &self,
        repo: &Repo,
        settings: &Settings,
        start: Checkout,
        commit: &str,
        mut found: Vec<Difference>,
    ) -> Result<Checkout> {
        found.retain(|one| one.path.starts_with(&repo.prefix) && one.path != repo.prefix);
        if settings.is_sparse {
            found.retain(|one| one.mode != SUBMODULE || repo.top().join(&one.path).exists());
        }
        let is_file = |one: &&Difference| ![ABSENT, SUBMODULE].contains(&one.mode.as_str());
        let paths = found.iter().filter(is_file).flat_map(|one| one.path.as_os_str().as_bytes().iter().chain(&[0]));
        let files = self.read_files(repo, settings, commit, &paths.copied().collect::<Vec<_>>())?;
        let mut submodules: BTreeMap<_, _> = start.submodules.into_iter().collect();
        let mut edits = Vec::new();
        for one in &found {
            let full = names(&one.path)?;
            let below = full[repo.prefix.iter().count()..].to_vec();
            let path = PathBuf::from_iter(&below).into_os_string();
            if one.mode == SUBMODULE {
                submodules.insert(path, one.id.clone());
            } else {
                submodules.remove(&path);
            }
            edits.push((below, if is_file(&one) { self.lookup(files, &full)? } else { None }));
        }
        let tree = self.edit(start.tree, edits)?;
        Ok(Checkout { commit: commit.into(), tree, submodules: submodules.into_iter().collect() })
    }

    /// A tree with those of the commit's `paths` that a checkout would have, and perhaps more.
    fn read_files(&self, repo: &Repo, settings: &Settings, commit: &str, paths: &[u8]) -> Result<TreeId> {
        if paths.is_empty() {
            return Ok(TreeId::empty());
        }
        let scratch = Scratch::new(&self.subfolder("tmp")?)?;
        let (index, files) = (scratch.path().join("index"), scratch.path().join("files/"));
        fs::create_dir(&files).at("create", &files)?;
        let git = |verb| {
            // Git would only warn of a filter that fails, and hand over what it should have converted.
            let strict = settings.filters.iter().map(|filter| format!("{filter}.required=true"));
            let git = strict.fold(repo.git(verb), |git, setting| git.config(setting));
            git.config("core.splitIndex=false").config("checkout.workers=4").env("GIT_INDEX_FILE", &index)
        };
        // In a work tree of its own, git cannot fall back on the attributes that the user's checkout has today.
        let apart = |verb| git(verb).env("GIT_DIR", &repo.git_dir).env("GIT_WORK_TREE", &files);
        if settings.is_sparse {
            apart("read-tree").args(["--no-recurse-submodules", "-m", "-u", commit]).run()?;
        } else {
            git("read-tree").args(["--no-recurse-submodules", commit]).run()?;
            let options = ["--force", "-z", "--stdin"];
            apart("checkout-index").args(options).input(paths).run().or_else(|_| {
                // A filter can be a script of the checkout, which is found only from there.
                let within = git("checkout-index").env("GIT_ATTR_SOURCE", commit);
                within.args(options).args(["--prefix"]).args([&files]).input(paths).run()
            })?;
        }
        let scan = Scan { store: self, stamps: &Stamps::default(), excluded: &[] };
        disk::parallel(|| scan.plain(&Dir::open(&files)?))
    }
}

impl Settings {
    fn read(repo: &Repo) -> Result<Self> {
        const RELEVANT: &str = r"^(filter\.|lfs\.|core\.(autocrlf|eol|symlinks|sparsecheckout))";
        let config = repo.git("config").args(["-z", "--get-regexp", RELEVANT]).ask()?.unwrap_or_default();
        let mut filters = BTreeMap::new();
        let mut mentions_sparse = false;
        for field in fields(&config).map(text) {
            let (key, value) = field.split_once('\n').unwrap_or((&field, ""));
            mentions_sparse |= key == "core.sparsecheckout";
            if let Some(filter) = key.strip_suffix(".smudge").or(key.strip_suffix(".process")) {
                filters.insert(key.to_owned(), Some(filter.to_owned()).filter(|_| !value.is_empty()));
            }
        }
        let is_sparse =
            mentions_sparse && text(&repo.git("config").args(["--bool", "core.sparseCheckout"]).run()?) == "true";
        let read = |path: PathBuf| fs::read(path).unwrap_or_default();
        let fingerprint = [
            repo.top().join(&repo.prefix).as_os_str().as_bytes(),
            &config,
            &read(repo.common_dir.join("info/attributes")),
            &read(repo.git_dir.join("info/sparse-checkout")),
            &repo.global_file("core.attributesFile", "attributes"),
        ]
        .join(&0);
        Ok(Self { fingerprint, filters: filters.into_values().flatten().collect(), is_sparse })
    }
}

fn differences(repo: &Repo, from: &str, to: &str) -> Result<Vec<Difference>> {
    let options = ["-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--ignore-submodules=none"];
    let output = repo.git("diff-tree").args(options).args([from, to, "--"]).run()?;
    let mut fields = fields(&output);
    let found = std::iter::from_fn(|| {
        // `:old-mode new-mode old-id new-id status`, then the path.
        let mut words = fields.next()?.split(|&byte| byte == b' ');
        let (mode, id) = (text(words.nth(1)?), text(words.nth(1)?));
        Some(Difference { path: OsStr::from_bytes(fields.next()?).into(), mode, id })
    });
    Ok(found.collect())
}
