//! Commands that really edit a folder: an agent's turn, or an audit's control.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crucible_broker::{Fault, Watch};
use crucible_sandbox::{Access, Io};
use crucible_types::{End, Stop};

use crate::copied::furnish_home;
use crate::fault::{OrTransport, disk_full};
use crate::gpus::Tenant;
use crate::grants::{Grant, Kind};
use crate::host::{Host, Launch};
use crate::layout::Layout;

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
    /// It gets only the CPU time that jobs leave.
    pub background: bool,
}

impl Host {
    /// Runs the command to its end, and ends all that it started. A program that cannot be run is
    /// [`Fault::Rejected`].
    pub fn run_in_workspace(
        &self,
        command: WorkspaceCommand,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        stop: &Stop,
    ) -> Result<End, Fault> {
        let WorkspaceCommand { dir, argv, stdin, env, pass_env, gpus, network, home, readable, limit, background } =
            command;
        let ground = self.ground()?;
        let paths = &ground.paths;
        // What the profile opens up of the project is for the judge alone.
        let shared = |grant: &&Grant| match grant.kind {
            Kind::Writable => false,
            Kind::Readable => !paths.in_project(&grant.path),
            _ => true,
        };
        let mut grants: Vec<_> = ground.grants.iter().filter(shared).cloned().collect();
        let resolve = |dir: &Path| dir.canonicalize().or_transport(format_args!("open {}", dir.display()));
        let (dir, home) = (resolve(dir)?, resolve(home)?);
        furnish_home(&home, paths, &grants, network).or_transport("link toolchains into the private home")?;
        grants.extend(readable.iter().filter_map(|path| Grant::new(Kind::Readable, path, paths)));
        grants.sort_by(|a, b| a.path.cmp(&b.path));

        let mut layout = Layout { dir: dir.clone(), home: home.clone(), ..Layout::new(paths, &grants, self.mounts()) };
        layout.share(Access::Write, &dir);
        layout.share(Access::Write, &home);
        let gpus = self.gpus.lease(gpus, Tenant::default(), &Watch::quiet(stop.clone()))?;
        let launch = Launch {
            layout,
            argv,
            env,
            pass_env,
            network,
            gpus,
            turn: None,
            stage: None,
            containment: None,
            limit,
            background,
        };
        let io = Io::Captured { stdin, stdout, stderr: Some(stderr) };
        let outcome = self.with_slot(&ground, None, |slot| self.run(&ground, slot, launch, io, stop))?;
        if outcome.disk_full { Err(disk_full()) } else { Ok(outcome.end) }
    }
}
