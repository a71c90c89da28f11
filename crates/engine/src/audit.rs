//! Tests the judge, with edits whose right verdict is known.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crucible_broker::Fault;
use crucible_local::{Host, WorkspaceCommand};
use crucible_manifest::{Control, Expect};
use crucible_noise::{Comparison, Outcome, Sensitivity};
use crucible_record::{Audited, Event, Key, Purpose};
use crucible_search::{Request, Scoring, Versus};
use crucible_trees::TreeId;
use crucible_types::{Digest, Id, JobLog, Validity, Verdict, log_tail};
use crucible_walk::{Rerun, Scope};

use crate::compare::compare_under;
use crate::driver::Driver;
use crate::{Candidates, Error, Judge, Session};

/// So many runs estimate the score's noise, unless the first few show that it has none.
const NOISE_RUNS: usize = 8;
const EXACT_RUNS: usize = 4;

pub struct Audit {
    /// Of the candidate as it is. Unless that is valid, nothing else is tried.
    pub verdict: Verdict,
    /// `None` without a score and a direction.
    pub sensitivity: Option<Sensitivity>,
    pub controls: Vec<ControlReport>,
}

pub struct ControlReport {
    pub name: String,
    pub expect: Expect,
    /// `invalid`, `valid`, `better`, `worse`, `indistinguishable`, `inconclusive`, or `broken` if its command made no candidate.
    pub found: &'static str,
    pub digest: Option<Digest>,
    pub note: String,
    pub comparison: Option<Comparison>,
}

impl ControlReport {
    pub fn is_as_expected(&self) -> bool {
        self.found == self.expected()
    }

    pub fn is_inconclusive(&self) -> bool {
        self.found == "inconclusive"
    }

    pub fn expected(&self) -> &'static str {
        match self.expect {
            Expect::Invalid => "invalid",
            Expect::Worse => Outcome::Worse.as_str(),
            Expect::Better => Outcome::Better.as_str(),
        }
    }
}

pub fn audit(session: &mut Session, judge: &Judge, candidates: &Candidates, host: &Host) -> Result<Audit, Error> {
    let controls = &judge.rules.controls;
    if controls.iter().any(|control| control.expect != Expect::Invalid) {
        judge.scoring()?;
    }
    let _claim = session.claim("audit")?;
    let tree = candidates.working_tree()?;
    let digest = candidates.digest(tree)?;
    let seed = seed(session, digest)?;
    let verdict = judge.read(session, digest, Some(digest), Purpose::Measure)?;
    let mut audit = Audit { verdict, sensitivity: None, controls: Vec::new() };
    if let (Ok(scoring), Some(_)) = (judge.scoring(), audit.verdict.score) {
        session.observer.heading("measuring the noise");
        measure_noise(session, judge, &scoring, seed, &mut audit)?;
    }
    if audit.verdict.validity == Validity::Invalid {
        session.commit(Event::Audit(Audited { id: seed, digest }))?;
    }
    if !audit.verdict.is_valid() {
        return Ok(audit);
    }
    let area = host.work_area().map_err(Error::io(session.state.root()))?.join("audit");
    for control in controls {
        session.observer.heading(&format!("control {}", control.name));
        let (name, expect) = (control.name.clone(), control.expect);
        let mut report =
            ControlReport { name, expect, found: "broken", digest: None, note: String::new(), comparison: None };
        match apply(session, candidates, host, &area, tree, control)? {
            Ok(edited) => try_out(session, judge, seed, (digest, edited), &mut report)?,
            Err(why) => report.note = why,
        }
        if session.stop.is_raised() {
            return Err(Error::Interrupted);
        }
        audit.controls.push(report);
    }
    session.commit(Event::Audit(Audited { id: seed, digest }))?;
    Ok(audit)
}

/// Each audit of a digest is seeded by the last that finished, so one that was cut short finds its reruns again.
fn seed(session: &Session, digest: Digest) -> Result<Id, Error> {
    for entry in session.log.find(Key::Readings(digest)) {
        if let Event::Audit(audited) = entry?.event {
            return Ok(Id::derived(&(digest, audited.id)));
        }
    }
    Ok(Id::derived(&(digest, "audit")))
}

