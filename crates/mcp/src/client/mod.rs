//! A broker in another process, as an engine sees it.

mod agreement;
mod attendance;
mod link;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_broker::{Broker, Build, Call, Fault, Substrate, Watch};
use crucible_manifest::Templates;
use crucible_trees::{Store, TreeId};
use crucible_types::{Digest, Id, Measurement, Out, StateDir, Stop, Token, guard};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::wire::{
    Base64, BuildRequest, Cancel, Describe, Done, FetchLog, Follow, ForgetBuild, KeepBuilds, Reply, TaskRequest, Upload,
};
use attendance::Attendance;
use link::Link;

/// How long a stopped call waits to hear that its job has ended.
const CANCEL_WAIT: Duration = Duration::from_secs(5);
/// An error names this many differences at most.
const MAX_DIFFERENCES: usize = 10;

pub struct RemoteConfig {
    pub url: String,
    pub token: Token,
    /// The engine's own store and state folder. The broker needs to see neither.
    pub store: Arc<Store>,
    pub state: StateDir,
    /// What the engine expects the broker to have.
    pub templates: Templates,
    pub reference: Option<TreeId>,
    pub caps: Vec<String>,
}

/// How long a call bears with a bad connection.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// A connection that carries nothing for this long is broken. A broker sends something every four seconds.
    pub silence: Duration,
    /// After this long without a working connection, the job is [`Fault::Lost`].
    pub reattach: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { silence: Duration::from_secs(15), reattach: Duration::from_secs(15) }
    }
}

#[derive(Debug, PartialEq)]
pub struct LogChunk {
    pub bytes: Vec<u8>,
    /// The job has not ended, or its log holds more already.
    pub running: bool,
}

pub struct Remote {
    config: RemoteConfig,
    link: Link,
    reattach: Duration,
    runtime: Runtime,
    /// What the broker offered when it last agreed with this engine.
    terms: Mutex<Option<Digest>>,
    /// The name under which the broker files the builds that it keeps for this engine.
    owner: Id,
}

impl Remote {
    /// Does not connect. It fails only for a URL or a token that no request could carry.
    pub fn new(config: RemoteConfig) -> Result<Self, Fault> {
        Self::with_patience(config, Patience::default())
    }

    pub fn with_patience(config: RemoteConfig, patience: Patience) -> Result<Self, Fault> {
        let link = Link::new(&config.url, &config.token, patience.silence)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime =
            runtime.map_err(|error| Fault::Transport(format!("cannot start the broker's client: {error}")))?;
        Ok(Self { config, link, reattach: patience.reattach, runtime, terms: Mutex::default(), owner: Id::random() })
    }

    /// A job's log from `offset` on. While the job runs and has printed no more, this waits a few seconds for it.
    pub fn fetch_log(&self, id: Id, offset: u64) -> Result<LogChunk, Fault> {
        match self.runtime.block_on(self.link.call(&FetchLog { id, offset, base64: true }, None))? {
            Reply::Log { base64, more, .. } => Ok(LogChunk { bytes: base64.unwrap_or_default().0, running: more }),
            other => Err(other.into_fault()),
        }
    }

    /// The URL to give a `measure_cmd` that judges this candidate. Under it, `codegen_build` without arguments means
    /// that candidate, and the memo starts empty.
    pub fn lent_url(&self, candidate: Digest) -> String {
        let mut url = self.link.url.clone();
        url.query_pairs_mut()
            .append_pair("candidate", &candidate.to_string())
            .append_pair("scope", &Id::random().to_string());
        url.into()
    }

    /// The broker's substrate and terms, if it would measure what this engine means.
    async fn agree(&self) -> Result<(Substrate, Digest), Fault> {
        let broker = match self.link.call(&Describe {}, None).await? {
            Reply::Described(broker) => broker,
            other => return Err(other.into_fault()),
        };
        let RemoteConfig { url, templates, reference, caps, .. } = &self.config;
        let mut differences = agreement::differences(&broker, templates, *reference, caps);
        if !differences.is_empty() {
            differences.truncate(MAX_DIFFERENCES);
            return Err(Fault::Rejected(format!(
                "the broker at {url} does not match this engine: {}. A broker reads its manifest, profile and reference \
                 when it starts",
                differences.join("; ")
            )));
        }
        *guard(&self.terms) = Some(broker.terms);
        Ok((broker.substrate, broker.terms))
    }

    async fn terms(&self) -> Result<Digest, Fault> {
        let agreed = *guard(&self.terms);
        match agreed {
            Some(terms) => Ok(terms),
            None => Ok(self.agree().await?.1),
        }
    }

