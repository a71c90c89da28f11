//! What the log already knows about a reading's tasks.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use crucible_broker::{Keys, Substrate};
use crucible_manifest::{Baseline, Graph};
use crucible_record::{Event, Key, Log, Purpose, TaskResult, is_alive};
use crucible_search::Request;
use crucible_trees::Store;
use crucible_types::{Digest, Id, Measurement, Out, Status, Verdict};
use crucible_walk::{Known, Pair, PairRun, Past, Plan, Record, Scope, Side};

use crate::{Error, Session};

/// Of a task's records, only the newest are read: this many, or as many as hold this much `$OUT`.
const RECORDS: usize = 64;
const RECORD_BYTES: usize = 8 << 20;

/// What a task's events are filed under.
#[derive(Clone, Copy)]
pub(super) struct TaskKeys {
    pub(super) own: Keys,
    /// Its identity without its case.
    pub(super) of_declaration: Id,
    /// What it sees of the candidate. Its results are filed under this.
    pub(super) of_candidate: Digest,
    /// What it sees of the base, if it is graded against one and that differs.
    pub(super) of_base: Option<Digest>,
    /// It sees the same of the candidate that this one is held against.
    tied: bool,
    /// Set if it has such a base, and a threshold that pairs may have to settle.
    pub(super) couple: Option<Id>,
}

impl TaskKeys {
    pub(super) fn part(&self, side: Side) -> Digest {
        match (side, self.of_base) {
            (Side::Base, Some(base)) => base,
            _ => self.of_candidate,
        }
    }
}

pub(super) fn keys(
    store: &Store,
    plan: &Plan,
    substrate: &Substrate,
    env: Option<Digest>,
    request: &Request,
) -> Result<Vec<TaskKeys>, Error> {
    let (mut of_job, mut parts, mut all) = (HashMap::new(), HashMap::new(), Vec::with_capacity(plan.jobs.len()));
    for (task, job) in plan.graph.tasks.iter().zip(&plan.jobs) {
        let mut part = |digest: Digest| match (task.inputs.as_deref(), job.reference.as_deref()) {
            (None, None) => Ok(digest),
            (inputs, reference) => match parts.entry((digest, inputs, reference)) {
                Entry::Occupied(known) => Ok(*known.get()),
                Entry::Vacant(place) => store.narrow(digest, inputs, reference).map(|part| *place.insert(part)),
            },
        };
        let of_candidate = part(request.digest)?;
        let base = request.base.filter(|_| task.grading.baseline.is_some());
        let of_base = base.map(&mut part).transpose()?.filter(|&base| base != of_candidate);
        let shared = *of_job.entry(&task.job).or_insert_with(|| Keys::of_job(job, substrate, env));
        let own = shared.for_task(task.bare_name(), task.case.as_deref());
        let of_declaration = if task.case.is_some() { shared.for_task(task.bare_name(), None) } else { own };
        let is_relative = matches!(task.grading.baseline, Some(Baseline::Delta | Baseline::Ratio));
        let paired_base = of_base.filter(|_| is_relative && task.grading.threshold.is_some());
        all.push(TaskKeys {
            own,
            of_declaration: of_declaration.identity,
            of_candidate,
            of_base,
            tied: request.rival.map(part).transpose()? == Some(of_candidate),
            couple: paired_base.map(|base| Id::derived(&(of_candidate, base, own.identity))),
        });
    }
    Ok(all)
}

/// A job that may still be running, with the limits that it was started under.
#[derive(Clone, Copy)]
pub(super) struct InFlight {
    pub(super) id: Id,
    pub(super) limits: Id,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) known: Vec<Known>,
    pub(super) in_flight: HashMap<(usize, Side), InFlight>,
    pub(super) image: Option<String>,
    /// The attempts that ran on another digest, with that digest.
    pub(super) elsewhere: HashMap<Id, Digest>,
}

/// One task's events on one digest.
#[derive(Default)]
struct Attempts {
    records: Vec<Record>,
    in_flight: Option<InFlight>,
    image: Option<String>,
    elsewhere: Vec<(Id, Digest)>,
}