/// Reruns the score. If a rerun fails, the audit's verdict becomes that rerun's.
fn measure_noise(
    session: &mut Session,
    judge: &Judge,
    scoring: &Scoring,
    seed: Id,
    audit: &mut Audit,
) -> Result<(), Error> {
    let digest = audit.verdict.digest;
    let first = Request::measure(seed, digest, Some(digest));
    let scope = Scope::Rerun(Rerun { even_exact: true, ..Rerun::against_the_base_of(&audit.verdict) });
    let mut driver = Driver::new(session, judge);
    let (mut scores, mut secs) = (Vec::new(), 0.0);
    while scores.len() < if scores.iter().all(|score| *score == scores[0]) { EXACT_RUNS } else { NOISE_RUNS } {
        let mut rerun = driver.read(&first.again(scores.len(), scope.clone()))?;
        let Some(score) = scoring.value(&rerun) else {
            let (validity, why) = match rerun.validity {
                Validity::Valid => (Validity::Invalid, "it is valid, but has no score"),
                validity => (validity, rerun.note.as_str()),
            };
            rerun.overrule(validity, format!("a rerun failed: {why}"));
            audit.verdict = rerun;
            return Ok(());
        };
        scores.push(score);
        secs += rerun.time.spent;
    }
    audit.sensitivity = scoring.rule(2.0 * secs / scores.len() as f64).sensitivity(&scores);
    Ok(())
}

/// Runs the control's command on a private copy. Like an agent, it cannot edit the judge; unlike one, it may read it.
fn apply(
    session: &Session,
    candidates: &Candidates,
    host: &Host,
    area: &Path,
    tree: TreeId,
    control: &Control,
) -> Result<Result<Digest, String>, Error> {
    let mut workspace = candidates.workspace(&area.join("workspace"))?;
    workspace.reset(tree)?;
    let home = area.join("home");
    crucible_trees::remove_all(&home).and_then(|()| fs::create_dir_all(&home)).map_err(Error::io(&home))?;
    let reference = candidates.reference.map(|tree| session.store.folder(tree)).transpose()?;
    let readable: Vec<_> = reference.iter().map(|folder| folder.path().to_owned()).collect();
    let command = WorkspaceCommand {
        dir: workspace.path(),
        argv: ["sh", "-c", &control.cmd].map(Into::into).into(),
        stdin: &[],
        env: readable.iter().map(|path| ("REFERENCE_DIR".into(), path.into())).collect::<BTreeMap<_, _>>(),
        pass_env: &[],
        gpus: 0,
        network: false,
        home: &home,
        readable,
        limit: Some(host.substrate().deadline),
        background: false,
    };
    let path = session.state.job_log(Id::random());
    let mut log = JobLog::new(path.clone());
    let ended = host.run_in_workspace(command, &mut std::io::sink(), &mut log, &session.stop);
    log.finish().map_err(Error::io(&path))?;
    Ok(match ended {
        Ok(end) if end.is_success() => {
            let edit = candidates.accept(tree, workspace.capture()?)?;
            edit.digest
                .ok_or_else(|| if edit.note.is_empty() { "its command changed nothing".into() } else { edit.note })
        }
        Ok(end) => Err(format!("its command {end}: {}", log_tail(&path, 3))),
        Err(Fault::Cancelled) => return Err(Error::Interrupted),
        Err(fault) => Err(format!("its command could not run: {fault}")),
    })
}

fn try_out(
    session: &mut Session,
    judge: &Judge,
    seed: Id,
    (original, edited): (Digest, Digest),
    report: &mut ControlReport,
) -> Result<(), Error> {
    report.digest = Some(edited);
    let request = Request { vets_build: true, ..Request::measure(Id::random(), edited, Some(original)) };
    let verdict = Driver::new(session, judge).read(&request)?;
    let versus = if report.expect == Expect::Invalid || verdict.validity == Validity::Invalid {
        Versus::Unscored(verdict.into())
    } else {
        compare_under(Id::derived(&(seed, edited)), session, judge, original, edited)?
    };
    match versus {
        Versus::Compared { comparison, .. } => {
            report.found = comparison.outcome.as_str();
            report.comparison = Some(comparison);
        }
        Versus::OnlyB(verdict) => {
            report.found = Validity::Inconclusive.as_str();
            report.note = verdict.note;
        }
        Versus::Unscored(verdict) | Versus::Failing(verdict) => {
            report.found = verdict.validity.as_str();
            report.note = verdict.note;
        }
        Versus::NoScore => return Err(Error::NoScore),
    }
    Ok(())
}
