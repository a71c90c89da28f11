//! The file formats of a SHA-256 git repository: a commit, the index, and a pack with its index, all in version 2.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use crucible_types::Digest;
use flate2::write::ZlibEncoder;
use flate2::{Compression, CrcWriter};
use sha2::{Digest as _, Sha256};

use crate::disk::{Known, SECOND};
use crate::error::{Error, Result};
use crate::mirror::Hashed;
use crate::objects::{Form, IN_MEMORY, Kind};
use crate::store::Store;
use crate::times::LONG_AGO;
use crate::tree::{Node, TreeId};

pub(super) struct Commit {
    pub(super) id: Digest,
    pub(super) loose: Vec<u8>,
}

pub(super) fn commit(tree: TreeId) -> io::Result<Commit> {
    let who = format!("Crucible <crucible@localhost> {} +0000", LONG_AGO / SECOND);
    let body = format!("tree {}\nauthor {who}\ncommitter {who}\n\nThe code to improve\n", tree.0.hex());
    let object = format!("commit {}\0{body}", body.len());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::none());
    zlib.write_all(object.as_bytes())?;
    Ok(Commit { id: Digest::of(object), loose: zlib.finish()? })
}

/// With the files' stamps in it, `git status` need not read them.
pub(super) struct Index {
    bytes: Vec<u8>,
    count: u32,
    owner: [u32; 2],
}

impl Default for Index {
    fn default() -> Self {
        let owner = [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()];
        Self { bytes: b"DIRC\0\0\0\x02\0\0\0\0".to_vec(), count: 0, owner }
    }
}

impl Index {
    /// Paths must come in the order of their bytes.
    pub(super) fn add(&mut self, path: &[u8], node: Node, Known { stamp, .. }: &Known) {
        let start = self.bytes.len();
        let [changed, modified] = [stamp.changed, stamp.modified].map(|time| [time / SECOND, time % SECOND]);
        let rest = [0, stamp.inode as u32, node.mode as u32, self.owner[0], self.owner[1], stamp.size as u32];
        for number in changed.into_iter().chain(modified).map(|part| part as u32).chain(rest) {
            self.bytes.extend_from_slice(&number.to_be_bytes());
        }
        self.bytes.extend_from_slice(&node.id.0);
        self.bytes.extend_from_slice(&(path.len().min(0xFFF) as u16).to_be_bytes());
        self.bytes.extend_from_slice(path);
        self.bytes.resize(start + (self.bytes.len() - start + 1).next_multiple_of(8), 0);
        self.count += 1;
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes[8..12].copy_from_slice(&self.count.to_be_bytes());
        self.bytes.extend(Digest::of(&self.bytes).0);
        self.bytes
    }
}

/// `members` are sorted, and all start within the pack's first 2 GiB.
pub(super) fn pack(store: &Store, members: &[Digest], pack: File, mut index: File) -> Result<()> {
    let mut out = Hashed { out: BufWriter::with_capacity(64 << 10, pack), hasher: Sha256::new() };
    let head = [*b"PACK", 2u32.to_be_bytes(), (members.len() as u32).to_be_bytes()];
    out.write_all(head.as_flattened()).map_err(Error::Output)?;
    let (mut sums, mut offsets, mut offset) = (Vec::new(), Vec::new(), 12u32);
    for &id in members {
        let mut entry = CrcWriter::new(&mut out);
        pack_entry(store, id, &mut entry)?;
        sums.extend(entry.crc().sum().to_be_bytes());
        offsets.extend(offset.to_be_bytes());
        offset = offset.wrapping_add(entry.crc().amount());
    }
    let Hashed { mut out, hasher } = out;
    let trailer = hasher.finalize();
    out.write_all(&trailer).and_then(|()| out.flush()).map_err(Error::Output)?;

    let mut bytes = b"\xFFtOc\0\0\0\x02".to_vec();
    for first in 0..=u8::MAX {
        bytes.extend((members.partition_point(|id| id.0[0] <= first) as u32).to_be_bytes());
    }
    bytes.extend(members.iter().flat_map(|id| id.0));
    bytes.extend([&sums[..], &offsets, &trailer].concat());
    bytes.extend(Digest::of(&bytes).0);
    index.write_all(&bytes).map_err(Error::Output)
}

fn pack_entry(store: &Store, id: Digest, out: &mut impl Write) -> Result<()> {
    let header = store.objects.header(id)?;
    let kind: u8 = if header.kind == Kind::Tree { 2 } else { 3 };
    // The kind, then the size from its low bits on; a high bit says that another byte follows.
    let (mut lead, mut byte, mut rest) = (Vec::new(), kind << 4 | (header.size & 0xF) as u8, header.size >> 4);
    while rest > 0 {
        lead.push(byte | 0x80);
        (byte, rest) = ((rest & 0x7F) as u8, rest >> 7);
    }
    lead.push(byte);
    out.write_all(&lead).map_err(Error::Output)?;
    if header.form == Form::Zlib {
        return out.write_all(&store.objects.record(id)?.1).map_err(Error::Output);
    }
    let may_be_text = header.kind == Kind::Blob && header.size <= IN_MEMORY;
    let mut zlib = ZlibEncoder::new(out, if may_be_text { Compression::fast() } else { Compression::none() });
    store.objects.stream(id, &mut |piece| zlib.write_all(piece).map_err(Error::Output))?;
    zlib.try_finish().map_err(Error::Output)
}
