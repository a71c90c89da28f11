//! Runs the broker's jobs on this machine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Substrate, Watch};
use crucible_manifest::{JobKind, JobTemplate};
use crucible_sandbox::{Access, Io, Isolation, Outcome};
use crucible_trees::{Candidate, Store, TreeId};
use crucible_types::{Digest, End, Id, LastObjectLine, Measurement, Out, Stop, guard};

use crate::build::Builder;
use crate::built::Built;
use crate::contain::Containment;
use crate::copied::{Scene, Stage};
use crate::fault::{OrTransport, disk_full, from_store};
use crate::gpus::Tenant;
use crate::ground::Ground;
use crate::host::{Host, Launch, shell_command};
use crate::lock::wait_for;
use crate::out::{self, Log, Tee};
use crate::ready::{AtHand, Layered, PREPARE, Part, Ready};
use crate::site::Env;
use crate::times::History;
use crate::{gc, turn};

pub struct LocalExecutor {
    host: Arc<Host>,
    store: Arc<Store>,
    /// Builds are kept apart by it, so that a new toolchain builds anew.
    fingerprint: Mutex<Option<Digest>>,
    at_hand: AtHand,
    /// The candidates whose builds must stay. Holding a build keeps every engine from freeing it.
    kept: Mutex<BTreeMap<Digest, Option<Built>>>,
}

/// A job, or a shell in its place.
struct Attempt<'a> {
    ready: &'a Ready,
    task: &'a str,
    case: Option<&'a str>,
    tenant: Tenant,
    exclusive: bool,
    template: &'a JobTemplate,
    argv: Vec<OsString>,
    limit: Option<Duration>,
    /// Beyond what the task gets.
    env: Env,
}

impl LocalExecutor {
    pub fn new(host: Arc<Host>, store: Arc<Store>) -> Self {
        Self { host, store, fingerprint: Mutex::default(), at_hand: AtHand::default(), kept: Mutex::default() }
    }

    /// Runs `command`, or else an interactive shell, in exactly what the task would see, on the user's own streams.
    /// With `inputs` it needs no build.
    #[expect(clippy::too_many_arguments, reason = "each is one fact about the task")]
    pub fn shell(
        &self,
        digest: Digest,
        task: &str,
        case: Option<&str>,
        inputs: Option<&[String]>,
        template: &JobTemplate,
        command: Option<&str>,
        stop: &Stop,
    ) -> Result<End, Fault> {
        let ready = self
            .ready(&part_for(digest, inputs, template))?
            .ok_or_else(|| Fault::Rejected(format!("{digest} is not built")))?;
        // The user's own shell may be in their home, and would miss its settings anyway.
        let interactive = ["/bin/bash", "/bin/sh"].into_iter().find(|shell| Path::new(shell).exists());
        let argv = command.map_or_else(|| Vec::from_iter(interactive.map(OsString::from)), shell_command);
        let terminal = self.host.site.env.get_key_value(OsStr::new("TERM")).filter(|_| command.is_none());
        let env = terminal.into_iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let attempt = Attempt {
            ready: &ready,
            task,
            case,
            tenant: Tenant::default(),
            exclusive: false,
            template,
            argv,
            limit: None,
            env,
        };
        self.attempt(attempt, Io::User, &Watch::quiet(stop.clone()), |outcome, _| Ok(outcome.end))
    }

    /// Frees the built trees, private copies, workspaces and scratch folders that nobody is using, and returns the bytes freed.
    pub fn gc(&self) -> io::Result<u64> {
        self.at_hand.clear();
        self.host.slots.close();
        gc::collect(self.host.site.state.root())
    }

    fn candidate(&self, digest: Digest) -> Result<Candidate, Fault> {
        self.store.candidate(digest).map_err(from_store)
    }

    fn identity(&self) -> Digest {
        Digest::of_json(&(self.host.identity(), *guard(&self.fingerprint)))
    }

