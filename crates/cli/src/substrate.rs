//! Puts together the broker that the options and the profile ask for.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crucible_broker::{Broker, Build, Executor, Fault, Fingerprint, InProcess, Setup, Watch};
use crucible_engine::{Judging, Lend, Loan, Settings};
use crucible_kubernetes::KubernetesExecutor;
use crucible_local::LocalExecutor;
use crucible_manifest::Oracles;
use crucible_mcp::{Remote, RemoteConfig, Server, ServerConfig};
use crucible_trees::{Candidate, Store, TreeId};
use crucible_types::{Digest, Id, Stop, Token};

use crate::project::Project;

/// Where a project's jobs run.
pub(crate) struct Substrates<'a> {
    pub(crate) project: &'a Project<'a>,
    /// The reference that a broker elsewhere must share.
    pub(crate) reference: Option<TreeId>,
}

impl Project<'_> {
    /// Whether jobs outlive this process.
    pub(crate) fn is_detached(&self) -> bool {
        self.context.broker_url().is_some() || self.profile.kubernetes.is_some()
    }

    pub(crate) fn local_executor(&self) -> Result<LocalExecutor> {
        let (_, store) = self.stored()?;
        Ok(LocalExecutor::new(self.host()?.clone(), store))
    }

    pub(crate) fn setup_on(&self, executor: Arc<dyn Executor>) -> Result<Setup> {
        let dir = self.profile.path.as_deref().and_then(|path| path.parent()).unwrap_or(&self.manifest.dir);
        Ok(Setup {
            templates: self.manifest.templates.clone(),
            state: self.stored()?.0,
            executor,
            fingerprint: self.profile.fingerprint_cmd.clone().map(|command| Fingerprint {
                command,
                dir: dir.into(),
                stop: self.context.stop.clone(),
            }),
            served: false,
            telemetry: self.context.telemetry.clone(),
        })
    }

    /// On the profile's executor.
    pub(crate) fn setup(&self) -> Result<Setup> {
        let (state, store) = self.stored()?;
        self.setup_on(match self.profile.kubernetes {
            Some(_) => Arc::new(KubernetesExecutor::new(&self.profile, &self.manifest.templates.build, store, state)?),
            None => Arc::new(self.local_executor()?),
        })
    }
}

impl Substrates<'_> {
    pub(crate) fn remote(&self, url: &str) -> Result<Remote> {
        let project = self.project;
        let (state, store) = project.stored()?;
        let (token, templates) = (project.context.broker_token()?, project.manifest.templates.clone());
        let (url, reference, caps) = (url.to_owned(), self.reference, project.caps());
        Ok(Remote::new(RemoteConfig { url, token, store, state, templates, reference, caps })?)
    }
}

impl Judging for Substrates<'_> {
    type Error = anyhow::Error;

    fn settings(&self) -> Result<Settings> {
        let project = self.project;
        let has_tasks = matches!(project.manifest.oracles, Oracles::Graph(_));
        Ok(Settings {
            caps: if has_tasks { project.required_caps()? } else { project.caps() },
            max_inflight: project.context.options.max_inflight.map(usize::from).or(project.profile.max_inflight),
            transport_retries: project.profile.transport_retries,
            confirm_runs: project.manifest.judge.confirm_runs,
        })
    }

    fn deadline(&self) -> Duration {
        self.project.profile.deadline
    }

    fn broker(&self) -> Result<Arc<dyn Broker>> {
        Ok(match self.project.context.broker_url() {
            Some(url) => Arc::new(self.remote(url)?),
            None => Arc::new(InProcess::new(self.project.setup()?)),
        })
    }

    fn local(&self) -> Result<Setup> {
        self.project.setup_on(Arc::new(self.project.local_executor()?))
    }

    fn lender(&self) -> Result<Arc<dyn Lend>> {
        let project = self.project;
        Ok(match project.context.broker_url() {
            Some(url) => Arc::new(Elsewhere { remote: self.remote(url)?, token: project.context.broker_token()? }),
            None => Arc::new(Embedded {
                setup: Setup { served: true, ..project.setup()? },
                store: project.stored()?.1,
                caps: project.caps(),
            }),
        })
    }
}

/// Lends the user's broker, once that has built the candidate.
struct Elsewhere {
    remote: Remote,
    token: Token,
}

impl Lend for Elsewhere {
    fn lend(&self, digest: Digest, stop: &Stop) -> Result<Loan, Fault> {
        let substrate = self.remote.substrate()?.identity;
        // The command's own build fails in the same way, and that is what the verdict reports.
        let (Build::Ready { .. } | Build::Failed { .. }) =
            self.remote.build(Id::random(), digest, &Watch::quiet(stop.clone()))?;
        Ok(Loan { url: self.remote.lent_url(digest), token: self.token.clone(), substrate, hold: Box::new(()) })
    }
}

/// Lends a broker served from this process for one reading, whose own candidate is the one being read.
struct Embedded {
    setup: Setup,
    store: Arc<Store>,
    caps: Vec<String>,
}

/// No job outlives the command that asked for it.
struct Hold(Server);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.cancel_all();
    }
}

impl Lend for Embedded {
    fn lend(&self, digest: Digest, _: &Stop) -> Result<Loan, Fault> {
        let transport = |error: &dyn std::error::Error| Fault::Transport(error.to_string());
        let Candidate { source, reference, .. } = self.store.candidate(digest).map_err(|error| transport(&error))?;
        let (broker, token) = (Arc::new(InProcess::new(self.setup.clone())), Token::random());
        let substrate = broker.substrate()?.identity;
        let server = Server::start(ServerConfig {
            listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
            token: token.clone(),
            broker,
            store: self.store.clone(),
            state: self.setup.state.clone(),
            templates: self.setup.templates.clone(),
            reference,
            caps: self.caps.clone(),
            own_candidate: Box::new(move || Ok(source)),
        });
        let server = server.map_err(|error| transport(&error))?;
        Ok(Loan { url: server.url().to_string(), token, substrate, hold: Box::new(Hold(server)) })
    }
}
