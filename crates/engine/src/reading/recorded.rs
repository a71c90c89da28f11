//! What the log already knows about a reading's tasks.

use std::collections::HashMap;

use crucible_broker::Substrate;
use crucible_manifest::Graph;
use crucible_record::{Event, Key, Log, Purpose};
use crucible_types::{Digest, Id, Measurement, Out, Status};
use crucible_walk::{Known, Observation, Past, Plan, Record, Side};

use super::request::Request;
use crate::Error;

/// Of a task's records, only the newest are read: this many, or as many as hold this much `$OUT`.
const RECORDS: usize = 64;
const RECORD_BYTES: usize = 8 << 20;

/// What a task's records are filed under, beside the digest.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub(super) identity: Id,
    pub(super) limits: Id,
}

impl Keys {
    /// Changing what is hashed here makes every user pay for every task again.
    pub(super) fn of_tasks(plan: &Plan, substrate: &Substrate, command: Option<Digest>) -> Vec<Self> {
        let mut of_job = HashMap::new();
        let tasks = plan.graph.tasks.iter().zip(&plan.jobs);
        tasks
            .map(|(task, job)| {
                let (content, limits) = *of_job.entry(&task.job).or_insert_with(|| {
                    let env = command.unwrap_or_else(|| Digest::of_json(&job.env));
                    let content = Id::derived(&(&job.command, &job.kind, job.gpus, env, substrate.identity));
                    (content, Id::derived(&(substrate.limit(job), &job.transport_exit_codes, substrate.limits)))
                });
                Self { identity: Id::derived(&(content, &task.name)), limits }
            })
            .collect()
    }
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
}

pub(super) fn gather(
    log: &Log,
    plan: &Plan,
    keys: &[Keys],
    request: &Request,
    reading: Id,
    detached: bool,
) -> Result<Found, Error> {
    let mut found = Found::default();
    for (index, (task, keys)) in plan.graph.tasks.iter().zip(keys).enumerate() {
        let base = request.base.filter(|&base| task.grading.baseline.is_some() && base != request.digest);
        let mut known = Known::default();
        for (side, digest) in [(Side::Candidate, Some(request.digest)), (Side::Base, base)] {
            let Some(digest) = digest else { continue };
            let (mut records, mut bytes) = (Vec::new(), 0);
            for (age, entry) in log.find(Key::Attempts(digest, keys.identity)).enumerate() {
                let (open, result) = match entry?.event {
                    Event::TaskStarted(start) | Event::CommandStarted(start) => (start.id.zip(start.limits), None),
                    Event::TaskResult(end) | Event::CommandResult(end) => {
                        (end.id.zip(end.limits).filter(|_| end.lost), Some(end))
                    }
                    _ => continue,
                };
                if let (Some((id, limits)), 0, true) = (open, age, detached) {
                    found.in_flight.insert((index, side), InFlight { id, limits });
                    known.in_flight = true;
                }
                let Some(result) = result.filter(|result| result.measured.is_some()) else { continue };
                // An older record must not stand in for one whose `$OUT` is gone.
                let Some((measurement, id)) = log.measurement(&result).zip(result.id) else { break };
                records.push(Record {
                    id,
                    attempt: result.attempt,
                    seen: Observation::of(&measurement, &plan.jobs[index].kind, &task.grading),
                    same_limits: result.limits == Some(keys.limits),
                    passed_then: result.status == Status::Pass,
                    this_reading: result.reading == Some(reading),
                });
                if side == Side::Candidate && found.image.is_none() {
                    found.image = result.image;
                }
                bytes += if let Out::Text(text) = &measurement.out { text.len() } else { 0 };
                if records.len() == RECORDS || bytes >= RECORD_BYTES {
                    break;
                }
            }
            *(if side == Side::Base { &mut known.base } else { &mut known.records }) = records;
        }
        found.known.push(known);
    }
    Ok(found)
}

pub(super) fn measurement(log: &Log, digest: Digest, identity: Id, id: Id) -> Result<Option<Measurement>, Error> {
    for entry in log.find(Key::Attempts(digest, identity)) {
        if let Event::TaskResult(result) | Event::CommandResult(result) = entry?.event
            && result.id == Some(id)
        {
            return Ok(log.measurement(&result));
        }
    }
    Ok(None)
}

/// The same request's reading, if it was interrupted or its engine died. Going on with it repays no forced rerun.
pub(super) fn unfinished_reading(log: &Log, request: &Request) -> Result<Option<Id>, Error> {
    if matches!(request.purpose, Purpose::Measure | Purpose::Rerun) {
        return Ok(None);
    }
    for entry in log.find(Key::Readings(request.digest)) {
        match entry?.event {
            Event::ReadingStarted(start) => return Ok((start.purpose == request.purpose).then_some(start.reading)),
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crucible_manifest::{Manifest, Oracles};

    use super::*;
    use crate::Settings;

    #[test]
    fn stored_results_stay_under_the_same_keys() {
        let text = "[measure.job.j]\ncommand = 'run'\nenv = { N = '1' }\n[[measure.task]]\nname = 't'\njob = 'j'";
        let folder = tempfile::tempdir().unwrap();
        let manifest = Manifest::parse(text, &folder.path().join("crucible.toml")).unwrap();
        let Oracles::Graph(graph) = &manifest.oracles else { panic!("no graph") };
        let substrate = Substrate {
            identity: Digest::of("machine"),
            limits: Digest::of("limits"),
            toolchain: Default::default(),
            deadline: Duration::from_secs(60),
            isolation: String::new(),
            unguarded: Vec::new(),
            max_inflight: 1,
            max_gpus: 0,
            one_machine: true,
            detached: false,
        };
        let capacity = Settings { caps: Vec::new(), max_inflight: None, transport_retries: 0 }.capacity(&substrate);
        let keys = Keys::of_tasks(&Plan::new(graph, &manifest.templates, capacity), &substrate, None)[0];
        assert_eq!(format!("{} {}", keys.identity, keys.limits), "8dec42cf34198867 b507f333d8ac0419");
    }
}
