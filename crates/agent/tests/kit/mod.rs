//! A throwaway user, with a home, a checkout and a workspace, whose agent takes real turns in the real sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crucible_agent::{Agent, AgentError, Briefing, Turn, TurnReport};
use crucible_local::{Host, Site};
use crucible_manifest::{Isolation, Manifest, Profile};
use crucible_types::{Direction, Id, StateDir, Stop};

pub(crate) struct User {
    pub(crate) root: PathBuf,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) state: StateDir,
    pub(crate) workspace: PathBuf,
    pub(crate) stop: Stop,
    pub(crate) max_cost: Option<f64>,
    host: Arc<Host>,
    _root: tempfile::TempDir,
}

pub(crate) const TURN: Id = Id(7);

/// A file that starts with `#!` is executable.
pub(crate) fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 })).unwrap();
}

impl User {
    /// `None` if this machine does not allow that isolation. The folder `home/bin` is first in `PATH`.
    pub(crate) fn confined_by(isolation: Isolation) -> Option<Self> {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        let path = format!("{}/home/bin:{}", root.display(), std::env::var("PATH").unwrap());
        let env = BTreeMap::from([("PATH".into(), path.into()), ("HOME".into(), root.join("home").into())]);
        fs::create_dir(root.join("home")).unwrap();
        let checkout = root.join("checkout");
        let state = StateDir::create(&checkout.join(".crucible")).unwrap();
        let mut profile = Profile::default();
        profile.local.isolation = Some(isolation);
        let site = Site { state: state.clone(), hidden: vec![checkout.clone()], checkout, env: env.clone() };
        let host = Arc::new(Host::new(&profile, site).ok()?);
        let workspace = host.work_area().unwrap().join("workspace");
        fs::create_dir(&workspace).unwrap();
        let stop = Stop::default();
        Some(Self { root, env, state, workspace, stop, max_cost: None, host, _root: temporary })
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    /// `keys` are those of `[agent]`.
    pub(crate) fn agent(&self, keys: &str) -> Result<Agent, AgentError> {
        let text = format!("[judge]\nmeasure_cmd = 'true'\ndirection = 'higher'\n[agent]\n{keys}");
        let manifest = Manifest::parse(&text, &self.root.join("checkout/crucible.toml")).unwrap();
        Agent::new(&manifest.agent.unwrap(), self.host.clone(), self.state.clone(), &self.env)
    }

    /// Also returns the activity that was shown.
    pub(crate) fn turn(&self, agent: &Agent) -> (TurnReport, Vec<String>) {
        let briefing = Briefing { baseline: Some(1.0), best: Some(1.0), ..Briefing::new(Direction::Higher) };
        let shown = Mutex::new(Vec::new());
        let show = |line: &str| {
            if line == "stop me" {
                self.stop.raise();
            }
            shown.lock().unwrap().push(line.to_owned());
        };
        let turn = Turn {
            id: TURN,
            iter: 3,
            seat: 0,
            workspace: &self.workspace,
            prompt: &agent.prompt(3, &briefing),
            max_cost: self.max_cost,
            background: false,
            show: &show,
            said: &|_| {},
        };
        let report = agent.turn(&turn, &self.stop);
        (report, shown.into_inner().unwrap())
    }

    /// A file of the workspace; empty if there is none.
    pub(crate) fn left(&self, name: &str) -> String {
        fs::read_to_string(self.workspace.join(name)).unwrap_or_default()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.state.job_log(TURN)).unwrap_or_default()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.workspace.parent().unwrap());
    }
}
