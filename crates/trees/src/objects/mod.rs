//! Byte strings of any size under their hash.
//!
//! A large object is kept as chunks, cut where its content says, so that its next version shares most of them. That
//! is what keeps an edit to one file of a huge flat folder small. Every read is verified.

mod pack;
mod record;

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;

use crucible_types::Digest;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use sha2::Digest as _;

use self::pack::{Pack, Slot};
pub(crate) use self::record::{Form, Header, Kind, checksum, take};
use crate::error::{At, Error, Limit, Result};

/// A larger file is streamed, in chunks of one size, and not compressed.
pub(crate) const IN_MEMORY: u64 = 4 << 20;
const BLOB_CHUNK: usize = 16 << 10;
const LISTING_CHUNK: usize = 2 << 10;

pub(crate) struct Objects {
    pub(crate) pack: Pack,
}

impl Objects {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        Pack::open(dir).map(|pack| Self { pack })
    }

    /// As of the pack's last refresh.
    pub(crate) fn has(&self, id: Digest) -> bool {
        self.pack.find(id).is_some()
    }

    pub(crate) fn header(&self, id: Digest) -> Result<Header> {
        self.slot(id).map(|slot| slot.header)
    }

    pub(crate) fn put(&self, kind: Kind, bytes: &[u8]) -> Result<Digest> {
        let id = kind.id(bytes);
        let average = if kind == Kind::Blob { BLOB_CHUNK } else { LISTING_CHUNK };
        if self.has(id) {
            return Ok(id);
        }
        if kind == Kind::Chunk || bytes.len() <= 4 * average {
            return self.put_piece(id, kind, bytes).map(|()| id);
        }
        let mut list = Vec::new();
        let mut rest = bytes;
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(cut(rest, average));
            list.extend(self.put(Kind::Chunk, chunk)?.0);
            rest = after;
        }
        self.join(id, kind, bytes.len() as u64, self.put(Kind::List, &list)?).map(|()| id)
    }

    /// Stores a file that was `size` bytes long a moment ago.
    pub(crate) fn put_file(&self, mut file: impl Read, size: u64, path: &Path) -> Result<Digest> {
        Limit::FILE.check(size)?;
        let mut read = |most: u64| {
            let mut bytes = Vec::with_capacity(most.min(size + 1) as usize);
            file.by_ref().take(most).read_to_end(&mut bytes).at("read", path).map(|_| bytes)
        };
        let changing = || Error::Changing { path: path.to_owned() };
        if size <= IN_MEMORY {
            let bytes = read(IN_MEMORY + 1)?;
            return if bytes.len() as u64 > IN_MEMORY { Err(changing()) } else { self.put(Kind::Blob, &bytes) };
        }
        let (mut hasher, mut list, mut left) = (Kind::Blob.hasher(size), Vec::new(), size);
        while left > 0 {
            let chunk = read(left.min(Header::PIECE as u64))?;
            if chunk.is_empty() {
                return Err(changing());
            }
            left -= chunk.len() as u64;
            hasher.update(&chunk);
            list.extend(self.put(Kind::Chunk, &chunk)?.0);
        }
        let id = Digest(hasher.finalize().into());
        self.join(id, Kind::Blob, size, self.put(Kind::List, &list)?).map(|()| id)
    }

    /// Stores an object of at most [`Header::PIECE`] bytes as one record.
    pub(crate) fn put_piece(&self, id: Digest, kind: Kind, bytes: &[u8]) -> Result<()> {
        let worth_deflating = match kind {
            Kind::Blob => bytes.len() <= 4 * BLOB_CHUNK,
            Kind::Chunk => (4 * LISTING_CHUNK + 1..=4 * BLOB_CHUNK).contains(&bytes.len()),
            _ => false,
        };
        let deflated = worth_deflating.then(|| deflate(bytes)).flatten();
        let (form, payload) = deflated.as_deref().map_or((Form::Plain, bytes), |zlib| (Form::Zlib, zlib));
        self.pack.append(Header { id, kind, form, size: bytes.len() as u64, len: payload.len() as u32 }, payload)
    }

    /// Records that the chunks in `list` make up the object.
    pub(crate) fn join(&self, id: Digest, kind: Kind, size: u64, list: Digest) -> Result<()> {
        self.pack.append(Header { id, kind, form: Form::Joined, size, len: 32 }, &list.0)
    }

    pub(crate) fn get(&self, id: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stream(id, &mut |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Hands `sink` the object in one or more pieces. They can be trusted only once this has succeeded.
    pub(crate) fn stream(&self, id: Digest, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (header, payload) = self.record(id)?;
        let result = match header.form {
            Form::Plain => sink(&payload),
            Form::Zlib => inflate(&payload, header.size).ok_or(Error::Damaged { id }).and_then(|bytes| sink(&bytes)),
            Form::Joined | Form::Lost => take(&mut &*payload)
                .ok_or(Error::Damaged { id })
                .and_then(|list| self.chunks(Digest(list)))
                .and_then(|chunks| chunks.into_iter().try_for_each(|chunk| self.stream(chunk, sink))),
        };
        match result {
            Err(Error::Damaged { .. }) => Err(self.lose(header)),
            other => other,
        }
    }

    pub(crate) fn chunks(&self, list: Digest) -> Result<Vec<Digest>> {
        Ok(self.get(list)?.as_chunks().0.iter().copied().map(Digest).collect())
    }

    /// An object's record as it is stored.
    pub(crate) fn record(&self, id: Digest) -> Result<(Header, Vec<u8>)> {
        let slot = self.slot(id)?;
        let payload = self.pack.payload(slot)?.ok_or_else(|| self.lose(slot.header))?;
        Ok((slot.header, payload))
    }

    fn slot(&self, id: Digest) -> Result<Slot> {
        if let Some(slot) = self.pack.find(id) {
            return Ok(slot);
        }
        self.pack.refresh()?;
        self.pack.find(id).ok_or(Error::Damaged { id })
    }

    /// Forgets a damaged object, so that the next snapshot or upload that has it stores it again.
    fn lose(&self, header: Header) -> Error {
        let forgotten = self.pack.append(Header { form: Form::Lost, len: 0, ..header }, &[]);
        forgotten.err().unwrap_or(Error::Damaged { id: header.id })
    }
}

/// Judges a file by its start, as git does.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    start[..start.len().min(8000)].contains(&0)
}

/// The length of the first chunk. The choice depends only on the few bytes before the cut.
fn cut(bytes: &[u8], average: usize) -> usize {
    let (least, most) = (average / 2, bytes.len().min(4 * average));
    let mut rolling = 0u64;
    for (place, &byte) in bytes[..most].iter().enumerate().skip(least - 64) {
        let mixed = (u64::from(byte) + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        rolling = (rolling << 1).wrapping_add(mixed ^ (mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9));
        if place >= least && rolling.leading_zeros() >= least.ilog2() {
            return place + 1;
        }
    }
    most
}

fn deflate(bytes: &[u8]) -> Option<Vec<u8>> {
    thread_local!(static ZLIB: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(2), true)));
    ZLIB.with_borrow_mut(|zlib| {
        let mut out = Vec::with_capacity(bytes.len() + 64);
        zlib.reset();
        matches!(zlib.compress_vec(bytes, &mut out, FlushCompress::Finish), Ok(Status::StreamEnd)).then_some(out)
    })
}

fn inflate(zlib: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(size as usize + 1);
    let status = Decompress::new(true).decompress_vec(zlib, &mut out, FlushDecompress::Finish);
    matches!(status, Ok(Status::StreamEnd)).then_some(out)
}
