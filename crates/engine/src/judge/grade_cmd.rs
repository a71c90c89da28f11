//! `grade_cmd`: the user's own fold.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crucible_manifest::{Manifest, Oracles, Script};
use crucible_types::{Digest, Id, LastObjectLine, Measurement, Out, TaskReport, Verdict, log_tail};
use crucible_walk::{VerdictLine, strict_json};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::Session;

pub(super) struct Grader<'a> {
    pub(super) script: &'a Script,
    pub(super) dir: &'a Path,
    /// The script's text when the run began.
    pub(super) frozen: Option<String>,
    pub(super) limit: Duration,
}

/// The text of `grade_cmd`'s script, for a run to freeze. An interpreter is not text, and so is left where it is.
pub fn frozen_script(manifest: &Manifest) -> Option<String> {
    let Oracles::Graph(graph) = &manifest.oracles else { return None };
    fs::read_to_string(graph.grade_cmd.as_ref()?.file.as_ref()?).ok()
}

impl Grader<'_> {
    /// Replaces a valid verdict with the command's.
    pub(super) fn refold(&self, session: &Session, verdict: &mut Verdict, outputs: &[Option<Measurement>]) {
        let id = Id::random();
        match self.ask(session, id, verdict, outputs).unwrap_or_else(|error| Err(format!("could not run: {error}"))) {
            Ok(line) => {
                (verdict.valid, verdict.score) = (line.valid, line.score.filter(|_| line.valid));
                verdict.solved = line.valid && (line.solved || verdict.solved);
                let unexplained = !line.valid && line.note.is_empty();
                verdict.note = if unexplained { "grade_cmd found it not valid".into() } else { line.note };
                verdict.detail.own = line.detail;
            }
            Err(cause) => {
                (verdict.valid, verdict.score, verdict.solved, verdict.inconclusive) = (false, None, false, true);
                (verdict.note, verdict.log) = (format!("grade_cmd: {cause}"), Some(id));
            }
        }
        let log = session.state.job_log(id);
        if log_tail(&log, 1).is_empty() {
            _ = fs::remove_file(log);
        }
    }

    /// Its three streams are files, so that it can read and write as much as it likes, in any order.
    fn ask(
        &self,
        session: &Session,
        id: Id,
        verdict: &Verdict,
        outputs: &[Option<Measurement>],
    ) -> io::Result<Result<VerdictLine, String>> {
        let scratch = || tempfile::tempfile_in(session.state.root());
        let (mut stdin, mut stdout) = (scratch()?, scratch()?);
        write_input(&stdin, verdict, outputs)?;
        stdin.rewind()?;
        let mut child = Command::new("sh")
            .args(["-c", &self.command(session)?])
            .current_dir(self.dir)
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(File::create(session.state.job_log(id))?)
            .process_group(0)
            .spawn()?;
        let group = Pid::from_child(&child);
        let (over, _subscription) = session.stop.child();
        let in_time = std::thread::scope(|threads| {
            let watchdog = threads.spawn(|| (over.wait(self.limit), kill_process_group(group, Signal::KILL)).0);
            // Not reaped yet, so the group's number cannot pass to another process before it is killed.
            _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            over.raise();
            watchdog.join().unwrap_or(false)
        });
        let status = child.wait()?;
        if !status.success() {
            return Ok(Err(if in_time { format!("failed ({status})") } else { "ran past the deadline".into() }));
        }
        stdout.rewind()?;
        let mut last = LastObjectLine::default();
        io::copy(&mut stdout, &mut last)?;
        Ok(VerdictLine::of(&last.finish()))
    }

    /// The command, pointed at a copy of the frozen script if the original has changed since.
    fn command(&self, session: &Session) -> io::Result<String> {
        let changed = |text: &&String| {
            self.script.file.as_ref().is_some_and(|file| fs::read_to_string(file).ok().as_ref() != Some(text))
        };
        let Some(text) = self.frozen.as_ref().filter(changed) else { return Ok(self.script.command.clone()) };
        let copy = session.state.root().join(format!("grade-{}", Digest::of(text).short()));
        File::options().write(true).create(true).truncate(true).mode(0o755).open(&copy)?.write_all(text.as_bytes())?;
        Ok(self.script.with_file(&copy))
    }
}

fn write_input(file: &File, verdict: &Verdict, outputs: &[Option<Measurement>]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Task<'a> {
        #[serde(flatten)]
        report: &'a TaskReport,
        output: Option<Box<RawValue>>,
    }
    #[derive(Serialize)]
    struct Input<'a> {
        digest: Digest,
        valid: bool,
        score: Option<f64>,
        tasks: Vec<Task<'a>>,
    }
    let output = |measurement: &Measurement| match &measurement.out {
        // A line end can only be white space in JSON, and the input is one line.
        Out::Text(text) => RawValue::from_string(strict_json(text).replace(['\n', '\r'], " ")).ok(),
        _ => None,
    };
    let tasks = verdict.detail.tasks.iter().zip(outputs);
    let tasks = tasks.map(|(report, measured)| Task { report, output: measured.as_ref().and_then(output) }).collect();
    let mut writer = BufWriter::new(file);
    serde_json::to_writer(&mut writer, &Input { digest: verdict.digest, valid: true, score: verdict.score, tasks })?;
    writer.write_all(b"\n").and_then(|()| writer.flush())
}
