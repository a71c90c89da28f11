//! The one place that knows which judge a manifest has.

use std::sync::Arc;
use std::time::Duration;

use crucible_broker::{Broker, Setup};
use crucible_manifest::{Manifest, Oracles};

use super::Judge;
use super::command::{CommandJudge, Lend};
use super::grade_cmd::Grader;
use super::graph::GraphJudge;
use crate::Settings;

/// What the two judges need from the command line and the profile. Each asks only for its own part.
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
    fn lender(&self) -> Result<Box<dyn Lend>, Self::Error>;
}

/// `grade_script` is the text of `grade_cmd`'s script, if a run froze it. `None` if the manifest declares no judge.
pub fn judge<'a, J: Judging>(
    manifest: &'a Manifest,
    judging: &J,
    grade_script: Option<String>,
) -> Result<Option<Box<dyn Judge + 'a>>, J::Error> {
    let settings = judging.settings()?;
    Ok(match &manifest.oracles {
        Oracles::Graph(graph) => {
            let grader = graph.grade_cmd.as_ref().map(|script| Grader {
                script,
                dir: &manifest.dir,
                frozen: grade_script,
                limit: judging.deadline(),
            });
            Some(Box::new(GraphJudge { manifest, graph, settings, broker: judging.broker()?, grader }))
        }
        Oracles::Command(script) => {
            let lender = (!manifest.templates.job.is_empty()).then(|| judging.lender()).transpose()?;
            Some(Box::new(CommandJudge { manifest, script, settings, local: judging.local()?, lender }))
        }
        Oracles::None => None,
    })
}
