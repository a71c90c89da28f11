//! The agent's turns: a workspace for each that is in flight, and what becomes of its edits.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crucible_agent::{Agent, Turn, TurnEnd, Underway};
use crucible_broker::Fault;
use crucible_record::{TurnOutcome, TurnResult, TurnStarted};
use crucible_trees::{TreeId, Workspace};
use crucible_types::{Digest, guard, joined};

use super::Run;
use crate::{Candidates, Error, Session};

pub(super) struct Turns {
    agent: Arc<Agent>,
    candidates: Arc<Candidates>,
    work_area: PathBuf,
    /// Turns run beside jobs, and so must yield the CPU to them.
    background: bool,
    seats: Vec<Seat>,
}

/// A workspace, recycled from one turn to the next.
struct Seat {
    workspace: Arc<Mutex<Workspace>>,
    /// The iteration that has it.
    iter: Option<u32>,
    /// That turn's first words and its latest.
    said: Arc<Mutex<[String; 2]>>,
}

impl Turns {
    pub(super) fn new(run: &Run) -> Self {
        Self {
            agent: run.agent.clone(),
            candidates: run.candidates.clone(),
            work_area: run.work_area.to_owned(),
            background: run.budget.options.parallel > 1,
            seats: Vec::new(),
        }
    }

    pub(super) fn in_flight(&self) -> Vec<Underway> {
        let underway = |seat: &Seat| Some(Underway { iter: seat.iter?, said: joined("\n", &*guard(&seat.said)) });
        self.seats.iter().filter_map(underway).collect()
    }

    pub(super) fn end(&mut self, iter: u32) {
        self.seats.iter_mut().filter(|seat| seat.iter == Some(iter)).for_each(|seat| seat.iter = None);
    }

    fn free_seat(&mut self) -> Result<usize, Error> {
        if let Some(free) = self.seats.iter().position(|seat| seat.iter.is_none()) {
            return Ok(free);
        }
        let number = self.seats.len();
        let name = if number == 0 { "workspace".to_owned() } else { format!("workspace-{number}") };
        let workspace = Arc::new(Mutex::new(self.candidates.workspace(&self.work_area.join(name))?));
        self.seats.push(Seat { workspace, iter: None, said: Arc::default() });
        Ok(number)
    }

    /// The work of one turn, for a thread of its own; and its result should that thread fail.
    pub(super) fn prepare(
        &mut self,
        session: &Session,
        started: &TurnStarted,
        parent: Digest,
        prompt: String,
    ) -> Result<(impl FnOnce() -> TurnResult + Send + use<>, impl Fn(Fault) -> TurnResult + Clone + Send + use<>), Error>
    {
        let TurnStarted { iter, id, max_cost, .. } = *started;
        let (number, before) = (self.free_seat()?, self.candidates.source(parent)?);
        let seat = &mut self.seats[number];
        seat.iter = Some(iter);
        seat.said = Arc::default();
        let (workspace, said) = (seat.workspace.clone(), seat.said.clone());
        let (agent, candidates, background) = (self.agent.clone(), self.candidates.clone(), self.background);
        let (observer, stop) = (session.observer.clone(), session.stop.clone());

        let not_taken = move |note: String| TurnResult {
            iter,
            id,
            outcome: TurnOutcome::Interrupted,
            digest: None,
            note,
            summary: String::new(),
            secs: 0.0,
            cost_usd: Some(0.0),
            input_tokens: None,
            output_tokens: None,
            retry_at: None,
        };
        let take = move || {
            let mut workspace = guard(&workspace);
            if let Err(error) = workspace.reset(before) {
                return not_taken(format!("cannot prepare the agent's workspace: {error}"));
            }
            let note_words = |words: &str| {
                let [first, latest] = &mut *guard(&said);
                words.clone_into(if first.is_empty() { first } else { latest });
            };
            let show = |line: &str| observer.activity(iter, line);
            let turn = Turn {
                id,
                iter,
                seat: number,
                workspace: workspace.path(),
                prompt: &prompt,
                max_cost,
                background,
                show: &show,
                said: &note_words,
            };
            let report = agent.turn(&turn, &stop);
            let retry_at = if let TurnEnd::Deferred { until, .. } = report.end { until } else { None };
            let (outcome, digest, note) = match report.end {
                TurnEnd::Interrupted => (TurnOutcome::Interrupted, None, "interrupted".into()),
                TurnEnd::Mishap(cause) => (TurnOutcome::Interrupted, None, cause),
                TurnEnd::Deferred { reason, .. } => (TurnOutcome::Deferred, None, reason),
                TurnEnd::Failed(reason) => (TurnOutcome::Failed, None, format!("the turn failed: {reason}")),
                TurnEnd::Done => take_edits(&candidates, &workspace, before),
            };
            TurnResult {
                outcome,
                digest,
                summary: report.summary,
                secs: report.secs,
                cost_usd: report.cost_usd,
                input_tokens: report.input_tokens,
                output_tokens: report.output_tokens,
                retry_at,
                ..not_taken(note)
            }
        };
        Ok((take, move |fault: Fault| not_taken(format!("cannot run the agent: {fault}"))))
    }
}

fn take_edits(candidates: &Candidates, workspace: &Workspace, before: TreeId) -> (TurnOutcome, Option<Digest>, String) {
    match workspace.capture().map_err(Error::from).and_then(|after| candidates.accept(before, after)) {
        Ok(edit) if edit.digest.is_some() => (TurnOutcome::Edited, edit.digest, edit.note),
        Ok(edit) => (TurnOutcome::Empty, None, joined("; ", ["the agent changed nothing", &edit.note])),
        Err(error) => {
            let outcome = if error.is_inconclusive() { TurnOutcome::Interrupted } else { TurnOutcome::Failed };
            (outcome, None, format!("the agent's edits could not be stored: {error}"))
        }
    }
}
