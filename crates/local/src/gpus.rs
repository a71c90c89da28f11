//! The machine's NVIDIA GPUs, and who has which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use crucible_broker::{Fault, Watch};
use crucible_types::{Id, guard};

use crate::fault::OrTransport;
use crate::lock::{Hold, try_hold, wait_for};
use crate::site::Env;

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
/// The one folder that every user of every system can write.
const LOCKS: &str = "/tmp";
/// A pair that is given up has no second run, and a fault may have no retry, so the oldest of each are forgotten.
const REMEMBERED: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    /// As `CUDA_VISIBLE_DEVICES` spells it.
    pub name: String,
    /// Empty if the driver does not know the device, like the next two.
    pub model: String,
    pub uuid: String,
    pub driver: String,
}

/// The GPUs that an engine with this environment may use.
pub fn gpus(env: &BTreeMap<OsString, OsString>) -> Vec<Gpu> {
    let mut installed = listed_by_driver(Path::new("/"));
    // WSL and some container runtimes have the devices without the driver's files.
    if installed.is_empty() && ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| Path::new(device).exists()) {
        installed = listed_by_nvidia_smi();
    }
    match env.get(OsStr::new(VISIBLE)) {
        Some(list) => select(&installed, &list.to_string_lossy()),
        None => installed,
    }
}

/// In the order of their buses. A container lists all of the machine's GPUs, but has devices only for its own.
fn listed_by_driver(root: &Path) -> Vec<Gpu> {
    let driver_dir = root.join("proc/driver/nvidia");
    let buses: BTreeSet<_> =
        fs::read_dir(driver_dir.join("gpus")).into_iter().flatten().flatten().map(|bus| bus.path()).collect();
    let version = fs::read_to_string(driver_dir.join("version")).unwrap_or_default();
    let is_version = |word: &&str| word.contains('.') && word.chars().all(|c| c == '.' || c.is_ascii_digit());
    let driver = version.split_whitespace().find(is_version).unwrap_or_default();
    let read = |bus: &Path| {
        let text = fs::read_to_string(bus.join("information")).ok()?;
        let field = |key: &str| text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
        let present = root.join(format!("dev/nvidia{}", field("Device Minor:")?)).exists();
        // The driver prints question marks for a GPU that nothing has used yet.
        let uuid = field("GPU UUID:").filter(|uuid| !uuid.contains('?')).unwrap_or_default();
        present.then_some((field("Model:")?, uuid))
    };
    let found = buses.iter().filter_map(|bus| read(bus)).enumerate();
    found.map(|(index, (model, uuid))| Gpu { name: index.to_string(), model, uuid, driver: driver.into() }).collect()
}

fn listed_by_nvidia_smi() -> Vec<Gpu> {
    let query = ["--query-gpu=index,name,uuid,driver_version", "--format=csv,noheader"];
    let printed = Command::new("nvidia-smi").args(query).stdin(Stdio::null()).output().map(|output| output.stdout);
    let gpu = |line: &str| match line.split(", ").collect::<Vec<_>>()[..] {
        [name, model, uuid, driver] => {
            Some(Gpu { name: name.into(), model: model.into(), uuid: uuid.into(), driver: driver.into() })
        }
        _ => None,
    };
    String::from_utf8_lossy(&printed.unwrap_or_default()).lines().filter_map(gpu).collect()
}

/// The devices that a `CUDA_VISIBLE_DEVICES` names. Like CUDA, it stops at the first name that is not one.
fn select(installed: &[Gpu], list: &str) -> Vec<Gpu> {
    let mut chosen: Vec<Gpu> = Vec::new();
    for name in list.split(',').map(str::trim) {
        let known = installed.iter().find(|gpu| gpu.name == name || name.len() > 4 && gpu.uuid.starts_with(name));
        let plausible = name.parse::<u32>().is_ok() || name.starts_with("GPU-");
        let base = match known {
            Some(gpu) => gpu.clone(),
            None if name.starts_with("MIG-") => {
                Gpu { uuid: String::new(), ..installed.first().cloned().unwrap_or_default() }
            }
            None if plausible && installed.is_empty() => Gpu::default(),
            None => break,
        };
        let gpu = Gpu { name: name.into(), ..base };
        if chosen.iter().all(|other| other.lock_name() != gpu.lock_name()) {
            chosen.push(gpu);
        }
    }
    chosen
}

