//! Getting into namespaces of one's own.

use std::ffi::c_int;
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::{fs, io};

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{Gid, Signal, Uid, WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::{CapabilitySet, capabilities};

use crate::error::Doing;
use crate::sys;

pub(crate) struct Namespaces {
    /// The ids to keep in a user namespace, if one is needed.
    user: Option<(Uid, Gid)>,
}

impl Namespaces {
    /// A privileged process does without a user namespace, in which other users' files would be out of its reach.
    pub(crate) fn choose() -> Self {
        use CapabilitySet as Cap;
        let needed = Cap::SYS_ADMIN | Cap::NET_ADMIN | Cap::SYS_CHROOT | Cap::SETPCAP;
        let privileged = capabilities(None).is_ok_and(|held| held.effective.contains(needed));
        Self { user: (!privileged).then(|| (geteuid(), getegid())) }
    }

    pub(crate) fn flags(&self) -> c_int {
        libc::CLONE_NEWNS | libc::CLONE_NEWPID | if self.user.is_some() { libc::CLONE_NEWUSER } else { 0 }
    }

    /// The first thing to do inside: until then, mounts would reach the machine.
    pub(crate) fn settle(&self) -> io::Result<()> {
        if let Some((uid, gid)) = self.user {
            let same = |id| format!("{id} {id} 1");
            let files =
                [("setgroups", "deny".into()), ("uid_map", same(uid.as_raw())), ("gid_map", same(gid.as_raw()))];
            for (name, text) in files {
                fs::write(format!("/proc/self/{name}"), text).doing("set up a user namespace")?;
            }
        }
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).doing("make mounts private")
    }

    /// Returns in a new process, the first of its PID namespace, so that the kernel ends all others with it.
    pub(super) fn enter(&self, network: bool) -> io::Result<()> {
        sys::unshare(self.flags() | if network { 0 } else { libc::CLONE_NEWNET }).doing("make namespaces")?;
        self.settle()?;
        if !network {
            sys::raise_loopback(UnixDatagram::unbound()?.as_fd()).doing("bring up the private loopback")?;
            // The loopback serves command after command: a closed connection must not keep its port from the next.
            _ = fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
        }
        match sys::fork().doing("start the first process")? {
            Some(first) => {
                _ = waitpid(Some(first), WaitOptions::empty());
                sys::exit()
            }
            None => Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?),
        }
    }
}
