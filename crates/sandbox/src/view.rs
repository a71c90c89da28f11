//! What a command sees: the whole machine, read-only, except where a view says otherwise.

use std::collections::BTreeMap;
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

    pub(crate) fn device_names(&self) -> impl Iterator<Item = &str> {
        BASIC_DEVICES.into_iter().chain(self.devices.iter().flatten().map(String::as_str))
    }
}