impl Gpu {
    fn lock_name(&self) -> &str {
        if self.uuid.is_empty() { &self.name } else { &self.uuid }
    }

    fn try_lock(&self) -> io::Result<Option<File>> {
        let path = Path::new(LOCKS).join(format!("crucible-gpu-{}.lock", Id::derived(&self.lock_name())));
        // Another user's file in a shared folder may be opened, but not with the flag that would create it.
        let open = || File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(&path);
        if !path.exists() {
            let new = tempfile::NamedTempFile::new_in(LOCKS)?;
            new.as_file().set_permissions(Permissions::from_mode(0o444))?;
            // Losing this race is as good as winning it.
            _ = new.persist_noclobber(&path);
        }
        try_hold(open()?, Hold::Alone)
    }
}

/// The devices to hand out.
pub(crate) struct Pool {
    pub(crate) devices: Vec<Gpu>,
    /// The devices that the first run of each recent pair had, until its second run takes them.
    pairs: Recent,
    /// The devices on which each task of a candidate has faulted since it last had a result.
    faults: Recent,
}

/// Lists of devices by a key.
#[derive(Default)]
struct Recent(Mutex<VecDeque<(Id, Vec<String>)>>);

impl Recent {
    fn put(&self, key: Id, names: Vec<String>) {
        let mut all = guard(&self.0);
        all.truncate(REMEMBERED);
        all.push_front((key, names));
    }

    fn get(&self, key: Id) -> Option<Vec<String>> {
        guard(&self.0).iter().find(|(known, _)| *known == key).map(|(_, names)| names.clone())
    }

    fn take(&self, key: Id) -> Option<Vec<String>> {
        let mut all = guard(&self.0);
        let place = all.iter().position(|(known, _)| *known == key)?;
        all.remove(place).map(|(_, names)| names)
    }
}

/// Whom devices are for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tenant {
    /// The same for both runs of a pair.
    pub(crate) pair: Option<Id>,
    /// The same for an attempt and its retries.
    pub(crate) task: Option<Id>,
}

/// Devices that no other Crucible on the machine hands out meanwhile.
#[derive(Default)]
pub(crate) struct Lease {
    pub(crate) names: Vec<String>,
    pub(crate) locks: Vec<File>,
}

impl Pool {
    /// Where no GPU is found or named, the profile is taken at its word.
    pub(crate) fn new(env: &Env, max_gpus: Option<u32>) -> Self {
        let mut devices = gpus(env);
        if devices.is_empty() && !env.contains_key(OsStr::new(VISIBLE)) {
            let declared = 0..max_gpus.unwrap_or(0).min(1024);
            devices = declared.map(|index| Gpu { name: index.to_string(), ..Gpu::default() }).collect();
        }
        Self { devices, pairs: Recent::default(), faults: Recent::default() }
    }

    /// The second run of a pair waits for the devices that the first had, and a retry for others than it faulted on.
    pub(crate) fn lease(&self, count: u32, Tenant { pair, task }: Tenant, watch: &Watch) -> Result<Lease, Fault> {
        let count = count as usize;
        if count > self.devices.len() {
            let here = self.devices.len();
            return Err(Fault::Rejected(format!("this needs {count} GPUs, and only {here} are visible here")));
        }
        let of_first_run = pair.and_then(|pair| self.pairs.take(pair)).filter(|names| names.len() == count);
        let mut avoided = task.and_then(|task| self.faults.get(task)).unwrap_or_default();
        // Where too few would be left, only the latest faults count.
        avoided.truncate(self.devices.len() - count);
        let is_allowed = |gpu: &&Gpu| match &of_first_run {
            Some(names) => names.contains(&gpu.name),
            None => !avoided.contains(&gpu.name),
        };
        let what = if count == 1 { "a GPU" } else { "GPUs" };
        let lease = wait_for(what, watch, || Lease::try_take(count, self.devices.iter().filter(is_allowed)))?;
        if let Some(pair) = pair
            && of_first_run.is_none()
            && count > 0
        {
            self.pairs.put(pair, lease.names.clone());
        }
        Ok(lease)
    }

    /// Notes how the attempt that had these devices went.
    pub(crate) fn note(&self, Tenant { pair, task }: Tenant, mut names: Vec<String>, faulted: bool) {
        let Some(task) = task.filter(|_| !names.is_empty()) else { return };
        let mut earlier = self.faults.take(task).unwrap_or_default();
        if faulted {
            // The retry stands in for this run, and is not its partner.
            pair.and_then(|pair| self.pairs.take(pair));
            earlier.retain(|name| !names.contains(name));
            names.append(&mut earlier);
            self.faults.put(task, names);
        }
    }
}

