//! What a command sees: the whole machine, read-only, except where a view says otherwise.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What is at a place, and beneath it as far as no other place says otherwise.
///
/// Only namespaces can show a path somewhere else. Landlock grants `Read` and `Write` paths where they really are, and
/// knows nothing of `Private` and `Link`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    /// This file or folder of the machine.
    Read(#[serde(with = "crate::wire::path")] PathBuf),
    Write(#[serde(with = "crate::wire::path")] PathBuf),
    /// A writable folder that starts as these layers, topmost first, and never changes them.
    Private {
        #[serde(with = "crate::wire::list")]
        layers: Vec<PathBuf>,
        /// If not empty, a folder that receives the writes, which can then serve as a layer.
        #[serde(with = "crate::wire::path")]
        keep: PathBuf,
    },
    /// A symbolic link, inside a hidden or private folder.
    Link(#[serde(with = "crate::wire::path")] PathBuf),
}

impl Access {
    /// A private folder whose writes are thrown away.
    pub fn private(layers: Vec<PathBuf>) -> Self {
        Self::Private { layers, keep: PathBuf::new() }
    }

    pub(crate) fn sources(&self) -> &[PathBuf] {
        match self {
            Self::Read(path) | Self::Write(path) => std::slice::from_ref(path),
            Self::Private { layers, .. } => layers,
            Self::Hidden | Self::Link(_) => &[],
        }
    }

    pub(crate) fn keep(&self) -> Option<&Path> {
        match self {
            Self::Private { keep, .. } if !keep.as_os_str().is_empty() => Some(keep),
            _ => None,
        }
    }
}

/// A sandbox sets a view up once, and uses it again for as long as it is asked for an equal one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// By absolute path, without symbolic links. A folder sorts before all that is in it.
    #[serde(with = "crate::wire::map")]
    pub places: BTreeMap<PathBuf, Access>,
    /// What is in `/dev` beyond the harmless basics. Having any also brings what GPU libraries need: a writable
    /// `/proc`, and TCP among the command's own processes.
    pub devices: Option<Vec<String>>,
    /// A listener on the machine's loopback that is in reach even without the network.
    pub door: Option<SocketAddr>,
    /// Must differ whenever a layer was changed in place.
    pub edition: u64,
}

/// The devices that every command may use.
pub(crate) const BASIC_DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

impl View {
    /// Whether the machine's own `path` would show, were it not a place itself.
    pub fn shows(&self, path: &Path) -> bool {
        match path.ancestors().skip(1).find_map(|above| self.places.get_key_value(above)) {
            Some((place, Access::Read(source) | Access::Write(source))) => place == source,
            Some(_) => false,
            None => !path.starts_with("/dev"),
        }
    }

    /// The machine's files and folders that show whole, each with whether it may be written. A folder with something
    /// hidden in it is given piece by piece, around that.
    pub fn shown(&self) -> Vec<(PathBuf, bool)> {
        let hidden = self.places.iter().filter(|(_, access)| **access == Access::Hidden).map(|(at, _)| at.as_path());
        let hidden: Vec<_> = hidden.chain([Path::new("/dev")]).collect();
        let places = self.places.values().filter_map(|access| match access {
            Access::Read(path) => Some((path.as_path(), false)),
            Access::Write(path) => Some((path.as_path(), true)),
            Access::Hidden | Access::Link(_) | Access::Private { .. } => None,
        });
        let all = [(Path::new("/"), false), (Path::new("/dev/shm"), true)].into_iter().chain(places);
        all.flat_map(|(path, writable)| around(path, &hidden).into_iter().map(move |piece| (piece, writable))).collect()
    }

    pub(crate) fn device_names(&self) -> impl Iterator<Item = &str> {
        BASIC_DEVICES.into_iter().chain(self.devices.iter().flatten().map(String::as_str))
    }
}

fn around(path: &Path, hidden: &[&Path]) -> Vec<PathBuf> {
    if !hidden.iter().any(|hidden| *hidden != path && hidden.starts_with(path)) {
        return vec![path.to_owned()];
    }
    // What cannot be listed stays closed. A link is left out: its target decides.
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let children =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|entry| entry.path());
    children.filter(|child| !hidden.contains(&child.as_path())).flat_map(|child| around(&child, hidden)).collect()
}
