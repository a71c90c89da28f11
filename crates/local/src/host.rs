//! This machine as a place to run confined commands.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::num::NonZero;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use crucible_broker::{Fault, Substrate};
use crucible_manifest::{self as manifest, Profile};
use crucible_sandbox::{Access, Claims, Command, Io, Isolation, Kernel, Outcome};
use crucible_types::{Digest, End, Stop, guard};

use crate::area::{self, Area};
use crate::contain::{self, Containment};
use crate::fault::{OrTransport, from_sandbox, removed};
use crate::gpus::{Lease, Pool};
use crate::grants::{self, Kind};
use crate::ground::{Ground, is_device};
use crate::layout::Layout;
use crate::lock::{Hold, Lock, lock};
use crate::site::{Env, Site};
use crate::slot::{Slot, Slots};
use crate::toolchain::{self, Toolchain};
use crate::{environment, pyenv};

const KEY: &str = "`isolation` under [measure.local] in the profile";
/// The engine's variable that makes the kernel's Landlock count as an older version.
const LANDLOCK_CAP: &str = "CRUCIBLE_LANDLOCK_ABI";

#[derive(Debug, thiserror::Error)]
pub enum NoIsolation {
    #[error(
        "this machine cannot isolate jobs, neither with namespaces ({namespaces}) nor with Landlock ({landlock}); \
         to run them unconfined, set {KEY} to \"none\""
    )]
    Neither { namespaces: io::Error, landlock: io::Error },
    #[error("{KEY} is \"{chosen}\", which this machine does not allow: {cause}")]
    Unavailable { chosen: &'static str, cause: io::Error },
}

pub struct Host {
    pub(crate) site: Site,
    pub(crate) profile: Profile,
    pub(crate) isolation: Isolation,
    pub(crate) kernel: Kernel,
    /// All of the identity that cannot change while this process lives.
    machine: Digest,
    /// The identity as it was last read.
    identity: Mutex<Option<Digest>>,
    pub(crate) gpus: Pool,
    pub(crate) slots: Slots,
    ground: Mutex<Option<Arc<Ground>>>,
    at_work: Mutex<Option<Lock>>,
}

/// A command, with all that differs between a job, a build and an agent.
pub(crate) struct Launch<'a> {
    pub(crate) layout: Layout,
    pub(crate) argv: Vec<OsString>,
    /// Beyond the inherited variables and those that name folders.
    pub(crate) env: Env,
    pub(crate) pass_env: &'a [String],
    pub(crate) network: bool,
    pub(crate) gpus: Lease,
    /// The turn of an exclusive job.
    pub(crate) turn: Option<fs::File>,
    /// The lock of the stage that a build writes.
    pub(crate) stage: Option<&'a Lock>,
    /// Without it, the command gets no `$CRUCIBLE_CONTAIN`.
    pub(crate) containment: Option<Containment>,
    pub(crate) limit: Option<Duration>,
    pub(crate) background: bool,
}

