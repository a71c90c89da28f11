//! A view, made of Landlock rules.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::view::View;

/// The newest version whose rights are handled. An older kernel enforces what it knows of them.
const NEWEST: ABI = ABI::V10;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// `shown` is what [`View::shown`] gives.
pub(super) fn build(view: &View, shown: &[(PathBuf, bool)], network: bool, abi: u8) -> Outcome<OwnedFd> {
    let abi = ABI::from(i32::from(abi)).min(NEWEST);
    let (read, write) = (AccessFs::from_read(abi), AccessFs::from_all(abi));
    let mut ruleset = Ruleset::default().handle_access(write)?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let outgoing = (AccessNet::ConnectTcp | AccessNet::ConnectSendUdp) & AccessNet::from_all(abi);
    let guards_ports = !network && !outgoing.is_empty();
    if guards_ports {
        ruleset = ruleset.handle_access(outgoing)?;
    }
    let mut rules = Rules { ruleset: ruleset.create()?, handled: write };

    for (path, writable) in shown {
        rules.add(path, if *writable { write } else { read })?;
    }
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    for name in view.device_names().chain(["ptmx", "pts"]) {
        rules.add(&Path::new("/dev").join(name), device)?;
    }

    let mut ports = Vec::from_iter(view.door.map(|door| door.port()));
    if view.devices.is_some() {
        rules.add(Path::new("/dev"), AccessFs::ReadDir.into())?;
        rules.add(Path::new("/proc"), AccessFs::WriteFile | AccessFs::Truncate)?;
        // Rules know ports, not peers. The nearest to "its own" is any port that it could take for itself.
        let taken = listening_ports();
        ports.extend((1024..=u16::MAX).filter(|port| !taken.contains(port)));
    }
    for port in ports.into_iter().filter(|_| guards_ports) {
        (&mut rules.ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(Option::from(rules.ruleset).ok_or("the kernel does not enforce Landlock")?)
}

struct Rules {
    ruleset: RulesetCreated,
    handled: BitFlags<AccessFs>,
}

impl Rules {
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
        (&mut self.ruleset).add_rule(PathBeneath::new(fd, rights & self.handled))?;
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
