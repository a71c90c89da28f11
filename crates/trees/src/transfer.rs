//! Moving a tree to another store, which asks for what it lacks and verifies what it gets.
//!
//! The receiver repeats [`Store::wanted`] until that is empty; the sender answers each time with [`Store::send`], and
//! the receiver takes the answer with [`Store::receive`]. A bundle is a run of headers and payloads. A large object
//! travels as the id of its list of chunks, so that only the chunks that the receiver lacks follow.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crucible_types::{Digest, guard};
use sha2::Digest as _;

use crate::error::{Error, Limit, Result};
use crate::objects::{Form, Header, Kind, take};
use crate::store::Store;
use crate::survey::MAX_MISSING;
use crate::tree::TreeId;

/// The most that [`Store::send`] returns and [`Store::receive`] accepts.
pub const MAX_BUNDLE_BYTES: usize = 2 << 20;
/// Past this many, unfinished large objects are forgotten, and asked for again.
const MAX_ANNOUNCED: usize = 1 << 18;
/// After this, an unfinished object is asked for again, so that a false list cannot stand in a true one's way for good.
/// The chunks that have arrived stay.
const ANNOUNCEMENT_LIFE: Duration = Duration::from_secs(60);
/// An object is at least this many times as long as its list, which bounds the nesting of lists.
const LIST_RATIO: u64 = 16;

impl Store {
    /// Some of the objects that this store lacks of `tree`. None means that it is whole and within the limits.
    pub fn wanted(&self, tree: TreeId) -> Result<Vec<Digest>> {
        loop {
            let missing = self.missing(tree)?;
            let mut wants = Wants::default();
            for &id in &missing {
                self.want(id, u64::MAX, &mut wants)?;
            }
            if missing.is_empty() || !wants.ids.is_empty() {
                return Ok(wants.ids);
            }
        }
    }

    /// Asks for the next parts of a missing object, or puts it together if they are all here.
    fn want(&self, id: Digest, max_size: u64, wants: &mut Wants) -> Result<()> {
        let announced = guard(&self.announced).get(&id).copied();
        let Some((header, list, _)) = announced.filter(|(.., when)| when.elapsed() < ANNOUNCEMENT_LIFE) else {
            wants.add(id, 0);
            return Ok(());
        };
        let result = match header.size <= max_size {
            true => self.want_parts(header, list, wants),
            false => Err(Error::Refused("a list of chunks is too long")),
        };
        if result.is_err() || self.objects.has(id) {
            guard(&self.announced).remove(&id);
        }
        result
    }

    fn want_parts(&self, header: Header, list: Digest, wants: &mut Wants) -> Result<()> {
        if wants.is_full() {
            return Ok(());
        }
        if !self.objects.has(list) {
            self.want(list, header.size / LIST_RATIO, wants)?;
        }
        let Some(found) = self.objects.pack.find(list) else { return Ok(()) };
        if found.header.kind != Kind::List || !(32..=header.size / LIST_RATIO).contains(&found.header.size) {
            return Err(Error::Refused("a list of chunks is not one"));
        }
        let chunks = self.objects.chunks(list)?;
        let mut missing = chunks.iter().filter(|chunk| !self.objects.has(**chunk)).peekable();
        if missing.peek().is_none() {
            self.verify(header, &chunks)?;
            return self.objects.join(header.id, header.kind, header.size, list);
        }
        for &chunk in missing {
            if !wants.add(chunk, header.size / chunks.len() as u64) {
                break;
            }
        }
        Ok(())
    }

    fn verify(&self, header: Header, chunks: &[Digest]) -> Result<()> {
        const MISMATCH: Error = Error::Refused("an object's chunks do not match its id");
        let mut size = 0;
        for &chunk in chunks {
            let part = self.objects.header(chunk)?;
            if part.kind != Kind::Chunk {
                return Err(MISMATCH);
            }
            size += part.size;
        }
        if size != header.size {
            return Err(MISMATCH);
        }
        let mut hasher = header.kind.hasher(size);
        for &chunk in chunks {
            hasher.update(self.objects.get(chunk)?);
        }
        if Digest(hasher.finalize().into()) == header.id { Ok(()) } else { Err(MISMATCH) }
    }

    /// As many of these objects as fit in one bundle, and at least the first.
    pub fn send(&self, wanted: &[Digest]) -> Result<Vec<u8>> {
        let mut bundle = Vec::new();
        for &id in wanted {
            let header = self.objects.header(id)?;
            let (form, payload) = match header.form {
                Form::Joined => (Form::Joined, self.objects.record(id)?.1),
                _ => (Form::Plain, self.objects.get(id)?),
            };
            if bundle.len() + Header::BYTES + payload.len() > MAX_BUNDLE_BYTES {
                break;
            }
            Header { form, len: payload.len() as u32, ..header }.encode(&mut bundle);
            bundle.extend(payload);
        }
        Ok(bundle)
    }

    /// Takes in a bundle from a sender that is not trusted.
    pub fn receive(&self, mut bundle: &[u8]) -> Result<()> {
        const MALFORMED: Error = Error::Refused("the bundle is malformed");
        if bundle.len() > MAX_BUNDLE_BYTES {
            return Err(Error::Refused("the bundle is larger than 2 MiB"));
        }
        while !bundle.is_empty() {
            let header = Header::decode(&mut bundle).ok_or(MALFORMED)?;
            let mut payload = bundle.split_off(..header.len as usize).ok_or(MALFORMED)?;
            match (header.kind, header.form) {
                (Kind::Blob | Kind::Tree | Kind::List | Kind::Chunk, Form::Plain) => {
                    if header.kind.id(payload) != header.id {
                        return Err(Error::Refused("an object does not match its id"));
                    }
                    self.objects.put_piece(header.id, header.kind, payload)?;
                }
                (Kind::Blob | Kind::Tree | Kind::List, Form::Joined) => {
                    if header.kind == Kind::Blob { Limit::FILE } else { Limit::LISTING }.check(header.size)?;
                    let list = Digest(take(&mut payload).ok_or(MALFORMED)?);
                    let mut announced = guard(&self.announced);
                    if announced.len() >= MAX_ANNOUNCED {
                        announced.clear();
                    }
                    announced.insert(header.id, (header, list, Instant::now()));
                }
                _ => return Err(MALFORMED),
            }
        }
        Ok(())
    }
}

/// A request that is not much longer than what one bundle can answer, as far as sizes are known.
#[derive(Default)]
struct Wants {
    ids: Vec<Digest>,
    seen: HashSet<Digest>,
    bytes: u64,
}

impl Wants {
    fn is_full(&self) -> bool {
        self.ids.len() >= MAX_MISSING || self.bytes > 2 * MAX_BUNDLE_BYTES as u64
    }

    /// Whether there was room.
    fn add(&mut self, id: Digest, size: u64) -> bool {
        let has_room = !self.is_full();
        if has_room && self.seen.insert(id) {
            self.ids.push(id);
            self.bytes += size;
        }
        has_room
    }
}
