//! A simulated driver: turns, merges and readings with known outcomes, finishing in a random order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crucible_manifest::{Graph, JudgeSettings, Task};
use crucible_record::{
    Event, Merge, Purpose, RowEnded, RunResumed, RunStarted, Shutdown, TrialStarted, TurnOutcome, TurnResult,
    TurnStarted,
};
use crucible_search::{Action, Input, Options, Progress, Request, Scoring, Search};
use crucible_types::{Digest, Direction, Id, Validity, Verdict};
use crucible_walk::Scope;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

/// What an iteration's turn does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Gain,
    /// A gain that does not merge with another of its kind.
    Colliding,
    Same,
    Slower,
    /// It fails before the score, or only after it.
    Wrong,
    Racy,
    Empty,
}

/// A candidate is the set of iterations whose edits it has.
pub(crate) type Edits = BTreeSet<u32>;

/// How often things go wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trouble {
    pub(crate) crash: f64,
    pub(crate) transport: f64,
    /// A rerun of a valid candidate that is not the iteration's own fails.
    pub(crate) hiccup: f64,
    pub(crate) refusal: f64,
    /// A turn's cost never comes back.
    pub(crate) unpriced: f64,
}

enum Work {
    Turn(TurnStarted),
    Screen(Request),
    Finish(Request),
    Drop(Request),
}

pub(crate) struct World {
    pub(crate) rng: Rng,
    pub(crate) fates: Vec<Fate>,
    pub(crate) trouble: Trouble,
    pub(crate) options: Options,
    pub(crate) max_cost: Option<f64>,
    /// The relative deviation of one run.
    pub(crate) noise: f64,
    /// What a refused turn says of its limit.
    pub(crate) reset: Option<SignedDuration>,
    pub(crate) now: Timestamp,
    pub(crate) log: Vec<Event>,
    pub(crate) candidates: HashMap<Digest, Edits>,
    /// The candidates that were read to the end and found valid.
    pub(crate) validated: BTreeSet<Digest>,
    pub(crate) finished_readings: usize,
    pub(crate) most_undecided: usize,
    verdicts: HashMap<Id, Verdict>,
    first_scores: HashMap<Digest, f64>,
    agenda: Vec<Work>,
    held: BTreeMap<Id, Request>,
}

