//! Finds what a command works on: the environment, the manifest, the profile and the state folder.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, bail};
use crucible_local::{Host, Site};
use crucible_manifest::{Diagnostics, MANIFEST_FILE, Manifest, Profile};
use crucible_record::Log;
use crucible_telemetry::Telemetry;
use crucible_trees::Store;
use crucible_types::{StateDir, Stop, Token};

use crate::args::Options;
use crate::show;

const STATE_FOLDER: &str = ".crucible";

/// The process's surroundings.
pub(crate) struct Context {
    pub(crate) options: Options,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) stop: Stop,
    pub(crate) telemetry: Telemetry,
}

impl Context {
    pub(crate) fn new(options: Options) -> Self {
        let env: BTreeMap<_, _> = std::env::vars_os().collect();
        let text = env.iter().filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value.to_str()?.to_owned())));
        let telemetry = Telemetry::new(&text.collect());
        telemetry.problem().into_iter().for_each(show::warning);
        Self { options, env, stop: Stop::default(), telemetry }
    }

    /// A variable that is set and not empty.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub(crate) fn broker_url(&self) -> Option<&str> {
        self.options.broker.as_deref().filter(|url| !url.is_empty())
    }

    pub(crate) fn broker_token(&self) -> Result<Token> {
        let token = self.var("CRUCIBLE_BROKER_TOKEN").map(|token| Token::new(token.trim().to_owned()));
        token.context("CRUCIBLE_BROKER_TOKEN is not set: give the broker and its engines the same long, random value")
    }

    pub(crate) fn find_manifest(&self) -> Result<Option<PathBuf>> {
        Ok(match &self.options.manifest {
            Some(path) if path.is_dir() => Some(path.join(MANIFEST_FILE)),
            Some(path) => Some(path.clone()),
            None => Manifest::find(&current_dir()?),
        })
    }

    pub(crate) fn manifest_path(&self) -> Result<PathBuf> {
        let hint = "`crucible init` writes one, and --manifest names one elsewhere";
        self.find_manifest()?.with_context(|| format!("there is no {MANIFEST_FILE} in this folder or above it: {hint}"))
    }

    pub(crate) fn project(&self, load: impl FnOnce(&Path) -> Result<Manifest, Diagnostics>) -> Result<Project<'_>> {
        Project::new(self, load(&self.manifest_path()?)?)
    }

    /// Reads no manifest, so that one with a mistake in it hides no result.
    pub(crate) fn state(&self) -> Result<StateDir> {
        let path = match &self.options.state_dir {
            Some(path) => std::path::absolute(path)?,
            None => {
                let manifest = std::path::absolute(self.manifest_path()?)?;
                manifest.symlink_metadata().with_context(|| format!("cannot read {}", manifest.display()))?;
                manifest.with_file_name(STATE_FOLDER)
            }
        };
        Ok(StateDir::at(path.canonicalize().unwrap_or(path)))
    }

    /// The state folder and its log, for commands that only look.
    pub(crate) fn records(&self) -> Result<(StateDir, Log)> {
        let state = self.state()?;
        let log =
            Log::read(&state)?.with_context(|| format!("nothing has been measured in {}", state.root().display()))?;
        Ok((state, log))
    }

    /// `crucible`, with the options that lead back to this state folder, for commands that we suggest.
    pub(crate) fn program(&self) -> String {
        let given = [("--manifest", &self.options.manifest), ("--state-dir", &self.options.state_dir)];
        let option = |(name, path): (&str, &Option<PathBuf>)| {
            Some(format!(" {name} {}", show::quoted(&path.as_ref()?.to_string_lossy())))
        };
        given.into_iter().filter_map(option).fold("crucible".to_owned(), |command, option| command + &option)
    }
}

pub(crate) fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context("cannot tell which folder this is")
}

/// A manifest with its profile. The state folder is made when something first needs it.
pub(crate) struct Project<'a> {
    pub(crate) context: &'a Context,
    pub(crate) manifest: Manifest,
    pub(crate) profile: Profile,
    stored: OnceLock<(StateDir, Arc<Store>)>,
    host: OnceLock<Arc<Host>>,
}

fn get_or_try<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl<'a> Project<'a> {
    pub(crate) fn new(context: &'a Context, manifest: Manifest) -> Result<Self> {
        let home = context.var("HOME").map(Path::new);
        let profile = match &context.options.profile {
            Some(path) => Profile::load(path, home)?,
            None => Profile::load_or_default(&manifest.default_profile(), home)?,
        };
        Ok(Self { context, manifest, profile, stored: OnceLock::new(), host: OnceLock::new() })
    }

    pub(crate) fn state_path(&self) -> Result<StateDir> {
        match (self.stored.get(), &self.context.options.state_dir) {
            (Some((state, _)), _) => Ok(state.clone()),
            (None, Some(_)) => self.context.state(),
            (None, None) => Ok(StateDir::at(self.manifest.dir.join(STATE_FOLDER))),
        }
    }

    pub(crate) fn stored(&self) -> Result<(StateDir, Arc<Store>)> {
        let open = || {
            let path = self.state_path()?.root().to_owned();
            if self.manifest.repo.starts_with(&path) || self.manifest.dir.starts_with(&path) {
                bail!("the state folder {} holds the project itself: name a folder of its own", path.display());
            }
            let unusable = || format!("cannot use the state folder {}; --state-dir names another", path.display());
            let state = StateDir::create(&path).with_context(unusable)?;
            let store = Store::open(state.trees()).with_context(unusable)?;
            Ok((state, Arc::new(store)))
        };
        get_or_try(&self.stored, open).cloned()
    }

    /// What is no part of a candidate, besides what the manifest excludes.
    pub(crate) fn also_excluded(&self) -> Result<Vec<PathBuf>> {
        let states = [self.stored()?.0.root().to_owned(), self.manifest.dir.join(STATE_FOLDER)];
        Ok(states.into_iter().chain(self.profile.path.clone()).collect())
    }

    /// This machine, for jobs, agents and controls.
    pub(crate) fn host(&self) -> Result<&Arc<Host>> {
        get_or_try(&self.host, || {
            let manifest = &self.manifest;
            let hidden = [manifest.dir.clone()].into_iter().chain(manifest.excluded()).chain(self.profile.path.clone());
            let (state, checkout, env) = (self.state_path()?, manifest.repo.clone(), self.context.env.clone());
            Ok(Arc::new(Host::new(&self.profile, Site { state, checkout, hidden: hidden.collect(), env })?))
        })
    }

    /// From the command line, else the environment, else the profile.
    pub(crate) fn caps(&self) -> Vec<String> {
        match &self.context.options.caps {
            Some(list) => list.split(',').map(str::trim).filter(|cap| !cap.is_empty()).map(String::from).collect(),
            None => self.profile.caps.clone(),
        }
    }

    /// The caps, which a task graph cannot do without: guessing them could turn a truncated graph into a verdict.
    pub(crate) fn required_caps(&self) -> Result<Vec<String>> {
        let caps = self.caps();
        if caps.is_empty() {
            let profile = self.profile.path.clone().unwrap_or_else(|| self.manifest.default_profile());
            bail!(
                "the substrate's caps are not set, so nothing is measured. Say what it offers; `any` is enough for \
                 tasks without `needs`. Use one of:\n  --caps any\n  CRUCIBLE_MEASURE_CAPS=any\n  caps = [\"any\"] \
                 under [measure] in {}",
                profile.display()
            );
        }
        Ok(caps)
    }
}
