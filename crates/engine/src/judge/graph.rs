//! The judge that walks the manifest's tasks.

use std::sync::Arc;

use crucible_broker::Broker;
use crucible_manifest::{Graph, Manifest};
use crucible_types::Verdict;

use super::Judge;
use super::grade_cmd::Grader;
use crate::reading::{Course, Reading};
use crate::{Error, Request, Session, Settings};

pub(super) struct GraphJudge<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) graph: &'a Graph,
    pub(super) settings: Settings,
    pub(super) broker: Arc<dyn Broker>,
    pub(super) grader: Option<Grader<'a>>,
}

impl Judge for GraphJudge<'_> {
    fn read(&self, session: &mut Session, request: &Request) -> Result<Verdict, Error> {
        let course = Course {
            graph: self.graph,
            templates: &self.manifest.templates,
            broker: &*self.broker,
            settings: &self.settings,
            judge: &self.manifest.judge,
            command: None,
        };
        let mut reading = Reading::walk(session, &course, request)?;
        if let Some(grader) = self.grader.as_ref().filter(|_| reading.verdict.valid) {
            let outputs = (0..self.graph.tasks.len()).map(|task| reading.measurement(session, task));
            let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
            grader.refold(session, &mut reading.verdict, &outputs);
        }
        reading.close(session)
    }
}
