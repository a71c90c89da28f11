//! The smallest executor that really runs commands.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Origin, Substrate, Watch};
use crucible_manifest::JobKind;
use crucible_trees::Store;
use crucible_types::{Digest, End, Measurement, Out};

/// A task's name is its shell command, so that each test can say what its jobs do.
pub(crate) const COMMAND: &str = r#"echo "$CRUCIBLE_TASK" >> ran; eval "$CRUCIBLE_TASK""#;

pub(crate) struct Shell {
    /// Jobs' working folder, which outlasts a restart.
    pub(crate) dir: PathBuf,
    pub(crate) store: Arc<Store>,
    pub(crate) substrate: Mutex<Substrate>,
    pub(crate) traceparents: Mutex<Vec<Option<String>>>,
}

impl Shell {
    fn sh(&self, command: &str, env: &[(&str, &Path)], log: &Path, watch: &Watch) -> Result<End, Fault> {
        let log = File::create(log).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(&self.dir).envs(env.iter().copied()).stdin(Stdio::null());
        let mut child = shell.stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap();
        loop {
            if let Some(status) = child.try_wait().unwrap() {
                return Ok(End::Exit(status.code().unwrap()));
            }
            if watch.stop.wait(Duration::from_millis(2)) {
                child.kill().unwrap();
                child.wait().unwrap();
                fs::write(self.dir.join("killed"), "").unwrap();
                return Err(Fault::Cancelled);
            }
        }
    }
}

impl Executor for Shell {
    fn substrate(&self) -> Result<Substrate, Fault> {
        Ok(self.substrate.lock().unwrap().clone())
    }

    fn is_built(&self, digest: Digest) -> Result<bool, Fault> {
        Ok(self.dir.join(digest.hex()).exists())
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        _ = fs::remove_file(self.dir.join(digest.hex()));
        Ok(())
    }

    fn keep_builds(&self, digests: &[Digest]) {
        fs::write(self.dir.join("kept"), digests.iter().map(Digest::hex).collect::<Vec<_>>().join(" ")).unwrap();
    }

    fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        if self.is_built(order.digest)? {
            return Ok(Build::Ready { image: None, origin: Origin::Reused, planted: Default::default() });
        }
        let command = self.store.candidate(order.digest).unwrap().recipe.install_cmd.unwrap_or_default();
        if !self.sh(&command, &[], &order.log, watch)?.is_success() {
            return Ok(Build::Failed { message: fs::read_to_string(&order.log).unwrap() });
        }
        fs::write(self.dir.join(order.digest.hex()), "").unwrap();
        Ok(Build::Ready { image: None, origin: Origin::Built, planted: Default::default() })
    }

    fn run(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault> {
        self.traceparents.lock().unwrap().push(watch.traceparent.clone());
        let out = self.dir.join(format!("{}.out", job.id));
        let env = [("CRUCIBLE_TASK", Path::new(job.task)), ("OUT", &out)];
        let end = self.sh(&job.template.command, &env, &job.log, watch)?;
        let out = match job.template.kind {
            JobKind::Trace { .. } => fs::copy(&out, &job.artifact).map(Out::Trace),
            _ => fs::read(&out).map(|bytes| Out::from_bytes(&bytes)),
        };
        Ok(Measurement { end, out: out.unwrap_or(Out::Missing), secs: 0.5 })
    }
}
