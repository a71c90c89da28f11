//! What a sandbox and its keeper say to each other: JSON after a length, with file descriptors alongside.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::command::Outcome;

/// The most that the kernel passes in one message.
const MAX_FDS: usize = 253;

/// What a command's stdin is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Input {
    /// The view's own `/dev/null`. Through a descriptor of the machine's, root could change its mode.
    Nothing,
    Given,
    /// Given, and to become the controlling terminal.
    Terminal,
}

/// What the descriptors of a request are: stdin, stdout, stderr, the folders' locks, then any other locks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Descriptors {
    pub(crate) input: Input,
    /// How many pipes the owner reads: none, one for both stdout and stderr, or one for each.
    pub(crate) pipes: usize,
    pub(crate) folders: usize,
}

/// After the setup, each request is `(View, Command, Descriptors)`. Closing the connection for writing asks for a stop.
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Comes with the listener that stands for the view's door on the private loopback.
    Door,
    Ended {
        outcome: Outcome,
        /// The keeper can run no more commands.
        spent: bool,
    },
    Stopped,
    Unstartable(String),
    Broken(String),
}

pub(crate) fn send(socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut frame = vec![0; 8];
    serde_json::to_writer(&mut frame, message)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("too many open files to hand over"));
    }
    let mut rest = &frame[..];
    while !rest.is_empty() {
        let sent =
            retry_on_intr(|| rustix::net::sendmsg(socket, &[IoSlice::new(rest)], &mut control, SendFlags::NOSIGNAL))?;
        rest = &rest[sent..];
        control.clear();
    }
    Ok(())
}

/// `None` if the other side has closed the connection.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 8];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let got = retry_on_intr(|| rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, flags))?;
    if got.bytes == 0 {
        return Ok(None);
    }
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    socket.read_exact(&mut length[got.bytes..])?;
    let mut body = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(Some((serde_json::from_slice(&body)?, fds)))
}

/// A path or an argument, which need not be UTF-8: a JSON string if it is, else a list of bytes.
struct Text<'a>(&'a OsStr);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.0.as_bytes()),
        }
    }
}

/// A `CString` deserializes from both forms of [`Text`].
fn from_text<T: From<OsString>>(text: CString) -> T {
    OsString::from_vec(text.into_bytes()).into()
}

pub(crate) mod path {
    use std::path::{Path, PathBuf};

    use super::*;

    pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        Text(path.as_os_str()).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        CString::deserialize(deserializer).map(from_text)
    }
}

pub(crate) mod list {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(items: &[impl AsRef<OsStr>], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(items.iter().map(|item| Text(item.as_ref())))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(from: D) -> Result<Vec<T>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(from_text).collect())
    }
}

pub(crate) mod map {
    use std::collections::BTreeMap;
    use std::path::PathBuf;

    use super::*;

    type Map<V> = BTreeMap<PathBuf, V>;

    pub(crate) fn serialize<S: Serializer>(map: &Map<impl Serialize>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map.iter().map(|(path, value)| (Text(path.as_os_str()), value)))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, V: Deserialize<'de>>(from: D) -> Result<Map<V>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|(path, value)| (from_text(path), value)).collect())
    }
}