impl Lease {
    /// Takes all at once or none, so that two waiters cannot each hold what the other needs.
    fn try_take<'a>(count: usize, mut gpus: impl Iterator<Item = &'a Gpu>) -> Result<Option<Self>, Fault> {
        let mut lease = Self::default();
        while lease.names.len() < count {
            let Some(gpu) = gpus.next() else { return Ok(None) };
            if let Some(lock) = gpu.try_lock().or_transport(format_args!("lock GPU {}", gpu.name))? {
                lease.names.push(gpu.name.clone());
                lease.locks.push(lock);
            }
        }
        Ok(Some(lease))
    }

    pub(crate) fn announce(&self, engine: &Env, env: &mut Env) {
        env.insert(VISIBLE.into(), self.names.join(",").into());
        // Numbers that the user chose keep the meaning that they had. Ours follow the buses.
        if !self.names.is_empty() && !engine.contains_key(OsStr::new(VISIBLE)) {
            env.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
        }
    }

    /// What the driver needs in `/dev`, if any GPU is leased.
    pub(crate) fn devices(&self) -> Option<Vec<String>> {
        if self.names.is_empty() {
            return None;
        }
        // CUDA makes this device through a setuid helper, which cannot work inside a sandbox.
        if Path::new("/dev/nvidiactl").exists() && !Path::new("/dev/nvidia-uvm").exists() {
            _ = Command::new("nvidia-modprobe").args(["-u", "-c", "0"]).stdin(Stdio::null()).output();
        }
        let names =
            fs::read_dir("/dev").into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
        Some(names.filter(|name| name.starts_with("nvidia") || name == "dxg").collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A container that was given the second and third of three GPUs.
    fn installed() -> Vec<Gpu> {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let version = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5\nGCC version: 12.3.0\n";
        write("proc/driver/nvidia/version".into(), version.into());
        for (bus, minor) in [("0000:18:00.0", 0), ("0000:3a:00.0", 2), ("0000:2a:00.0", 1)] {
            let text = format!("Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-{minor}abc\nDevice Minor: \t {minor}\n");
            write(format!("proc/driver/nvidia/gpus/{bus}/information"), text);
        }
        [1, 2].into_iter().for_each(|minor| write(format!("dev/nvidia{minor}"), String::new()));
        listed_by_driver(root.path())
    }

    #[test]
    fn only_gpus_with_a_device_are_listed_in_bus_order() {
        let gpu = |name: &str, uuid: &str| Gpu {
            name: name.into(),
            model: "NVIDIA H100".into(),
            uuid: uuid.into(),
            driver: "550.54.15".into(),
        };
        assert_eq!(installed(), [gpu("0", "GPU-1abc"), gpu("1", "GPU-2abc")]);
    }

    #[test]
    fn the_second_run_of_a_pair_gets_the_gpu_of_the_first() {
        let device = |name: &str| Gpu { name: name.into(), uuid: Id::random().to_string(), ..Gpu::default() };
        let pool =
            Pool { devices: vec![device("0"), device("1")], pairs: Recent::default(), faults: Recent::default() };
        let lease =
            |pair| pool.lease(1, Tenant { pair, task: None }, &Watch::quiet(crucible_types::Stop::default())).unwrap();
        let busy = lease(None);
        assert_eq!(lease(Some(Id(1))).names, ["1"]);
        drop(busy);
        assert_eq!(lease(Some(Id(1))).names, ["1"]);
        assert_eq!(lease(Some(Id(2))).names, ["0"]);
    }

    #[test]
    fn a_gpu_has_one_lock_however_it_is_named() {
        let installed = installed();
        let locks = |list| select(&installed, list).iter().map(|gpu| gpu.lock_name().to_owned()).collect::<Vec<_>>();
        assert_eq!(locks("1, GPU-2a,GPU-1abc"), ["GPU-2abc", "GPU-1abc"]);
        assert_eq!(locks("0,7,1"), ["GPU-1abc"]);
        assert_eq!(locks("MIG-a,MIG-b"), ["MIG-a", "MIG-b"]);
        assert!(locks("").is_empty() && locks("-1").is_empty());
    }
}