struct Lookup<'a> {
    log: &'a Log,
    plan: &'a Plan<'a>,
    request: &'a Request,
    /// The readings in flight, if jobs outlive an engine.
    open: Option<&'a [Id]>,
    /// The reading was begun before, so it may have records however old.
    is_resumed: bool,
}

/// `open` are the readings in flight. Give them only if jobs outlive an engine, and so can be attached to.
pub(super) fn gather(
    log: &Log,
    plan: &Plan,
    keys: &[TaskKeys],
    request: &Request,
    open: Option<&[Id]>,
) -> Result<Found, Error> {
    let lookup = Lookup { log, plan, request, open, is_resumed: log.find(Key::Reading(request.id)).nth(1).is_some() };
    let mut found = Found::default();
    for (index, (task, keys)) in plan.graph.tasks.iter().zip(keys).enumerate() {
        let own = lookup.attempts(index, keys, keys.of_candidate)?;
        let of_base = keys.of_base.map(|base| lookup.attempts(index, keys, base)).transpose()?.unwrap_or_default();
        let in_flight = [(Side::Candidate, own.in_flight), (Side::Base, of_base.in_flight)];
        found.in_flight.extend(in_flight.iter().filter_map(|&(side, job)| Some(((index, side), job?))));
        found.image = found.image.or(own.image);
        found.elsewhere.extend(own.elsewhere);
        found.known.push(Known {
            records: own.records,
            base: of_base.records,
            pairs: lookup.pairs(index, keys)?,
            own_base: keys.of_base.is_none(),
            tied: keys.tied,
            varies: task.exact && log.find(Key::Varied(keys.of_declaration)).next().is_some(),
            in_flight: in_flight.iter().any(|(_, job)| job.is_some()),
        });
    }
    Ok(found)
}

impl Lookup<'_> {
    fn attempts(&self, index: usize, keys: &TaskKeys, digest: Digest) -> Result<Attempts, Error> {
        let is_rerun = matches!(self.request.scope, Scope::Rerun(_));
        // Pairs follow a record that is no rerun, however many reruns have come since.
        let mut seeks_first = keys.couple.is_some() && digest == keys.of_candidate && !is_rerun;
        let mut seeks_own = self.is_resumed;
        let (mut found, mut seen, mut bytes) = (Attempts::default(), HashSet::new(), 0);
        for entry in self.log.find(Key::Attempts(digest, keys.own.identity)) {
            let (id, reading, limits, result) = match entry?.event {
                Event::TaskStarted(start) | Event::CommandStarted(start) => {
                    (start.id, start.reading, start.limits, None)
                }
                Event::TaskResult(end) | Event::CommandResult(end) => (end.id, end.reading, end.limits, Some(end)),
                _ => continue,
            };
            let is_own = reading == Some(self.request.id);
            if let (Some(open), Some(id), Some(limits)) = (self.open, id, limits) {
                let is_orphan = seen.is_empty() && !is_rerun && reading.is_none_or(|it| !open.contains(&it));
                let may_be_running = seen.insert(id) && result.as_ref().is_none_or(|end| end.lost);
                if may_be_running && (is_own || is_orphan) && found.in_flight.is_none() {
                    found.in_flight = Some(InFlight { id, limits });
                }
            }
            let Some(result) = result.filter(|result| result.measured.is_some()) else { continue };
            // A timing that was taken beside other jobs is not the one that an exclusive task asks for.
            if self.plan.is_exclusive(index) && !result.exclusive {
                continue;
            }
            let is_of_this_couple = keys.couple.is_some() && result.pair.map(|pair| pair.couple) == keys.couple;
            let has_room = found.records.len() < RECORDS && bytes < RECORD_BYTES;
            if !is_of_this_couple && (has_room || is_own || (seeks_first && !result.rerun)) {
                // An older record must not stand in for one whose `$OUT` is gone.
                let Some((record, size)) = self.record(index, keys, &result) else { break };
                found.records.push(record);
                if result.digest == self.request.digest {
                    found.image = found.image.or(result.image);
                } else {
                    found.elsewhere.extend(result.id.map(|id| (id, result.digest)));
                }
                bytes += size;
                seeks_own &= !is_own;
                seeks_first &= result.rerun;
            }
            if !has_room && !seeks_own && !seeks_first {
                break;
            }
        }
        Ok(found)
    }

    fn pairs(&self, index: usize, keys: &TaskKeys) -> Result<Vec<PairRun>, Error> {
        let Some(couple) = keys.couple.filter(|_| !matches!(self.request.scope, Scope::Rerun(_))) else {
            return Ok(Vec::new());
        };
        let mut runs = Vec::new();
        for entry in self.log.find(Key::Pairs(couple)) {
            if let Event::TaskResult(result) = entry?.event
                && let (Some(mark), Some((record, _))) = (result.pair, self.record(index, keys, &result))
            {
                let side = if result.part.unwrap_or(result.digest) == keys.of_candidate {
                    Side::Candidate
                } else {
                    Side::Base
                };
                runs.push(PairRun {
                    pair: Pair { after: mark.after, number: mark.number },
                    side,
                    record,
                    settled: mark.settled,
                });
            }
        }
        runs.reverse();
        Ok(runs)
    }

    /// With the size of its `$OUT`.
    fn record(&self, index: usize, keys: &TaskKeys, result: &TaskResult) -> Option<(Record, usize)> {
        let measurement = self.log.measurement(result)?;
        let record = Record {
            id: result.id?,
            attempt: result.attempt,
            seen: self.plan.observe(index, &measurement),
            same_limits: result.limits == Some(keys.own.limits),
            passed_then: result.status == Status::Pass,
            this_reading: result.reading == Some(self.request.id),
            rerun: result.rerun,
        };
        Some((record, if let Out::Text(text) = &measurement.out { text.len() } else { 0 }))
    }
}

