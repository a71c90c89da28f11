//! Trees as image layers. The same tree always gives the same bytes.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crucible_trees::{Store, TreeId};
use crucible_types::Digest;
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest as _, Sha256};
use tar::{Archive, Builder, EntryType, Header};

use crate::contain;

/// Jobs hold no capability, so they cannot write what this user owns.
const STRANGER: u64 = 65533;

pub(super) struct Layer {
    /// Compressed, and rewound.
    pub(super) file: File,
    pub(super) size: u64,
    pub(super) digest: Digest,
    /// The digest of the content before compression.
    pub(super) diff_id: Digest,
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    ReadOnly,
    Root,
    /// For an image that runs as some user, whose number only its own files know.
    Everyone,
}

/// A tree at its place in an image.
pub(super) struct Placed<'a> {
    pub(super) store: &'a Store,
    pub(super) tree: TreeId,
    /// Relative to the root.
    pub(super) at: &'a Path,
    pub(super) access: Access,
    /// The time of every file, instead of the store's fixed one.
    pub(super) modified: Option<u64>,
}

impl Placed<'_> {
    /// A layer that also hides all that lower layers have in `cleared`, which is the tree's folder or its parent.
    /// It holds `tools` too, if there are any.
    pub(super) fn layer(&self, cleared: &Path, tools: &[contain::File], scratch: &Path) -> io::Result<Layer> {
        let compressed = Hashing(BufWriter::new(tempfile::tempfile_in(scratch)?), Sha256::new());
        let mut archive = Builder::new(Hashing(GzEncoder::new(compressed, Compression::fast()), Sha256::new()));
        if cleared != self.at {
            self.add(&mut archive, cleared, EntryType::Directory)?;
        }
        self.add(&mut archive, self.at, EntryType::Directory)?;
        self.add(&mut archive, &cleared.join(".wh..wh..opq"), EntryType::Regular)?;
        self.add_tree(&mut archive)?;
        self.add_tools(&mut archive, tools)?;
        let (encoder, diff_id) = archive.into_inner()?.finish();
        let (buffered, digest) = encoder.finish()?.finish();
        let mut file = buffered.into_inner()?;
        let size = file.stream_position()?;
        file.rewind()?;
        Ok(Layer { file, size, digest, diff_id })
    }

    /// A file that a runtime would take for an order to delete another.
    pub(super) fn whiteout(&self) -> io::Result<Option<PathBuf>> {
        let files = self.store.changes(TreeId::empty(), self.tree).map_err(io::Error::other)?;
        let is_whiteout = |path: &PathBuf| path.iter().any(|name| name.as_encoded_bytes().starts_with(b".wh."));
        Ok(files.into_iter().map(|file| file.path).find(is_whiteout))
    }

    /// A plain archive.
    pub(super) fn write_tar(&self, out: impl Write) -> io::Result<()> {
        let mut archive = Builder::new(BufWriter::new(out));
        self.add(&mut archive, self.at, EntryType::Directory)?;
        self.add_tree(&mut archive)?;
        archive.into_inner()?.flush()
    }

    fn stamp(&self, header: &mut Header) -> io::Result<()> {
        let (owner, open) = match self.access {
            Access::ReadOnly => (STRANGER, 0),
            Access::Root => (0, 0),
            Access::Everyone => (0, 0o022),
        };
        header.set_uid(owner);
        header.set_gid(owner);
        header.set_mode(header.mode()? | open);
        if let Some(time) = self.modified {
            header.set_mtime(time);
        }
        header.set_cksum();
        Ok(())
    }

    fn add(&self, archive: &mut Builder<impl Write>, path: &Path, kind: EntryType) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o755);
        header.set_mtime(0);
        self.stamp(&mut header)?;
        archive.append_data(&mut header, path, io::empty())
    }

    fn add_tools(&self, archive: &mut Builder<impl Write>, tools: &[contain::File]) -> io::Result<()> {
        let folder = Path::new(&contain::DIR[1..]);
        if !tools.is_empty() {
            self.add(archive, folder, EntryType::Directory)?;
        }
        for contain::File { name, mode, content } in tools {
            let mut header = Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(*mode);
            self.stamp(&mut header)?;
            archive.append_data(&mut header, folder.join(name), &content[..])?;
        }
        Ok(())
    }

    fn add_tree(&self, archive: &mut Builder<impl Write>) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        std::thread::scope(|scope| {
            let source = scope.spawn(move || {
                let mut writer = BufWriter::with_capacity(1 << 16, writer);
                self.store.write_tar(self.tree, self.at, &mut writer).map_err(io::Error::other)?;
                writer.flush()
            });
            let copied = self.restamp(BufReader::with_capacity(1 << 16, reader), archive);
            let written = source.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            // When either side fails the other does too, and only both errors together tell which was first.
            match (written, copied) {
                (Err(written), Err(copied)) => Err(io::Error::other(format!("{copied}; {written}"))),
                (written, copied) => written.and(copied),
            }
        })
    }

    /// Copies raw entries, so names and link targets stay byte for byte what the store wrote.
    fn restamp(&self, source: impl Read, archive: &mut Builder<impl Write>) -> io::Result<()> {
        let mut source = Archive::new(source);
        let mut has_long_name = false;
        for entry in source.entries()?.raw(true) {
            let mut entry = entry?;
            let mut header = entry.header().clone();
            let kind = header.entry_type();
            // The folders above the tree are the base image's, and keep its owners and modes.
            if kind.is_dir() && !has_long_name && self.at.starts_with(header.path()?) {
                continue;
            }
            has_long_name = !(kind.is_dir() || kind.is_file() || kind.is_symlink());
            if !has_long_name {
                self.stamp(&mut header)?;
            }
            archive.append(&header, &mut entry)?;
        }
        io::copy(&mut source.into_inner(), &mut io::sink()).map(drop)
    }
}

struct Hashing<W>(W, Sha256);

impl<W> Hashing<W> {
    fn finish(self) -> (W, Digest) {
        (self.0, Digest(self.1.finalize().into()))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_holds_the_tree_alone_under_its_digests() {
        let dir = tempfile::tempdir().unwrap();
        let (files, long) = (dir.path().join("files"), "é".repeat(80));
        std::fs::create_dir_all(files.join(&long)).unwrap();
        std::fs::write(files.join(&long).join("a b"), "content").unwrap();
        std::os::unix::fs::symlink(format!("./{long}/a b"), files.join("link")).unwrap();
        let store = Store::open(dir.path().join("store")).unwrap();
        let (tree, at) = (store.snapshot_folder(&files).unwrap(), Path::new("opt/src"));
        let placed = Placed { store: &store, tree, at, access: Access::ReadOnly, modified: None };

        let mut layer = placed.layer(at, &[], dir.path()).unwrap();
        let (mut compressed, mut plain) = (Vec::new(), Vec::new());
        layer.file.read_to_end(&mut compressed).unwrap();
        flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut plain).unwrap();
        assert_eq!((layer.digest, layer.diff_id), (Digest::of(&compressed), Digest::of(&plain)));
        assert_eq!(layer.size, compressed.len() as u64);
        assert_eq!(placed.layer(at, &[], dir.path()).unwrap().digest, layer.digest);

        let mut names = Vec::new();
        for entry in Archive::new(&plain[..]).entries().unwrap().map(Result::unwrap) {
            assert_eq!(entry.header().uid().unwrap(), STRANGER);
            names.push(entry.path().unwrap().strip_prefix(at).unwrap().to_str().unwrap().to_owned());
        }
        assert_eq!(names, ["", ".wh..wh..opq", "link", &long, &format!("{long}/a b")]);
    }
}