impl Host {
    /// Chooses the isolation. It writes nothing and starts no program.
    pub fn new(profile: &Profile, site: Site) -> Result<Self, NoIsolation> {
        let landlock_cap = site.env.get(OsStr::new(LANDLOCK_CAP)).and_then(|cap| cap.to_str()?.parse().ok());
        let isolation = choose(profile.local.isolation, |isolation| crucible_sandbox::probe(isolation, landlock_cap))?;
        let kernel =
            Kernel { landlock_cap, is_guarded: isolation == Isolation::Landlock && crucible_sandbox::can_guard() };
        let gpus = Pool::new(&site.env, profile.max_gpus);
        let models: BTreeSet<_> =
            gpus.devices.iter().map(|gpu| (&gpu.model, &gpu.driver)).filter(|(model, _)| !model.is_empty()).collect();
        let machine = Digest::of_json(&(machine(), models, isolation, profile.local.network));
        let (profile, slots, ground) = (profile.clone(), Slots::default(), Mutex::default());
        Ok(Self {
            site,
            profile,
            isolation,
            kernel,
            machine,
            identity: Mutex::default(),
            gpus,
            slots,
            ground,
            at_work: Mutex::default(),
        })
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn substrate(&self) -> Substrate {
        let local = &self.profile.local;
        let writable: BTreeSet<_> = local.writable.iter().map(|path| path.as_os_str()).collect();
        // A path that comes into being changes what a job can do, just as naming it does.
        let readable: BTreeSet<_> = local.readable.iter().map(|path| (path.as_os_str(), path.exists())).collect();
        let inherited = environment::as_list(environment::inherited(&self.site.env, local.network, &[]));
        let (identity, toolchain) = self.read_identity();
        Substrate {
            identity,
            limits: Digest::of_json(&(writable, readable, crucible_sandbox::inherited_limits(), inherited)),
            toolchain,
            deadline: self.profile.deadline,
            isolation: self.isolation.name().into(),
            unguarded: crucible_sandbox::unguarded(self.isolation, self.kernel).into_iter().map(String::from).collect(),
            max_inflight: self
                .profile
                .max_inflight
                .unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get)),
            max_gpus: self.profile.max_gpus.unwrap_or(self.gpus.devices.len() as u32),
            one_machine: true,
            detached: false,
        }
    }

    fn read_identity(&self) -> (Digest, Toolchain) {
        let toolchain = toolchain::read(&self.site, &self.profile.local.pass_env);
        let identity = Digest::of_json(&(self.machine, &toolchain));
        let before = guard(&self.identity).replace(identity);
        if before.is_some_and(|before| before != identity) {
            // The new toolchain may lie in folders that were not granted.
            *guard(&self.ground) = None;
        }
        (identity, toolchain)
    }

    /// The identity that [`Self::substrate`] last gave, which is the one that the caller files results under.
    pub(crate) fn identity(&self) -> Digest {
        let known = *guard(&self.identity);
        known.unwrap_or_else(|| self.read_identity().0)
    }

    /// A folder for workspaces, hidden like the state. A tool that searches its parents never meets the checkout.
    /// It is safe from `gc` while this host lives.
    pub fn work_area(&self) -> io::Result<PathBuf> {
        let ground = self.ground().map_err(io::Error::other)?;
        *guard(&self.at_work) = Some(lock(&area::work_lock(&ground.area.dir), Hold::Shared)?);
        let dir = ground.area.dir.join(area::WORK);
        fs::create_dir_all(&dir).map(|()| dir)
    }

    pub(crate) fn ground(&self) -> Result<Arc<Ground>, Fault> {
        let mut known = guard(&self.ground);
        if let Some(ground) = &*known {
            return Ok(Arc::clone(ground));
        }
        // Were one missing, what a job wrote there could land in a private folder and be lost.
        for dir in self.profile.local.writable.iter().filter(|path| !path.exists() && !is_device(path)) {
            fs::create_dir_all(dir).map_err(|error| {
                Fault::Rejected(format!(
                    "cannot make {}, which the profile names as `writable`: {error}",
                    dir.display()
                ))
            })?;
        }
        let mut paths = self.site.paths();
        let area = Area::open(&paths, self.isolation).or_transport("make room for jobs in the state folder")?;
        paths.project.extend(area::bases());
        let grants = grants::find(&self.site, &self.profile.local, &paths);
        let environments = grants.iter().filter(|grant| grant.kind == Kind::Environment && !self.mounts());
        let imports = environments.flat_map(|grant| grants::editable_installs(&grant.path)).collect();
        let pyenv_hooks = pyenv::hooks(&area.dir, &grants).or_transport("write to the state folder")?;
        Ok(Arc::clone(known.insert(Arc::new(Ground { paths, grants, imports, area, pyenv_hooks }))))
    }

    /// After a fault: folders may have been deleted since they were looked at.
    pub(crate) fn forget(&self) {
        *guard(&self.ground) = None;
        self.slots.close();
    }

    pub(crate) fn mounts(&self) -> bool {
        self.isolation == Isolation::Namespaces
    }

    /// Lends `body` a slot, if possible one that last ran `candidate`. After a fault the slot is not trusted again.
    pub(crate) fn with_slot<T>(
        &self,
        ground: &Ground,
        candidate: Option<Digest>,
        body: impl FnOnce(&mut Slot) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let taken = self.slots.take(&ground.area.dir, candidate).or_transport("make a job's folders");
        let result = taken.and_then(|mut slot| body(&mut slot).inspect(|_| self.slots.give_back(slot)));
        if matches!(result, Err(Fault::Transport(_))) {
            self.forget();
        }
        result
    }

    pub(crate) fn run(
        &self,
        ground: &Ground,
        slot: &mut Slot,
        launch: Launch,
        io: Io,
        stop: &Stop,
    ) -> Result<Outcome, Fault> {
        let Launch { mut layout, argv, env: own, pass_env, network, gpus, turn, stage, containment, limit, background } =
            launch;
        layout.view.devices = gpus.devices();
        let mut env = environment::inherited(&self.site.env, network, pass_env);
        if layout.dir != ground.paths.checkout {
            environment::redirect(&mut env, &ground.imports, |dir| ground.moved(dir, &layout.dir));
        }
        let tmp = layout.lend("tmp", Access::Write, &slot.tmp());
        env.insert("TMPDIR".into(), tmp.clone().into());
        if let Some(hooks) = &ground.pyenv_hooks {
            env.insert(pyenv::HOOK_PATH.into(), layout.lend("pyenv", Access::Read, hooks).into());
        }
        env.extend([("HOME".into(), layout.home.clone().into()), ("PWD".into(), layout.dir.clone().into())]);
        env.extend(own);
        if let Some(containment) = &containment {
            let out = layout.lend("out", Access::Write, &slot.out());
            let program = layout.lend("contain", Access::Read, &slot.contain.dir).join(crucible_contain::PROGRAM_NAME);
            env.insert(crucible_contain::VARIABLE.into(), program.into());
            let rules = containment.rules(self, ground, &layout, &tmp, &out);
            let walls = (self.isolation == Isolation::Landlock).then_some(&layout.view);
            slot.contain.update(rules, walls).or_transport("set up $CRUCIBLE_CONTAIN")?;
        }
        gpus.announce(&self.site.env, &mut env);

        let disks = [&ground.area.dir].into_iter().chain(ground.writable()).cloned().collect();
        let command = Command { argv, env: environment::as_list(env), dir: layout.dir, limit, disks, background };
        let of_slot = slot.lock.0.try_clone().or_transport("hand over a job's folders")?;
        let folders = [of_slot.as_fd()].into_iter().chain(stage.map(|lock| lock.0.as_fd())).collect();
        let claims = Claims { folders, turns: gpus.locks.into_iter().chain(turn).collect() };
        let sandbox = slot.sandbox(self.isolation, self.kernel, network).map_err(from_sandbox)?;
        let mut outcome = sandbox.run(&layout.view, &command, io, claims, stop).map_err(from_sandbox)?;
        if slot.is_gone() {
            return Err(removed(&ground.area.dir));
        }
        slot.litter.append(&mut outcome.litter);
        if let Some(why) = containment.and_then(|_| contain::refusal(&slot.out())) {
            return Err(Fault::Transport(why));
        }
        // A service manager or a batch system ends the engine and its jobs with one signal, in any order.
        const TERMINATED: i32 = rustix::process::Signal::TERM.as_raw();
        let terminated = outcome.end == End::Signal(TERMINATED) || outcome.end == End::Exit(128 + TERMINATED);
        if terminated && stop.wait(Duration::from_secs(1)) { Err(Fault::Cancelled) } else { Ok(outcome) }
    }
}

