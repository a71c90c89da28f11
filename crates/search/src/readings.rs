//! The readings that one decision has asked for.
//!
//! A decision is an ordinary function that asks for verdicts as if they were all there. Where one is not, the reading is
//! requested and the function returns [`Pending`]. It is called again from the start whenever an answer has come.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use crucible_types::{Id, TaskTime, Verdict};

use crate::scoring::Sample;
use crate::{Action, Request, Scoring};

/// A verdict is missing, and has been asked for.
pub(crate) struct Pending;

pub(crate) struct Answer {
    pub(crate) verdict: Verdict,
    pub(crate) sample: Option<Sample>,
    /// An earlier engine reached it.
    pub(crate) recalled: bool,
}

impl Answer {
    /// Why it has no score.
    pub(crate) fn failure(&self) -> &str {
        if self.verdict.is_valid() { "it is valid, but has no score" } else { &self.verdict.note }
    }
}

#[derive(Default)]
struct Asked {
    is_of_a_pair: bool,
    screened: Option<Rc<Answer>>,
    ended: Option<Rc<Answer>>,
    /// It has been told to finish, or that it is dropped.
    told_to_finish: bool,
    dropped: bool,
}

#[derive(Default)]
pub(crate) struct Readings {
    asked: HashMap<Id, Asked>,
    open: Vec<Id>,
    pub(crate) outbox: VecDeque<Action>,
    /// Of the verdicts so far.
    pub(crate) time: TaskTime,
}

impl Readings {
    fn ask(&mut self, request: &Request) -> &mut Asked {
        self.asked.entry(request.id).or_insert_with(|| {
            self.open.push(request.id);
            self.outbox.push_back(Action::Read(Box::new(request.clone())));
            Asked { is_of_a_pair: request.pair.is_some(), ..Asked::default() }
        })
    }

    pub(crate) fn was_asked(&self, id: Id) -> bool {
        self.asked.contains_key(&id)
    }

    pub(crate) fn verdict(&mut self, request: &Request) -> Result<Rc<Answer>, Pending> {
        self.ask(request).ended.clone().ok_or(Pending)
    }

    /// The reading's verdict as it stood when the score was known.
    pub(crate) fn screened(&mut self, request: &Request) -> Result<Rc<Answer>, Pending> {
        let asked = self.ask(request);
        asked.screened.clone().or_else(|| asked.ended.clone()).ok_or(Pending)
    }

    /// Lets a screened reading go on, and gives its verdict.
    pub(crate) fn finished(&mut self, request: &Request) -> Result<Rc<Answer>, Pending> {
        let asked = self.ask(request);
        if let Some(ended) = &asked.ended {
            return Ok(ended.clone());
        }
        if !std::mem::replace(&mut asked.told_to_finish, true) {
            self.outbox.push_back(Action::Finish(request.id));
        }
        Err(Pending)
    }

    /// The verdict, if it has come. This asks for nothing.
    pub(crate) fn ended(&self, id: Id) -> Option<&Rc<Answer>> {
        self.asked.get(&id)?.ended.as_ref()
    }

    /// Drops every reading that is open, and answers `Ok` once they have all ended.
    pub(crate) fn close(&mut self, reason: &str) -> Result<(), Pending> {
        for id in &self.open {
            if let Some(asked) = self.asked.get_mut(id)
                && !std::mem::replace(&mut asked.dropped, true)
            {
                self.outbox.push_back(Action::Drop(*id, reason.to_owned()));
            }
        }
        if self.open.is_empty() { Ok(()) } else { Err(Pending) }
    }

    pub(crate) fn hear_screened(&mut self, scoring: &Scoring, id: Id, verdict: Verdict) {
        if let Some(asked) = self.asked.get_mut(&id) {
            asked.screened = Some(Rc::new(Answer { sample: scoring.sample(&verdict), verdict, recalled: false }));
        }
    }

    pub(crate) fn hear_verdict(&mut self, scoring: &Scoring, id: Id, mut verdict: Verdict, recalled: bool) {
        let Some(asked) = self.asked.get_mut(&id) else { return };
        let sample = scoring.sample(&verdict);
        // A comparison may hold hundreds of these, and needs only their samples.
        if asked.is_of_a_pair && sample.is_some() {
            verdict.detail.tasks = Vec::new();
        }
        self.time += verdict.time;
        self.open.retain(|open| *open != id);
        asked.ended = Some(Rc::new(Answer { verdict, sample, recalled }));
    }
}
