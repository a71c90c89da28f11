//! Runs the broker's jobs on this machine.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Substrate, Watch};
use crucible_manifest::{JobKind, JobTemplate};
use crucible_sandbox::{Access, Io, Isolation, Outcome};
use crucible_trees::{Candidate, FileTimes, Folder, Layers, Store, TreeId};
use crucible_types::{Digest, End, Id, LastObjectLine, Measurement, Out, Stop, guard};

use crate::build::Builder;
use crate::built::Built;
use crate::copied::{Scene, Stage};
use crate::fault::{OrTransport, disk_full, removed};
use crate::ground::Ground;
use crate::host::{Host, Launch, shell_command};
use crate::layout::Layout;
use crate::lock::wait_for;
use crate::out::{self, Log, Tee};
use crate::site::Env;
use crate::{gc, layered, times};

const PREPARE: &str = "prepare the candidate";

pub struct LocalExecutor {
    host: Arc<Host>,
    store: Arc<Store>,
    /// Builds are kept apart by it, so that a new toolchain builds anew.
    fingerprint: Mutex<Option<Digest>>,
    /// The last candidate that ran, which is most likely the next.
    last: Mutex<Option<Arc<Ready>>>,
}

/// What all attempts on one digest share.
struct Ready {
    digest: Digest,
    ground: Arc<Ground>,
    candidate: Candidate,
    built: Option<Built>,
    times: FileTimes,
    layered: Option<Layered>,
}

struct Layered {
    layout: Layout,
    reference: PathBuf,
    held: (Layers, Folder),
}

impl Ready {
    /// For when a job has failed: whether what it was given is still on disk.
    fn verify(&self) -> Result<(), Fault> {
        if let Some(built) = self.built.as_ref().filter(|built| !built.verify()) {
            let dir = built.dir.display();
            return Err(Fault::Transport(format!(
                "the built tree {dir} was damaged or removed, and will be built again"
            )));
        }
        let held = self.layered.iter().map(|layered| &layered.held);
        let mut dirs = held.flat_map(|(source, reference)| source.dirs().into_iter().chain([reference.path()]));
        dirs.find(|dir| !dir.exists()).map_or(Ok(()), |dir| Err(removed(dir)))
    }
}

/// A job, or a shell in its place.
struct Attempt<'a> {
    ready: &'a Ready,
    task: &'a str,
    case: Option<&'a str>,
    /// The same for both runs of a pair.
    pair: Option<Id>,
    template: &'a JobTemplate,
    argv: Vec<OsString>,
    limit: Option<Duration>,
    /// Beyond what the task gets.
    env: Env,
}

impl LocalExecutor {
    pub fn new(host: Arc<Host>, store: Arc<Store>) -> Self {
        Self { host, store, fingerprint: Mutex::default(), last: Mutex::default() }
    }

    /// Runs `command`, or else an interactive shell, in exactly what the task would see, on the user's own streams.
    pub fn shell(
        &self,
        digest: Digest,
        task: &str,
        case: Option<&str>,
        template: &JobTemplate,
        command: Option<&str>,
        stop: &Stop,
    ) -> Result<End, Fault> {
        let ready = self.ready(digest)?.ok_or_else(|| Fault::Rejected(format!("{digest} is not built")))?;
        // The user's own shell may be in their home, and would miss its settings anyway.
        let interactive = ["/bin/bash", "/bin/sh"].into_iter().find(|shell| Path::new(shell).exists());
        let argv = command.map_or_else(|| Vec::from_iter(interactive.map(OsString::from)), shell_command);
        let terminal = self.host.site.env.get_key_value(OsStr::new("TERM")).filter(|_| command.is_none());
        let env = terminal.into_iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let attempt = Attempt { ready: &ready, task, case, pair: None, template, argv, limit: None, env };
        self.attempt(attempt, Io::User, &Watch::quiet(stop.clone()), |outcome, _| Ok(outcome.end))
    }

    /// Frees the built trees, private copies, workspaces and scratch folders that nobody is using, and returns the bytes freed.
    pub fn gc(&self) -> io::Result<u64> {
        *guard(&self.last) = None;
        self.host.slots.close();
        gc::collect(self.host.site.state.root())
    }

    fn candidate(&self, digest: Digest) -> Result<Candidate, Fault> {
        self.store.candidate(digest).map_err(|error| match error {
            crucible_trees::Error::UnknownDigest { .. } => Fault::Rejected(error.to_string()),
            error => Fault::Transport(error.to_string()),
        })
    }

