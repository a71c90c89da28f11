//! Remembers which content a file had when it last looked the same, so that it need not be read again.
//!
//! A stamp includes the inode and the change time, which no program can set. It can still miss a write in the same
//! tick of the file system's clock as the one before, so a stamp that was taken that soon is not believed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use crucible_types::{Digest, guard};
use rustix::fs::{FileType, Stat, Uid};

use crate::error::{At, Result};
use crate::objects::{checksum, take};

/// Since 1970.
pub(crate) type Nanos = i64;
pub(crate) const SECOND: Nanos = 1_000_000_000;
const RECORD_BYTES: usize = 5 * 8 + 32 + 1;

pub(super) static USER: LazyLock<Uid> = LazyLock::new(rustix::process::geteuid);

/// A hash of a relative path. A collision only costs a read, since the stamp holds the inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) const ROOT: Self = Self(0xCBF2_9CE4_8422_2325);

    pub(crate) fn child(self, name: &OsStr) -> Self {
        let bytes = name.as_bytes().iter().chain(b"/");
        Self(bytes.fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3)))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) changed: Nanos,
    pub(crate) modified: Nanos,
}

impl Stamp {
    /// Whether any write from `moment` on must give another stamp. A whole second suggests a coarse clock.
    fn is_settled(&self, moment: Nanos) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 } + SECOND / 50;
        self.changed.saturating_add(tick) < moment
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Meta {
    pub(crate) kind: FileType,
    pub(crate) permissions: u32,
    pub(crate) owner: u32,
    pub(crate) stamp: Stamp,
}

impl From<Stat> for Meta {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types depend on the architecture")]
    fn from(stat: Stat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
        Self {
            kind: FileType::from_raw_mode(stat.st_mode),
            permissions: stat.st_mode & 0o7777,
            owner: stat.st_uid,
            stamp: Stamp {
                inode: stat.st_ino as u64,
                size: stat.st_size as u64,
                changed: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
                modified: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            },
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Known {
    pub(crate) stamp: Stamp,
    id: [u8; 32],
    /// If not, the content may differ under the same stamp.
    pub(crate) is_settled: bool,
}

impl Known {
    pub(crate) fn id(&self) -> Digest {
        Digest(self.id)
    }
}

/// The stamps of one folder and all beneath it, during one walk by many threads.
#[derive(Default)]
pub(crate) struct Stamps {
    file: Option<PathBuf>,
    /// Each with whether this walk has met it.
    known: HashMap<Key, (Known, AtomicBool)>,
    learned: Mutex<Vec<(Key, Stamp, Digest)>>,
}

impl Stamps {
    /// A file that is missing or torn holds no stamps. Neither does one from before the last boot, when a loss of
    /// power can have kept a file's stamp and lost its content, nor another user's, whose files our jobs cannot write.
    pub(crate) fn load(file: PathBuf) -> Self {
        let bytes = fs::read(&file).unwrap_or_default();
        let mut known = HashMap::with_capacity(bytes.len() / RECORD_BYTES);
        if let Some((mut records, _)) = bytes.split_last_chunk().filter(|(records, sum)| **sum == seal(records)) {
            while let Some((key, found)) = decode(&mut records) {
                known.insert(key, (found, AtomicBool::new(false)));
            }
        }
        Self { file: Some(file), known, learned: Mutex::default() }
    }

    pub(crate) fn get(&self, key: Key) -> Option<Known> {
        self.known.get(&key).map(|(known, _)| *known)
    }

    /// What is known of a file that looks like this. Keeps that knowledge for the next walk.
    pub(crate) fn recall(&self, key: Key, meta: &Meta) -> Option<Known> {
        let (known, met) = self.known.get(&key).filter(|(known, _)| known.stamp == meta.stamp)?;
        met.store(true, Relaxed);
        Some(*known)
    }

    pub(crate) fn learn(&self, key: Key, meta: &Meta, id: Digest) {
        guard(&self.learned).push((key, meta.stamp, id));
    }

    /// Ends a walk that only looked: the next one goes by the same stamps.
    pub(crate) fn unlearn(&self) {
        guard(&self.learned).clear();
        self.known.values().for_each(|(_, met)| met.store(false, Relaxed));
    }

    /// Ends the walk, and saves what it met. Nobody wrote unseen to a file that it learned of before `moment`.
    pub(crate) fn save(&mut self, moment: Nanos) -> Result<()> {
        let learned = std::mem::take(self.learned.get_mut().unwrap_or_else(PoisonError::into_inner));
        let before = self.known.len();
        self.known.retain(|_, (_, met)| std::mem::take(met.get_mut()));
        let mut is_stale = self.known.len() != before;
        for (key, stamp, id) in learned {
            let known = Known { stamp, id: id.0, is_settled: stamp.is_settled(moment) };
            is_stale |= self.known.insert(key, (known, AtomicBool::new(false))).is_none_or(|(was, _)| was != known);
        }
        let Some(path) = self.file.as_ref().filter(|_| is_stale) else { return Ok(()) };
        let mut bytes = Vec::with_capacity(self.known.len() * RECORD_BYTES + 4);
        for (key, (Known { stamp, id, is_settled }, _)) in &self.known {
            for number in [key.0, stamp.inode, stamp.size, stamp.changed as u64, stamp.modified as u64] {
                bytes.extend_from_slice(&number.to_le_bytes());
            }
            bytes.extend_from_slice(id);
            bytes.push(u8::from(*is_settled));
        }
        bytes.extend(seal(&bytes));
        // In place: emptying or replacing a file makes some file systems flush it at once.
        let file = File::options().write(true).create(true).truncate(false).open(path);
        file.and_then(|mut file| file.write_all(&bytes).and_then(|()| file.set_len(bytes.len() as u64)))
            .at("write", path)
    }
}

fn seal(records: &[u8]) -> [u8; 4] {
    static BOOT: LazyLock<Key> = LazyLock::new(|| {
        Key::ROOT.child(OsStr::from_bytes(&fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()))
    });
    checksum(BOOT.0 ^ u64::from(USER.as_raw()), records)
}

fn decode(bytes: &mut &[u8]) -> Option<(Key, Known)> {
    let mut number = || take(bytes).map(u64::from_le_bytes);
    let key = Key(number()?);
    let stamp = Stamp { inode: number()?, size: number()?, changed: number()? as _, modified: number()? as _ };
    Some((key, Known { stamp, id: take(bytes)?, is_settled: take(bytes)? == [1] }))
}
