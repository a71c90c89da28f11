//! The judge that is one opaque command. It is walked as a graph of one task, so it is confined, cached and retried
//! like any other.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crucible_broker::{Broker, Build, Call, Fault, InProcess, Setup, Substrate, Watch};
use crucible_manifest::{JobTemplate, MEASURE_CMD};
use crucible_search::{Request, Scores};
use crucible_types::{Digest, Id, Measurement, StateDir, Status, Stop, Token, Verdict};
use crucible_walk::VerdictLine;

use super::{Refold, Route, Venue};

/// Offers the manifest's job templates to a `measure_cmd`.
pub trait Lend: Send + Sync {
    /// A broker that will run them on this candidate, for as long as the loan is held.
    fn lend(&self, digest: Digest, stop: &Stop) -> Result<Loan, Fault>;
}

pub struct Loan {
    pub url: String,
    pub token: Token,
    /// The identity of the substrate behind it.
    pub substrate: Digest,
    /// Whatever must live for the URL to answer.
    pub hold: Box<dyn Any + Send + Sync>,
}

pub(super) struct CommandVenue {
    /// Its one template is the command's.
    pub(super) local: Setup,
    pub(super) lender: Option<Arc<dyn Lend>>,
    /// The templates that the command may call.
    pub(super) lent: BTreeMap<String, JobTemplate>,
}

impl Venue for CommandVenue {
    fn route(&self, request: &Request, stop: &Stop) -> Route {
        let Scores { baseline, best } = request.scores;
        let scores = [("CRUCIBLE_BASELINE_SCORE", baseline), ("CRUCIBLE_BEST_SCORE", best)];
        let env: BTreeMap<String, String> =
            scores.into_iter().filter_map(|(name, score)| Some((name.to_owned(), score?.to_string()))).collect();
        let mut local = self.local.clone();
        local.templates.job.values_mut().for_each(|job| job.env.clone_from(&env));
        let (lender, digest) = (self.lender.clone(), request.digest);
        let runner = Runner { local, lender, digest, stop: stop.clone(), ready: OnceLock::new() };
        Route { broker: Arc::new(runner), env: Some(Digest::of_json(&(&env, &self.lent))) }
    }
}

/// Runs the command on this machine. Reaching the broker that it is lent is part of reaching its substrate, and so is
/// retried and recorded in the same way.
struct Runner {
    local: Setup,
    lender: Option<Arc<dyn Lend>>,
    digest: Digest,
    stop: Stop,
    ready: OnceLock<(InProcess, Option<Loan>)>,
}

impl Runner {
    fn ready(&self) -> Result<&(InProcess, Option<Loan>), Fault> {
        if let Some(ready) = self.ready.get() {
            return Ok(ready);
        }
        let loan = self.lender.as_ref().map(|lender| lender.lend(self.digest, &self.stop)).transpose()?;
        let mut setup = self.local.clone();
        if let Some((Loan { url, token, .. }, job)) = loan.as_ref().zip(setup.templates.job.get_mut(MEASURE_CMD)) {
            job.env.insert("CRUCIBLE_BROKER_URL".into(), url.clone());
            job.env.insert("CRUCIBLE_BROKER_TOKEN".into(), token.expose().into());
            job.env.insert("CRUCIBLE_DIGEST".into(), self.digest.to_string());
        }
        Ok(self.ready.get_or_init(|| (InProcess::new(setup), loan)))
    }
}

impl Broker for Runner {
    fn substrate(&self) -> Result<Substrate, Fault> {
        let (broker, loan) = self.ready()?;
        let own = broker.substrate()?;
        Ok(Substrate { identity: Digest::of_json(&(own.identity, loan.as_ref().map(|loan| loan.substrate))), ..own })
    }

    fn build(&self, id: Id, digest: Digest, watch: &Watch) -> Result<Build, Fault> {
        self.ready()?.0.build(id, digest, watch)
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        self.ready()?.0.forget_build(digest)
    }

    fn keep_builds(&self, digests: &[Digest]) {
        if let Some((broker, _)) = self.ready.get() {
            broker.keep_builds(digests);
        }
    }

    fn run(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault> {
        self.ready()?.0.run(call, watch)
    }
}

/// Shows the command's own note and detail, in place of the task that stood for it.
pub(super) struct VerdictOfCommand;

impl Refold for VerdictOfCommand {
    fn applies_to(&self, _: &Verdict) -> bool {
        true
    }

    fn refold(&self, verdict: &mut Verdict, outputs: &[Option<Measurement>], _: &StateDir, _: &Stop) {
        let line = outputs.iter().flatten().find_map(|measured| VerdictLine::of(&measured.out).ok());
        verdict.detail.own = line.map(|line| line.detail).unwrap_or_default();
        if let Some(report) = verdict.detail.tasks.pop()
            && matches!(report.status, Status::Pass | Status::Fail)
        {
            verdict.note = report.note;
        }
    }
}