    fn builder<'a>(&'a self, ground: &'a Ground, candidate: &'a Candidate) -> Builder<'a> {
        Builder { host: &self.host, ground, store: &self.store, candidate, fingerprint: *guard(&self.fingerprint) }
    }

    /// `None` if the digest is not built.
    fn ready(&self, digest: Digest) -> Result<Option<Arc<Ready>>, Fault> {
        let mut last = guard(&self.last);
        // Letting go of another candidate first lets the store turn its folders into this one's.
        *last = last.take().filter(|last| last.digest == digest && last.built.as_ref().is_none_or(Built::is_there));
        if last.is_some() {
            return Ok(last.clone());
        }
        let (ground, candidate) = (self.host.ground()?, self.candidate(digest)?);
        let built = self.builder(&ground, &candidate).find()?;
        if built.is_none() && candidate.recipe.install_cmd.is_some() {
            return Ok(None);
        }
        let times = times::for_tasks(&ground, &self.store, candidate.source, built.as_ref()).or_transport(PREPARE)?;
        let mut ready = Ready { digest, ground, candidate, built, times, layered: None };
        ready.layered = ready.ground.area.layered.then(|| self.lay_out(&ready)).transpose()?;
        *last = Some(Arc::new(ready));
        Ok(last.clone())
    }

    fn lay_out(&self, ready: &Ready) -> Result<Layered, Fault> {
        let Ready { ground, candidate, built, times, .. } = ready;
        let source = self.store.layers(candidate.source, times).or_transport(PREPARE)?;
        let folder = self.store.folder(candidate.reference.unwrap_or_else(TreeId::empty)).or_transport(PREPARE)?;
        let mut layout = layered::for_task(ground, &source, built.as_ref().map(|built| &*built.dir));
        layout.view.edition = Id::random().0;
        let reference = layout.lend("reference", Access::Read, folder.path());
        Ok(Layered { layout, reference, held: (source, folder) })
    }

    /// Runs the attempt, and hands `collect` the outcome and the real path of `$OUT`.
    fn attempt<T>(
        &self,
        attempt: Attempt,
        io: Io,
        watch: &Watch,
        collect: impl FnOnce(Outcome, &Path) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Attempt { ready, task, case, pair, template, argv, limit, mut env } = attempt;
        let Ready { ground, candidate, built, times, layered, .. } = ready;
        let (host, network) = (&*self.host, self.host.profile.local.network);
        let scene =
            Scene { ground, store: &self.store, source: candidate.source, times, mounts: host.mounts(), network };
        let door = if network || host.isolation == Isolation::None { None } else { door(template)? };
        let on_stage = |built| {
            wait_for("jobs of another candidate", watch, || Stage::try_show(&scene, built).or_transport(PREPARE))
        };
        let _stage = built.as_ref().filter(|_| !host.mounts()).map(on_stage).transpose()?;
        let gpus = host.gpus.lease(template.gpus, pair, watch)?;
        let result = host.with_slot(ground, |slot| {
            let (mut layout, reference) = match layered {
                Some(Layered { layout, reference, .. }) => (layout.clone(), reference.clone()),
                None => {
                    let reference = candidate.reference.unwrap_or_else(TreeId::empty);
                    slot.copies.for_task(&scene, reference, built.as_ref()).or_transport(PREPARE)?
                }
            };
            layout.view.door = door;
            let name = match &template.kind {
                JobKind::Trace { ext: Some(ext) } => format!("out.{ext}"),
                JobKind::Trace { ext: None } => "out".into(),
                JobKind::Metrics | JobKind::Verdict { .. } => "out.json".into(),
            };
            env.extend(template.env.iter().map(|(name, value)| (name.into(), value.into())));
            env.insert("OUT".into(), layout.lend("out", Access::Write, &slot.out()).join(&name).into());
            env.extend([("CRUCIBLE_TASK".into(), task.into()), ("REFERENCE_DIR".into(), reference.into())]);
            env.extend(case.map(|case| ("CRUCIBLE_CASE".into(), case.into())));
            let pass_env = &host.profile.local.pass_env;
            let launch = Launch { layout, argv, env, pass_env, network, gpus, limit, background: false };
            collect(host.run(ground, slot, launch, io, &watch.stop)?, &slot.out().join(name))
        });
        if matches!(result, Err(Fault::Transport(_))) {
            *guard(&self.last) = None;
        }
        result
    }

    /// For when `gc` or a person has removed the built tree since the caller asked for it.
    fn rebuild(&self, job: &Job, watch: &Watch) -> Result<Arc<Ready>, Fault> {
        let order =
            BuildOrder { id: job.id, digest: job.digest, limit: self.host.profile.deadline, log: job.log.clone() };
        let why = match self.build(&order, watch)? {
            Build::Failed { message } => message,
            Build::Ready { .. } => "it was removed at once".into(),
        };
        self.ready(job.digest)?
            .ok_or_else(|| Fault::Transport(format!("the built tree is gone, and could not be made again: {why}")))
    }
}

