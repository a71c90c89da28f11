//! The walk, as a state machine: [`Input`]s go in, [`Action`]s come out, and a driver performs them.

use std::collections::{BTreeSet, VecDeque};

use crucible_types::{Id, Measurement};

use crate::grade::unusable_base;
use crate::plan::with_dependencies;
use crate::protocol::{Action, BuildOutcome, Input, Outcome, Scope, Side, Work, backoff};
use crate::ready::{Ready, Urgency};
use crate::recall::{Reuse, recall};
use crate::{Grade, Known, Observation, Order, Plan, Record};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    /// Waiting, ready or running; or holding an answer until its dependencies have passed.
    Open,
    Passed,
    Failed,
    /// Every attempt ended in transport.
    Exhausted,
    Unrunnable,
    /// This dependency did not pass.
    Blocked(usize),
    /// The base gave nothing to grade against, for this reason.
    NoBase(String),
}

pub(crate) struct Task {
    pub(crate) state: State,
    pub(crate) known: Known,
    unmet: usize,
    /// Attempts in this reading, on the candidate and on the base.
    pub(crate) attempts: [u32; 2],
    /// The last attempt on the candidate, if it ended in transport.
    pub(crate) transport: Option<(Id, String)>,
    pub(crate) base: Option<Observation>,
    pub(crate) answer: Option<(Record, Grade)>,
}

/// Why nothing new starts.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    Truncated(String),
    BuildFailed(String),
    /// Not the candidate's fault.
    Aborted(String),
    /// This task cannot pass, and the reading needs it to.
    ShortCircuit(usize),
}

pub struct Walk<'a> {
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) halt: Option<Halt>,
    pub(crate) scope: Scope,
    rank: &'a [usize],
    /// The candidate is its own base, so one run serves as both.
    own_base: bool,
    /// The tasks that this reading may run, and those whose failure stops it.
    wanted: Vec<bool>,
    decisive: Vec<bool>,
    ready: Ready,
    /// Builds still to do, which come before any task and run one at a time.
    builds: VecDeque<Side>,
    building: bool,
    build_attempts: u32,
    delayed: BTreeSet<Work>,
    delays: VecDeque<Action>,
}

impl<'a> Walk<'a> {
    /// Serves whatever `known` can, before anything starts.
    pub fn new(plan: &'a Plan<'a>, order: &'a Order, scope: Scope, known: Vec<Known>, own_base: bool) -> Self {
        let graph = plan.graph;
        let (wanted, decisive) = match scope {
            Scope::Only(task) => {
                let closure = with_dependencies(graph, |index| index == task);
                (closure.clone(), closure)
            }
            _ => (vec![true; known.len()], plan.gating.clone()),
        };
        let task = |(index, known): (usize, Known)| Task {
            state: if plan.lacks[index].is_some() { State::Unrunnable } else { State::Open },
            known,
            unmet: graph.tasks[index].depends_on.len(),
            attempts: [0; 2],
            transport: None,
            base: None,
            answer: None,
        };
        let mut walk = Self {
            plan,
            tasks: known.into_iter().enumerate().map(task).collect(),
            halt: plan.truncation().map(Halt::Truncated),
            scope,
            rank: &order.rank,
            own_base,
            wanted,
            decisive,
            ready: Ready::default(),
            builds: VecDeque::new(),
            building: false,
            build_attempts: 0,
            delayed: BTreeSet::new(),
            delays: VecDeque::new(),
        };
        if walk.halt.is_none() {
            walk.serve_cache();
        }
        walk
    }

    pub fn plan(&self) -> &'a Plan<'a> {
        self.plan
    }

    fn serve_cache(&mut self) {
        let graph = self.plan.graph;
        (0..self.tasks.len()).for_each(|task| self.recall(task));
        let roots = (0..self.tasks.len()).filter(|&task| graph.tasks[task].depends_on.is_empty());
        self.advance(roots.collect());
        // A recorded failure decides the reading now, even if a dependency of it has yet to run.
        for &task in &graph.topological {
            let Task { state, answer, .. } = &self.tasks[task];
            if *state == State::Open
                && self.plan.gating[task]
                && answer.as_ref().is_some_and(|(_, grade)| !grade.passed)
            {
                self.settle(task, State::Failed);
            }
        }
        if self.ready.is_empty() {
            return;
        }
        self.builds.push_back(Side::Candidate);
        if (0..self.tasks.len()).any(|task| self.wanted[task] && self.awaits_base(task)) {
            self.builds.push_back(Side::Base);
        }
    }

