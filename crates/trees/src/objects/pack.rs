//! One append-only file of records, shared by any number of processes.
//!
//! A record is a marker, a checksum seeded with its offset, a header and a payload. What a crash left half written
//! fails its checksum, and is cut off or stepped over. The index file lists only records that were synced before it was written,
//! so it can be believed without reading them; the rest of the pack is verified when it is opened. The index is never
//! synced itself, since it can be rebuilt.

use std::collections::HashMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use crucible_types::Digest;
use rustix::io::Errno;

use super::record::{Form, Header, Kind, checksum, take};
use crate::error::{At, Result};

const MARKER: [u8; 4] = *b"\xC7ob\x01";
const LEAD: usize = MARKER.len() + 4;
const INDEX_ENTRY: usize = 4 + 8 + Header::BYTES;

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) header: Header,
    offset: u64,
}

impl Slot {
    fn end(&self) -> u64 {
        self.offset + (LEAD + Header::BYTES) as u64 + u64::from(self.header.len)
    }
}

#[derive(Default)]
struct State {
    /// Every record, in the pack's order.
    slots: Vec<Slot>,
    places: HashMap<Digest, usize>,
    /// How many of `slots` are known to be synced.
    synced: usize,
    /// Where the last record ends.
    read: u64,
    losses: u64,
}

impl State {
    fn add(&mut self, slot: Slot) {
        if slot.header.form == Form::Lost {
            self.places.remove(&slot.header.id);
            self.losses += 1;
        } else {
            self.places.insert(slot.header.id, self.slots.len());
        }
        self.read = slot.end();
        self.slots.push(slot);
    }
}

pub(crate) struct Pack {
    path: PathBuf,
    file: File,
    /// Everyone who has the pack open shares a lock on it.
    index: File,
    /// Why the pack is open only for reading, if it is.
    read_only: Option<Errno>,
    state: RwLock<State>,
}

