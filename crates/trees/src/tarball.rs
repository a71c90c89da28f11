//! A tree as a tar archive whose bytes depend on nothing else.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::disk::{Nanos, SECOND};
use crate::edit::names;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::times::{LONG_AGO, resting_time};
use crate::tree::{Mode, Node, TreeId};

const BLOCK: u64 = 512;

impl Store {
    /// Writes a whole archive with the tree under `prefix`, whose leading slash is dropped. Root owns everything.
    pub fn write_tar(&self, tree: TreeId, prefix: impl AsRef<Path>, out: &mut dyn Write) -> Result<()> {
        let prefix = prefix.as_ref();
        let mut archive = Builder::new(out);
        let mut path = PathBuf::new();
        for name in names(prefix.strip_prefix("/").unwrap_or(prefix))? {
            path.push(name);
            begin(&mut archive, &path, Mode::Tree, 0, LONG_AGO)?;
        }
        self.archive_folder(&mut archive, tree, &path)?;
        archive.finish().map_err(Error::Output)
    }

    fn archive_folder(&self, archive: &mut Builder<&mut dyn Write>, tree: TreeId, at: &Path) -> Result<()> {
        for entry in self.entries(tree)?.iter() {
            let path = at.join(&entry.name);
            match entry.node.mode {
                Mode::Tree => {
                    begin(archive, &path, Mode::Tree, 0, LONG_AGO)?;
                    self.archive_folder(archive, TreeId(entry.node.id), &path)?;
                }
                Mode::Link => link(archive, &path, &self.objects.get(entry.node.id)?).map_err(Error::Output)?,
                Mode::File | Mode::Executable => self.archive_file(archive, entry.node, &path)?,
            }
        }
        Ok(())
    }

    fn archive_file(&self, archive: &mut Builder<&mut dyn Write>, node: Node, path: &Path) -> Result<()> {
        let size = self.objects.header(node.id)?.size;
        let mut begun = false;
        self.objects.stream(node.id, &mut |piece| {
            if !std::mem::replace(&mut begun, true) {
                begin(archive, path, node.mode, size, resting_time(piece))?;
            }
            archive.get_mut().write_all(piece).map_err(Error::Output)
        })?;
        let padding = (size.next_multiple_of(BLOCK) - size) as usize;
        archive.get_mut().write_all(&[0; BLOCK as usize][..padding]).map_err(Error::Output)
    }
}

fn header(mode: Mode, size: u64, time: Nanos) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(match mode {
        Mode::Tree => EntryType::Directory,
        Mode::Link => EntryType::Symlink,
        Mode::File | Mode::Executable => EntryType::Regular,
    });
    header.set_mode(mode.permissions());
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header.set_mtime((time / SECOND) as u64);
    header
}

/// Writes an entry's header alone: the store pushes content, and the builder could only pull it.
fn begin(archive: &mut Builder<&mut dyn Write>, path: &Path, mode: Mode, size: u64, time: Nanos) -> Result<()> {
    archive.append_data(&mut header(mode, size, time), path, io::empty()).map_err(Error::Output)
}

/// The builder's own way would tidy a target such as `./a//b`.
fn link(archive: &mut Builder<&mut dyn Write>, path: &Path, target: &[u8]) -> io::Result<()> {
    let mut entry = header(Mode::Link, 0, LONG_AGO);
    if entry.set_link_name_literal(target).is_err() {
        let mut long = header(Mode::Link, target.len() as u64 + 1, LONG_AGO);
        long.set_entry_type(EntryType::GNULongLink);
        archive.append_data(&mut long, "@LongLink", &[target, b"\0"].concat()[..])?;
    }
    archive.append_data(&mut entry, path, io::empty())
}