    /// Looks for the task's answer among its records.
    fn recall(&mut self, index: usize) {
        let grading = &self.plan.graph.tasks[index].grading;
        let (reuse, base_reuse) = match self.scope {
            Scope::Missing => (Reuse::All, Reuse::All),
            Scope::Fresh => (Reuse::Nothing, Reuse::Nothing),
            Scope::NotPassed => (Reuse::Passes, Reuse::Passes),
            Scope::Only(task) if task == index => (Reuse::Nothing, Reuse::Passes),
            Scope::Only(_) => (Reuse::All, Reuse::All),
        };
        let task = &mut self.tasks[index];
        if grading.baseline.is_some() && !self.own_base {
            let usable = |seen: &Observation| unusable_base(seen, grading).is_none();
            task.base = recall(&task.known.base, base_reuse, usable).map(|record| record.seen.clone());
            if !task.base.as_ref().is_some_and(usable) {
                return;
            }
        }
        let grade = |seen: &Observation| Grade::of(seen, grading, task.base.as_ref().or(Some(seen)));
        let record = recall(&task.known.records, reuse, |seen| grade(seen).passed);
        task.answer = record.map(|record| (record.clone(), grade(&record.seen)));
        if let Some((record, _)) =
            task.answer.as_ref().filter(|(record, _)| self.own_base && record.seen.flaw.is_none())
        {
            task.base = Some(record.seen.clone()).filter(|seen| unusable_base(seen, grading).is_some());
        }
    }

    fn awaits_base(&self, index: usize) -> bool {
        let task = &self.tasks[index];
        let graded_against_base = self.plan.graph.tasks[index].grading.baseline.is_some() && !self.own_base;
        graded_against_base && task.base.is_none() && task.state == State::Open
    }

    /// Settles or queues each of these tasks, whose dependencies have passed, and then those that this frees.
    fn advance(&mut self, mut freed: Vec<usize>) {
        while let Some(index) = freed.pop() {
            let task = &self.tasks[index];
            if task.state != State::Open {
                continue;
            }
            let grading = &self.plan.graph.tasks[index].grading;
            match (task.base.as_ref().and_then(|base| unusable_base(base, grading)), &task.answer) {
                (Some(reason), _) => self.settle(index, State::NoBase(reason)),
                (None, Some((_, grade))) if !grade.passed => self.settle(index, State::Failed),
                (None, Some(_)) => {
                    self.tasks[index].state = State::Passed;
                    for &next in &self.plan.dependents[index] {
                        self.tasks[next].unmet -= 1;
                        if self.tasks[next].unmet == 0 {
                            freed.push(next);
                        }
                    }
                }
                (None, None) => self.enqueue(index),
            }
        }
    }

    fn enqueue(&mut self, index: usize) {
        let task = &self.tasks[index];
        let urgency = match (task.known.in_flight && task.attempts == [0; 2], self.decisive[index]) {
            (true, _) => Urgency::InFlight,
            (false, true) => Urgency::Gating,
            (false, false) => Urgency::Advisory,
        };
        if self.wanted[index] && self.may_start(urgency) {
            self.ready.push(self.plan, index, urgency, self.rank[index]);
        }
    }

    fn may_start(&self, urgency: Urgency) -> bool {
        match self.halt {
            None => true,
            Some(Halt::ShortCircuit(_)) => urgency == Urgency::InFlight,
            Some(_) => false,
        }
    }

    /// Ends a task without a pass, and blocks everything that depends on it.
    fn settle(&mut self, index: usize, state: State) {
        self.tasks[index].state = state;
        if self.decisive[index] {
            self.stop(Halt::ShortCircuit(index));
        }
        let mut pending = vec![index];
        while let Some(upstream) = pending.pop() {
            for &next in &self.plan.dependents[upstream] {
                if self.tasks[next].state == State::Open {
                    self.tasks[next].state = State::Blocked(index);
                    pending.push(next);
                }
            }
        }
    }

    fn stop(&mut self, halt: Halt) {
        let spare_in_flight = matches!(halt, Halt::ShortCircuit(_));
        self.ready.retain(|urgency| spare_in_flight && urgency == Urgency::InFlight);
        self.delayed.clear();
        self.delays.clear();
        if self.ready.is_empty() {
            self.builds.clear();
        }
        if self.halt.is_none() || (matches!(self.halt, Some(Halt::ShortCircuit(_))) && !spare_in_flight) {
            self.halt = Some(halt);
        }
    }

