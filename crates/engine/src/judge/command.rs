//! The judge that is one opaque command. It is walked as a graph of one task, so it is confined, cached and retried
//! like any other.

use std::any::Any;
use std::collections::BTreeMap;

use crucible_broker::{Fault, InProcess, Setup};
use crucible_manifest::{Grading, Graph, JobKind, JobTemplate, Manifest, Script, Task, Templates};
use crucible_types::{Digest, Status, Stop, Token, Verdict};
use crucible_walk::{VerdictLine, unmeasured};

use super::Judge;
use crate::reading::{Course, Reading};
use crate::{Error, Request, Session, Settings};

const NAME: &str = "measure_cmd";

/// Offers the manifest's job templates to a `measure_cmd`.
pub trait Lend {
    /// A broker that will run them on this candidate, for as long as the loan is held.
    fn lend(&self, digest: Digest, stop: &Stop) -> Result<Loan, Fault>;
}

pub struct Loan {
    pub url: String,
    pub token: Token,
    /// The identity of the substrate behind it.
    pub substrate: Digest,
    /// Whatever must live for the URL to answer.
    pub hold: Box<dyn Any>,
}

pub(super) struct CommandJudge<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) script: &'a Script,
    pub(super) settings: Settings,
    pub(super) local: Setup,
    pub(super) lender: Option<Box<dyn Lend>>,
}

impl Judge for CommandJudge<'_> {
    fn read(&self, session: &mut Session, request: &Request) -> Result<Verdict, Error> {
        let loan = match self.lender.as_ref().map(|lender| lender.lend(request.digest, &session.stop)).transpose() {
            Ok(loan) => loan,
            Err(Fault::Rejected(reason)) => return Err(Error::Rejected(reason)),
            Err(fault) => return Ok(unmeasured(None, request.digest, fault.to_string())),
        };
        let scores = [("CRUCIBLE_BASELINE_SCORE", request.scores.0), ("CRUCIBLE_BEST_SCORE", request.scores.1)];
        let mut env: BTreeMap<String, String> =
            scores.into_iter().filter_map(|(name, score)| Some((name.to_owned(), score?.to_string()))).collect();
        // The URL and the token differ from one reading to the next, and cannot change the result.
        let depends_on =
            Digest::of_json(&(&env, loan.as_ref().map(|loan| (&self.manifest.templates.job, loan.substrate))));
        if let Some(Loan { url, token, .. }) = &loan {
            env.insert("CRUCIBLE_BROKER_URL".into(), url.clone());
            env.insert("CRUCIBLE_BROKER_TOKEN".into(), token.expose().into());
            env.insert("CRUCIBLE_DIGEST".into(), request.digest.to_string());
        }
        let job = JobTemplate {
            command: self.script.command.clone(),
            kind: JobKind::Verdict { calls_broker: loan.is_some() },
            // With templates, the GPUs are for their jobs, which would wait for ever if the caller held them.
            gpus: if loan.is_some() { 0 } else { self.manifest.templates.gpus },
            env,
            ..JobTemplate::default()
        };
        let templates = Templates { job: [(NAME.to_owned(), job)].into(), ..self.manifest.templates.clone() };
        let broker = InProcess::new(Setup { templates, ..self.local.clone() });
        let course = Course {
            graph: &graph_of_one(),
            templates: broker.templates(),
            broker: &broker,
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