impl Pack {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let mut read_only = None;
        let mut open = |path: &Path| {
            let opened = File::options().read(true).write(true).create(true).truncate(false).open(path);
            let opened = opened.or_else(|error| match Errno::from_io_error(&error) {
                Some(why @ (Errno::ACCESS | Errno::PERM | Errno::ROFS)) => {
                    read_only = Some(why);
                    File::open(path).or(Err(error))
                }
                _ => Err(error),
            });
            opened.at("open", path)
        };
        let path = dir.join("objects.pack");
        let (file, index) = (open(&path)?, open(&dir.join("objects.index"))?);
        index.lock_shared().at("lock", &path)?;
        let pack = Self { file, index, path, read_only, state: <_>::default() };
        pack.refresh()?;
        Ok(pack)
    }

    /// Takes in what other processes have appended.
    pub(crate) fn refresh(&self) -> Result<()> {
        self.locked(|_| Ok(()))
    }

    pub(crate) fn find(&self, id: Digest) -> Option<Slot> {
        let state = self.state();
        state.places.get(&id).map(|&place| state.slots[place])
    }

    pub(crate) fn select(&self, wanted: impl Fn(&Header) -> bool) -> Vec<Digest> {
        let state = self.state();
        state.places.iter().filter(|(_, place)| wanted(&state.slots[**place].header)).map(|(id, _)| *id).collect()
    }

    /// Grows whenever an object that was here may be gone.
    pub(crate) fn losses(&self) -> u64 {
        self.state().losses
    }

    /// `None` if the record is damaged.
    pub(crate) fn payload(&self, slot: Slot) -> Result<Option<Vec<u8>>> {
        let mut record = vec![0; (slot.end() - slot.offset) as usize];
        if !self.fill(&mut record, slot.offset)? || record[4..LEAD] != checksum(slot.offset, &record[LEAD..]) {
            return Ok(None);
        }
        record.drain(..LEAD + Header::BYTES);
        Ok(Some(record))
    }

    /// Does nothing if the pack already says the same of this object: that it is here, or that it is not.
    pub(crate) fn append(&self, header: Header, payload: &[u8]) -> Result<()> {
        let mut record = Vec::with_capacity(LEAD + Header::BYTES + payload.len());
        record.extend(MARKER);
        record.extend([0; 4]);
        header.encode(&mut record);
        record.extend(payload);
        self.locked(|state| {
            if state.places.contains_key(&header.id) == (header.form == Form::Lost) {
                self.require_writable()?;
                let offset = state.read;
                let sum = checksum(offset, &record[LEAD..]);
                record[4..LEAD].copy_from_slice(&sum);
                self.file.write_all_at(&record, offset).at("write", &self.path)?;
                state.add(Slot { header, offset });
            }
            Ok(())
        })
    }

    /// Makes every record durable, with one sync at most once the pack has begun.
    pub(crate) fn sync(&self) -> Result<()> {
        let (from, to) = self.locked(|state| Ok((state.synced, state.slots.len())))?;
        if from == to {
            return Ok(());
        }
        self.require_writable()?;
        self.file.sync_data().at("sync", &self.path)?;
        if from == 0 {
            for dir in self.path.ancestors().skip(1).take(2) {
                File::open(dir).and_then(|dir| dir.sync_all()).at("sync", dir)?;
            }
        }
        self.locked(|state| {
            let Some(slots) = state.slots.get(from..to).filter(|_| state.synced >= from) else { return Ok(()) };
            // Every process would write the same bytes at this place, so it does not matter who got here first.
            let mut previous = state.slots[..from].last().map_or(0, Slot::end);
            let mut entries = Vec::with_capacity(slots.len() * INDEX_ENTRY);
            for slot in slots {
                let start = entries.len();
                entries.extend(slot.offset.to_le_bytes());
                slot.header.encode(&mut entries);
                entries.extend(checksum(previous, &entries[start..]));
                previous = slot.end();
            }
            self.index.write_all_at(&entries, (from * INDEX_ENTRY) as u64).at("index", &self.path)?;
            state.synced = state.synced.max(to);
            Ok(())
        })
    }

    /// Cuts off what snapshots and uploads stored without ever making a candidate of it, and returns the bytes freed.
    /// It does nothing while anyone else has the pack open, since they may be about to.
    pub(crate) fn trim(&self) -> Result<u64> {
        self.locked(|state| {
            // The index may have been lost, so it alone cannot say what is needed.
            let last = state.slots.iter().rposition(|slot| slot.header.kind == Kind::Candidate);
            let needed = last.map_or(0, |last| last + 1).max(state.synced);
            let Some(end) = state.slots.get(needed).map(|slot| slot.offset) else { return Ok(0) };
            self.require_writable()?;
            let cut = self.index.try_lock().map_or(Ok(0), |()| self.file.set_len(end).map(|()| state.read - end));
            self.index.lock_shared().at("lock", &self.path)?;
            self.catch_up(state).and(cut.at("shorten", &self.path))
        })
    }

    fn require_writable(&self) -> Result<()> {
        self.read_only.map_or(Ok(()), Err).at("write", &self.path)
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` with the state up to date, while no other thread or process writes.
    fn locked<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if self.read_only.is_some() { self.file.lock_shared() } else { self.file.lock() }.at("lock", &self.path)?;
        let result = self.catch_up(&mut state).and_then(|()| work(&mut state));
        self.file.unlock().at("unlock", &self.path)?;
        result
    }

    fn catch_up(&self, state: &mut State) -> Result<()> {
        let len = self.file.metadata().at("read", &self.path)?.len();
        if len < state.read {
            *state = State { losses: state.losses + 1, ..State::default() };
        }
        if state.read == 0 {
            self.load_index(state, len).at("read the index of", &self.path)?;
        }
        let mut offset = state.read;
        while offset < len {
            offset = match self.record_at(offset)? {
                Some(slot) => {
                    state.add(slot);
                    slot.end()
                }
                None => self.next_marker(offset + 1, len)?,
            };
        }
        if state.read < len && self.read_only.is_none() {
            self.file.set_len(state.read).at("shorten", &self.path)?;
        }
        Ok(())
    }

    fn load_index(&self, state: &mut State, pack_len: u64) -> std::io::Result<()> {
        let mut bytes = vec![0; self.index.metadata()?.len() as usize];
        self.index.read_exact_at(&mut bytes, 0)?;
        state.slots.reserve(bytes.len() / INDEX_ENTRY);
        state.places.reserve(bytes.len() / INDEX_ENTRY);
        for entry in bytes.chunks_exact(INDEX_ENTRY) {
            let (mut fields, sum) = entry.split_at(INDEX_ENTRY - 4);
            if sum != checksum(state.read, fields) {
                break;
            }
            let offset = take(&mut fields).map(u64::from_le_bytes);
            match offset.zip(Header::decode(&mut fields)).map(|(offset, header)| Slot { header, offset }) {
                Some(slot) if slot.end() <= pack_len => state.add(slot),
                _ => break,
            }
        }
        state.synced = state.slots.len();
        // Entries past the end of a pack that was cut short would describe whatever is appended there next.
        if state.synced * INDEX_ENTRY < bytes.len() && self.read_only.is_none() {
            self.index.set_len((state.synced * INDEX_ENTRY) as u64)?;
        }
        Ok(())
    }

    fn record_at(&self, offset: u64) -> Result<Option<Slot>> {
        let mut head = [0; LEAD + Header::BYTES];
        if !self.fill(&mut head, offset)? || !head.starts_with(&MARKER) {
            return Ok(None);
        }
        let Some(header) = Header::decode(&mut &head[LEAD..]) else { return Ok(None) };
        let slot = Slot { header, offset };
        Ok(self.payload(slot)?.map(|_| slot))
    }

    /// The first place from `offset` on where a record may start.
    fn next_marker(&self, mut offset: u64, len: u64) -> Result<u64> {
        let mut window = [0; 4096];
        while offset < len {
            let window = &mut window[..(len - offset).min(4096) as usize];
            self.fill(window, offset)?;
            match window.iter().position(|&byte| byte == MARKER[0]) {
                Some(found) => return Ok(offset + found as u64),
                None => offset += window.len() as u64,
            }
        }
        Ok(len)
    }

    /// Whether the pack is long enough.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<bool> {
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            result => result.map(|()| true).at("read", &self.path),
        }
    }
}
