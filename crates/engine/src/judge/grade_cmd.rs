//! `grade_cmd`: the user's own fold.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crucible_broker::run_bounded;
use crucible_manifest::{Manifest, Oracles, Script};
use crucible_types::{
    Digest, Id, LastObjectLine, Measurement, Out, StateDir, Status, Stop, TaskReport, Validity, Verdict, log_tail,
};
use crucible_walk::{VerdictLine, strict_json};
use serde::Serialize;
use serde_json::value::RawValue;
use tempfile::TempDir;

use super::Refold;

pub(super) struct Grader {
    pub(super) script: Script,
    pub(super) dir: PathBuf,
    /// The script's text when the run began.
    pub(super) frozen: Option<String>,
    pub(super) limit: Duration,
}

/// The text of `grade_cmd`'s script, for a run to freeze. An interpreter is not text, and so is left where it is.
pub fn frozen_script(manifest: &Manifest) -> Option<String> {
    let Oracles::Graph(graph) = &manifest.oracles else { return None };
    fs::read_to_string(graph.grade_cmd.as_ref()?.file.as_ref()?).ok()
}

impl Refold for Grader {
    fn applies_to(&self, verdict: &Verdict) -> bool {
        verdict.is_valid()
    }

    /// Replaces a valid verdict with the command's.
    fn refold(&self, verdict: &mut Verdict, outputs: &[Option<Measurement>], state: &StateDir, stop: &Stop) {
        let id = Id::random();
        match self.ask(state, stop, id, verdict, outputs).unwrap_or_else(|error| Err(format!("could not run: {error}")))
        {
            Ok(line) if line.valid => {
                verdict.score = line.score;
                verdict.solved |= line.solved;
                verdict.note = line.note;
                verdict.detail.own = line.detail;
            }
            Ok(line) => {
                let note = if line.note.is_empty() { "grade_cmd found it not valid".into() } else { line.note };
                // It may have held an advisory task's absence against the candidate.
                match verdict.detail.tasks.iter().find(|task| task.status == Status::Transport) {
                    Some(lost) => {
                        let note = format!("{note}, but without {}: {}", lost.task, lost.note);
                        verdict.overrule(Validity::Inconclusive, note);
                    }
                    None => verdict.overrule(Validity::Invalid, note),
                }
                verdict.detail.own = line.detail;
            }
            Err(cause) => {
                verdict.overrule(Validity::Inconclusive, format!("grade_cmd: {cause}"));
                verdict.log = Some(id);
            }
        }
        let log = state.job_log(id);
        if log_tail(&log, 1).is_empty() {
            _ = fs::remove_file(log);
        }
    }
}

impl Grader {
    /// Its three streams are files, so that it can read and write as much as it likes, in any order.
    fn ask(
        &self,
        state: &StateDir,
        stop: &Stop,
        id: Id,
        verdict: &Verdict,
        outputs: &[Option<Measurement>],
    ) -> io::Result<Result<VerdictLine, String>> {
        let scratch = || tempfile::tempfile_in(state.root());
        let (mut stdin, mut stdout) = (scratch()?, scratch()?);
        write_input(&stdin, verdict, outputs)?;
        stdin.rewind()?;
        let stand_in = self.stand_in(state)?;
        let command =
            stand_in.as_ref().map_or_else(|| self.script.command.clone(), |(_, copy)| self.script.with_file(copy));
        let mut shell = Command::new("sh");
        shell.args(["-c", &command]).current_dir(&self.dir).stdin(stdin).stdout(stdout.try_clone()?);
        shell.stderr(File::create(state.job_log(id))?);
        match run_bounded(&mut shell, self.limit, stop)? {
            Some(status) if status.success() => {}
            Some(status) => return Ok(Err(format!("failed ({status})"))),
            None => return Ok(Err("ran past the deadline".into())),
        }
        stdout.rewind()?;
        let mut last = LastObjectLine::default();
        io::copy(&mut stdout, &mut last)?;
        Ok(VerdictLine::of(&last.finish()))
    }

    /// A copy of the frozen script if the original has changed since, among links to the files that were beside it.
    fn stand_in(&self, state: &StateDir) -> io::Result<Option<(TempDir, PathBuf)>> {
        let changed = |(file, text): &(&PathBuf, &String)| fs::read_to_string(file).ok().as_ref() != Some(text);
        let Some((file, text)) = self.script.file.as_ref().zip(self.frozen.as_ref()).filter(changed) else {
            return Ok(None);
        };
        let folder = tempfile::tempdir_in(state.root())?;
        for sibling in fs::read_dir(file.with_file_name(""))?.flatten().filter(|sibling| sibling.path() != *file) {
            symlink(sibling.path(), folder.path().join(sibling.file_name()))?;
        }
        let copy = folder.path().join(file.file_name().unwrap_or_default());
        File::options().write(true).create_new(true).mode(0o755).open(&copy)?.write_all(text.as_bytes())?;
        Ok(Some((folder, copy)))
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
