//! The keeper: the process that starts, watches and ends commands for one sandbox.

mod family;
mod gauges;
mod launch;
pub(crate) mod mount;
mod namespaces;
mod root;
mod rules;
mod scene;

use std::env;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit};

pub(crate) use namespaces::Namespaces;

use crate::command::{Command, Isolation, Setup};
use crate::error::{Doing, Error};
use crate::sys;
use crate::view::View;
use crate::wire::{self, Input, Reply};
use family::Family;
use scene::Scene;

pub(crate) const NAME: &str = "crucible-keeper";
/// The variable that makes this executable a keeper, whose stdin is then the connection.
pub(crate) const MARK: &str = "CRUCIBLE_KEEPER";

sys::before_main!(divert);

extern "C" fn divert() {
    if env::var_os(MARK).is_none() {
        return;
    }
    sys::disinherit();
    if let Ok(socket) = rustix::stdio::stdin().try_clone_to_owned().map(UnixStream::from) {
        let last_words = match serve(&socket) {
            Ok(()) | Err(Error::Stopped) => Reply::Stopped,
            Err(Error::Unstartable(why)) => Reply::Unstartable(why),
            Err(Error::Broken(why)) => Reply::Broken(why),
            Err(Error::Sink(error)) => Reply::Broken(error.to_string()),
        };
        _ = wire::send(&socket, &last_words, &[]);
    }
    sys::exit()
}

fn serve(socket: &UnixStream) -> Result<(), Error> {
    // A session of its own keeps the terminal's Ctrl-C from commands. Other requests to quit are meant for the owner,
    // whose end the keeper must live to see.
    rustix::process::setsid().doing("leave the terminal")?;
    sys::block_signals(&[libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]);
    _ = rustix::thread::set_name(&std::ffi::CString::new(NAME).unwrap_or_default());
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
    let mut scene = Scene::new(&setup);
    let limits = resource_limits();

    while let Some(((view, command, input), fds)) = wire::receive::<(View, Command, Input)>(socket)? {
        let mut stdio: Vec<OwnedFd> = fds;
        let locks = stdio.split_off(stdio.len().min(3));
        if let Some(door) = view.door.filter(|_| namespaced && !setup.network) {
            let listener = TcpListener::bind(door).doing("listen on the private loopback")?;
            wire::send(socket, &Reply::Door, &[listener.as_fd()])?;
        }
        scene.set(view)?;
        let start = || launch::start(&command, stdio, input, &scene);
        let mut outcome = family.run(&command, socket.as_fd(), start)?;
        drop(locks);
        outcome.litter = scene.strike();
        // A command may lower the limits of any process of its user, and the next one would inherit them.
        let spent = resource_limits() != limits;
        wire::send(socket, &Reply::Ended { outcome, spent }, &[])?;
        scene.reset();
    }
    Ok(())
}

fn resource_limits() -> [Rlimit; 9] {
    use Resource::{As, Core, Cpu, Data, Fsize, Memlock, Nofile, Nproc, Stack};
    [As, Core, Cpu, Data, Fsize, Memlock, Nofile, Nproc, Stack].map(getrlimit)
}
