//! What a command gets of the hidden paths: toolchains, their package caches, and what the profile names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crucible_manifest::LocalProfile;

use crate::environment::{CERTIFICATES, PREFIXES, SEARCH_PATHS};
use crate::site::{Paths, Site, is_system, resolved};

/// Relative to the home. Each is as narrow as it can be, since logins are often kept next to these.
const HOME_TOOLCHAINS: &[&str] = &[
    ".pyenv",
    ".rustup",
    ".nvm",
    ".asdf",
    ".tool-versions",
    ".python-version",
    ".virtualenvs",
    ".sdkman",
    ".opam",
    ".elan",
    ".ghcup",
    ".bun/bin",
    ".pixi/bin",
    ".pixi/envs",
    ".nix-profile",
    "go/bin",
    ".conda/envs",
    "miniconda3",
    "anaconda3",
    "miniforge3",
    "mambaforge",
    "micromamba",
    ".local/bin",
    ".local/lib",
    ".local/include",
    ".local/pipx/venvs",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/share/virtualenvs",
    ".cache/pypoetry/virtualenvs",
];
const HOME_PACKAGES: &[&str] = &["go/pkg", ".m2/repository", ".conda/pkgs", ".julia/packages", ".julia/artifacts"];
const HOME_CACHES: &[&str] = &[".cache/uv", ".cache/pip", ".npm/_cacache"];
/// Name lookups and drivers that some systems keep under `/run`.
const MACHINE: &[&str] =
    &["/etc/resolv.conf", "/etc/hosts", "/run/current-system", "/run/opengl-driver", "/run/nvidia/driver"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Toolchain,
    /// A Python environment, which may live in the checkout.
    Environment,
    /// A package cache that is of use even read-only, as long as nothing is downloaded.
    Packages,
    /// A package cache whose tool fails unless it can write there.
    Cache,
    Readable,
    Writable,
}

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub(crate) kind: Kind,
    /// Without symbolic links.
    pub(crate) path: PathBuf,
    /// Where commands look for it. Links on the way are resolved only as far as they are not hidden themselves.
    pub(crate) name: PathBuf,
}

impl Grant {
    /// `None` if there is no such path, or it is one that nothing can open up.
    pub(crate) fn new(kind: Kind, name: &Path, paths: &Paths) -> Option<Self> {
        let path = name.canonicalize().ok()?;
        let mut seen = PathBuf::new();
        for part in name.components() {
            let hidden = paths.hidden().any(|hidden| seen.starts_with(hidden));
            seen.push(part);
            if !hidden || part == std::path::Component::ParentDir {
                seen = resolved(&seen);
            }
        }
        let closed = paths.project.contains(&path) && !paths.personal.contains(&path) || path == paths.checkout;
        (!closed && path != Path::new("/")).then_some(Self { kind, path, name: seen })
    }

    pub(crate) fn is_toolchain(&self) -> bool {
        matches!(self.kind, Kind::Toolchain | Kind::Environment)
    }

    pub(crate) fn is_of_profile(&self) -> bool {
        matches!(self.kind, Kind::Readable | Kind::Writable)
    }
}

/// Parents come before what is in them.
pub(crate) fn find(site: &Site, profile: &LocalProfile, paths: &Paths) -> Vec<Grant> {
    let mut search = Search { paths, found: Vec::new() };
    if let Some(home) = &paths.home {
        for (kind, list) in
            [(Kind::Toolchain, HOME_TOOLCHAINS), (Kind::Packages, HOME_PACKAGES), (Kind::Cache, HOME_CACHES)]
        {
            list.iter().copied().for_each(|name| search.add(kind, &home.join(name)));
        }
    }
    search.cargo(site);
    for folder in paths.checkout.ancestors().filter(|above| paths.project.contains(*above) && paths.in_project(above)) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        folders.map(|entry| entry.path()).filter(|path| is_environment(path)).for_each(|path| search.prefix(&path));
    }
    PREFIXES.iter().copied().filter_map(|name| site.path_in(name)).for_each(|prefix| search.prefix(prefix));
    let lists = SEARCH_PATHS.iter().copied().filter_map(|name| site.env.get(OsStr::new(name)));
    lists.flat_map(env::split_paths).filter(|dir| dir.is_absolute()).for_each(|dir| search.searched(&dir));
    let certificates = CERTIFICATES.iter().copied().filter_map(|name| site.path_in(name));
    certificates.chain(MACHINE.iter().copied().map(Path::new)).for_each(|path| search.if_hidden(path));

    let mut found = search.found;
    for (kind, list) in [(Kind::Readable, &profile.readable), (Kind::Writable, &profile.writable)] {
        let grants = list.iter().filter_map(|path| Grant::new(kind, path, paths));
        found.extend(grants.filter(|grant| !grant.path.starts_with(&paths.state)));
    }
    found.sort_by(|a, b| (&a.path, &a.name).cmp(&(&b.path, &b.name)));
    found.dedup_by(|a, b| (a.kind, &a.name, &a.path) == (b.kind, &b.name, &b.path));
    found
}