/// What the attempt behind each task's status measured.
pub(super) fn outputs(log: &Log, keys: &[TaskKeys], verdict: &Verdict) -> Result<Vec<Option<Measurement>>, Error> {
    let output = |keys: &TaskKeys, id: Id| {
        for entry in log.find(Key::Attempts(keys.of_candidate, keys.own.identity)) {
            if let Event::TaskResult(result) | Event::CommandResult(result) = entry?.event
                && result.id == Some(id)
            {
                return Ok(log.measurement(&result));
            }
        }
        Ok(None)
    };
    verdict.detail.tasks.iter().zip(keys).map(|(task, keys)| task.id.map_or(Ok(None), |id| output(keys, id))).collect()
}

/// What a run's reading with this id found, unless it is worth taking again.
pub(super) fn verdict(log: &Log, reading: Id) -> Result<Option<Verdict>, Error> {
    Ok(match log.find(Key::Reading(reading)).next().transpose()?.map(|entry| entry.event) {
        Some(Event::Verdict(reached)) if !reached.interrupted && !reached.verdict.is_inconclusive() => {
            Some(reached.verdict)
        }
        _ => None,
    })
}

/// The same command's last reading, if it was interrupted or its engine died. A reading that goes on under that id does
/// not pay again for the tasks that it had forced to run.
pub(crate) fn unfinished_reading(session: &Session, digest: Digest, purpose: &Purpose) -> Result<Option<Id>, Error> {
    if *purpose == Purpose::Measure {
        return Ok(None);
    }
    for entry in session.log.find(Key::Readings(digest)) {
        match entry?.event {
            Event::ReadingStarted(start) => {
                return Ok(
                    (start.purpose == *purpose && !is_alive(&session.state, start.engine)).then_some(start.reading)
                );
            }
            Event::Verdict(reached) if !reached.interrupted => break,
            _ => {}
        }
    }
    Ok(None)
}

/// The base that the digest was last graded against. Having served as its own base since then changes nothing.
pub fn base_of(log: &Log, digest: Digest) -> Result<Option<Digest>, Error> {
    let mut own = None;
    for entry in log.find(Key::Readings(digest)) {
        match entry?.event {
            Event::ReadingStarted(start) if start.base == Some(digest) => own = start.base,
            Event::ReadingStarted(start) => return Ok(start.base.or(own)),
            _ => {}
        }
    }
    Ok(own)
}

/// How each task has fared lately.
pub fn past(log: &Log, graph: &Graph) -> Vec<Option<Past>> {
    let tallies = graph.tasks.iter().map(|task| log.tally(&task.name));
    tallies
        .map(|tally| tally.map(|it| Past { runs: it.runs, failures: it.failures, mean_secs: it.secs / it.runs }))
        .collect()
}