    fn builder<'a>(&'a self, ground: &'a Ground, candidate: &'a Candidate) -> Builder<'a> {
        Builder { host: &self.host, ground, store: &self.store, candidate, identity: self.identity() }
    }

    /// Asks about the digest's build. An unknown digest has none, and one without an `install_cmd` needs none.
    fn ask_builder(&self, digest: Digest, ask: impl FnOnce(Builder) -> Result<bool, Fault>) -> Result<bool, Fault> {
        match self.candidate(digest) {
            Err(Fault::Rejected(_)) => Ok(false),
            Ok(candidate) if candidate.recipe.install_cmd.is_none() => Ok(true),
            candidate => ask(self.builder(&*self.host.ground()?, &candidate?)),
        }
    }

    /// `None` if the digest is not built.
    fn find_build(&self, digest: Digest) -> Result<Option<Built>, Fault> {
        self.builder(&*self.host.ground()?, &self.candidate(digest)?).find()
    }

    /// `None` if the part needs a build that is not there.
    fn ready(&self, part: &Part) -> Result<Option<Arc<Ready>>, Fault> {
        self.at_hand.get_or_make(self.identity(), part, || {
            let (ground, whole) = (self.host.ground()?, self.candidate(part.digest)?);
            let candidate =
                self.store.part_of(&whole, part.inputs.as_deref(), part.reference.as_deref()).map_err(from_store)?;
            let built = self.builder(&ground, &candidate).find()?;
            if built.is_none() && candidate.recipe.install_cmd.is_some() {
                return Ok(None);
            }
            Ready::new(ground, &self.store, part.clone(), candidate, whole.source, built).map(Some)
        })
    }

    /// Runs the attempt, and hands `collect` the outcome and the real path of `$OUT`.
    fn attempt<T>(
        &self,
        attempt: Attempt,
        io: Io,
        watch: &Watch,
        collect: impl FnOnce(Outcome, &Path) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Attempt { ready, task, case, tenant, exclusive, template, argv, limit, mut env } = attempt;
        let Ready { part, ground, candidate, built, times, layered, .. } = ready;
        let (host, network) = (&*self.host, self.host.profile.local.network);
        let scene =
            Scene { ground, store: &self.store, source: candidate.source, times, mounts: host.mounts(), network };
        let door = if network || host.isolation == Isolation::None { None } else { door(template)? };
        let on_stage = |built| {
            wait_for("jobs of another candidate", watch, || Stage::try_show(&scene, built).or_transport(PREPARE))
        };
        let _stage = built.as_ref().filter(|_| !host.mounts()).map(on_stage).transpose()?;
        // A command that calls a broker would wait for ever for an exclusive job of its own.
        let takes_turns = exclusive && template.gpus == 0 && template.kind != JobKind::Verdict { calls_broker: true };
        let turn = if takes_turns { turn::take(task, &ground.paths.state, watch)? } else { None };
        let gpus = host.gpus.lease(template.gpus, tenant, watch)?;
        let (gpu_names, mut blames_machine) = (gpus.names.clone(), false);
        let result = host.with_slot(ground, Some(part.digest), |slot| {
            let (mut layout, reference) = match layered {
                Some(Layered { layout, reference, .. }) => (layout.clone(), reference.clone()),
                None => {
                    let reference = candidate.reference.unwrap_or_else(TreeId::empty);
                    slot.copies.for_task(&scene, reference, part, built.as_ref()).or_transport(PREPARE)?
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
            let containment = Some(Containment::Job { reference: reference.clone() });
            env.extend([("CRUCIBLE_TASK".into(), task.into()), ("REFERENCE_DIR".into(), reference.into())]);
            env.extend(case.map(|case| ("CRUCIBLE_CASE".into(), case.into())));
            let pass_env = &host.profile.local.pass_env;
            let launch = Launch {
                layout,
                argv,
                env,
                pass_env,
                network,
                gpus,
                turn,
                stage: None,
                containment,
                limit,
                background: false,
            };
            let outcome = host.run(ground, slot, launch, io, &watch.stop)?;
            blames_machine = matches!(outcome.end, End::Exit(code) if template.transport_exit_codes.contains(&code));
            collect(outcome, &slot.out().join(name))
        });
        History::of(ground).inspect(|history| _ = history.note_end_of_command());
        let is_transport = matches!(result, Err(Fault::Transport(_)));
        host.gpus.note(tenant, gpu_names, is_transport || blames_machine);
        if is_transport {
            self.at_hand.clear();
        }
        result
    }

    /// For when the built tree has been freed since the caller asked for it.
    fn rebuild(&self, job: &Job, part: &Part, watch: &Watch) -> Result<Arc<Ready>, Fault> {
        let order =
            BuildOrder { id: job.id, digest: job.digest, limit: self.host.profile.deadline, log: job.log.clone() };
        let why = match self.build(&order, watch)? {
            Build::Failed { message } => message,
            Build::Ready { .. } => "it was removed at once".into(),
        };
        self.ready(part)?
            .ok_or_else(|| Fault::Transport(format!("the built tree is gone, and could not be made again: {why}")))
    }

    fn measure(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault> {
        let Job { digest, task, case, inputs, exclusive, template, .. } = *job;
        let part = part_for(digest, inputs, template);
        let ready = self.ready(&part)?.map_or_else(|| self.rebuild(job, &part, watch), Ok)?;
        let pair = job.pair.map(|pair| Id::derived(&(pair, task, case)));
        let tenant = Tenant { pair, task: Some(Id::derived(&(digest, task, case))) };
        let (argv, limit) = (shell_command(&template.command), Some(job.limit));
        let attempt = Attempt { ready: &ready, task, case, tenant, exclusive, template, argv, limit, env: Env::new() };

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
                self.at_hand.clear();
                self.host.forget();
            })?;
        }
        Ok(measured)
    }
}

