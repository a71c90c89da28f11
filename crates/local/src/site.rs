//! Where the engine runs, and which paths there are kept from commands.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crucible_types::StateDir;

pub(crate) type Env = BTreeMap<OsString, OsString>;

/// No program runs without these, so they are never hidden or overlaid as a whole, whatever lives in them.
const SYSTEM: [&str; 12] =
    ["/", "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr", "/usr/bin", "/usr/lib", "/usr/local"];

/// Every path is absolute.
#[derive(Clone, Debug)]
pub struct Site {
    pub state: StateDir,
    /// The candidate's folder.
    pub checkout: PathBuf,
    /// The manifest's folder, the manifest, the profile and the reference.
    pub hidden: Vec<PathBuf>,
    /// The engine's environment.
    pub env: BTreeMap<OsString, OsString>,
}

/// A site's paths, without symbolic links.
pub(crate) struct Paths {
    pub(crate) state: PathBuf,
    pub(crate) checkout: PathBuf,
    /// Where `$HOME` leads, if that is a folder that can be hidden.
    pub(crate) home: Option<PathBuf>,
    /// The checkout, all that git keeps for it, the judge and the state.
    pub(crate) project: BTreeSet<PathBuf>,
    /// The user's own, and the machine's scratch space. Toolchains in them are shown again.
    pub(crate) personal: BTreeSet<PathBuf>,
}

impl Site {
    pub(crate) fn path_in(&self, variable: &str) -> Option<&Path> {
        self.env.get(OsStr::new(variable)).map(Path::new).filter(|path| path.is_absolute())
    }

    pub(crate) fn paths(&self) -> Paths {
        let (state, checkout) = (resolved(self.state.root()), resolved(&self.checkout));
        let mut project: BTreeSet<_> = self.hidden.iter().map(|path| resolved(path)).collect();
        project.insert(checkout.clone());
        project.extend(project.iter().flat_map(|path| repository_around(path)).collect::<Vec<_>>());
        project.insert(state.clone());
        project.retain(|path| !is_system(path));

        let existing = |path: &Path| path.canonicalize().ok().filter(|path| !is_system(path));
        let home = self.path_in("HOME").and_then(existing).filter(|home| home.is_dir());
        let variables =
            ["TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "KUBECONFIG"];
        let named = variables.into_iter().filter_map(|name| self.path_in(name)).map(Path::to_owned);
        let tokens = ["credentials", "credentials.toml"].map(|file| Some(self.path_in("CARGO_HOME")?.join(file)));
        let personal = ["/tmp", "/run", "/var/run"].map(PathBuf::from).into_iter().chain(named).chain(account_home());
        let personal = personal.chain(tokens.into_iter().flatten()).filter_map(|path| existing(&path));
        // Root, once without its capabilities, could not pass through these to the candidate.
        let above = [&checkout, &state].into_iter().flat_map(|path| path.ancestors().skip(1));
        let personal = personal.chain(above.filter(|dir| is_closed_to_root(dir)).map(Path::to_owned));
        // Under namespaces that one is private anyway, and elsewhere it has to be shared.
        let personal = personal.chain(home.clone()).filter(|path| path != Path::new("/dev/shm")).collect();
        Paths { state, checkout, home, project, personal }
    }
}

impl Paths {
    pub(crate) fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.project.iter().chain(&self.personal)
    }

    /// Whether the nearest hidden path at or above `path` is the project's.
    pub(crate) fn in_project(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find(|above| self.project.contains(*above) || self.personal.contains(*above));
        // A home that is a git checkout, as for dotfiles, is still a home.
        nearest.is_some_and(|above| !self.personal.contains(above) || above == self.checkout)
    }
}

pub(crate) fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path == Path::new(system))
}

fn is_closed_to_root(dir: &Path) -> bool {
    let is_anothers = |found: fs::Metadata| found.uid() != 0 && found.mode() & 0o001 == 0;
    rustix::process::geteuid().is_root() && !is_system(dir) && fs::metadata(dir).is_ok_and(is_anothers)
}

/// `path` without symbolic links, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}

/// The home in the password file, which `$HOME` need not name.
fn account_home() -> Option<PathBuf> {
    let (accounts, uid) = (fs::read("/etc/passwd").ok()?, rustix::process::geteuid().as_raw().to_string());
    accounts.split(|&byte| byte == b'\n').find_map(|line| {
        match line.split(|&byte| byte == b':').collect::<Vec<_>>()[..] {
            [_, _, id, _, _, home, ..] if id == uid.as_bytes() => Some(OsStr::from_bytes(home).into()),
            _ => None,
        }
    })
}

/// The git checkout that holds `path`, its git folder and its other worktrees; and the same for its superproject.
fn repository_around(path: &Path) -> Vec<PathBuf> {
    // Each of these files names a path, which may be relative to the file's folder.
    let follow = |file: &Path, prefix: &[u8]| {
        let text = fs::read(file).ok()?;
        Some(resolved(&file.parent()?.join(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end()))))
    };
    let checkout_of = |git: &Path| git.parent().filter(|_| git.ends_with(".git")).map(Path::to_owned);
    let mut found = Vec::new();
    for (top, dot_git) in path.ancestors().map(|top| (top, top.join(".git"))).filter(|(_, git)| git.exists()) {
        let git = follow(&dot_git, b"gitdir: ").unwrap_or_else(|| resolved(&dot_git));
        let common = follow(&git.join("commondir"), b"").unwrap_or_else(|| git.clone());
        let worktrees = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        found.extend(worktrees.filter_map(|entry| checkout_of(&follow(&entry.path().join("gitdir"), b"")?)));
        found.extend(checkout_of(&common));
        let is_submodule = dot_git.is_file() && git == common;
        found.extend([top.to_owned(), git, common]);
        if !is_submodule {
            break;
        }
    }
    found
}
