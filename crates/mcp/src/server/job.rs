//! One build or task at a broker, and the view that callers have of it.

use std::sync::Arc;
use std::time::Instant;

use crucible_broker::{Call, Fault};
use crucible_pool::Demand;
use crucible_types::{Digest, Id, Stop, excerpt};
use tokio::sync::watch;

use super::memo::Key;
use crate::wire::{LiveJob, Outcome};

pub(super) struct Order {
    pub(super) work: Work,
    /// `None` for work that takes nothing from other jobs, and so never waits.
    pub(super) demand: Option<Demand>,
    pub(super) traceparent: Option<String>,
}

pub(super) enum Work {
    Build(Id, Digest),
    Task(Call, Key),
}

#[derive(Clone)]
pub(super) enum State {
    /// With the reason why it is not running yet, if it is not.
    Live(Option<String>),
    Over(Arc<Outcome>),
}

/// A view of one job. Dropping it does nothing to the job.
pub(super) struct Ticket {
    pub(super) id: Id,
    pub(super) state: watch::Receiver<State>,
    /// The job had ended before the ticket was asked for.
    pub(super) cached: bool,
}

pub(super) struct Job {
    pub(super) order: Order,
    pub(super) stop: Stop,
    state: watch::Sender<State>,
    taken: Instant,
}

impl Job {
    pub(super) fn new(order: Order) -> Self {
        Self { order, stop: Stop::default(), state: watch::Sender::new(State::Live(None)), taken: Instant::now() }
    }

    pub(super) fn end(&self, outcome: Arc<Outcome>) {
        self.state.send_replace(State::Over(outcome));
    }

    pub(super) fn summary(&self) -> LiveJob {
        let (digest, names) = self.order.work.subject();
        let (task, job) = names.map(|(task, job)| (excerpt(task, 1024), job.to_owned())).unzip();
        let (waiting, age_secs) = (self.state.borrow().waiting(), self.taken.elapsed().as_secs_f64());
        LiveJob { id: self.id(), digest, task, job, waiting, age_secs }
    }

    pub(super) fn id(&self) -> Id {
        self.order.work.id()
    }

    pub(super) fn ticket(&self) -> Ticket {
        Ticket { id: self.id(), state: self.state.subscribe(), cached: false }
    }

    pub(super) fn tell(&self, reason: Option<String>) {
        self.state.send_if_modified(|state| match state {
            State::Live(known) if *known != reason => {
                *known = reason;
                true
            }
            _ => false,
        });
    }
}

impl Work {
    pub(super) fn id(&self) -> Id {
        match self {
            Self::Build(id, _) => *id,
            Self::Task(call, _) => call.id,
        }
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        match self {
            Self::Build(_, digest) => (*digest, None),
            Self::Task(call, _) => subject_of(call),
        }
    }
}

/// A digest, and for a task its name and its template's.
pub(super) type Subject<'a> = (Digest, Option<(&'a str, &'a str)>);

pub(super) fn subject_of(call: &Call) -> Subject<'_> {
    (call.digest, Some((&call.task, &call.job)))
}

impl State {
    pub(super) fn waiting(&self) -> Option<String> {
        match self {
            Self::Live(reason) => reason.clone(),
            Self::Over(_) => None,
        }
    }

    pub(super) fn outcome(&self) -> Option<Arc<Outcome>> {
        match self {
            Self::Live(_) => None,
            Self::Over(outcome) => Some(outcome.clone()),
        }
    }
}

impl Ticket {
    pub(super) fn over(id: Id, outcome: Arc<Outcome>) -> Self {
        Self { id, state: watch::channel(State::Over(outcome)).1, cached: true }
    }

    /// Whether its id is spent: the job ended without a measurement, and must not run again.
    pub(super) fn is_final(&self) -> bool {
        matches!(self.state.borrow().outcome().as_deref(), Some(Err(Fault::Transport(_) | Fault::Cancelled)))
    }
}
