//! Tests the judge, with edits whose right verdict is known.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crucible_broker::Fault;
use crucible_local::{Host, WorkspaceCommand};
use crucible_manifest::{Control, Expect, JudgeSettings};
use crucible_noise::{Comparison, Outcome, Sensitivity};
use crucible_record::Purpose;
use crucible_trees::TreeId;
use crucible_types::{Digest, Id, JobLog, Verdict, log_tail};

use crate::compare::{rule, scoreless};
use crate::{Candidates, Error, Judge, Request, Session, Versus, compare};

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

pub fn audit(
    session: &mut Session,
    judge: &dyn Judge,
    settings: &JudgeSettings,
    candidates: &Candidates,
    host: &Host,
) -> Result<Audit, Error> {
    if settings.controls.iter().any(|control| control.expect != Expect::Invalid) {
        rule(settings)?;
    }
    let _claim = session.claim("audit")?;
    let tree = candidates.working_tree()?;
    let digest = candidates.digest(tree)?;
    let verdict = judge.read(session, &Request::new(digest, Some(digest), Purpose::Measure))?;
    let mut audit = Audit { verdict, sensitivity: None, controls: Vec::new() };
    if let (Ok(rule), Some(_)) = (rule(settings), audit.verdict.score) {
        session.observer.heading("measuring the noise");
        let mut scores: Vec<f64> = Vec::new();
        while scores.len() < if scores.iter().all(|score| *score == scores[0]) { EXACT_RUNS } else { NOISE_RUNS } {
            let mut rerun = judge.read(session, &Request::new(digest, Some(digest), Purpose::Rerun))?;
            let Some(score) = rerun.score else {
                (rerun.note, rerun.valid) = (format!("a rerun failed: {}", scoreless(&rerun)), false);
                return Ok(Audit { verdict: rerun, ..audit });
            };
            scores.push(score);
        }
        audit.sensitivity = rule.sensitivity(&scores);
    }
    if !audit.verdict.valid {
        return Ok(audit);
    }
    let area = host.work_area().map_err(Error::io(session.state.root()))?.join("audit");
    for control in &settings.controls {
        session.observer.heading(&format!("control {}", control.name));
        let (name, expect) = (control.name.clone(), control.expect);
        let mut report =
            ControlReport { name, expect, found: "broken", digest: None, note: String::new(), comparison: None };
        match apply(session, candidates, host, &area, tree, control)? {
            Ok(edited) => try_out(session, judge, settings, (digest, edited), &mut report)?,
            Err(why) => report.note = why,
        }
        if session.stop.is_raised() {
            return Err(Error::Interrupted);
        }
        audit.controls.push(report);
    }
    Ok(audit)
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
    judge: &dyn Judge,
    settings: &JudgeSettings,
    (original, edited): (Digest, Digest),
    report: &mut ControlReport,
) -> Result<(), Error> {
    report.digest = Some(edited);
    let versus = match report.expect {
        Expect::Invalid => {
            Versus::Unscored(judge.read(session, &Request::new(edited, Some(original), Purpose::Measure))?.into())
        }
        Expect::Worse | Expect::Better => compare(session, judge, settings, original, edited)?,
    };
    match versus {
        Versus::Compared { comparison, .. } => {
            (report.found, report.comparison) = (comparison.outcome.as_str(), Some(comparison))
        }
        Versus::OnlyB(verdict) => (report.found, report.note) = ("inconclusive", verdict.note),
        Versus::Unscored(verdict) => (report.found, report.note) = (verdict.word(), verdict.note),
    }
    Ok(())
}
