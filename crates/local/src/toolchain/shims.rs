//! Version managers put shims on `PATH`, and choose what those run by a variable or a file.
//!
//! They differ in the form of that file. None is parsed: an installation is chosen if a word of the file is its version.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::site::Site;

pub(super) struct Manager {
    /// The inode of the one program that all its shims are. Without one, everything in the folder is a shim.
    shim: Option<u64>,
    /// The installations in which it looks for a program, in order.
    chosen: Vec<PathBuf>,
}

impl Manager {
    /// The manager whose shims are in this folder of `PATH`.
    pub(super) fn of(site: &Site, dir: &Path) -> Option<Self> {
        let variable = |name| site.env.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned());
        let read = |file: PathBuf| fs::read_to_string(file).ok();
        let in_checkout = |name| read(site.checkout.join(name));
        let in_home = |name| Some(site.path_in("HOME")?.join(name));
        if let Ok(rustup) = fs::metadata(dir.join("rustup")) {
            let root = site.path_in("RUSTUP_HOME").map(Path::to_owned).or_else(|| in_home(".rustup"))?;
            let pinned = in_checkout("rust-toolchain").or_else(|| in_checkout("rust-toolchain.toml"));
            let choices = [variable("RUSTUP_TOOLCHAIN"), pinned, read(root.join("settings.toml"))];
            return Some(Self {
                shim: Some(rustup.ino()),
                chosen: choose(&entries(&root.join("toolchains")), choices),
            });
        }
        let root = dir.parent().filter(|_| dir.ends_with("shims"))?;
        let chosen = if root.join("versions").is_dir() {
            // This is pyenv, or one of its kind.
            let choice = variable("PYENV_VERSION").or_else(|| in_checkout(".python-version"));
            choose(&entries(&root.join("versions")), [choice.or_else(|| read(root.join("version")))])
        } else if root.join("installs").is_dir() {
            // This is asdf or mise, which keep a folder of versions for each tool.
            let installed: Vec<_> = entries(&root.join("installs")).iter().flat_map(|tool| entries(tool)).collect();
            let [tool_versions, mise] = [".tool-versions", ".config/mise/config.toml"].map(|name| read(in_home(name)?));
            choose(&installed, [in_checkout("mise.toml"), in_checkout(".tool-versions"), tool_versions, mise])
        } else {
            return None;
        };
        Some(Self { shim: None, chosen })
    }

    pub(super) fn owns(&self, program: &Metadata) -> bool {
        self.shim.is_none_or(|shim| shim == program.ino())
    }

    /// What the shim of this name runs. `None` if it leaves that to the rest of `PATH`.
    pub(super) fn behind(&self, name: &str) -> Option<PathBuf> {
        self.chosen.iter().map(|prefix| prefix.join("bin").join(name)).find(|program| program.is_file())
    }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// For each word of the texts, the installation of that name, or else the newest whose name goes on from there.
fn choose<const N: usize>(installed: &[PathBuf], texts: [Option<String>; N]) -> Vec<PathBuf> {
    fn name(prefix: &Path) -> &str {
        prefix.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }
    let version = |prefix: &&PathBuf| -> Vec<u64> { name(prefix).split(['.', '-']).flat_map(str::parse).collect() };
    let is_in_word = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let words = texts.iter().flatten().flat_map(|text| text.split(move |letter| !is_in_word(letter)));
    let named = |word: &str| {
        let goes_on = |prefix: &&PathBuf| name(prefix).strip_prefix(word).is_some_and(|it| it.starts_with(['.', '-']));
        let exact = installed.iter().find(|prefix| name(prefix) == word);
        exact.or_else(|| installed.iter().filter(goes_on).max_by_key(|prefix| (version(prefix), *prefix))).cloned()
    };
    words.filter(|word| !word.is_empty()).filter_map(named).collect()
}
