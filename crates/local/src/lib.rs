//! Runs builds, jobs and agents on this machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crucible_broker::{Fault, Substrate};
use crucible_manifest::Profile;
use crucible_types::{End, StateDir, Stop};

/// Where the engine runs. Every path is absolute.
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

/// An agent's turn or an audit control.
pub struct WorkspaceCommand<'a> {
    /// The working folder, which is really written.
    pub dir: &'a Path,
    /// The program is looked up in `PATH`, or is a path that may be relative to `dir`.
    pub argv: Vec<OsString>,
    pub stdin: &'a [u8],
    pub env: BTreeMap<OsString, OsString>,
    /// Names of the engine's variables to hand on.
    pub pass_env: &'a [String],
    pub gpus: u32,
    pub network: bool,
    /// `$HOME`, at this same path and really written. Links to the user's toolchains are added to it.
    pub home: &'a Path,
    /// Hidden paths that the command may read, such as the agent's install.
    pub readable: Vec<PathBuf>,
    pub limit: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoIsolation(String);

pub struct Host;

impl Host {
    pub fn new(_profile: &Profile, _site: Site) -> Result<Self, NoIsolation> {
        Err(NoIsolation("local jobs are not built yet".into()))
    }

    pub fn substrate(&self) -> Substrate {
        unreachable!()
    }

    pub fn run_in_workspace(
        &self,
        _command: WorkspaceCommand,
        _stdout: &mut dyn Write,
        _stderr: &mut dyn Write,
        _stop: &Stop,
    ) -> Result<End, Fault> {
        unreachable!()
    }
}