impl World {
    pub(crate) fn new(seed: u64, fates: Vec<Fate>, parallel: usize) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            fates,
            trouble: Trouble::default(),
            options: Options { parallel, patience: None },
            max_cost: None,
            noise: 0.003,
            reset: None,
            now: Timestamp::UNIX_EPOCH,
            log: Vec::new(),
            candidates: HashMap::new(),
            validated: BTreeSet::new(),
            finished_readings: 0,
            most_undecided: 0,
            verdicts: HashMap::new(),
            first_scores: HashMap::new(),
            agenda: Vec::new(),
            held: BTreeMap::new(),
        }
    }

    pub(crate) fn fate(&self, iter: u32) -> Fate {
        self.fates[iter as usize - 1]
    }

    fn digest(&mut self, edits: Edits) -> Digest {
        let digest = Digest::of_json(&edits);
        self.candidates.insert(digest, edits);
        digest
    }

    pub(crate) fn has(&self, digest: Digest, fate: Fate) -> usize {
        self.candidates[&digest].iter().filter(|&&iter| self.fate(iter) == fate).count()
    }

    pub(crate) fn true_score(&self, digest: Digest) -> f64 {
        let factor = |&iter: &u32| match self.fate(iter) {
            Fate::Gain | Fate::Racy => 0.9,
            Fate::Colliding => 0.9 - 0.001 * f64::from(iter),
            Fate::Slower => 1.05,
            Fate::Same | Fate::Wrong | Fate::Empty => 1.0,
        };
        100.0 * self.candidates[&digest].iter().map(factor).product::<f64>()
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    /// As a new process would: from the log alone.
    fn resume(&mut self) -> Search {
        self.agenda.clear();
        self.held.clear();
        let (engine, iterations, max_cost) = (Id(1), Some(self.fates.len() as u32), self.max_cost);
        self.log.push(Event::RunResumed(RunResumed { engine, iterations, max_cost }));
        let started = RunStarted {
            engine,
            goal: String::new(),
            backend: "claude".into(),
            direction: Direction::Lower,
            objective: None,
            iterations,
            max_cost,
            manifest: String::new(),
            grade_script: None,
            baseline: self.digest(Edits::new()),
            commit: None,
            uncommitted: false,
            branch: None,
            from: None,
        };
        let mut progress = Progress::new("run".into(), started);
        self.log.iter().for_each(|event| progress.apply(event));
        let graph =
            Graph { tasks: vec![Task::new("t", "j")], topological: vec![0], score_tasks: 0..1, grade_cmd: None };
        let judge = JudgeSettings { direction: Some(Direction::Lower), ..JudgeSettings::default() };
        Search::new(progress, Scoring::new(&graph, &judge).unwrap(), self.options)
    }

    /// Runs one `run --resume` to its end, through any crashes.
    pub(crate) fn run(&mut self) -> (Shutdown, Progress) {
        let mut search = self.resume();
        for _ in 0..1_000_000 {
            if self.happens(self.trouble.crash) {
                search = self.resume();
            }
            match search.next_action(self.now) {
                Some(Action::End(shutdown)) => {
                    self.record(&mut search, Event::Shutdown(shutdown.clone()));
                    return (shutdown, search.into_progress());
                }
                Some(action) => self.perform(&mut search, action),
                None if self.agenda.is_empty() => self.now = search.wake_at().expect("the search is stuck"),
                None => {
                    let next = self.agenda.swap_remove(self.rng.usize(..self.agenda.len()));
                    self.complete(&mut search, next);
                }
            }
            let progress = search.progress();
            let undecided = progress.undecided().count() + progress.totals.agent.open_turns().len();
            self.most_undecided = self.most_undecided.max(undecided);
        }
        panic!("the search does not end")
    }

    fn record(&mut self, search: &mut Search, event: Event) {
        self.log.push(event.clone());
        search.handle(self.now, Input::Logged(Box::new(event)));
    }

    fn perform(&mut self, search: &mut Search, action: Action) {
        match action {
            Action::TakeTurn { iter, parent, max_cost } => {
                assert_eq!(parent, search.progress().incumbent());
                let started = TurnStarted { iter, id: Id(0), max_cost, priced: true, parent: Some(parent) };
                self.agenda.push(Work::Turn(started.clone()));
                self.record(search, Event::TurnStarted(started));
            }
            Action::Merge { iter, parent, candidate, against, finishing } => {
                let mut since = self.candidates[&against].difference(&self.candidates[&parent]);
                let collides = self.fate(iter) == Fate::Colliding && since.any(|&it| self.fate(it) == Fate::Colliding);
                let (digest, merge) = match collides {
                    true => (candidate, Merge::Conflict),
                    false => (self.digest(&self.candidates[&against] | &Edits::from([iter])), Merge::Clean),
                };
                self.record(search, Event::TrialStarted(TrialStarted { iter, against, digest, merge, finishing }));
            }
            Action::Read(request) => match self.verdicts.get(&request.id) {
                Some(verdict) => {
                    let (iter, reading, verdict) = (request.iter, request.id, Box::new(verdict.clone()));
                    search.handle(self.now, Input::Verdict { iter, reading, verdict, recalled: true });
                }
                None if matches!(request.scope, Scope::Candidate { .. }) => self.agenda.push(Work::Screen(*request)),
                None => self.agenda.push(Work::Finish(*request)),
            },
            Action::Finish(id) => {
                assert_eq!(search.finishing(), Some(self.held[&id].iter), "only one candidate pays for everything");
                self.finished_readings += 1;
                self.agenda.extend(self.held.remove(&id).map(Work::Finish));
            }
            Action::Drop(id, _) => {
                let is_it = |work: &mut Work| matches!(work, Work::Screen(it) | Work::Finish(it) if it.id == id);
                let running = self.agenda.extract_if(.., is_it).next().and_then(|work| match work {
                    Work::Screen(request) | Work::Finish(request) => Some(request),
                    _ => None,
                });
                self.agenda.push(Work::Drop(running.or_else(|| self.held.remove(&id)).expect("it is open")));
            }
            Action::Decide(row) => self.record(search, Event::Row(RowEnded { row: *row })),
            Action::Record(event) => self.record(search, *event),
            Action::End(_) => unreachable!(),
        }
    }

    fn complete(&mut self, search: &mut Search, work: Work) {
        self.now += SignedDuration::from_millis(10);
        let (request, validity) = match work {
            Work::Turn(started) => {
                let result = self.turn(&started);
                return self.record(search, Event::TurnResult(result));
            }
            Work::Drop(request) => (request, Validity::Inconclusive),
            Work::Screen(request) | Work::Finish(request) if self.happens(self.trouble.transport) => {
                (request, Validity::Inconclusive)
            }
            Work::Screen(request) if self.has(request.digest, Fate::Wrong) > 0 => (request, Validity::Invalid),
            Work::Screen(request) => {
                let verdict = Box::new(self.verdict(&request, Validity::Valid));
                search.handle(self.now, Input::Screened { iter: request.iter, reading: request.id, verdict });
                self.held.insert(request.id, request);
                return;
            }
            Work::Finish(request) if request.purpose == Purpose::Rerun => {
                let is_incumbent = !self.candidates[&request.digest].contains(&request.iter);
                let fails = is_incumbent && self.happens(self.trouble.hiccup);
                (request, if fails { Validity::Invalid } else { Validity::Valid })
            }
            Work::Finish(request) if self.has(request.digest, Fate::Racy) > 0 => (request, Validity::Invalid),
            Work::Finish(request) => {
                self.validated.insert(request.digest);
                (request, Validity::Valid)
            }
        };
        let verdict = self.verdict(&request, validity);
        if validity != Validity::Inconclusive {
            assert!(self.verdicts.insert(request.id, verdict.clone()).is_none(), "a reading was paid for twice");
        }
        let (iter, reading, verdict) = (request.iter, request.id, Box::new(verdict));
        search.handle(self.now, Input::Verdict { iter, reading, verdict, recalled: false });
    }

    fn verdict(&mut self, request: &Request, validity: Validity) -> Verdict {
        let normal = (0..12).map(|_| self.rng.f64()).sum::<f64>() - 6.0;
        let mut score = self.true_score(request.digest) * (1.0 + self.noise * normal);
        if request.purpose != Purpose::Rerun {
            score = *self.first_scores.entry(request.digest).or_insert(score);
        }
        let score = (validity == Validity::Valid).then_some(score);
        Verdict { score, substrate: Some(Id(7)), ..Verdict::new(validity, request.digest, String::new()) }
    }

    /// A turn costs a dollar, or what it is allowed if that is less.
    fn turn(&mut self, started: &TurnStarted) -> TurnResult {
        let iter = started.iter;
        let mut result = TurnResult {
            iter,
            id: started.id,
            outcome: TurnOutcome::Empty,
            digest: None,
            note: String::new(),
            summary: String::new(),
            secs: 1.0,
            cost_usd: Some(started.max_cost.unwrap_or(1.0).min(1.0)).filter(|_| !self.happens(self.trouble.unpriced)),
            input_tokens: None,
            output_tokens: None,
            retry_at: None,
        };
        if self.happens(self.trouble.refusal) {
            let retry_at = self.reset.map(|reset| self.now + reset);
            return TurnResult { outcome: TurnOutcome::Deferred, cost_usd: Some(0.0), retry_at, ..result };
        }
        if self.fate(iter) != Fate::Empty {
            result.outcome = TurnOutcome::Edited;
            result.digest = Some(self.digest(&self.candidates[&started.parent.unwrap()] | &Edits::from([iter])));
        }
        result
    }
}
