//! One task in one reading: what is known of it, and what that comes to.

use crucible_types::Id;

use crate::grade::unusable_base;
use crate::recall::{Reuse, differ, is_flaky, recall};
use crate::threshold::{Finding, weigh, without_threshold};
use crate::{Grade, Known, Observation, Pair, Plan, Record, Scope, Side};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    /// Waiting, ready or running; or holding an answer until its dependencies have passed.
    Open,
    /// Its side of a threshold needs more pairs. Meanwhile its dependents may run.
    Unclear,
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

/// How the last attempt on the candidate ended, if it measured nothing.
pub(crate) enum Unmeasured {
    Transport(Id, String),
    Cancelled(Id, f64),
}

pub(crate) struct Task {
    index: usize,
    pub(crate) state: State,
    pub(crate) known: Known,
    /// How many of its dependencies have yet to pass.
    pub(crate) unmet: usize,
    /// Attempts in this reading, on the candidate and on the base.
    pub(crate) attempts: [u32; 2],
    /// How many of the latest attempts ended in transport.
    pub(crate) transports: u32,
    pub(crate) unmeasured: Option<Unmeasured>,
    base: Option<Observation>,
    pub(crate) answer: Option<(Record, Grade)>,
    /// Why the base is of no use.
    pub(crate) no_base: Option<String>,
    /// The run that its threshold needs next.
    pub(crate) next_pair: Option<(Pair, Side)>,
}

impl Task {
    pub(crate) fn new(plan: &Plan, index: usize, known: Known) -> Self {
        Self {
            index,
            state: if plan.lacks[index].is_some() { State::Unrunnable } else { State::Open },
            known,
            unmet: plan.graph.tasks[index].depends_on.len(),
            attempts: [0; 2],
            transports: 0,
            unmeasured: None,
            base: None,
            answer: None,
            no_base: None,
            next_pair: None,
        }
    }

    pub(crate) fn is_unsettled(&self) -> bool {
        matches!(self.state, State::Open | State::Unclear)
    }

    /// Whether it is declared exact, and has just been seen to vary.
    pub(crate) fn newly_varies(&self, plan: &Plan) -> bool {
        let is_trusted = plan.graph.tasks[self.index].exact && !self.known.varies;
        is_trusted && (differ(&self.known.records) || differ(&self.known.base))
    }

    /// Whether a `grade_cmd` could make a score of its `$OUT`.
    pub(crate) fn has_numbers(&self) -> bool {
        self.known.records.iter().any(|record| record.seen.numbers.is_some())
    }

    pub(crate) fn is_noisy(&self, plan: &Plan) -> bool {
        !plan.graph.tasks[self.index].exact || self.known.varies || self.newly_varies(plan)
    }

    /// Whether pairs decide its threshold.
    fn weighs_threshold(&self, plan: &Plan) -> bool {
        let has_one = without_threshold(&plan.graph.tasks[self.index].grading).is_some();
        has_one && !self.known.own_base && self.is_noisy(plan)
    }

    /// Where its next attempt runs.
    pub(crate) fn side(&self, plan: &Plan) -> Side {
        let is_graded_against_base = plan.graph.tasks[self.index].grading.baseline.is_some() && !self.known.own_base;
        match self.next_pair {
            Some((_, side)) => side,
            None if is_graded_against_base && self.base.is_none() => Side::Base,
            None => Side::Candidate,
        }
    }