impl Executor for LocalExecutor {
    fn substrate(&self) -> Result<Substrate, Fault> {
        Ok(self.host.substrate())
    }

    fn fingerprinted(&self, fingerprint: Digest) {
        let before = guard(&self.fingerprint).replace(fingerprint);
        guard(&self.last).take_if(|_| before != Some(fingerprint));
    }

    fn is_built(&self, digest: Digest) -> Result<bool, Fault> {
        match self.candidate(digest) {
            Err(Fault::Rejected(_)) => Ok(false),
            Ok(candidate) if candidate.recipe.install_cmd.is_none() => Ok(true),
            candidate => Ok(self.builder(&*self.host.ground()?, &candidate?).find()?.is_some()),
        }
    }

    fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        let candidate = self.candidate(order.digest)?;
        guard(&self.last).take_if(|last| last.digest != order.digest);
        let built = self.builder(&*self.host.ground()?, &candidate).build(order, watch);
        built.inspect_err(|_| self.host.forget())
    }

    fn run(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault> {
        let ready = self.ready(job.digest)?.map_or_else(|| self.rebuild(job, watch), Ok)?;
        let Job { task, case, template, .. } = *job;
        let pair = job.pair.map(|pair| Id::derived(&(pair, task, case)));
        let (argv, limit) = (shell_command(&template.command), Some(job.limit));
        let attempt = Attempt { ready: &ready, task, case, pair, template, argv, limit, env: Env::new() };

        let log = RefCell::new(Log::new(&job.log));
        let mut verdict = matches!(template.kind, JobKind::Verdict { .. }).then(LastObjectLine::default);
        let mut stderr = verdict.is_some().then_some(Tee { log: &log, verdict: None });
        let mut stdout = Tee { log: &log, verdict: verdict.as_mut() };
        let io = Io::Captured { stdin: &[], stdout: &mut stdout, stderr: stderr.as_mut().map(|tee| tee as _) };
        let mut out = Out::Missing;
        let outcome = self.attempt(attempt, io, watch, |outcome, path| {
            out = match template.kind {
                JobKind::Metrics => out::take_metrics(path).or_transport("read $OUT")?,
                JobKind::Trace { .. } => out::take_trace(path, &job.artifact).or_transport("keep the trace")?,
                JobKind::Verdict { .. } => Out::Missing,
            };
            Ok(outcome)
        });
        let Outcome { end, secs, disk_full: was_full, .. } = log.into_inner().close(outcome)?;
        // On a full disk even a tidy `"pass": false` may be the machine's doing.
        if was_full {
            return Err(disk_full());
        }
        let measured = Measurement { end, out: verdict.map_or(out, LastObjectLine::finish), secs };
        if may_have_failed(&measured) {
            ready.verify().inspect_err(|_| {
                *guard(&self.last) = None;
                self.host.forget();
            })?;
        }
        Ok(measured)
    }
}

/// This only decides whether to look at the job's files again, which is too slow for every job. Grading is not done here.
fn may_have_failed(measured: &Measurement) -> bool {
    !measured.end.is_success()
        || match &measured.out {
            Out::Text(json) => json.contains("false"),
            Out::Trace(_) => false,
            _ => true,
        }
}

/// Where a job without the network reaches its broker, if it has one.
fn door(template: &JobTemplate) -> Result<Option<SocketAddr>, Fault> {
    let calls_broker = template.kind == JobKind::Verdict { calls_broker: true };
    let Some(url) = template.env.get("CRUCIBLE_BROKER_URL").filter(|_| calls_broker) else { return Ok(None) };
    let authority = url.split('/').nth(2).unwrap_or_default().replace("localhost:", "127.0.0.1:");
    match authority.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_loopback() => Ok(Some(address)),
        _ => Err(Fault::Rejected(format!(
            "measure_cmd cannot reach the broker at {url}: set `network = true` under [measure.local] in the profile"
        ))),
    }
}
