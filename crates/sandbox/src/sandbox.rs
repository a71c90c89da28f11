//! The owner's end of a keeper.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Stdio};
use std::sync::Arc;

use crucible_types::Stop;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Pid;
use rustix::stdio::{stderr, stdin, stdout};

use crate::command::{Command, Outcome, Setup};
use crate::error::{Doing, Error};
use crate::keeper;
use crate::pump::{self, Stream};
use crate::relay::Relay;
use crate::terminal::Terminal;
use crate::view::View;
use crate::wire::{self, Descriptors, Input, Reply};

/// A command's standard streams.
pub enum Io<'a> {
    Captured {
        stdin: &'a [u8],
        stdout: &'a mut dyn Write,
        /// Without it, both go to `stdout` in the order in which they were written.
        stderr: Option<&'a mut dyn Write>,
    },
    /// The user's own. A terminal is relayed through a new one, which the command controls.
    User,
}

/// Locks that stay held until the command's last process is gone, even if this process is killed.
#[derive(Default)]
pub struct Claims<'a> {
    /// The empty, writable lock files of folders that the command writes and that will be used again. One that is left
    /// with any length was not seen to the end, so something may still be writing its folder.
    pub folders: Vec<BorrowedFd<'a>>,
    /// Given away, so that they end with the command even while this process is paused.
    pub turns: Vec<File>,
}

pub struct Sandbox {
    setup: Setup,
    socket: Arc<UnixStream>,
    keeper: Child,
    spent: bool,
}

impl Sandbox {
    /// Returns without waiting for the keeper, which holds `lock` open for as long as it lives.
    pub fn start(setup: Setup, lock: File) -> Result<Self, Error> {
        let (socket, theirs) = UnixStream::pair()?;
        wire::send(&socket, &setup, &[])?;
        let keeper = process::Command::new("/proc/self/exe")
            .arg0(keeper::NAME)
            .env_clear()
            .env(keeper::MARK, "1")
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(lock)
            .stderr(Stdio::null())
            .spawn()
            .doing("start its keeper")?;
        Ok(Self { setup, socket: Arc::new(socket), keeper, spent: false })
    }

    /// Whether it can run another command under `setup`. After any error it cannot.
    pub fn serves(&mut self, setup: &Setup) -> bool {
        !self.spent && self.setup == *setup && matches!(self.keeper.try_wait(), Ok(None))
    }

    /// Returns when the command and all that it started have ended.
    pub fn run(
        &mut self,
        view: &View,
        command: &Command,
        io: Io,
        claims: Claims,
        stop: &Stop,
    ) -> Result<Outcome, Error> {
        if command.argv.iter().chain(&command.env).any(|text| text.as_encoded_bytes().contains(&0)) {
            return Err(Error::Unstartable("a command or its environment cannot hold a NUL character".into()));
        }
        if stop.is_raised() {
            return Err(Error::Stopped);
        }
        self.spent = true;
        let mut user_stdout = pump::Unbuffered;
        let (mut streams, mut terminal) = (Vec::new(), None);
        let is_captured = matches!(io, Io::Captured { .. });
        let (input, stdio) = match io {
            Io::Captured { stdin, stdout, stderr } => {
                let (stream, out) = Stream::pipe(stdout)?;
                streams.push(stream);
                let (stream, err) = stderr.map(Stream::pipe).transpose()?.unzip();
                streams.extend(stream);
                let (input, stdin) = match stdin {
                    [] => (Input::Nothing, out.try_clone()?),
                    bytes => (Input::Given, in_memory(bytes)?),
                };
                (input, [stdin, out.try_clone()?, err.unwrap_or(out)])
            }
            Io::User => match Terminal::open()? {
                Some((opened, theirs)) => {
                    streams.push(Stream::new(opened.output()?, &mut user_stdout));
                    terminal = Some(opened);
                    (Input::Terminal, [theirs.try_clone()?, theirs.try_clone()?, theirs])
                }
                None => {
                    let [stdin, stdout, stderr] = [stdin(), stdout(), stderr()].map(|fd| fd.try_clone_to_owned());
                    (Input::Given, [stdin?, stdout?, stderr?])
                }
            },
        };
        let Claims { folders, turns } = claims;
        let given = Descriptors { input, pipes: if is_captured { streams.len() } else { 0 }, folders: folders.len() };
        let mut fds: Vec<_> = stdio.iter().map(AsFd::as_fd).collect();
        fds.extend(folders);
        fds.extend(turns.iter().map(AsFd::as_fd));
        // A keeper that failed to start has left its reason to be read.
        if wire::send(&self.socket, &(view, command, given), &fds).is_err() {
            _ = self.socket.shutdown(Shutdown::Write);
        }
        drop((stdio, turns));

        let socket = Arc::clone(&self.socket);
        let stopper = stop.on_raise(move || _ = socket.shutdown(Shutdown::Write));
        let mut relay = None;
        let reply = loop {
            pump::until_readable(self.socket.as_fd(), &mut streams, terminal.as_mut())?;
            match wire::receive(&self.socket).doing("hear from its keeper")? {
                Some((Reply::Door, mut fds)) => {
                    relay = fds.pop().zip(view.door).map(|(inside, door)| Relay::start(inside, door)).transpose()?;
                }
                reply => break reply.map(|(reply, _)| reply),
            }
        };
        drop((stopper, relay));
        if reply.is_none() {
            keeper::kill_session(Pid::from_child(&self.keeper));
        }
        match reply {
            Some(Reply::Ended { outcome, spent }) if !stop.is_raised() => {
                streams.iter_mut().try_for_each(Stream::drain)?;
                self.spent = spent;
                Ok(outcome)
            }
            Some(Reply::Stopped | Reply::Ended { .. }) => {
                streams.iter_mut().try_for_each(Stream::drain).and(Err(Error::Stopped))
            }
            _ if stop.is_raised() => Err(Error::Stopped),
            Some(Reply::Unstartable(why)) => Err(Error::Unstartable(why)),
            Some(Reply::Broken(why)) => Err(Error::Broken(why)),
            Some(Reply::Door) | None => Err(Error::Broken("its keeper was killed".into())),
        }
    }
}

impl Drop for Sandbox {
    /// Ends any command at once, and waits until nothing uses the scratch folder.
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
        _ = self.keeper.wait();
    }
}

/// A file in memory, so that a command that never reads its input blocks nobody.
fn in_memory(bytes: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}
