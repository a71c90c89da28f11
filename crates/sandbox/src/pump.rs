//! Moves what a command prints to where it belongs.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use crate::error::Error;
use crate::terminal::Terminal;

pub(crate) const DEFAULT_PIPE_BYTES: usize = 64 << 10;
pub(crate) const FLOOD_PIPE_BYTES: usize = 1 << 20;
/// How often a relayed terminal's size is looked at. A library has no business handling `SIGWINCH`.
const RESIZE_TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

pub(crate) struct Stream<'a> {
    /// `None` after its end.
    source: Option<OwnedFd>,
    sink: &'a mut dyn Write,
    buffer: Vec<u8>,
}

impl<'a> Stream<'a> {
    /// `source` must not block.
    pub(crate) fn new(source: OwnedFd, sink: &'a mut dyn Write) -> Self {
        Self { source: Some(source), sink, buffer: Vec::with_capacity(DEFAULT_PIPE_BYTES) }
    }

    /// A stream, and the end for the command to write to.
    pub(crate) fn pipe<'w: 'a>(sink: &'a mut (dyn Write + 'w)) -> io::Result<(Self, OwnedFd)> {
        let (source, theirs) = io::pipe()?;
        ioctl_fionbio(&source, true)?;
        Ok((Self::new(source.into(), sink), theirs.into()))
    }

    /// Returns whether there may be more at once.
    fn step(&mut self) -> Result<bool, Error> {
        let Some(source) = &self.source else { return Ok(false) };
        self.buffer.clear();
        match rustix::io::read(source, spare_capacity(&mut self.buffer)) {
            Err(Errno::AGAIN) => return Ok(false),
            Err(Errno::INTR) => {}
            // A terminal's end reads as an error.
            Ok(0) | Err(Errno::IO) => self.source = None,
            Err(error) => return Err(io::Error::from(error).into()),
            Ok(count) => {
                self.sink.write_all(&self.buffer).map_err(Error::Sink)?;
                if count == DEFAULT_PIPE_BYTES && self.buffer.capacity() < FLOOD_PIPE_BYTES {
                    _ = rustix::pipe::fcntl_setpipe_size(source, FLOOD_PIPE_BYTES);
                    self.buffer = Vec::with_capacity(FLOOD_PIPE_BYTES);
                }
            }
        }
        Ok(true)
    }

    /// Takes what is left once the writers are gone.
    pub(crate) fn drain(&mut self) -> Result<(), Error> {
        while self.step()? {}
        Ok(())
    }
}

/// Serves the streams and the terminal until `socket` has something to say.
pub(crate) fn until_readable(
    socket: BorrowedFd,
    streams: &mut [Stream],
    mut terminal: Option<&mut Terminal>,
) -> Result<(), Error> {
    loop {
        let sources = streams.iter().filter_map(|stream| stream.source.as_ref().map(AsFd::as_fd));
        let mut polled: Vec<_> =
            [socket].into_iter().chain(sources).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        polled.extend(terminal.as_ref().and_then(|terminal| terminal.awaited()));
        match poll(&mut polled, terminal.is_some().then_some(&RESIZE_TICK)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
        if !polled[0].revents().is_empty() {
            return Ok(());
        }
        let typed = polled.last().is_some_and(|last| !last.revents().is_empty());
        for stream in &mut *streams {
            stream.step()?;
        }
        if let Some(terminal) = &mut terminal {
            terminal.step(typed);
        }
    }
}

/// This process's stdout, without the line buffer that would hold back a prompt.
pub(crate) struct Unbuffered;

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(rustix::stdio::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
