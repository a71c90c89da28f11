//! What differs between one agent program and another.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::login::Login;

pub(crate) type Env = BTreeMap<OsString, OsString>;

pub(crate) trait Program: Send + Sync {
    fn name(&self) -> &'static str;

    fn reports_cost(&self) -> bool {
        false
    }

    fn login(&self) -> Option<&Login> {
        None
    }

    /// Furnishes the empty private home, and says how to start a turn.
    fn prepare(&self, home: &Path, workspace: &Path, max_cost: Option<f64>) -> io::Result<Launch>;

    /// Whether a turn that failed with this exit status did so on a limit or an outage of the model's provider.
    fn is_deferred(&self, _status: i32, heard: &Heard) -> bool {
        heard.unavailable
    }

    /// Takes in one line of standard output, and returns what is worth showing of it.
    fn hear(&self, line: &str, heard: &mut Heard) -> Vec<String>;
}

pub(crate) struct Launch {
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Env,
    /// Hidden paths that the program needs.
    pub(crate) readable: Vec<PathBuf>,
}

/// What a program has said of its turn so far.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Heard {
    /// Its last words.
    pub(crate) summary: String,
    /// Why the turn has failed if nothing more is heard, whatever the exit status.
    pub(crate) failure: Option<String>,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) input_tokens: Option<u64>,
    pub(crate) output_tokens: Option<u64>,
    /// Whether a model has answered, so that the turn cannot have been free.
    pub(crate) answered: bool,
    /// The last word from the model's provider was a limit or an outage.
    pub(crate) unavailable: bool,
    pub(crate) limit_ends: Option<Timestamp>,
}

/// Whether an HTTP status says that the same request may succeed later.
pub(crate) fn is_temporary(status: u64) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// The variables that an agent may be given.
pub(crate) struct Variables<'a> {
    pub(crate) engine: &'a Env,
    /// `[agent].env`, and the values of `[agent].pass_env`.
    pub(crate) chosen: &'a Env,
}

impl Variables<'_> {
    /// The manifest's value, else the engine's. An empty one is unset.
    pub(crate) fn get(&self, name: &str) -> Option<&OsString> {
        let name = OsStr::new(name);
        self.chosen.get(name).or_else(|| self.engine.get(name)).filter(|value| !value.is_empty())
    }

    pub(crate) fn pick(&self, names: &[&str]) -> Env {
        names.iter().filter_map(|&name| Some((name.into(), self.get(name)?.clone()))).collect()
    }

    /// The user's own folder for a program: the one that `variable` names, else `default` in their home.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let home = self.engine.get(OsStr::new("HOME")).map_or(Path::new("~"), Path::new);
        self.get(variable).map_or_else(|| home.join(default), PathBuf::from)
    }
}
