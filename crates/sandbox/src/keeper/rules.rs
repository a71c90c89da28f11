//! A view, made of Landlock rules. Those can only grant, so a folder with something hidden in it is granted piece by
//! piece, around that.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::view::{Access, View};

/// The newest version whose rights are handled. An older kernel enforces what it knows of them.
const NEWEST: ABI = ABI::V10;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) fn build(view: &View, network: bool) -> Outcome<OwnedFd> {
    let outgoing = AccessNet::ConnectTcp | AccessNet::ConnectSendUdp;
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    if !network {
        ruleset = ruleset.handle_access(outgoing)?;
    }
    let hidden = view.places.iter().filter(|(_, access)| **access == Access::Hidden).map(|(at, _)| at.as_path());
    let mut rules = Rules { ruleset: ruleset.create()?, hidden: hidden.chain([Path::new("/dev")]).collect() };

    let (read, write) = (AccessFs::from_read(NEWEST), AccessFs::from_all(NEWEST));
    rules.grant(Path::new("/"), read)?;
    for access in view.places.values() {
        match access {
            Access::Read(path) => rules.grant(path, read)?,
            Access::Write(path) => rules.grant(path, write)?,
            Access::Hidden | Access::Link(_) | Access::Private { .. } => {}
        }
    }
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    for name in view.device_names().chain(["ptmx", "pts"]) {
        rules.grant(&Path::new("/dev").join(name), device)?;
    }
    rules.grant(Path::new("/dev/shm"), write)?;

    let mut ports = Vec::from_iter(view.door.map(|door| door.port()));
    if view.devices.is_some() {
        rules.add(Path::new("/dev"), AccessFs::ReadDir.into())?;
        rules.add(Path::new("/proc"), AccessFs::WriteFile | AccessFs::Truncate)?;
        // Rules know ports, not peers. The nearest to "its own" is any port that it could take for itself.
        let taken = listening_ports();
        ports.extend((1024..=u16::MAX).filter(|port| !taken.contains(port)));
    }
    for port in ports.into_iter().filter(|_| !network) {
        (&mut rules.ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(Option::from(rules.ruleset).ok_or("the kernel does not enforce Landlock")?)
}

struct Rules<'a> {
    ruleset: RulesetCreated,
    hidden: Vec<&'a Path>,
}

impl Rules<'_> {
    fn grant(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Outcome<()> {
        if !self.hidden.iter().any(|hidden| *hidden != path && hidden.starts_with(path)) {
            return self.add(path, rights);
        }
        // What cannot be listed stays closed. A link needs no rule: its target decides.
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let child = entry.path();
            if !self.hidden.contains(&child.as_path()) && entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.grant(&child, rights)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, mut rights: BitFlags<AccessFs>) -> Outcome<()> {
        let fd = match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Ok(fd) => fd,
            Err(error @ (rustix::io::Errno::MFILE | rustix::io::Errno::NFILE | rustix::io::Errno::NOMEM)) => {
                return Err(error.into());
            }
            // What the keeper cannot reach, a command cannot either.
            Err(_) => return Ok(()),
        };
        if !FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode).is_dir() {
            rights &= AccessFs::from_file(NEWEST);
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(fd, rights))?;
        Ok(())
    }
}

/// The TCP ports that something listens on now.
fn listening_ports() -> BTreeSet<u16> {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
