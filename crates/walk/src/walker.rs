//! The walk, as a state machine: [`Input`]s go in, [`Action`]s come out, and a driver performs them.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use crucible_pool::{Demand, Round};
use crucible_types::{Id, Measurement};

use crate::plan::with_dependencies;
use crate::protocol::{Action, BuildOutcome, Input, Outcome, Scope, Side, Work, backoff};
use crate::ready::{Ready, Urgency};
use crate::screen::Screen;
use crate::task::{State, Task, Unmeasured};
use crate::threshold::Finding;
use crate::vetting::{Vetting, objection};
use crate::{Grade, Known, Order, PairRun, Past, Plan, Record};

/// Why nothing new starts.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    Truncated(String),
    BuildFailed(String),
    /// Not the candidate's fault.
    Aborted(String),
    /// This task cannot pass, and the reading needs it to.
    ShortCircuit(usize),
    /// Nobody needs the rest, for this reason.
    Dropped(String),
}

impl Halt {
    /// Whether jobs that an earlier engine left running are still attached to.
    fn attaches(&self) -> bool {
        matches!(self, Self::ShortCircuit(_) | Self::Dropped(_))
    }
}

/// How far a reading may go.
enum Reach {
    Screen(Screen),
    /// The score is known, and nobody has said yet whether the rest is wanted.
    Held,
    Everything,
}

pub struct Walk<'a> {
    pub(crate) plan: Rc<Plan<'a>>,
    pub(crate) past: Vec<Option<Past>>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) halt: Option<Halt>,
    pub(crate) scope: Scope,
    rank: Vec<usize>,
    /// The tasks that this reading may run, and those whose failure stops it.
    wanted: Vec<bool>,
    pub(crate) decisive: Vec<bool>,
    reach: Reach,
    /// Tasks that would be ready, but lie beyond the reach.
    parked: Vec<usize>,
    ready: Ready,
    running: usize,
    /// Builds still to do, which come before any further task and run one at a time.
    builds: VecDeque<Side>,
    /// Whether the candidate's and the base's builds have been asked for.
    build_asked: [bool; 2],
    building: bool,
    build_attempts: u32,
    base_failure: Option<String>,
    pub(crate) vetting: Vetting,
    delayed: BTreeSet<Work>,
    outbox: VecDeque<Action>,
}

impl<'a> Walk<'a> {
    /// Serves whatever `known` can, before anything starts.
    pub fn new(plan: Rc<Plan<'a>>, past: Vec<Option<Past>>, scope: Scope, known: Vec<Known>) -> Self {
        let count = known.len();
        let mut walk = Self {
            tasks: known.into_iter().enumerate().map(|(index, known)| Task::new(&plan, index, known)).collect(),
            halt: plan.truncation().map(Halt::Truncated),
            rank: Order::new(&plan, &past).rank,
            wanted: vec![true; count],
            decisive: plan.gating.clone(),
            reach: match scope {
                Scope::Candidate { loses } => Reach::Screen(Screen::new(&plan, &past, loses)),
                _ => Reach::Everything,
            },
            plan,
            past,
            scope,
            parked: Vec::new(),
            ready: Ready::default(),
            running: 0,
            builds: VecDeque::new(),
            build_asked: [false; 2],
            building: false,
            build_attempts: 0,
            base_failure: None,
            vetting: Vetting::Settled,
            delayed: BTreeSet::new(),
            outbox: VecDeque::new(),
        };
        walk.narrow_to_scope();
        if walk.halt.is_none() {
            walk.serve_cache();
        }
        walk
    }

