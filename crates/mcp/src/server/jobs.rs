//! The jobs that a broker has taken on. They belong to no request: a caller only ever holds a [`Ticket`].

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use crucible_broker::{Broker, Fault, InProcess, Substrate, Watch};
use crucible_pool::{Limits, Pool, Wait};
use crucible_types::{Id, Out, StateDir, guard};

use super::job::{Job, Order, Ticket, Work, subject_of};
use super::memo::{Key, Memo};
use crate::wire::{Done, LiveJob, Outcome};

/// The most jobs that may be running or waiting.
pub(super) const MAX_LIVE: usize = 4096;
/// How many faults and builds are kept for callers that come back. Measurements are on disk instead.
const REMEMBERED: usize = 4096;

pub(super) struct Jobs {
    broker: Arc<InProcess>,
    state: StateDir,
    limits: Limits,
    /// Jobs run elsewhere, and outlive this process.
    detached: bool,
    runtime: tokio::runtime::Handle,
    table: Mutex<Table>,
    emptied: Condvar,
}

#[derive(Default)]
struct Table {
    pool: Pool,
    running: Vec<Arc<Job>>,
    queued: Vec<Arc<Job>>,
    remembered: VecDeque<(Id, Arc<Outcome>)>,
    memo: Memo,
    closed: bool,
}

impl Jobs {
    pub(super) fn new(
        broker: Arc<InProcess>,
        state: StateDir,
        substrate: &Substrate,
        runtime: tokio::runtime::Handle,
    ) -> Arc<Self> {
        let (limits, detached) = (substrate.pool_limits(), !substrate.one_machine);
        let (table, emptied) = Default::default();
        Arc::new(Self { broker, state, limits, detached, runtime, table, emptied })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        guard(&self.table)
    }

    /// Attaches to the job with this order's id, or starts it. With `memoized`, any job that measures the same will do.
    ///
    /// A job's receipt is written before it leaves the table, so under the lock it is always found.
    pub(super) fn submit(self: &Arc<Self>, order: Order, memoized: bool) -> Result<Ticket, Fault> {
        let id = order.work.id();
        let mut table = self.table();
        let earlier = match &order.work {
            Work::Task(_, key) if memoized => self.equivalent(&table, *key),
            work => self.same(&table, work)?,
        };
        if let Some(ticket) = earlier {
            return Ok(ticket);
        }
        if table.closed {
            return Err(Fault::Lost("the broker is stopping".into()));
        }
        if table.running.len() + table.queued.len() >= MAX_LIVE {
            return Err(Fault::Transport(format!("the broker already holds its limit of {MAX_LIVE} jobs")));
        }
        // What an interrupted job or an earlier build left under this id is not this one's log.
        let _ = std::fs::remove_file(self.state.job_log(id));
        let job = Arc::new(Job::new(order));
        let ticket = job.ticket();
        match job.order.demand {
            Some(_) => table.queued.push(job),
            None => self.start(&mut table, job),
        }
        self.admit(&mut table);
        Ok(ticket)
    }

    /// The job that already has this work's id, unless the work may be done again.
    fn same(&self, table: &Table, work: &Work) -> Result<Option<Ticket>, Fault> {
        let id = work.id();
        let (same_subject, ticket) = if let Some(job) = table.live().find(|job| job.id() == id) {
            (job.order.work.subject() == work.subject(), job.ticket())
        } else if let Some((call, result)) = self.broker.receipt(id) {
            (subject_of(&call) == work.subject(), Ticket::over(id, Arc::new(result.map(Done::Task))))
        } else {
            return Ok(table.remembered(id).filter(|ticket| matches!(work, Work::Task(..)) && ticket.is_final()));
        };
        same_subject.then_some(Some(ticket)).ok_or_else(|| Fault::Rejected(format!("the id {id} names another job")))
    }

    /// A job that has measured what `key` stands for, or is about to.
    fn equivalent(&self, table: &Table, key: Key) -> Option<Ticket> {
        let finished = table.memo.get(key).and_then(|id| {
            let measurement = self.broker.receipt(id)?.1.ok()?;
            let whole = !matches!(measurement.out, Out::Trace(_)) || self.state.artifact(id).exists();
            whole.then(|| Ticket::over(id, Arc::new(Ok(Done::Task(measurement)))))
        });
        let will_do =
            |job: &&Arc<Job>| matches!(job.order.work, Work::Task(_, its) if its == key && !job.stop.is_raised());
        finished.or_else(|| table.live().find(will_do).map(|job| job.ticket()))
    }

    /// The job with this id, running or over. Starts nothing.
    pub(super) fn find(&self, id: Id) -> Option<Ticket> {
        self.find_in(&self.table(), id)
    }

    fn find_in(&self, table: &Table, id: Id) -> Option<Ticket> {
        let live = table.live().find(|job| job.id() == id).map(|job| job.ticket());
        let receipt = || self.broker.receipt(id).map(|(_, result)| Ticket::over(id, Arc::new(result.map(Done::Task))));
        live.or_else(receipt).or_else(|| table.remembered(id))
    }