impl Executor for LocalExecutor {
    fn substrate(&self) -> Result<Substrate, Fault> {
        Ok(self.host.substrate())
    }

    fn fingerprinted(&self, fingerprint: Digest) {
        *guard(&self.fingerprint) = Some(fingerprint);
    }

    fn is_built(&self, digest: Digest) -> Result<bool, Fault> {
        self.ask_builder(digest, |builder| Ok(builder.find()?.is_some()))
    }

    fn has_ever_built(&self, digest: Digest) -> Result<bool, Fault> {
        self.ask_builder(digest, |builder| Ok(builder.has_ever_built() || builder.find()?.is_some()))
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        self.builder(&*self.host.ground()?, &self.candidate(digest)?).forget()?;
        self.at_hand.clear();
        Ok(())
    }

    fn keep_builds(&self, digests: &[Digest]) {
        // One that cannot be opened now is held when it is next built.
        let held = digests.iter().map(|&digest| (digest, self.find_build(digest).ok().flatten())).collect();
        *guard(&self.kept) = held;
    }

    fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        let candidate = self.candidate(order.digest)?;
        self.at_hand.make_way_for(order.digest);
        let build = self.builder(&*self.host.ground()?, &candidate).build(order, watch);
        if let Some(held) = guard(&self.kept).get_mut(&order.digest) {
            *held = self.find_build(order.digest).ok().flatten();
        }
        unless_stopped(build.inspect_err(|_| self.host.forget()), watch)
    }

    fn run(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault> {
        unless_stopped(self.measure(job, watch), watch)
    }
}

fn part_for(digest: Digest, inputs: Option<&[String]>, template: &JobTemplate) -> Part {
    Part { digest, inputs: inputs.map(Vec::from), reference: template.reference.clone() }
}

/// However a command ends once the stop is raised, that may be the stop's doing.
fn unless_stopped<T>(result: Result<T, Fault>, watch: &Watch) -> Result<T, Fault> {
    if watch.stop.is_raised() { Err(Fault::Cancelled) } else { result }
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