    pub fn plan(&self) -> &Plan<'a> {
        &self.plan
    }

    /// Makes the candidate invalid if its build plants what the base's does not, even if the cache serves every task.
    /// Call it before anything starts.
    pub fn vet_build(&mut self) {
        if self.halt.is_none() && self.plan.graph.tasks.iter().any(|task| task.inputs.is_none()) {
            self.vetting = Vetting::AwaitsCandidate;
            self.ask_for_build(Side::Candidate);
        }
    }

    fn ask_for_build(&mut self, side: Side) {
        if !std::mem::replace(&mut self.build_asked[side as usize], true) {
            self.builds.push_back(side);
        }
    }

    /// The base is built for this only if the candidate's build planted something.
    fn vet(&mut self, side: Side, planted: BTreeSet<String>) {
        match (&self.vetting, side) {
            (Vetting::AwaitsCandidate, Side::Candidate) if planted.is_empty() => self.vetting = Vetting::Settled,
            (Vetting::AwaitsCandidate, Side::Candidate) if self.halt.is_none() => {
                self.vetting = Vetting::AwaitsBase(planted);
                self.ask_for_build(Side::Base);
            }
            (Vetting::AwaitsBase(of_candidate), Side::Base) => {
                if let Some(note) = objection(of_candidate, &planted) {
                    self.stop(Halt::BuildFailed(note));
                }
                self.vetting = Vetting::Settled;
            }
            _ => {}
        }
    }

    fn narrow_to_scope(&mut self) {
        let (graph, all) = (self.plan.graph, 0..self.tasks.len());
        self.wanted = match &self.scope {
            Scope::Only(tasks) => with_dependencies(graph, |task| tasks.contains(&task)),
            Scope::Rerun(rerun) => {
                let repeats = |(task, rests): (usize, bool)| {
                    rests && !self.tasks[task].known.tied && (rerun.even_exact || self.is_noisy(task))
                };
                self.score_rests_on().into_iter().enumerate().map(repeats).collect()
            }
            Scope::BaseValues => {
                all.map(|it| self.plan.gating[it] && graph.tasks[it].grading.baseline.is_some()).collect()
            }
            _ => return,
        };
        self.decisive = match self.scope {
            Scope::Only(_) => self.wanted.clone(),
            _ => self.wanted.iter().zip(&self.plan.gating).map(|(wanted, gating)| *wanted && *gating).collect(),
        };
    }

    /// The score tasks; or with a `grade_cmd`, the tasks whose `$OUT` holds a number, if any does.
    pub(crate) fn score_rests_on(&self) -> Vec<bool> {
        let with_numbers: Vec<bool> = self.tasks.iter().map(Task::has_numbers).collect();
        if with_numbers.contains(&true) {
            return with_numbers;
        }
        (0..self.tasks.len()).map(|task| self.plan.graph.score_tasks.contains(&task)).collect()
    }

    pub(crate) fn is_noisy(&self, task: usize) -> bool {
        self.tasks[task].is_noisy(&self.plan)
    }

    /// The exact tasks that this reading has seen to vary, and that no earlier one had.
    pub fn varied(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(|&task| self.tasks[task].newly_varies(&self.plan))
    }

    /// Whether the task needs no more pairs.
    pub fn is_settled(&self, task: usize) -> bool {
        matches!(self.tasks[task].state, State::Passed | State::Failed)
    }

    fn serve_cache(&mut self) {
        let graph = self.plan.graph;
        for (task, &is_wanted) in self.tasks.iter_mut().zip(&self.wanted) {
            task.recall(&self.plan, &self.scope, is_wanted);
        }
        if let Reach::Screen(screen) = &mut self.reach
            && self.tasks[graph.score_tasks.clone()].iter().all(|task| task.answer.is_some())
        {
            // Guards only save a run of the score.
            screen.guards.drain(..).for_each(|guard| screen.tasks[guard] = false);
        }
        let roots = (0..self.tasks.len()).filter(|&task| graph.tasks[task].depends_on.is_empty());
        self.advance(roots.collect());
        // A recorded failure decides the reading now, even if a dependency of it has yet to run.
        for &task in &graph.topological {
            let Task { state, answer, .. } = &self.tasks[task];
            let counts = if self.scope.skips_dependencies() { self.decisive[task] } else { self.plan.gating[task] };
            if *state == State::Open && counts && answer.as_ref().is_some_and(|(_, grade)| !grade.passed) {
                self.settle(task, State::Failed);
            }
        }
    }

    /// Settles or queues each of these tasks, whose dependencies have passed, and then those that this frees.
    fn advance(&mut self, mut freed: Vec<usize>) {
        while let Some(index) = freed.pop() {
            let task = &self.tasks[index];
            let passed = task.answer.as_ref().map(|(_, grade)| grade.passed);
            let state = match (&task.no_base, passed) {
                _ if !task.is_unsettled() => continue,
                (Some(reason), _) => State::NoBase(reason.clone()),
                (None, Some(false)) => State::Failed,
                (None, Some(true)) if task.next_pair.is_some() => State::Unclear,
                (None, Some(true)) => State::Passed,
                (None, None) => State::Open,
            };
            let holds_nothing_up = self.scope.skips_dependencies() && !self.wanted[index];
            if task.state == State::Open && (holds_nothing_up || matches!(state, State::Passed | State::Unclear)) {
                for &next in &self.plan.dependents[index] {
                    self.tasks[next].unmet -= 1;
                    if self.tasks[next].unmet == 0 {
                        freed.push(next);
                    }
                }
            }
            match state {
                State::Failed | State::NoBase(_) if !holds_nothing_up => self.settle(index, state),
                _ => {
                    self.tasks[index].state = state;
                    self.enqueue(index);
                }
            }
        }
        if matches!(self.reach, Reach::Screen(_)) && self.guards_have_passed() {
            self.unpark();
        }
    }

    fn enqueue(&mut self, index: usize) {
        let task = &self.tasks[index];
        let urgency = match (task.known.in_flight && task.attempts == [0; 2], self.decisive[index]) {
            (true, _) => Urgency::InFlight,
            (false, true) => Urgency::Gating,
            (false, false) => Urgency::Advisory,
        };
        let may_start = self.halt.as_ref().is_none_or(|halt| halt.attaches() && urgency == Urgency::InFlight);
        if !task.is_unsettled() || !self.wanted[index] || !may_start {
            return;
        }
        if urgency != Urgency::InFlight && !self.is_within_reach(index) {
            return self.parked.push(index);
        }
        let side = task.side(&self.plan);
        if let (Side::Base, Some(failure)) = (side, &self.base_failure) {
            return self.settle(index, State::NoBase(failure.clone()));
        }
        if self.plan.graph.tasks[index].inputs.is_none() {
            self.ask_for_build(Side::Candidate);
            self.ask_for_build(side);
        }
        self.ready.push(index, urgency, self.plan.demand(Work::Task(index, side)), self.rank[index]);
    }

    fn is_within_reach(&self, task: usize) -> bool {
        match &self.reach {
            Reach::Everything => true,
            Reach::Held => false,
            Reach::Screen(screen) => {
                let waits_for_guards = self.plan.graph.score_tasks.contains(&task) && !self.guards_have_passed();
                screen.tasks[task] && self.tasks[task].state == State::Open && !waits_for_guards
            }
        }
    }

    fn has_passed_so_far(&self, task: usize) -> bool {
        matches!(self.tasks[task].state, State::Passed | State::Unclear)
    }

    fn guards_have_passed(&self) -> bool {
        let Reach::Screen(screen) = &self.reach else { return true };
        screen.guards.iter().all(|&guard| self.has_passed_so_far(guard))
    }

    /// Offers the parked tasks again, if the reach has grown.
    fn unpark(&mut self) {
        if let Reach::Screen(screen) = &mut self.reach
            && std::mem::take(&mut screen.guards).is_empty()
        {
            return;
        }
        for task in std::mem::take(&mut self.parked) {
            self.enqueue(task);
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
        let attaches = halt.attaches();
        self.ready.retain(|urgency| attaches && urgency == Urgency::InFlight);
        self.parked.clear();
        self.delayed.clear();
        self.outbox.retain(|action| *action == Action::Cancel);
        if self.ready.is_empty() {
            self.builds.clear();
        }
        let pays_only_for_keeps = matches!(self.scope, Scope::Candidate { .. } | Scope::Rerun(_));
        let is_lost = match halt {
            Halt::ShortCircuit(task) => pays_only_for_keeps && self.tasks[task].state == State::Failed,
            Halt::Dropped(_) => true,
            _ => false,
        };
        if is_lost {
            self.outbox.push_back(Action::Cancel);
        }
        if self.halt.as_ref().is_none_or(|earlier| earlier.attaches() && !attaches) {
            self.halt = Some(halt);
        }
    }

    /// Takes a fact. For a measurement, answers with its grade, which the driver records.
    pub fn handle(&mut self, input: Input) -> Option<Grade> {
        match input {
            Input::Abort(reason) => self.stop(Halt::Aborted(reason)),
            Input::Drop(reason) => self.stop(Halt::Dropped(reason)),
            Input::Finish => {
                self.reach = Reach::Everything;
                self.unpark();
            }
            Input::Due(work) => {
                if let (true, Work::Task(task, _)) = (self.delayed.remove(&work), work) {
                    self.enqueue(task);
                }
            }
            Input::Built(side, outcome) => self.built(side, outcome),
            Input::Finished(task, side, outcome) => {
                self.running -= 1;
                match outcome {
                    Outcome::Measured(id, measurement) => return Some(self.measured(task, side, id, &measurement)),
                    Outcome::Transport(id, cause) => self.transport(task, side, id, cause),
                    Outcome::Cancelled(_, _) if side == Side::Base => {}
                    Outcome::Cancelled(id, secs) => self.tasks[task].unmeasured = Some(Unmeasured::Cancelled(id, secs)),
                }
            }
        }
        None
    }

    fn built(&mut self, side: Side, outcome: BuildOutcome) {
        self.building = false;
        let mut planted = None;
        let failure = match outcome {
            BuildOutcome::Transport(_) if self.retry(Work::Build(side), self.build_attempts) => return,
            BuildOutcome::Ready(paths) => {
                planted = Some(paths);
                None
            }
            BuildOutcome::Cancelled => None,
            BuildOutcome::Failed(message) => Some((true, format!("the build failed: {message}"))),
            BuildOutcome::Transport(cause) => Some((false, format!("could not build: {cause}"))),
        };
        self.builds.pop_front();
        self.build_attempts = 0;
        match (planted, &failure) {
            (Some(planted), _) => self.vet(side, planted),
            // A base that does not build has planted nothing.
            (None, Some((true, _))) if side == Side::Base => self.vet(side, BTreeSet::new()),
            (None, Some((false, note))) if self.vetting != Vetting::Settled => self.stop(Halt::Aborted(note.clone())),
            _ => {}
        }
        match (side, failure) {
            (_, None) => {}
            (Side::Candidate, Some((true, note))) => self.stop(Halt::BuildFailed(note)),
            (Side::Candidate, Some((false, note))) => self.stop(Halt::Aborted(note)),
            (Side::Base, Some((_, note))) => {
                for index in 0..self.tasks.len() {
                    let task = &self.tasks[index];
                    if self.wanted[index] && task.is_unsettled() && task.side(&self.plan) == Side::Base {
                        self.settle(index, State::NoBase(note.clone()));
                    }
                }
                self.base_failure = Some(note);
            }
        }
    }

    fn measured(&mut self, index: usize, side: Side, id: Id, measurement: &Measurement) -> Grade {
        let task = &mut self.tasks[index];
        let mut record = Record {
            id,
            attempt: task.attempts[side as usize],
            seen: self.plan.observe(index, measurement),
            same_limits: true,
            passed_then: false,
            this_reading: true,
            rerun: false,
        };
        let as_base = || Grade::of_base(&record.seen, &self.plan.graph.tasks[index].grading);
        let grade = match (task.next_pair, side) {
            (None, Side::Candidate) => match task.find(&self.plan, &self.scope, &record) {
                Finding::Graded(grade) | Finding::Unclear(grade, ..) => grade,
                Finding::NoBase(_) => as_base(),
            },
            _ => as_base(),
        };
        record.passed_then = grade.passed;
        match (task.next_pair, side) {
            (Some((pair, _)), _) => task.known.pairs.push(PairRun { pair, side, record, settled: None }),
            (None, Side::Candidate) => task.known.records.insert(0, record),
            (None, Side::Base) => task.known.base.insert(0, record),
        }
        task.transports = 0;
        task.unmeasured = None;
        task.recall(&self.plan, &self.scope, true);
        self.advance(vec![index]);
        grade
    }

    fn transport(&mut self, index: usize, side: Side, id: Id, cause: String) {
        self.tasks[index].transports += 1;
        let again = self.retry(Work::Task(index, side), self.tasks[index].transports);
        let state = match side {
            Side::Base => State::NoBase(cause),
            Side::Candidate => {
                self.tasks[index].unmeasured = Some(Unmeasured::Transport(id, cause));
                State::Exhausted
            }
        };
        if !again {
            self.settle(index, state);
        }
    }

    /// Arranges another attempt, if one is allowed.
    fn retry(&mut self, work: Work, failures: u32) -> bool {
        let again = self.halt.is_none() && failures <= self.plan.capacity.transport_retries;
        if again {
            self.delayed.insert(work);
            self.outbox.push_back(Action::Delay(work, backoff(failures)));
        }
        again
    }

    /// The next thing to do now. Ask until there is none, which also reserves what the walk waits for.
    pub fn next_action(&mut self, round: &mut Round) -> Option<Action> {
        if let Some(action) = self.outbox.pop_front() {
            return Some(action);
        }
        if self.has_its_score() {
            self.reach = Reach::Held;
            return Some(Action::Screened);
        }
        let start = match self.builds.front() {
            Some(&side) => self.start_build(side, round),
            None => self.start_task(round),
        };
        if start.is_none()
            && let Some(demand) = self.ready.demand()
        {
            round.reserve(demand);
        }
        start
    }

    /// Whether screening is over, with work left that only a promising candidate pays for.
    fn has_its_score(&self) -> bool {
        let is_screening = matches!(self.reach, Reach::Screen(_)) && self.halt.is_none() && !self.is_done();
        is_screening
            && self.vetting == Vetting::Settled
            && match self.plan.graph.grade_cmd {
                Some(_) => self.is_idle(),
                None => self.plan.graph.score_tasks.clone().all(|task| self.has_passed_so_far(task)),
            }
    }

    fn start_build(&mut self, side: Side, round: &mut Round) -> Option<Action> {
        if self.building || self.delayed.contains(&Work::Build(side)) {
            return None;
        }
        round.offer(Demand::BUILD, self.plan.capacity.limits()).ok()?;
        self.building = true;
        self.build_attempts += 1;
        Some(Action::Start { work: Work::Build(side), attempt: self.build_attempts, pair: None })
    }

    fn start_task(&mut self, round: &mut Round) -> Option<Action> {
        let limits = self.plan.capacity.limits();
        loop {
            let index = self.ready.take(|demand| round.obstacle(demand, limits).is_none())?;
            let task = &mut self.tasks[index];
            if !task.is_unsettled() {
                continue;
            }
            let side = task.side(&self.plan);
            let work = Work::Task(index, side);
            round.take(self.plan.demand(work));
            self.running += 1;
            task.attempts[side as usize] += 1;
            let pair = task.next_pair.map(|(pair, _)| pair);
            return Some(Action::Start { work, attempt: task.attempts[side as usize], pair });
        }
    }

    /// It has its score, and does nothing until it is told whether to go on.
    pub fn is_held(&self) -> bool {
        matches!(self.reach, Reach::Held) && self.is_idle() && !self.is_done()
    }

    fn is_idle(&self) -> bool {
        let has_builds_to_vet = self.vetting != Vetting::Settled && !self.builds.is_empty();
        !has_builds_to_vet && !self.building && self.running == 0 && self.ready.is_empty() && self.delayed.is_empty()
    }

    /// Nothing is running and nothing will: the walk can be folded.
    pub fn is_done(&self) -> bool {
        self.is_idle() && self.parked.is_empty()
    }
}
