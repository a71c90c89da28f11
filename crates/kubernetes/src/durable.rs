//! Files that appear whole or not at all, and outlive a crash.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A file that [`keep`] can turn into `path`.
pub(crate) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(folder(path))
}

pub(crate) fn keep(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder(path))?.sync_all()
}

/// Makes the file's folder if it is missing, but not that folder's parent.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    // If the folder cannot be made, making a file in it says why.
    let _ = fs::create_dir(folder(path));
    let mut draft = draft(path)?;
    draft.write_all(text.as_bytes())?;
    keep(draft, path)
}
