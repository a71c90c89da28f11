//! Checks what callers ask for against what this broker offers, and turns it into jobs. Every method may block.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crucible_broker::{Broker, Call, Fault, InProcess, Keys, Substrate};
use crucible_manifest::{JobKind, JobTemplate, Templates};
use crucible_pool::Demand;
use crucible_trees::{Candidate, Store, TreeId};
use crucible_types::{Digest, Id, StateDir, excerpt, guard};

use super::job::{Order, Ticket, Work};
use super::jobs::Jobs;
use super::memo::Key;
use crate::wire::{
    self, BuildRequest, Description, ForgetBuild, KeepBuilds, Loan, Reply, TaskRequest, TemplateSummary, Upload,
};

/// A name travels in one environment variable, and is held in memory while its job waits.
const MAX_TASK_NAME: usize = 32 << 10;
/// The memo is consulted only with a view of the substrate that is younger than this.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// An engine that is killed never withdraws its list of builds to keep, so only this many of the newest lists count.
const MAX_KEEPERS: usize = 16;
const MAX_KEPT: usize = 64;

/// Snapshots the broker's own `[repo].path` into its store.
pub type OwnCandidate = Box<dyn Fn() -> Result<TreeId, Fault> + Send + Sync>;

pub struct ServerConfig {
    /// Port 0 takes any free one.
    pub listen: std::net::SocketAddr,
    pub token: crucible_types::Token,
    /// It must be set up as `served`, so that it keeps receipts.
    pub broker: Arc<InProcess>,
    /// The store and the state folder that `broker` works in.
    pub store: Arc<Store>,
    pub state: StateDir,
    /// What callers may run.
    pub templates: Templates,
    pub reference: Option<TreeId>,
    pub caps: Vec<String>,
    pub own_candidate: OwnCandidate,
}

pub(super) struct Desk {
    pub(super) config: ServerConfig,
    pub(super) jobs: Arc<Jobs>,
    survey: Mutex<Survey>,
    /// The builds that each engine wants kept, the newest list first.
    kept: Mutex<VecDeque<KeepBuilds>>,
    /// The scope of callers without a loan. It keeps the names of their runs apart from those of earlier servers.
    scope: Id,
}

/// The substrate as it was last seen.
#[derive(Clone)]
struct Survey {
    substrate: Substrate,
    terms: Digest,
    taken: Instant,
}

/// What a request carries besides its arguments.
pub(super) struct Caller {
    pub(super) traceparent: Option<String>,
    pub(super) loan: Loan,
}

pub(super) enum Admission {
    Started(Digest, Ticket),
    /// These objects of the source tree must be uploaded first.
    Wanted(Vec<Digest>),
}

impl Survey {
    fn take(config: &ServerConfig) -> Result<Self, Fault> {
        let substrate = config.broker.substrate()?;
        let terms = Digest::of_json(&(&config.templates.job, substrate.identity, substrate.limits, substrate.deadline));
        Ok(Self { substrate, terms, taken: Instant::now() })
    }
}

impl Desk {
    pub(super) fn open(config: ServerConfig, runtime: tokio::runtime::Handle) -> Result<Self, Fault> {
        let survey = Survey::take(&config)?;
        let jobs = Jobs::new(config.broker.clone(), config.state.clone(), &survey.substrate, runtime);
        Ok(Self { config, jobs, survey: Mutex::new(survey), kept: Mutex::default(), scope: Id::random() })
    }

    fn survey(&self, max_age: Duration) -> Result<Survey, Fault> {
        let last = || guard(&self.survey);
        let known = last().clone();
        if known.taken.elapsed() < max_age {
            return Ok(known);
        }
        Survey::take(&self.config).inspect(|survey| *last() = survey.clone())
    }

    pub(super) fn describe(&self) -> Result<Reply, Fault> {
        let Survey { substrate, terms, .. } = self.survey(Duration::ZERO)?;
        let (templates, caps) = (self.config.templates.clone(), self.config.caps.clone());
        let (version, reference) = (wire::VERSION, self.config.reference);
        Ok(Reply::Described(Box::new(Description { version, substrate, templates, reference, caps, terms })))
    }

    pub(super) fn list(&self) -> Reply {
        let summary = |template: &JobTemplate| {
            let kind = if matches!(template.kind, JobKind::Trace { .. }) { "trace" } else { "metrics" };
            TemplateSummary { kind: kind.into(), gpus: template.gpus }
        };
        let templates = self.config.templates.job.iter().map(|(name, job)| (name.clone(), summary(job))).collect();
        Reply::Jobs { templates, jobs: self.jobs.list() }
    }

    pub(super) fn upload(&self, Upload { tree, bundle }: Upload) -> Result<Reply, Fault> {
        self.config.store.receive(&bundle.0).map_err(store_fault)?;
        Ok(Reply::Wanted { objects: self.config.store.wanted(tree).map_err(store_fault)? })
    }

    /// Makes the digest known, if its source tree is here. Returns the objects of that tree that are not.
    fn learn(&self, digest: Digest, tree: Option<TreeId>) -> Result<Vec<Digest>, Fault> {
        let ServerConfig { store, broker, .. } = &self.config;
        if store.candidate(digest).is_ok() {
            return Ok(Vec::new());
        }
        match tree {
            Some(tree) if digest == self.candidate(tree).digest() => {
                let wanted = store.wanted(tree).map_err(store_fault)?;
                if wanted.is_empty() {
                    store.put_candidate(&self.candidate(tree)).map_err(store_fault)?;
                }
                Ok(wanted)
            }
            _ if broker.is_built(digest)? => Ok(Vec::new()),
            Some(_) => {
                let cause = "its reference or its recipe is not the broker's";
                Err(Fault::Rejected(format!("this broker has never built {digest}, and cannot: {cause}")))
            }
            None => Err(not_built(digest)),
        }
    }

