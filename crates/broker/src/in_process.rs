//! The broker itself: templates in front of an executor.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use crucible_manifest::{JobTemplate, Templates};
use crucible_telemetry::Telemetry;
use crucible_types::{Digest, End, Id, Measurement, StateDir, Stop, log_tail};
use tempfile::NamedTempFile;

use crate::receipts::Receipts;
use crate::{Broker, Build, BuildOrder, Call, Executor, Fault, Job, Substrate, Watch, run_bounded};

#[derive(Clone)]
pub struct Setup {
    pub templates: Templates,
    pub state: StateDir,
    pub executor: Arc<dyn Executor>,
    pub fingerprint: Option<Fingerprint>,
    /// Its callers are other processes: it outlives them, and trusts no digest that they name.
    pub served: bool,
    pub telemetry: Telemetry,
}

/// The profile's `fingerprint_cmd`, and the folder to run it in.
#[derive(Clone)]
pub struct Fingerprint {
    pub command: String,
    pub dir: PathBuf,
    pub stop: Stop,
}

pub struct InProcess {
    setup: Setup,
    /// For the parts of the substrate that cannot change while this process lives.
    first_seen: OnceLock<Substrate>,
}

impl InProcess {
    pub fn new(setup: Setup) -> Self {
        Self { setup, first_seen: OnceLock::new() }
    }

    pub fn templates(&self) -> &Templates {
        &self.setup.templates
    }

    /// Whether this broker built the digest and the result is still there.
    pub fn is_built(&self, digest: Digest) -> Result<bool, Fault> {
        self.setup.executor.is_built(digest)
    }

    /// How the job with this id ended, if it has and a receipt was kept.
    pub fn receipt(&self, id: Id) -> Option<(Call, Result<Measurement, Fault>)> {
        Receipts::of(&self.setup.state).get(id)
    }

    fn settings(&self) -> Result<&Substrate, Fault> {
        match self.first_seen.get() {
            Some(substrate) => Ok(substrate),
            None => self.substrate().map(|substrate| self.first_seen.get_or_init(|| substrate)),
        }
    }

    fn template(&self, name: &str) -> Result<&JobTemplate, Fault> {
        let jobs = &self.setup.templates.job;
        jobs.get(name).ok_or_else(|| {
            let known: Vec<_> = jobs.keys().map(String::as_str).collect();
            Fault::Rejected(format!("there is no job template `{name}`; this broker has: {}", known.join(", ")))
        })
    }

    fn run_once(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault> {
        let Setup { state, executor, served, .. } = &self.setup;
        let (template, substrate) = (self.template(&call.job)?, self.settings()?);
        if let Some((earlier, result)) = substrate.detached.then(|| self.receipt(call.id)).flatten() {
            let same_job = (earlier.digest, &earlier.task, &earlier.case, &earlier.job, &earlier.inputs)
                == (call.digest, &call.task, &call.case, &call.job, &call.inputs);
            executor.release(call.id);
            return if same_job { result } else { Err(Fault::Rejected(format!("{} names another job", call.id))) };
        }
        if template.gpus > substrate.max_gpus {
            let (job, wanted, offered) = (&call.job, template.gpus, substrate.max_gpus);
            return Err(Fault::Rejected(format!("job `{job}` needs {wanted} GPUs, and max_gpus is {offered}")));
        }
        if *served && call.inputs.is_none() && !executor.has_ever_built(call.digest)? {
            return Err(Fault::Rejected(format!("this broker has not built {}", call.digest)));
        }
        let job = Job {
            id: call.id,
            digest: call.digest,
            task: &call.task,
            case: call.case.as_deref(),
            pair: call.pair,
            inputs: call.inputs.as_deref(),
            exclusive: call.exclusive,
            template,
            limit: substrate.limit(template),
            log: state.job_log(call.id),
            artifact: state.artifact(call.id),
        };
        let result = executor.run(&job, watch).and_then(|measurement| match measurement.end {
            End::Exit(code) if template.transport_exit_codes.contains(&code) => {
                Err(Fault::Transport(format!("exited with status {code}, one of the job's transport_exit_codes")))
            }
            _ => Ok(measurement),
        });
        // Without a receipt the job must stay, since it is then the only record of what was paid for.
        let is_over = matches!(result, Ok(_) | Err(Fault::Transport(_)));
        if substrate.detached && is_over && Receipts::of(state).put(call, &result).is_ok() {
            executor.release(call.id);
        }
        result
    }
}

impl Broker for InProcess {
    fn substrate(&self) -> Result<Substrate, Fault> {
        let mut substrate = self.setup.executor.substrate()?;
        substrate.detached |= self.setup.served;
        if let Some(fingerprint) = &self.setup.fingerprint {
            let printed = fingerprint.take(substrate.deadline)?;
            self.setup.executor.fingerprinted(printed);
            substrate.identity = Digest::of_json(&(substrate.identity, printed));
        }
        self.first_seen.get_or_init(|| substrate.clone());
        Ok(substrate)
    }

    fn build(&self, id: Id, digest: Digest, watch: &Watch) -> Result<Build, Fault> {
        let order = BuildOrder { id, digest, limit: self.settings()?.deadline, log: self.setup.state.job_log(id) };
        self.setup.executor.build(&order, watch)
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        // Which build that is depends on the fingerprint.
        self.settings()?;
        self.setup.executor.forget_build(digest)
    }

    fn keep_builds(&self, digests: &[Digest]) {
        self.setup.executor.keep_builds(digests);
    }

    fn run(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault> {
        let mut span = self.setup.telemetry.span("codegen_task", watch.traceparent.as_deref());
        span.text("job", &call.job);
        span.text("job.id", &call.id.to_string());
        self.run_once(call, watch).inspect_err(|fault| span.fail(&fault.to_string()))
    }
}

impl Fingerprint {
    fn take(&self, limit: Duration) -> Result<Digest, Fault> {
        let failed = |why: String| format!("the profile's fingerprint_cmd `{}` {why}", self.command);
        let run = || -> io::Result<_> {
            let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(&self.command).current_dir(&self.dir);
            shell.stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
            Ok((run_bounded(&mut shell, limit, &self.stop)?, fs::read(stdout)?, log_tail(stderr.path(), 5)))
        };
        match run().map_err(|error| Fault::Transport(failed(format!("could not run: {error}"))))? {
            (Some(status), printed, _) if status.success() => Ok(Digest::of(printed)),
            _ if self.stop.is_raised() => Err(Fault::Cancelled),
            (Some(status), _, said) => Err(Fault::Rejected(failed(format!("failed ({status}): {said}")))),
            (None, ..) => Err(Fault::Rejected(failed("ran past the deadline".into()))),
        }
    }
}
