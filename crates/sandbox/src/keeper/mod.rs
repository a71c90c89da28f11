//! The keeper: the process that starts, watches and ends commands for one sandbox.

mod family;
mod gauges;
pub(crate) mod guard;
mod launch;
pub(crate) mod mount;
mod namespaces;
mod root;
mod rules;
mod scene;
mod spool;

use std::env;
use std::io::{self, Read};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, ftruncate};
use rustix::process::Pid;

pub(crate) use gauges::kill_session;
pub(crate) use namespaces::Namespaces;

use crate::command::{Command, Isolation, Setup};
use crate::error::{Doing, Error};
use crate::limits::ulimits;
use crate::sys;
use crate::view::View;
use crate::wire::{self, Descriptors, Reply};
use family::Family;
use scene::Scene;
use spool::Spool;

pub(crate) const NAME: &str = "crucible-keeper";
/// The variable that makes this executable a keeper, whose stdin is then the connection.
pub(crate) const MARK: &str = "CRUCIBLE_KEEPER";
/// The same variable, for a keeper that is already the parent of its one command.
pub(crate) const ADOPTS: &str = "CRUCIBLE_KEEPER=adopts";

sys::before_main!(divert);

extern "C" fn divert() {
    let Some(role) = env::var_os(MARK) else { return };
    sys::disinherit();
    // Requests to quit are meant for the owner, whose end the keeper must live to see.
    sys::block_signals(&[libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGPIPE]);
    _ = rustix::thread::set_name(&std::ffi::CString::new(NAME).unwrap_or_default());
    if let Ok(socket) = rustix::stdio::stdin().try_clone_to_owned().map(UnixStream::from) {
        let last_words = match if role == "adopts" { adopt(&socket) } else { serve(&socket).map(|()| Reply::Stopped) } {
            Ok(reply) => reply,
            Err(Error::Stopped) => Reply::Stopped,
            Err(Error::Unstartable(why)) => Reply::Unstartable(why),
            Err(Error::Broken(why)) => Reply::Broken(why),
            Err(Error::Sink(error)) => Reply::Broken(error.to_string()),
        };
        _ = wire::send(&socket, &last_words, &[]);
    }
    sys::exit()
}

/// Sees to the end of a command that was started outside any sandbox.
fn adopt(mut socket: &UnixStream) -> Result<Reply, Error> {
    let limit = wire::receive(socket)?.map(|(limit, _)| limit);
    let mut id = [0; size_of::<i32>()];
    socket.read_exact(&mut id)?;
    let first = Pid::from_raw(i32::from_le_bytes(id)).ok_or(Error::Broken("the command has no id".into()));
    let outcome = Family::found(false)?.run(limit, &[], socket.as_fd(), || first)?;
    Ok(Reply::Ended { outcome, spent: true })
}

fn serve(socket: &UnixStream) -> Result<(), Error> {
    // A session of its own keeps the terminal's Ctrl-C and Ctrl-Z from commands.
    rustix::process::setsid().doing("leave the terminal")?;
    rustix::process::umask(Mode::WGRP | Mode::WOTH);

    let Some((setup, _)) = wire::receive::<Setup>(socket)? else { return Ok(()) };
    let namespaced = setup.isolation == Isolation::Namespaces;
    if namespaced {
        Namespaces::choose().enter(setup.network)?;
    }
    if setup.isolation != Isolation::None {
        launch::renounce_privilege()?;
    }
    let mut family = Family::found(namespaced)?;
    let mut scene = Scene::new(&setup)?;
    let limits = ulimits();

    while let Some(((view, command, given), mut stdio)) = wire::receive::<(View, Command, Descriptors)>(socket)? {
        let locks = stdio.split_off(stdio.len().min(3));
        let Some(folders) = locks.get(..given.folders).filter(|_| stdio.len() == 3) else {
            return Err(Error::Broken("too many files are open".into()));
        };
        if let Some(door) = view.door.filter(|_| namespaced && !setup.network) {
            let listener = TcpListener::bind(door).doing("listen on the private loopback")?;
            wire::send(socket, &Reply::Door, &[listener.as_fd()])?;
        }
        scene.set(view)?;
        family.spools = spool_outputs(&mut stdio, given.pipes)?;
        // The mark stays if this process is killed, and with it the only one that could end the command.
        folders.iter().try_for_each(|lock| ftruncate(lock, 1)).doing("mark a folder as in use")?;
        let start = || launch::start(&command, stdio, given.input, &scene);
        let outcome = family.run(command.limit, &command.disks, socket.as_fd(), start);
        folders.iter().try_for_each(|lock| ftruncate(lock, 0)).doing("mark a folder as unused")?;
        // A paused owner must not keep these from others.
        drop(locks);
        Spool::finish(&mut std::mem::take(&mut family.spools));
        let mut outcome = outcome?;
        outcome.litter = scene.strike();
        // A command may lower the limits of any process of its user, and the next one would inherit them.
        let spent = ulimits() != limits;
        wire::send(socket, &Reply::Ended { outcome, spent }, &[])?;
        scene.reset();
    }
    Ok(())
}

/// Puts a spool between the command and each of the owner's pipes.
fn spool_outputs(stdio: &mut Vec<OwnedFd>, pipes: usize) -> io::Result<Vec<Spool>> {
    if pipes == 0 {
        return Ok(Vec::new());
    }
    let mut spools = Vec::new();
    for to in stdio.split_off(1).into_iter().take(pipes) {
        let (spool, theirs) = Spool::new(to)?;
        spools.push(spool);
        stdio.push(theirs);
    }
    if pipes == 1 {
        stdio.push(stdio[1].try_clone()?);
    }
    Ok(spools)
}
