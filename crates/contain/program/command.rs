//! The command's words and variables.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crucible_contain::sys::Errno;

use crate::{Failure, os};

/// The harness's own variables.
const WITHHELD: [&str; 4] = ["OUT", "REFERENCE_DIR", "CRUCIBLE_TASK", "CRUCIBLE_CASE"];
const USUAL_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";

pub(crate) struct Command<'a> {
    /// There is at least one.
    words: &'a [&'a [u8]],
    environment: Vec<Vec<u8>>,
}

fn value_of<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl<'a> Command<'a> {
    pub(crate) fn new(words: &'a [&'a [u8]], environment: &[&[u8]]) -> Self {
        let passed = environment.iter().filter(|entry| WITHHELD.iter().all(|name| value_of(entry, name).is_none()));
        Self { words, environment: passed.map(|entry| entry.to_vec()).collect() }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&[u8]> {
        self.environment.iter().find_map(|entry| value_of(entry, name))
    }

    pub(crate) fn set(&mut self, name: &str, value: &[u8]) {
        self.environment.retain(|entry| value_of(entry, name).is_none());
        self.environment.push([name.as_bytes(), b"=", value].concat());
    }

    /// Finds the program as a shell would. Returns only if it cannot be run.
    pub(crate) fn exec(&self) -> Failure {
        let name = self.words[0];
        let folders = self.variable("PATH").unwrap_or(USUAL_PATH).split(|&byte| byte == b':');
        let places: Vec<Vec<u8>> = match name.contains(&b'/') {
            true => Vec::from([name.into()]),
            false => folders.map(|folder| os::join(if folder.is_empty() { b"." } else { folder }, name)).collect(),
        };
        let mut reason = Errno::NOENT;
        for program in &places {
            match os::exec(program, self.words, &self.environment) {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::NOEXEC => {
                    let words = [&[&b"sh"[..], program], &self.words[1..]].concat();
                    reason = os::exec(b"/bin/sh", &words, &self.environment);
                }
                error => reason = error,
            }
        }
        let message = format!("cannot run `{}`: {reason}", String::from_utf8_lossy(name));
        if reason == Errno::NOENT { Failure::NotFound(message) } else { Failure::Other(message) }
    }
}
