//! Starts a command's first process.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{env, fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, Signal};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::scene::Scene;
use crate::command::Command;
use crate::error::{Doing, Error};
use crate::sys::{self, Strings};
use crate::wire::Input;

/// From here on no program gains a capability by being run, not even as root.
pub(super) fn renounce_privilege() -> io::Result<()> {
    sys::leave_keyring();
    rustix::thread::set_no_new_privs(true).doing("give up privileges")
}

/// Affects only the calling thread.
pub(super) fn drop_capabilities() -> io::Result<()> {
    let none = rustix::thread::CapabilitySet::empty();
    let sets = rustix::thread::CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

pub(super) fn start(command: &Command, stdio: Vec<OwnedFd>, input: Input, scene: &Scene) -> Result<Pid, Error> {
    let [stdin, stdout, stderr] = &stdio[..] else { return Err(Error::Broken("too many files are open".into())) };
    let name = command.argv.first().ok_or_else(|| Error::Unstartable("the command is empty".into()))?;
    let programs = c_strings(&programs(name, &command.env))?;
    let (argv, env) = (Strings::new(c_strings(&command.argv)?), Strings::new(c_strings(&command.env)?));

    let prepare = || -> io::Result<()> {
        dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?;
        if input == Input::Terminal {
            rustix::process::setsid()?;
            rustix::process::ioctl_tiocsctty(stdin)?;
        } else if command.background {
            yield_to_others()?;
        } else {
            rustix::process::setpgid(None, None)?;
        }
        // When memory runs out, the kernel is to choose the command and spare the engine.
        _ = fs::write("/proc/self/oom_score_adj", "1000");
        scene.enter().doing("confine the command")?;
        if input == Input::Nothing {
            dup2_stdin(fs::File::open("/dev/null").doing("open /dev/null")?)?;
        }
        rustix::process::chdir(&command.dir).doing(format_args!("enter {}", command.dir.display()))?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        sys::block_signals(&[]);
        Ok(())
    };
    let exec = || {
        let mut reason = Errno::NOENT.into();
        for program in &programs {
            let Err(error) = sys::exec(program, &argv, &env);
            match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR) => {}
                Some(Errno::ACCESS) => reason = error,
                Some(Errno::NOMEM | Errno::AGAIN | Errno::IO | Errno::MFILE | Errno::NFILE) => return error.into(),
                _ => return unstartable(name, &error),
            }
        }
        unstartable(name, &reason)
    };
    match sys::vfork(0, || prepare().map_or_else(Error::from, |()| exec())).doing("start a process")? {
        (_, Some(error)) => Err(error),
        (pid, None) => Ok(pid),
    }
}

/// The kernel may divide the CPU among sessions before it looks at a process's own priority, so the command gets a
/// session of its own, with the least share.
fn yield_to_others() -> io::Result<()> {
    const LEAST_PRIORITY: i32 = 19;
    rustix::process::setsid()?;
    // The file is missing where sessions are not scheduled as groups. An ordinary user may write it ten times a second.
    for _ in 0..100 {
        match fs::write("/proc/self/autogroup", LEAST_PRIORITY.to_string()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(100)),
            _ => break,
        }
    }
    rustix::process::setpriority_process(None, LEAST_PRIORITY)?;
    sys::schedule_when_idle();
    Ok(())
}

fn unstartable(name: &OsStr, error: &io::Error) -> Error {
    Error::Unstartable(format!("cannot run `{}`: {error}", name.display()))
}

/// Where the program may be. Only the command's own process can tell, since only it has the view.
fn programs(name: &OsStr, env: &[OsString]) -> Vec<OsString> {
    match env.iter().find_map(|variable| variable.as_bytes().strip_prefix(b"PATH=")) {
        Some(path) if !name.as_bytes().contains(&b'/') => {
            env::split_paths(OsStr::from_bytes(path)).map(|dir| dir.join(name).into()).collect()
        }
        _ => vec![name.into()],
    }
}

fn c_strings(texts: &[OsString]) -> io::Result<Vec<CString>> {
    texts.iter().map(|text| Ok(CString::new(text.as_bytes())?)).collect()
}