    /// Like [`Self::find`], but an unknown job is declared over, so that a request which is still on its way here cannot
    /// start it behind the caller's back.
    pub(super) fn attach(&self, id: Id) -> Ticket {
        let mut table = self.table();
        self.find_in(&table, id).unwrap_or_else(|| {
            let outcome = Arc::new(Err(match self.detached {
                true => Fault::Lost("the broker was restarted, and has yet to adopt the job".into()),
                false => Fault::Transport("the broker does not have the job: it was restarted, or never got it".into()),
            }));
            table.remember(id, outcome.clone());
            Ticket::over(id, outcome)
        })
    }

    pub(super) fn list(&self) -> Vec<LiveJob> {
        self.table().live().map(|job| job.summary()).collect()
    }

    /// Asks the chosen jobs to end, without waiting for them.
    pub(super) fn cancel(self: &Arc<Self>, chosen: impl Fn(Id) -> bool) {
        let mut table = self.table();
        let dequeued: Vec<_> = table.queued.extract_if(.., |job| chosen(job.id())).collect();
        for job in dequeued {
            table.settle(&job, Err(Fault::Cancelled));
        }
        self.admit(&mut table);
        let running: Vec<_> = table.running.iter().filter(|job| chosen(job.id())).cloned().collect();
        // Raising a flag runs the executor's listeners.
        drop(table);
        running.iter().for_each(|job| job.stop.raise());
    }

    /// Cancels every job, and waits at most `limit` for them to end.
    pub(super) fn cancel_all(self: &Arc<Self>, limit: Duration) {
        self.cancel(|_| true);
        drop(self.emptied.wait_timeout_while(self.table(), limit, |table| !table.running.is_empty()));
    }

    /// Takes no more jobs, and ends those that could not outlive this process.
    pub(super) fn close(self: &Arc<Self>, limit: Duration) {
        self.table().closed = true;
        if !self.detached {
            self.cancel_all(limit);
        }
    }

    fn admit(self: &Arc<Self>, table: &mut Table) {
        if table.closed {
            return;
        }
        let mut round = table.pool.round();
        let may_start = |job: &mut Arc<Job>| {
            let wait = job.order.demand.and_then(|demand| round.offer(demand, self.limits).err());
            job.tell(wait.map(explain));
            wait.is_none()
        };
        let admitted: Vec<_> = table.queued.extract_if(.., may_start).collect();
        for job in admitted {
            self.start(table, job);
        }
    }

    fn start(self: &Arc<Self>, table: &mut Table, job: Arc<Job>) {
        table.running.push(job.clone());
        let jobs = self.clone();
        self.runtime.spawn_blocking(move || {
            // A job that vanished would keep its slot, and its callers waiting, for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| jobs.perform(&job)))
                .unwrap_or_else(|_| Err(Fault::Transport("the broker's executor panicked".into())));
            let mut table = jobs.table();
            table.running.retain(|other| !Arc::ptr_eq(other, &job));
            if let Some(demand) = job.order.demand {
                table.pool.release(demand);
            }
            table.settle(&job, outcome);
            jobs.admit(&mut table);
            jobs.emptied.notify_all();
        });
    }

    fn perform(&self, job: &Job) -> Outcome {
        let waiting = |reason| job.tell(reason);
        let watch = Watch { stop: job.stop.clone(), waiting: &waiting, traceparent: job.order.traceparent.clone() };
        match &job.order.work {
            Work::Build(id, digest) => self.broker.build(*id, *digest, &watch).map(Done::Build),
            Work::Task(call, _) => self.broker.run(call, &watch).map(Done::Task),
        }
    }
}

fn explain(wait: Wait) -> String {
    match wait {
        Wait::Slot(slots) => format!("the broker is running its limit of {slots} at once"),
        Wait::Gpus => "the broker's GPUs are in use".into(),
        Wait::Quiet => "it is exclusive, and the broker has other work to finish".into(),
        Wait::Exclusive => "an exclusive job is ahead of it at the broker".into(),
    }
}

impl Table {
    fn live(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.running.iter().chain(&self.queued)
    }

    fn remembered(&self, id: Id) -> Option<Ticket> {
        let (_, outcome) = self.remembered.iter().rfind(|(other, _)| *other == id)?;
        Some(Ticket::over(id, outcome.clone()))
    }

    fn remember(&mut self, id: Id, outcome: Arc<Outcome>) {
        if self.remembered.len() == REMEMBERED {
            self.remembered.pop_front();
        }
        self.remembered.push_back((id, outcome));
    }

    fn settle(&mut self, job: &Job, outcome: Outcome) {
        let outcome = Arc::new(outcome);
        match (&job.order.work, &*outcome) {
            // Its receipt answers this id. Another call must run again, since the cause may have passed.
            (_, Ok(Done::Task(measurement))) if measurement.end.is_fleeting() => {}
            (Work::Task(call, key), Ok(_)) => self.memo.put(*key, call.id),
            _ => self.remember(job.id(), outcome.clone()),
        }
        job.end(outcome);
    }
}
