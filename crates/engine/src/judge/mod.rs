//! What turns a digest into a verdict. Both kinds of manifest are lowered here to one graph, and nothing outside this
//! module knows which it was.

mod command;
mod grade_cmd;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use crucible_broker::{Broker, Setup, Substrate};
use crucible_manifest::{Graph, JudgeSettings, MEASURE_CMD, Manifest, Oracles, Templates};
use crucible_record::Purpose;
use crucible_search::{Request, Scoring};
use crucible_types::{Digest, Id, Measurement, StateDir, Stop, Verdict};
use crucible_walk::{Capacity, Scope};

use self::command::{CommandVenue, VerdictOfCommand};
pub use self::command::{Lend, Loan};
use self::grade_cmd::Grader;
pub use self::grade_cmd::frozen_script;
use crate::driver::{Driver, unfinished_reading};
use crate::{Error, Session};

pub struct Judge<'a> {
    pub(crate) graph: Cow<'a, Graph>,
    pub(crate) templates: Cow<'a, Templates>,
    pub(crate) rules: &'a JudgeSettings,
    pub(crate) settings: Settings,
    pub(crate) venue: Box<dyn Venue>,
    pub(crate) refold: Option<Arc<dyn Refold>>,
}

/// The user's part of what a reading may use.
#[derive(Clone, Debug)]
pub struct Settings {
    pub caps: Vec<String>,
    /// Overrides the substrate's own.
    pub max_inflight: Option<usize>,
    pub transport_retries: u32,
    pub confirm_runs: Option<u32>,
}

impl Settings {
    pub fn capacity(&self, substrate: &Substrate) -> Capacity {
        Capacity {
            caps: self.caps.clone(),
            max_inflight: self.max_inflight.unwrap_or(substrate.max_inflight).max(1),
            max_gpus: substrate.max_gpus,
            one_machine: substrate.one_machine,
            transport_retries: self.transport_retries,
            confirm_runs: self.confirm_runs,
        }
    }
}

/// Where a reading's jobs run.
pub(crate) trait Venue {
    fn route(&self, request: &Request, stop: &Stop) -> Route;
}

pub(crate) struct Route {
    pub(crate) broker: Arc<dyn Broker>,
    /// Stands for the jobs' variables in their results' identity, if the route adds some.
    pub(crate) env: Option<Digest>,
}

impl Venue for Arc<dyn Broker> {
    fn route(&self, _: &Request, _: &Stop) -> Route {
        Route { broker: self.clone(), env: None }
    }
}

/// Amends the walk's verdict from what the tasks wrote.
pub(crate) trait Refold: Send + Sync {
    fn applies_to(&self, verdict: &Verdict) -> bool;
    fn refold(&self, verdict: &mut Verdict, outputs: &[Option<Measurement>], state: &StateDir, stop: &Stop);
}

/// What a judge needs from the command line and the profile. Each kind asks only for its own part.
pub trait Judging {
    type Error;

    fn settings(&self) -> Result<Settings, Self::Error>;
    /// How long `grade_cmd` may take.
    fn deadline(&self) -> Duration;
    /// The broker that runs tasks, wherever it is.
    fn broker(&self) -> Result<Arc<dyn Broker>, Self::Error>;
    /// A broker on this machine, for `measure_cmd`.
    fn local(&self) -> Result<Setup, Self::Error>;
    /// Lets a `measure_cmd` call the manifest's job templates.
    fn lender(&self) -> Result<Arc<dyn Lend>, Self::Error>;
}

/// `grade_script` is the text of `grade_cmd`'s script, if a run froze it. `None` if the manifest declares no judge.
pub fn judge<'a, J: Judging>(
    manifest: &'a Manifest,
    judging: &J,
    grade_script: Option<String>,
) -> Result<Option<Judge<'a>>, J::Error> {
    let (rules, settings) = (&manifest.judge, judging.settings()?);
    Ok(match &manifest.oracles {
        Oracles::Graph(graph) => {
            let grader = |script| {
                let grader =
                    Grader { script, dir: manifest.dir.clone(), frozen: grade_script, limit: judging.deadline() };
                Arc::new(grader) as Arc<dyn Refold>
            };
            Some(Judge {
                graph: Cow::Borrowed(graph),
                templates: Cow::Borrowed(&manifest.templates),
                rules,
                settings,
                venue: Box::new(judging.broker()?),
                refold: graph.grade_cmd.clone().map(grader),
            })
        }
        Oracles::Command(script) => {
            let job = [(MEASURE_CMD.to_owned(), manifest.command_job(script))].into();
            let templates = Templates { job, ..manifest.templates.clone() };
            let venue = CommandVenue {
                local: Setup { templates: templates.clone(), ..judging.local()? },
                lender: (!manifest.templates.job.is_empty()).then(|| judging.lender()).transpose()?,
                lent: manifest.templates.job.clone(),
            };
            Some(Judge {
                graph: Cow::Owned(Graph::of_measure_cmd()),
                templates: Cow::Owned(templates),
                rules,
                settings,
                venue: Box::new(venue),
                refold: Some(Arc::new(VerdictOfCommand)),
            })
        }
        Oracles::None => None,
    })
}

impl Judge<'_> {
    /// Takes one reading and records it. A failure of the substrate is an inconclusive verdict, not an error.
    pub fn read(
        &self,
        session: &mut Session,
        digest: Digest,
        base: Option<Digest>,
        purpose: Purpose,
    ) -> Result<Verdict, Error> {
        let scope = match &purpose {
            Purpose::Measure | Purpose::Rerun => Scope::Missing,
            Purpose::Fresh => Scope::Fresh,
            Purpose::Regrade => Scope::NotPassed,
            Purpose::RegradeTask(name) => Scope::Only(self.graph.find(name).ok_or_else(|| {
                let known = self.graph.tasks.iter().take(20).map(|task| task.name.clone()).collect();
                Error::UnknownTask { name: name.clone(), known }
            })?),
        };
        let id = unfinished_reading(session, digest, &purpose)?.unwrap_or_else(Id::random);
        Driver::new(session, self).read(&Request { purpose, scope, ..Request::measure(id, digest, base) })
    }

    pub(crate) fn scoring(&self) -> Result<Scoring, Error> {
        Scoring::new(&self.graph, self.rules).ok_or(Error::NoDirection)
    }
}
