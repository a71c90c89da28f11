//! A job's end, told to a script or an agent.

use std::io::{self, Write};

use crucible_broker::{Build, Fault, Origin};
use crucible_manifest::{Grading, JobKind};
use crucible_types::{Digest, End, Id, Measurement, Out, StateDir, log_tail};
use crucible_walk::{Observation, strict_json};
use serde_json::Value;

use super::job::Ticket;
use crate::wire::{Done, Outcome, Reply, Report};

/// The official Python client refuses an event over 1 MiB, and a reply holds its content twice, once escaped.
const MAX_INLINE_BYTES: usize = 256 << 10;
const TAIL_LINES: usize = 40;

pub(super) fn reply(state: &StateDir, digest: Digest, ticket: &Ticket, outcome: &Outcome) -> Result<Reply, Fault> {
    let Ticket { id, cached, .. } = *ticket;
    let (note, exit_code, secs, output, artifact_bytes) = Default::default();
    let log_tail = log_tail(&state.job_log(id), TAIL_LINES);
    let report = Report { id, digest, cached, note, exit_code, secs, output, artifact_bytes, log_tail };
    Ok(match outcome.as_ref().map_err(Fault::clone)? {
        Done::Build(Build::Ready { image, origin, .. }) => {
            Reply::Built { id, digest, image: image.clone(), cached: *origin == Origin::Reused }
        }
        Done::Build(Build::Failed { message }) => Reply::JobFailed(Report { note: Some(message.clone()), ..report }),
        Done::Task(measurement) => measured(state, measurement, report)?,
    })
}

fn measured(state: &StateDir, measurement: &Measurement, mut report: Report) -> Result<Reply, Fault> {
    // Grading is the caller's, so no key is read: only how the job ended and whether `$OUT` can be used.
    let no_keys = Grading { metric_key: String::new(), pass_key: String::new(), ..Grading::default() };
    report.note = Observation::of(measurement, &JobKind::Metrics, &no_keys).flaw;
    report.secs = Some(measurement.secs);
    if let End::Exit(code) = measurement.end {
        report.exit_code = Some(code);
    }
    match &measurement.out {
        Out::Trace(size) => report.artifact_bytes = Some(*size),
        Out::Text(text) => {
            report.output = inline(text);
            if report.output.is_none() {
                let lost = |error| Fault::Lost(format!("the broker cannot write the job's $OUT: {error}"));
                keep(state, report.id, text).map_err(lost)?;
                report.artifact_bytes = Some(text.len() as u64);
            }
        }
        _ => {}
    }
    Ok(match (&report.note, &measurement.out) {
        (Some(_), _) => Reply::JobFailed(report),
        (None, Out::Trace(_)) => Reply::Profiled(report),
        (None, _) => Reply::Measured(report),
    })
}

fn inline(text: &str) -> Option<Value> {
    let value: Value = (text.len() <= MAX_INLINE_BYTES).then(|| serde_json::from_str(&strict_json(text)).ok())??;
    // Numbers can be longer when they are written out again.
    (value.to_string().len() <= MAX_INLINE_BYTES).then_some(value)
}

/// Puts `$OUT` where `fetch_trace` finds it.
fn keep(state: &StateDir, id: Id, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(state.attempts())?;
    file.write_all(text.as_bytes())?;
    file.persist(state.artifact(id))?;
    Ok(())
}