    /// Looks for its answer among its records. `is_wanted` says whether the scope would run it.
    pub(crate) fn recall(&mut self, plan: &Plan, scope: &Scope, is_wanted: bool) {
        let (reuse, base_reuse) = match scope {
            Scope::Missing | Scope::Candidate { .. } => (Reuse::All, Reuse::All),
            Scope::Fresh => (Reuse::Nothing, Reuse::Nothing),
            Scope::NotPassed | Scope::BaseValues => (Reuse::Passes, Reuse::Passes),
            Scope::Only(tasks) if tasks.contains(&self.index) => (Reuse::Nothing, Reuse::Passes),
            Scope::Rerun(_) if is_wanted => (Reuse::Nothing, Reuse::Passes),
            Scope::Only(_) | Scope::Rerun(_) => (Reuse::All, Reuse::All),
        };
        if !self.recall_base(plan, scope, base_reuse) {
            return;
        }
        // Pairs follow one record, and a later rerun must not set them aside. Nor may one failed rerun stand for a task
        // that a comparison does not repeat.
        let skips_sound_reruns = self.weighs_threshold(plan) && !matches!(scope, Scope::Rerun(_));
        let has_passed = |record: &Record| self.find(plan, scope, record).has_passed();
        let skips_failures =
            matches!(scope, Scope::Rerun(_)) && !is_wanted && self.known.records.iter().any(has_passed);
        let counts = |record: &&Record| match (skips_sound_reruns, skips_failures) {
            (true, _) => !(record.rerun && record.passed_then) || record.this_reading,
            (_, true) => has_passed(record),
            _ => true,
        };
        let Some(record) = recall(self.known.records.iter().filter(counts), reuse, has_passed).cloned() else { return };
        self.next_pair = None;
        match self.find(plan, scope, &record) {
            Finding::Graded(grade) => {
                if self.known.own_base && record.seen.flaw.is_none() && *scope != Scope::BaseValues {
                    self.no_base = unusable_base(&record.seen, &plan.graph.tasks[self.index].grading);
                }
                self.answer = Some((record, grade));
            }
            Finding::Unclear(grade, pair, side) => {
                self.next_pair = Some((pair, side));
                self.answer = Some((record, grade));
            }
            Finding::NoBase(reason) => self.no_base = Some(reason),
        }
    }

    /// Answers whether the task can be graded. Any usable run of the base will do, so that one hiccup spoils nothing.
    fn recall_base(&mut self, plan: &Plan, scope: &Scope, reuse: Reuse) -> bool {
        let grading = &plan.graph.tasks[self.index].grading;
        if let Scope::Rerun(rerun) = scope
            && let Some(&Some(value)) = rerun.bases.get(self.index)
        {
            self.base = Some(Observation { metric: Some(value), ..Observation::default() });
            return true;
        }
        if grading.baseline.is_none() || self.known.own_base {
            return true;
        }
        let is_usable = |record: &Record| unusable_base(&record.seen, grading).is_none();
        let usable = self.known.base.iter().filter(|record| is_usable(record));
        let record = recall(usable, reuse, is_usable).or_else(|| recall(self.known.base.iter(), reuse, is_usable));
        self.base = record.map(|record| record.seen.clone());
        self.no_base = self.base.as_ref().and_then(|base| unusable_base(base, grading));
        self.base.is_some() && self.no_base.is_none()
    }

    pub(crate) fn find(&self, plan: &Plan, scope: &Scope, record: &Record) -> Finding {
        let grading = &plan.graph.tasks[self.index].grading;
        let base = self.base.as_ref().unwrap_or(&record.seen);
        match scope {
            Scope::BaseValues => Finding::Graded(Grade::of_base(&record.seen, grading)),
            // The candidate's first reading decides such a threshold.
            Scope::Rerun(_) => {
                let lenient = without_threshold(grading);
                Finding::Graded(Grade::of(&record.seen, lenient.as_ref().unwrap_or(grading), Some(base)))
            }
            _ if self.weighs_threshold(plan) => weigh(record, base, &self.known, grading, plan.capacity.confirm_runs),
            _ => Finding::Graded(Grade::of(&record.seen, grading, Some(base))),
        }
    }

    /// Runs that fall on both sides of a threshold which pairs decide are noise, and no flakiness.
    pub(crate) fn is_flaky(&self, plan: &Plan) -> bool {
        let grading = &plan.graph.tasks[self.index].grading;
        let lenient = if self.weighs_threshold(plan) { without_threshold(grading) } else { None };
        is_flaky(&self.known.records, lenient.as_ref().unwrap_or(grading), self.base.as_ref())
    }
}