    pub(super) fn forget_build(&self, request: &ForgetBuild) -> Result<Reply, Fault> {
        let objects = self.learn(request.digest, request.tree)?;
        if !objects.is_empty() {
            return Ok(Reply::Wanted { objects });
        }
        self.config.broker.forget_build(request.digest).map(|()| Reply::Noted)
    }

    pub(super) fn keep_builds(&self, request: KeepBuilds) -> Result<Reply, Fault> {
        if request.digests.len() > MAX_KEPT {
            return Err(Fault::Rejected(format!("a caller can have at most {MAX_KEPT} builds kept")));
        }
        let mut kept = guard(&self.kept);
        kept.retain(|list| list.owner != request.owner);
        if !request.digests.is_empty() {
            kept.push_front(request);
            kept.truncate(MAX_KEEPERS);
        }
        let all: Vec<_> = kept.iter().flat_map(|list| list.digests.iter().copied()).collect();
        self.config.broker.keep_builds(&all);
        Ok(Reply::Noted)
    }

    pub(super) fn build(&self, request: &BuildRequest, caller: Caller) -> Result<Admission, Fault> {
        let ServerConfig { store, broker, own_candidate, .. } = &self.config;
        let Caller { traceparent, loan } = caller;
        let digest = match request.digest.or(request.tree.map(|tree| self.candidate(tree).digest())).or(loan.candidate)
        {
            Some(digest) => digest,
            None => store.put_candidate(&self.candidate(own_candidate()?)).map_err(store_fault)?,
        };
        let wanted = self.learn(digest, request.tree)?;
        if !wanted.is_empty() {
            return Ok(Admission::Wanted(wanted));
        }
        let id = request.id.unwrap_or_else(|| Id::derived(&("build", digest)));
        // A compiler would disturb an exclusive job, but finding an earlier build need not wait for one.
        let demand = (!broker.is_built(digest)?).then_some(Demand::BUILD);
        let ticket = self.jobs.submit(Order { work: Work::Build(id, digest), demand, traceparent }, false)?;
        Ok(Admission::Started(digest, ticket))
    }

    fn candidate(&self, source: TreeId) -> Candidate {
        Candidate { source, reference: self.config.reference, recipe: self.config.templates.build.clone() }
    }

    pub(super) fn run(&self, request: TaskRequest, caller: Caller) -> Result<Admission, Fault> {
        let TaskRequest { digest, task, case, job, id, exclusive, pair, inputs, tree, terms, follow: _ } = request;
        let Caller { traceparent, loan } = caller;
        let (memoized, scope) = (id.is_none(), loan.scope.unwrap_or(self.scope));
        let survey = self.survey(if memoized { FRESH_FOR } else { Duration::MAX })?;
        if terms.is_some_and(|terms| terms != survey.terms) {
            return Err(Fault::Rejected("the broker's templates or substrate changed while it was in use".into()));
        }
        let template = self.template(&job, &survey.substrate)?;
        if task.is_empty() || task.len() > MAX_TASK_NAME || task.contains('\0') {
            return Err(Fault::Rejected(format!("a task's name must have 1 to {MAX_TASK_NAME} bytes, and no NUL")));
        }
        if case.as_ref().is_some_and(|case| case.len() > MAX_TASK_NAME || case.contains('\0')) {
            return Err(Fault::Rejected(format!("a case must have at most {MAX_TASK_NAME} bytes, and no NUL")));
        }
        let wanted = self.learn(digest, tree)?;
        if !wanted.is_empty() {
            return Ok(Admission::Wanted(wanted));
        }
        let part = self.config.store.narrow(digest, inputs.as_deref(), template.reference.as_deref());
        let part = part.map_err(store_fault)?;
        let id = match id {
            Some(text) => {
                text.parse().unwrap_or_else(|_| Id::derived(&(scope, text, digest, &task, &case, &job, &inputs)))
            }
            None => Id::random(),
        };
        let keys = Keys::of_job(template, &survey.substrate, None).for_task(&task, case.as_deref());
        let call = Call { id, digest, task, case, job, exclusive, pair, inputs };
        let key = Key::new(&call, part, keys, scope);
        let demand = Some(Demand::job(template.gpus, exclusive));
        let order = Order { work: Work::Task(call, key), demand, traceparent };
        self.jobs.submit(order, memoized).map(|ticket| Admission::Started(digest, ticket))
    }

    fn template(&self, job: &str, substrate: &Substrate) -> Result<&JobTemplate, Fault> {
        let templates = &self.config.templates.job;
        match templates.get(job) {
            Some(template) if template.gpus <= substrate.max_gpus => Ok(template),
            Some(JobTemplate { gpus, .. }) => Err(Fault::Rejected(format!(
                "the job `{job}` needs {gpus} GPUs, and the broker has {}",
                substrate.max_gpus
            ))),
            None => {
                let known = templates.keys().map(String::as_str).collect::<Vec<_>>().join("`, `");
                let (job, known) = (excerpt(job, 200), excerpt(&known, 1000));
                Err(Fault::Rejected(format!("the broker has no job template `{job}`; it has `{known}`")))
            }
        }
    }
}

fn not_built(digest: Digest) -> Fault {
    Fault::Rejected(format!("this broker has not built {digest}; `codegen_build` returns a digest that it has"))
}

fn store_fault(error: crucible_trees::Error) -> Fault {
    use crucible_trees::Error::{Limit, Refused};
    match error {
        Refused { .. } | Limit { .. } => Fault::Rejected(error.to_string()),
        _ if error.is_callers_mistake() => Fault::Rejected(error.to_string()),
        _ => Fault::Transport(format!("the broker's store failed: {error}")),
    }
}
