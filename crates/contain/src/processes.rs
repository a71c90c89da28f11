//! Who descends from whom, as `/proc` tells it.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

use crate::sys;

/// The name of the program's own processes. Each adopts orphans, so nothing that starts beneath one ever leaves it.
pub const BOUNDARY_NAME: &CStr = c"crucible-bound";

#[derive(Clone, Copy)]
pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    /// Any process can take the name, but that only narrows what its own descendants may do.
    pub is_boundary: bool,
}

impl Process {
    /// `id` may also be a thread's. `None` if there is no such process.
    pub fn find(id: i32) -> Option<Self> {
        let stat = sys::read_file(format!("/proc/{id}/stat").as_bytes()).ok()?;
        // The name is in brackets, and may hold any byte.
        let opening = stat.iter().position(|&byte| byte == b'(')?;
        let closing = stat.iter().rposition(|&byte| byte == b')')?;
        let mut numbers = str::from_utf8(&stat[closing + 1..]).ok()?.split_ascii_whitespace().skip(1);
        let (parent, group) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        Some(Self { id, parent, group, is_boundary: &stat[opening + 1..closing] == BOUNDARY_NAME.to_bytes() })
    }

    /// Its parent, and so on up. An ancestor that ends meanwhile makes the search start again.
    pub fn ancestors(self) -> Vec<Self> {
        const TRIES: usize = 4;
        let mut line = Vec::new();
        for _ in 0..TRIES {
            line.clear();
            let mut next = if let Some(now) = Self::find(self.id) { now.parent } else { break };
            while let Some(ancestor) = Self::find(next) {
                next = ancestor.parent;
                line.push(ancestor);
            }
            if next == 0 {
                break;
            }
        }
        line
    }

    pub fn descends_from(self, ancestor: i32) -> bool {
        self.parent == ancestor || self.ancestors().iter().any(|above| above.parent == ancestor)
    }
}

pub fn all() -> impl Iterator<Item = Process> {
    let entries = sys::list(b"/proc").unwrap_or_default().into_iter();
    entries.filter_map(|entry| Process::find(str::from_utf8(&entry.name).ok()?.parse().ok()?))
}

/// The children of a process that has one thread.
pub fn children(id: i32) -> Vec<i32> {
    match sys::read_file(format!("/proc/{id}/task/{id}/children").as_bytes()) {
        Ok(list) => str::from_utf8(&list).unwrap_or_default().split(' ').filter_map(|id| id.parse().ok()).collect(),
        // Not every kernel keeps that list.
        Err(_) => all().filter(|process| process.parent == id).map(|process| process.id).collect(),
    }
}