pub(crate) fn shell_command(command: &str) -> Vec<OsString> {
    ["/bin/sh", "-c", command].map(OsString::from).into()
}

fn choose(
    asked: Option<manifest::Isolation>,
    probe: impl Fn(Isolation) -> io::Result<()>,
) -> Result<Isolation, NoIsolation> {
    let chosen = match asked {
        Some(manifest::Isolation::Namespaces) => Isolation::Namespaces,
        Some(manifest::Isolation::Landlock) => Isolation::Landlock,
        Some(manifest::Isolation::None) => Isolation::None,
        None => {
            let Err(namespaces) = probe(Isolation::Namespaces) else { return Ok(Isolation::Namespaces) };
            let Err(landlock) = probe(Isolation::Landlock) else { return Ok(Isolation::Landlock) };
            return Err(NoIsolation::Neither { namespaces, landlock });
        }
    };
    probe(chosen).map(|()| chosen).map_err(|cause| NoIsolation::Unavailable { chosen: chosen.name(), cause })
}

/// The machine's id, name and processor. Containers share the first with their image, and may share the second.
fn machine() -> (String, String, Option<String>) {
    let id = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    // The kernel describes only as many processors as are read.
    let lines =
        fs::File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::with_capacity(512, file).lines());
    let mut first = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    (id, name, first.find(|line| line.starts_with("model name") || line.starts_with("CPU part")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(allowed: &[Isolation]) -> impl Fn(Isolation) -> io::Result<()> {
        move |asked| if allowed.contains(&asked) { Ok(()) } else { Err(io::Error::other("forbidden")) }
    }

    #[test]
    fn the_default_is_the_strongest_and_never_none() {
        use Isolation::{Landlock, Namespaces};
        assert_eq!(choose(None, only(&[Landlock, Namespaces])).unwrap(), Namespaces);
        assert_eq!(choose(None, only(&[Landlock])).unwrap(), Landlock);
        let refusal = choose(None, only(&[Isolation::None])).unwrap_err().to_string();
        assert!(refusal.contains("`isolation` under [measure.local]") && refusal.contains("forbidden"), "{refusal}");
    }

    #[test]
    fn a_choice_is_never_replaced() {
        let refusal = choose(Some(manifest::Isolation::Namespaces), only(&[Isolation::Landlock])).unwrap_err();
        assert!(refusal.to_string().starts_with("`isolation` under [measure.local] in the profile is \"namespaces\""));
    }
}
