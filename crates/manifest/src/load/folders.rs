//! Finds the candidate and the reference folder on disk.

use std::io;
use std::path::{Path, PathBuf};

use crate::keys::scalar::FilePath;
use crate::keys::shape::At;
use crate::keys::table::Field;
use crate::report::{Report, did_you_mean, nearest, quote};

const DEFAULT_REFERENCE: &str = "reference";

pub(super) struct Folders<'a, 'text> {
    /// The manifest's folder.
    pub(super) dir: &'a Path,
    pub(super) report: &'a mut Report<'text>,
}

impl Folders<'_, '_> {
    pub(super) fn candidate(&mut self, path: Field<FilePath>, must_exist: bool) -> PathBuf {
        match path.located() {
            Some(path) => self.folder("the candidate's folder", &path, must_exist),
            None => self.dir.to_owned(),
        }
    }

    pub(super) fn reference(&mut self, path: Field<FilePath>, repo: &Path, must_exist: bool) -> Option<PathBuf> {
        let path = match path.located() {
            Some(path) => path,
            None if self.dir.join(DEFAULT_REFERENCE).is_dir() => At { value: DEFAULT_REFERENCE.into(), span: 0..0 },
            None => return None,
        };
        let reference = self.folder("`reference_dir`", &path, must_exist);
        let held =
            [(repo, "candidate"), (self.dir, "manifest")].into_iter().find(|(inner, _)| inner.starts_with(&reference));
        if let Some((_, what)) = held {
            let message = format!("the reference folder {} holds the {what}", quote(&path.value));
            self.report.error_with(&path.span, message, "set `reference_dir` to a folder that holds only the harness");
        }
        Some(reference)
    }

    fn folder(&mut self, what: &str, path: &At<String>, must_exist: bool) -> PathBuf {
        let joined = self.dir.join(&path.value);
        let found = joined
            .canonicalize()
            .and_then(|found| if found.is_dir() { Ok(found) } else { Err(io::ErrorKind::NotADirectory.into()) });
        found.unwrap_or_else(|cause| {
            if must_exist {
                report_missing(what, path, &joined, &cause, self.report);
            }
            joined
        })
    }
}

pub(super) fn report_missing(
    what: &str,
    written: &At<String>,
    path: &Path,
    cause: &io::Error,
    report: &mut Report<'_>,
) {
    let help =
        similar_entry(path).map_or_else(|| "paths start at the manifest's folder".into(), |near| did_you_mean(&near));
    report.error_with(&written.span, format!("cannot use {} as {what}: {cause}", quote(&written.value)), help);
}

/// Another name in `path`'s folder that is nearly its own.
pub(super) fn similar_entry(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let entries = path.parent()?.read_dir().ok()?.take(1000);
    let names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    nearest(name, names.iter().map(String::as_str).filter(|other| *other != name)).map(str::to_owned)
}
