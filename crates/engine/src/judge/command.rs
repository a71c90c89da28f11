//! The judge that is one opaque command. It is walked as a graph of one task, so it is confined, cached and retried
//! like any other.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use crucible_broker::{Broker, Build, Call, Fault, InProcess, Setup, Substrate, Watch};
use crucible_manifest::{Grading, Graph, JobKind, JobTemplate, Manifest, Script, Task, Templates};
use crucible_types::{Digest, Id, Measurement, Status, Stop, Token, Verdict};
use crucible_walk::VerdictLine;

use super::Judge;
use crate::reading::{Course, Reading};
use crate::{Error, Request, Session, Settings};

const NAME: &str = "measure_cmd";

/// Offers the manifest's job templates to a `measure_cmd`.
pub trait Lend: Sync {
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

pub(super) struct CommandJudge<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) script: &'a Script,
    pub(super) settings: Settings,
    pub(super) local: Setup,
    pub(super) lender: Option<Box<dyn Lend>>,
}

/// Runs the command on this machine. Reaching the broker that it is lent is part of reaching its substrate, and so is
/// retried and recorded in the same way.
struct Runner<'a> {
    local: Setup,
    lender: Option<&'a dyn Lend>,
    digest: Digest,
    stop: Stop,
    ready: OnceLock<(InProcess, Option<Loan>)>,
}

impl Runner<'_> {
    fn ready(&self) -> Result<&(InProcess, Option<Loan>), Fault> {
        if let Some(ready) = self.ready.get() {
            return Ok(ready);
        }
        let loan = self.lender.map(|lender| lender.lend(self.digest, &self.stop)).transpose()?;
        let mut setup = self.local.clone();
        if let Some((Loan { url, token, .. }, job)) = loan.as_ref().zip(setup.templates.job.get_mut(NAME)) {
            job.env.insert("CRUCIBLE_BROKER_URL".into(), url.clone());
            job.env.insert("CRUCIBLE_BROKER_TOKEN".into(), token.expose().into());
            job.env.insert("CRUCIBLE_DIGEST".into(), self.digest.to_string());
        }
        Ok(self.ready.get_or_init(|| (InProcess::new(setup), loan)))
    }
}

impl Broker for Runner<'_> {
    fn substrate(&self) -> Result<Substrate, Fault> {
        let (broker, loan) = self.ready()?;
        let own = broker.substrate()?;
        Ok(Substrate { identity: Digest::of_json(&(own.identity, loan.as_ref().map(|loan| loan.substrate))), ..own })
    }

    fn build(&self, id: Id, digest: Digest, watch: &Watch) -> Result<Build, Fault> {
        self.ready()?.0.build(id, digest, watch)
    }

    fn run(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault> {
        self.ready()?.0.run(call, watch)
    }
}

impl Judge for CommandJudge<'_> {
    fn read(&self, session: &mut Session, request: &Request) -> Result<Verdict, Error> {
        let scores = [("CRUCIBLE_BASELINE_SCORE", request.scores.0), ("CRUCIBLE_BEST_SCORE", request.scores.1)];
        let env: BTreeMap<String, String> =
            scores.into_iter().filter_map(|(name, score)| Some((name.to_owned(), score?.to_string()))).collect();
        let depends_on = Digest::of_json(&(&env, &self.manifest.templates.job));
        let calls_broker = self.lender.is_some();
        let job = JobTemplate {
            command: self.script.command.clone(),
            kind: JobKind::Verdict { calls_broker },
            // With templates, the GPUs are for their jobs, which would wait for ever if the caller held them.
            gpus: if calls_broker { 0 } else { self.manifest.templates.gpus },
            env,
            ..JobTemplate::default()
        };
        let templates = Templates { job: [(NAME.to_owned(), job)].into(), ..self.manifest.templates.clone() };
        let runner = Runner {
            local: Setup { templates, ..self.local.clone() },
            lender: self.lender.as_deref(),
            digest: request.digest,
            stop: session.stop.clone(),
            ready: OnceLock::new(),
        };
        let course = Course {
            graph: &graph_of_one(),
            templates: &runner.local.templates,
            broker: &runner,
            settings: &self.settings,
            judge: &self.manifest.judge,
            command: Some(depends_on),
        };
        let mut reading = Reading::walk(session, &course, request)?;
        let line = reading.measurement(session, 0)?.and_then(|measured| VerdictLine::of(&measured.out).ok());
        let verdict = &mut reading.verdict;
        verdict.detail.own = line.map(|line| line.detail).unwrap_or_default();
        if let Some(report) =
            verdict.detail.tasks.pop().filter(|report| matches!(report.status, Status::Pass | Status::Fail))
        {
            verdict.note = report.note;
        }
        reading.close(session)
    }
}

fn graph_of_one() -> Graph {
    let task = Task {
        name: NAME.into(),
        job: NAME.into(),
        depends_on: Vec::new(),
        needs: Vec::new(),
        required: true,
        exclusive: None,
        grading: Grading { pass_key: "valid".into(), ..Grading::default() },
    };
    Graph { tasks: vec![task], topological: vec![0], score_task: 0, grade_cmd: None }
}
