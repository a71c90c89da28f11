//! Finding a repository and asking it things.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::run::{Git, fields, text};
use crate::error::{At, Result};

/// The git repository that holds a candidate's folder.
#[derive(Clone, Debug)]
pub struct Repo {
    top: PathBuf,
    /// The candidate's folder, from `top`.
    pub(crate) prefix: PathBuf,
    pub(crate) git_dir: PathBuf,
    /// What linked worktrees share.
    pub(crate) common_dir: PathBuf,
}

impl Repo {
    /// `None` if `root` is in no repository, or is ignored by the one around it.
    pub fn discover(root: &Path) -> Result<Option<Self>> {
        let root = root.canonicalize().at("open", root)?;
        let Some(top) = top_above(&root) else { return Ok(None) };
        if is_ignored(top, &root)? {
            return Ok(None);
        }
        let locate = |option| {
            let path = top.join(path_in(&Git::new(top, "rev-parse").args([option]).run()?));
            path.canonicalize().at("open", &path)
        };
        let git_dir = locate("--git-dir")?;
        let common_dir = if git_dir.join("commondir").exists() { locate("--git-common-dir")? } else { git_dir.clone() };
        let prefix = root.components().skip(top.components().count()).collect();
        Ok(Some(Self { top: top.to_owned(), prefix, git_dir, common_dir }))
    }

    /// The top folder of the checkout.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The id of the commit that `rev` names, if it names one.
    pub fn resolve(&self, rev: &str) -> Result<Option<String>> {
        let verify = |rev: &str| {
            let id = self.git("rev-parse").args(["--verify", "--quiet", rev]).ask()?;
            Ok(id.map(|id| text(&id)).filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit())))
        };
        if rev.starts_with('-') || rev.contains('\0') {
            Ok(None)
        } else if rev.starts_with(":/") {
            // This form searches commit messages, and would take a suffix for more of its pattern.
            verify(rev)
        } else {
            verify(&format!("{rev}^{{commit}}"))
        }
    }

    /// Makes or moves a branch. Git refuses to move one that the user has checked out.
    pub fn set_branch(&self, name: &str, commit: &str) -> Result<()> {
        self.git("branch").args(["--force", "--no-track", "--", name, commit]).run().map(drop)
    }

    pub(crate) fn git(&self, verb: &'static str) -> Git<'_> {
        Git::new(&self.top, verb)
    }

    /// The content of the user's own file of ignore rules or attributes, which `setting` can move.
    pub(crate) fn global_file(&self, setting: &str, usual_name: &str) -> Vec<u8> {
        let usual = format!("~/.config/git/{usual_name}");
        // Without a home this fails, and then git has no such file either.
        let found = self.git("config").args(["--path", "--default", &usual, "--get", setting]).run();
        found.ok().and_then(|path| std::fs::read(self.top.join(path_in(&path))).ok()).unwrap_or_default()
    }

    /// The repository of the submodule at `path`, from the top, if it is checked out.
    pub(crate) fn submodule(&self, path: &Path) -> Result<Option<Self>> {
        let dir = self.top.join(path);
        if is_top(&dir) { Self::discover(&dir) } else { Ok(None) }
    }
}

fn path_in(line: &[u8]) -> &Path {
    OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(line)).as_ref()
}

pub(crate) fn is_top(dir: &Path) -> bool {
    let git = dir.join(".git");
    git.metadata().is_ok_and(|found| found.is_file() || git.join("HEAD").exists())
}

/// Like git, looks no further than the file system that `dir` is on.
pub(crate) fn top_above(dir: &Path) -> Option<&Path> {
    let device = |dir: &Path| dir.metadata().ok().map(|found| found.dev());
    let start = device(dir);
    dir.ancestors().take_while(|above| device(above) == start).find(|above| is_top(above))
}

/// Whether the repository at `top` ignores `dir` and tracks nothing in it.
pub(crate) fn is_ignored(top: &Path, dir: &Path) -> Result<bool> {
    let Some(below) = dir.strip_prefix(top).ok().filter(|_| dir != top) else { return Ok(false) };
    let path = [b"./", below.as_os_str().as_bytes(), b"\0"].concat();
    Ok(Git::new(top, "check-ignore").args(["--stdin", "-z"]).input(&path).ask()?.is_some())
}

/// The paths beneath `dir` that are tracked or not ignored, and whether git warned of anything.
pub(crate) fn list_files(dir: &Path) -> Result<(Vec<u8>, bool)> {
    Git::new(dir, "ls-files").args(["-z", "--cached", "--others", "--exclude-standard"]).run_noting_warnings()
}

/// Those of the `paths`, each from `dir` and starting with `./`, that no ignore rule covers.
pub(crate) fn unignored(dir: &Path, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let input: Vec<_> = paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0])).copied().collect();
    let output = Git::new(dir, "check-ignore").args(["--no-index", "--stdin", "-z"]).input(&input).ask()?;
    let ignored: HashSet<_> = fields(output.as_deref().unwrap_or_default()).collect();
    paths.retain(|path| !ignored.contains(path.as_os_str().as_bytes()));
    Ok(paths)
}

/// Whether the index of the repository around `dir` has a submodule there.
pub(crate) fn is_submodule(dir: &Path) -> Result<bool> {
    let Some(top) = dir.parent().and_then(top_above) else { return Ok(false) };
    let staged = Git::new(top, "ls-files").args(["-z", "--stage"]).paths([dir]).run()?;
    Ok(fields(&staged).any(|line| line.starts_with(b"160000 ")))
}
