//! How objects are named, and what describes one in the pack, in its index and on the wire.

use crucible_types::Digest;
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Blob,
    Tree,
    Candidate,
    /// A piece of a larger object.
    Chunk,
    /// The ids of an object's chunks, in order.
    List,
}

impl Kind {
    /// A hasher that awaits `size` bytes. Blobs and trees get the names that a SHA-256 git repository gives them,
    /// which lets a workspace's repository be made without hashing anything again.
    pub(crate) fn hasher(self, size: u64) -> Sha256 {
        let name = match self {
            Self::Blob => "blob",
            Self::Tree => "tree",
            Self::Candidate => "candidate",
            Self::Chunk => "chunk",
            Self::List => "list",
        };
        Sha256::new_with_prefix(format!("{name} {size}\0"))
    }

    pub(crate) fn id(self, bytes: &[u8]) -> Digest {
        Digest(self.hasher(bytes.len() as u64).chain_update(bytes).finalize().into())
    }
}

/// What a record's payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    Zlib,
    /// The id of a [`Kind::List`].
    Joined,
    /// Nothing: an earlier record of this object was found damaged.
    Lost,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) id: Digest,
    pub(crate) kind: Kind,
    pub(crate) form: Form,
    /// Of the object.
    pub(crate) size: u64,
    /// Of the payload.
    pub(crate) len: u32,
}

impl Header {
    pub(crate) const BYTES: usize = 46;
    /// The most bytes of an object that one record holds.
    pub(crate) const PIECE: usize = 256 << 10;

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.id.0);
        out.extend([self.kind as u8, self.form as u8]);
        out.extend(self.size.to_le_bytes());
        out.extend(self.len.to_le_bytes());
    }

    pub(crate) fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let id = Digest(take(bytes)?);
        let [kind, form] = take(bytes)?;
        let header = Self {
            id,
            kind: *[Kind::Blob, Kind::Tree, Kind::Candidate, Kind::Chunk, Kind::List].get(usize::from(kind))?,
            form: *[Form::Plain, Form::Zlib, Form::Joined, Form::Lost].get(usize::from(form))?,
            size: u64::from_le_bytes(take(bytes)?),
            len: u32::from_le_bytes(take(bytes)?),
        };
        (header.len as usize <= Self::PIECE).then_some(header)
    }
}

/// Splits off the next `N` bytes.
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*head)
}

/// A checksum of `bytes` that holds only together with `seed`.
pub(crate) fn checksum(seed: u64, bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(&seed.to_le_bytes());
    crc.update(bytes);
    crc.sum().to_le_bytes()
}