struct Search<'a> {
    paths: &'a Paths,
    found: Vec<Grant>,
}

impl Search<'_> {
    fn grant(&self, kind: Kind, name: &Path) -> Option<Grant> {
        Grant::new(kind, name, self.paths).filter(|Grant { path, .. }| {
            let too_wide = is_system(path) || self.paths.personal.contains(path);
            let is_project = self.paths.in_project(path) && kind != Kind::Environment;
            !too_wide && !is_project && !path.starts_with(&self.paths.state)
        })
    }

    fn add(&mut self, kind: Kind, name: &Path) {
        self.found.extend(self.grant(kind, name));
    }

    fn if_hidden(&mut self, name: &Path) {
        let hidden = |path: &Path| self.paths.hidden().any(|hidden| path.starts_with(hidden));
        let grant = self.grant(Kind::Toolchain, name).filter(|grant| hidden(&grant.path) || hidden(&grant.name));
        self.found.extend(grant);
    }

    /// Cargo's home holds tokens and must be writable, so a command gets one of its own, with the rest in it.
    fn cargo(&mut self, site: &Site) {
        let usual = self.paths.home.as_ref().map(|home| home.join(".cargo"));
        let Some(real) = site.path_in("CARGO_HOME").or(usual.as_deref()) else { return };
        let has_token = |config: &Path| {
            fs::read_to_string(config)
                .is_ok_and(|text| text.lines().any(|line| line.contains("token") && line.contains('=')))
        };
        let parts = [
            ("bin", Kind::Toolchain),
            ("config.toml", Kind::Toolchain),
            ("registry", Kind::Packages),
            ("git", Kind::Packages),
        ];
        for (part, kind) in parts {
            if let Some(grant) = self.grant(kind, &real.join(part)).filter(|grant| !has_token(&grant.path)) {
                self.found.extend(usual.iter().map(|usual| Grant { name: usual.join(part), ..grant.clone() }));
                self.found.push(grant);
            }
        }
    }

    /// A whole installation.
    fn prefix(&mut self, prefix: &Path) {
        if !is_environment(prefix) {
            return self.add(Kind::Toolchain, prefix);
        }
        self.add(Kind::Environment, prefix);
        // A virtual environment only links to its interpreter, which may be reached through further links.
        let link =
            fs::read_link(prefix.join("bin/python")).into_iter().chain(fs::read_link(prefix.join("bin/python3")));
        for python in link.filter(|target| target.is_absolute()).chain(prefix.join("bin/python").canonicalize()) {
            python.parent().into_iter().for_each(|bin| self.programs(bin));
        }
    }

    /// A folder of `PATH` or its like.
    fn searched(&mut self, dir: &Path) {
        match dir.parent() {
            Some(prefix) if is_environment(prefix) => self.prefix(prefix),
            _ => self.programs(dir),
        }
    }

    /// Programs find their libraries next to their own folder. The rest of that parent may be anything.
    fn programs(&mut self, dir: &Path) {
        self.if_hidden(dir);
        if let Some(prefix) = dir.parent().filter(|_| dir.ends_with("bin")) {
            let is_home =
                self.paths.home.as_ref().is_some_and(|home| [home, &home.join(".local")].contains(&&resolved(prefix)));
            let beside = ["lib", "lib64", "libexec", "include", "nvvm", "targets"].into_iter();
            beside.chain((!is_home).then_some("share")).for_each(|name| self.if_hidden(&prefix.join(name)));
        }
    }
}

pub(crate) fn is_environment(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").is_file() || dir.join("conda-meta").is_dir()
}

/// The folders that editable installs in a Python environment import from.
pub(crate) fn editable_installs(environment: &Path) -> Vec<PathBuf> {
    let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let path = |bytes: &[u8]| Some(PathBuf::from(OsStr::from_bytes(bytes))).filter(|path| path.is_absolute());
    let mut found = Vec::new();
    for file in list(environment.join("lib")).flat_map(|version| list(version.join("site-packages"))) {
        let name = file.file_name().unwrap_or_default().as_bytes();
        let is_finder = name.starts_with(b"__editable__") && name.ends_with(b".py");
        if !is_finder && !name.ends_with(b".pth") {
            continue;
        }
        for line in fs::read(&file).unwrap_or_default().split(|&byte| byte == b'\n') {
            if !is_finder {
                found.extend(path(line.trim_ascii_end()));
            } else if line.starts_with(b"MAPPING") {
                // setuptools maps each package's name to its folder, in single quotes.
                let packages = line.split(|&byte| byte == b'\'').filter_map(path);
                found.extend(packages.filter_map(|package| package.parent().map(Path::to_owned)));
            }
        }
    }
    found
}