    /// Takes a fact. For a measurement, answers with its grade, which the driver records.
    pub fn handle(&mut self, input: Input) -> Option<Grade> {
        match input {
            Input::Abort(reason) => self.stop(Halt::Aborted(reason)),
            Input::Due(work) => {
                if let (true, Work::Task(task, _)) = (self.delayed.remove(&work), work) {
                    self.enqueue(task);
                }
            }
            Input::Built(side, outcome) => self.built(side, outcome),
            Input::Finished(task, side, outcome) => {
                self.ready.release(self.plan, task);
                match outcome {
                    Outcome::Measured(id, measurement) => return Some(self.measured(task, side, id, &measurement)),
                    Outcome::Transport(id, cause) => self.transport(task, side, id, cause),
                }
            }
        }
        None
    }

    fn built(&mut self, side: Side, outcome: BuildOutcome) {
        self.building = false;
        let failure = match outcome {
            BuildOutcome::Transport(_) if self.retry(Work::Build(side), self.build_attempts) => return,
            BuildOutcome::Ready => None,
            BuildOutcome::Failed(message) => Some((true, format!("the build failed: {message}"))),
            BuildOutcome::Transport(cause) => Some((false, format!("could not build: {cause}"))),
        };
        self.builds.pop_front();
        self.build_attempts = 0;
        match (side, failure) {
            (_, None) => {}
            (Side::Candidate, Some((true, note))) => self.stop(Halt::BuildFailed(note)),
            (Side::Candidate, Some((false, note))) => self.stop(Halt::Aborted(note)),
            (Side::Base, Some((_, note))) => {
                for task in 0..self.tasks.len() {
                    if self.wanted[task] && self.awaits_base(task) {
                        self.settle(task, State::NoBase(note.clone()));
                    }
                }
            }
        }
    }

    fn measured(&mut self, index: usize, side: Side, id: Id, measurement: &Measurement) -> Grade {
        let grading = &self.plan.graph.tasks[index].grading;
        let seen = Observation::of(measurement, &self.plan.jobs[index].kind, grading);
        let task = &mut self.tasks[index];
        let (grade, records) = match side {
            Side::Base => (Grade::of_base(&seen, grading), &mut task.known.base),
            Side::Candidate => (Grade::of(&seen, grading, task.base.as_ref().or(Some(&seen))), &mut task.known.records),
        };
        records.insert(
            0,
            Record {
                id,
                attempt: task.attempts[side as usize],
                seen,
                same_limits: true,
                passed_then: grade.passed,
                this_reading: true,
            },
        );
        task.transport = None;
        self.recall(index);
        self.advance(vec![index]);
        grade
    }

    fn transport(&mut self, index: usize, side: Side, id: Id, cause: String) {
        let again = self.retry(Work::Task(index, side), self.tasks[index].attempts[side as usize]);
        let state = match side {
            Side::Base => State::NoBase(cause),
            Side::Candidate => {
                self.tasks[index].transport = Some((id, cause));
                State::Exhausted
            }
        };
        if !again {
            self.settle(index, state);
        }
    }

    /// Arranges another attempt, if one is allowed.
    fn retry(&mut self, work: Work, attempts: u32) -> bool {
        let again = self.halt.is_none() && attempts <= self.plan.capacity.transport_retries;
        if again {
            self.delayed.insert(work);
            self.delays.push_back(Action::Delay(work, backoff(attempts)));
        }
        again
    }

    /// The next thing to do now. Ask until there is none, then wait for an input.
    pub fn next_action(&mut self) -> Option<Action> {
        if let Some(delay) = self.delays.pop_front() {
            return Some(delay);
        }
        if let Some(&side) = self.builds.front() {
            if self.building || !self.delayed.is_empty() {
                return None;
            }
            self.building = true;
            self.build_attempts += 1;
            return Some(Action::Start { work: Work::Build(side), attempt: self.build_attempts });
        }
        loop {
            let index = self.ready.take(self.plan)?;
            if self.tasks[index].state != State::Open {
                self.ready.release(self.plan, index);
                continue;
            }
            let side = if self.awaits_base(index) { Side::Base } else { Side::Candidate };
            let attempt = &mut self.tasks[index].attempts[side as usize];
            *attempt += 1;
            return Some(Action::Start { work: Work::Task(index, side), attempt: *attempt });
        }
    }

    /// Nothing is running and nothing will: the walk can be folded.
    pub fn is_done(&self) -> bool {
        !self.building && self.ready.is_idle() && self.ready.is_empty() && self.delayed.is_empty()
    }
}