    /// Does `work` on this thread. If the caller stops it, so is the job at the broker.
    fn attend<T>(
        &self,
        id: Id,
        watch: &Watch,
        work: impl AsyncFnOnce(&Attendance) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let attendance = Attendance { link: &self.link, state: &self.config.state, watch, id, reattach: self.reattach };
        let stopped = CancellationToken::new();
        let raise = stopped.clone();
        let _subscription = watch.stop.on_raise(move || raise.cancel());
        self.runtime.block_on(async {
            if let Some(done) = stopped.run_until_cancelled(work(&attendance)).await {
                return done;
            }
            // A broker that cannot be told lets the job finish, and keeps its result.
            let _ = tokio::time::timeout(CANCEL_WAIT, self.link.call(&Cancel { id }, None)).await;
            Err(Fault::Cancelled)
        })
    }

    /// Without the source, a digest that the broker has already is still good.
    fn source_of(&self, digest: Digest) -> Option<TreeId> {
        self.config.store.candidate(digest).ok().map(|candidate| candidate.source)
    }

    /// Sends the request, and sends it again after the source tree if the broker wants that first.
    async fn with_source(
        &self,
        job: &Attendance<'_>,
        tree: Option<TreeId>,
        send: impl AsyncFn() -> Result<Reply, Fault>,
    ) -> Result<Reply, Fault> {
        match (send().await?, tree) {
            (Reply::Wanted { objects }, Some(tree)) => {
                self.upload(job, tree, objects).await?;
                send().await
            }
            (reply, _) => Ok(reply),
        }
    }

    async fn upload(&self, job: &Attendance<'_>, tree: TreeId, mut wanted: Vec<Digest>) -> Result<(), Fault> {
        while !wanted.is_empty() {
            let bundle = self.config.store.send(&wanted);
            let bundle = bundle.map_err(|error| Fault::Transport(format!("cannot send the candidate: {error}")))?;
            wanted = match job.insist(&Upload { tree, bundle: Base64(bundle) }).await? {
                Reply::Wanted { objects } if objects == wanted => {
                    return Err(Fault::Transport("the broker does not keep the files that it is sent".into()));
                }
                Reply::Wanted { objects } => objects,
                other => return Err(other.into_fault()),
            };
        }
        Ok(())
    }
}

impl Broker for Remote {
    fn substrate(&self) -> Result<Substrate, Fault> {
        Ok(self.runtime.block_on(self.agree())?.0)
    }

    fn build(&self, id: Id, digest: Digest, watch: &Watch) -> Result<Build, Fault> {
        let tree = self.source_of(digest);
        let request = BuildRequest { digest: Some(digest), tree, id: Some(id), follow: Some(Follow::default()) };
        self.attend(id, watch, async |job| {
            let reply = self.with_source(job, tree, async || job.start(&request).await).await?;
            match job.until_done(reply).await? {
                Done::Build(build) => Ok(build),
                Done::Task(_) => Err(Fault::Rejected(format!("the id {id} names a task, not a build"))),
            }
        })
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        let tree = self.source_of(digest);
        self.attend(Id::random(), &Watch::quiet(Stop::default()), async |job| {
            match self.with_source(job, tree, async || job.insist(&ForgetBuild { digest, tree }).await).await? {
                Reply::Noted => Ok(()),
                other => Err(other.into_fault()),
            }
        })
    }

    fn keep_builds(&self, digests: &[Digest]) {
        let request = KeepBuilds { owner: self.owner, digests: digests.to_vec() };
        // A broker that cannot be told may free them, and then builds them again when they are needed.
        let _ = self.runtime.block_on(self.link.call(&request, None));
    }

    fn run(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault> {
        let Call { id, digest, task, case, job, exclusive, pair, inputs } = call.clone();
        // Only a job with `inputs` may come without a build, which would have brought the source.
        let tree = inputs.as_ref().and_then(|_| self.source_of(digest));
        self.attend(id, watch, async |attendance| {
            let (terms, follow) = (Some(self.terms().await?), Some(Follow::default()));
            let request = TaskRequest {
                digest,
                task,
                case,
                job,
                id: Some(id.to_string()),
                exclusive,
                pair,
                inputs,
                tree,
                terms,
                follow,
            };
            let reply = self.with_source(attendance, tree, async || attendance.start(&request).await).await?;
            let Done::Task(measurement) = attendance.until_done(reply).await? else {
                return Err(Fault::Rejected(format!("the id {id} names a build, not a task")));
            };
            if let Out::Trace(size) = measurement.out {
                attendance.fetch_trace(size).await?;
            }
            Ok(measurement)
        })
    }
}
