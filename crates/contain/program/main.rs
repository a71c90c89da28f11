//! `contain [--read PATH]... COMMAND [ARG]...` runs a candidate's code apart from the harness that calls it.
//!
//! Three processes take part. The caller waits for the first. The second outlives it if the caller kills it, and so can
//! still end the command. The third confines itself and becomes the command.

#![no_std]
#![no_main]

extern crate alloc;

mod command;
mod confine;
mod family;
mod folders;
mod os;
mod runtime;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::convert::Infallible;

use crucible_contain::processes::Process;
use crucible_contain::seccomp::Listener;
use crucible_contain::sys::{self, CWD, Errno, Fd, O_CREAT, O_PATH, O_WRONLY};
use crucible_contain::{RULES_NAME, Rules};

use command::Command;
use confine::Walls;
use family::Family;
use folders::Folders;

const USAGE: &str = "usage: \"$CRUCIBLE_CONTAIN\" [--read PATH]... COMMAND [ARG]...";

enum Failure {
    Usage(String),
    /// The kernel cannot contain a command, which says nothing about the candidate.
    Kernel(String),
    NotFound(String),
    Other(String),
}

/// Says what a failed system call was for.
fn cannot(what: &str) -> impl Fn(Errno) -> Failure {
    move |error| Failure::Other(format!("cannot {what}: {error}"))
}

fn main(arguments: &[&[u8]], environment: &[&[u8]]) -> ! {
    let rules = read_rules().unwrap_or_else(|failure| fail(failure, None));
    let Err(failure) = contain(&rules, arguments, environment);
    fail(failure, Some(&rules))
}

fn fail(failure: Failure, rules: Option<&Rules>) -> ! {
    let (status, message) = match &failure {
        Failure::Usage(message) => (2, message),
        Failure::NotFound(message) => (127, message),
        Failure::Kernel(message) | Failure::Other(message) => (126, message),
    };
    if let (Failure::Kernel(_), Some(rules)) = (&failure, rules)
        && let Ok(file) = Fd::open(CWD, &rules.refusal, O_WRONLY | O_CREAT)
    {
        os::write(file.0, format!("$CRUCIBLE_CONTAIN {message}\n").as_bytes());
    }
    os::write(2, format!("contain: {message}\n").as_bytes());
    os::exit(status)
}

fn read_rules() -> Result<Rules, Failure> {
    let program = os::read_link(b"/proc/self/exe").map_err(cannot("find this program in /proc"))?;
    let bytes = sys::read_file(&os::join(os::parent(&program), RULES_NAME.as_bytes()));
    let bytes = bytes.map_err(cannot("read the rules beside this program"))?;
    Rules::parse(&bytes).ok_or_else(|| Failure::Other("the rules beside this program are damaged".into()))
}

/// Returns what `--read` names, and the command's words.
fn parse<'a>(mut arguments: &'a [&'a [u8]]) -> Result<(Vec<Fd>, &'a [&'a [u8]]), Failure> {
    let mut readable = Vec::new();
    loop {
        match arguments {
            [b"--read", path, rest @ ..] => {
                let unreadable = |error| Failure::Usage(format!("--read {}: {error}", String::from_utf8_lossy(path)));
                readable.push(Fd::open(CWD, path, O_PATH).map_err(unreadable)?);
                arguments = rest;
            }
            [b"--", words @ ..] if !words.is_empty() => return Ok((readable, words)),
            [first, ..] if !first.starts_with(b"-") => return Ok((readable, arguments)),
            _ => return Err(Failure::Usage(USAGE.into())),
        }
    }
}

fn contain(rules: &Rules, arguments: &[&[u8]], environment: &[&[u8]]) -> Result<Infallible, Failure> {
    let (readable, words) = parse(arguments.get(1..).unwrap_or_default())?;
    let mut command = Command::new(words, environment);
    let family = Family::found()?;
    // A command that is contained already keeps its walls and its folders.
    let is_nested = is_contained(rules);
    let folders = if is_nested { None } else { Some(Folders::make(rules, command.variable("HOME"))?) };
    let mut walls = None;
    if let Some(folders) = &folders {
        command.set("HOME", &folders.home);
        command.set("TMPDIR", &folders.tmp);
        walls = (!rules.unconfined).then(|| Walls::build(rules, folders, &readable)).transpose()?;
    }

    let ending = match family.fork_deputy()? {
        Some(deputy) => family.oversee(deputy, None).repeat(),
        None => {
            // The command's process puts its listener in the place of this descriptor.
            let asks = walls.as_ref().is_some_and(Walls::needs_supervisor);
            let place = asks.then(|| Fd::open(CWD, b"/", O_PATH)).transpose().map_err(cannot("open a descriptor"))?;
            let Some(first) = family.fork_command()? else {
                let entered = walls.map_or(Ok(()), |walls| walls.enter(place.as_ref()));
                fail(entered.err().unwrap_or_else(|| command.exec()), Some(rules))
            };
            family.oversee(first, place.map(Listener))
        }
    };
    // Only the deputy removes them, since another call may take their name at once.
    drop(folders);
    ending.repeat()
}

/// Only a process that has this program above it, and that cannot read what a harness can, is contained.
fn is_contained(rules: &Rules) -> bool {
    let is_closed = |path: &Vec<u8>| Fd::open(CWD, path, 0).is_err();
    (rules.unconfined || rules.hidden.iter().all(is_closed))
        && Process::find(os::own_id()).is_some_and(|own| own.ancestors().iter().any(|above| above.is_boundary))
}
