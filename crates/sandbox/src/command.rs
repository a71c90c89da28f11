//! What to run, under what, and how it went.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crucible_types::End;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// Private mounts, processes, IPC and loopback.
    Namespaces,
    /// No capabilities, and rules on files and ports.
    Landlock,
    /// Only the clean-up of processes.
    None,
}

impl Isolation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::None => "none",
        }
    }
}

/// What Landlock isolation may use of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// The newest version of Landlock to use, if not the kernel's.
    pub landlock_cap: Option<u8>,
    /// The keeper closes with seccomp what Landlock leaves open. See [`crate::can_guard`].
    pub is_guarded: bool,
}

/// What is fixed for the life of a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub isolation: Isolation,
    pub kernel: Kernel,
    pub network: bool,
    /// An empty folder for what commands write to private places.
    #[serde(with = "crate::wire::path")]
    pub scratch: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// The first is looked up in the `PATH` of `env`, unless it has a slash.
    #[serde(with = "crate::wire::list")]
    pub argv: Vec<OsString>,
    /// The whole environment, each as `NAME=value`.
    #[serde(with = "crate::wire::list")]
    pub env: Vec<OsString>,
    /// The working folder, as the command sees it.
    #[serde(with = "crate::wire::path")]
    pub dir: PathBuf,
    pub limit: Option<Duration>,
    /// Folders whose file systems are watched for running full.
    #[serde(with = "crate::wire::list")]
    pub disks: Vec<PathBuf>,
    /// It gets only the CPU time that other processes leave.
    pub background: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub secs: f64,
    /// One of [`Command::disks`] had next to no room at some time, or was filling up when the command failed.
    pub disk_full: bool,
    /// It was killed for starting processes or threads without end.
    pub runaway: bool,
    /// Folders in [`Setup::scratch`] that are done with, for the caller to remove when it suits.
    #[serde(with = "crate::wire::list")]
    pub litter: Vec<PathBuf>,
}
