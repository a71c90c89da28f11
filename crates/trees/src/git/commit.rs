//! Commits made from stored trees, without a checkout or an index.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::repo::{Repo, is_top};
use super::run::{fields, quote, text};
use crate::disk;
use crate::edit::Change;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::tree::{Mode, TreeId};

/// An import needs a ref to build on. This one is dropped before git would write it.
const SCRATCH_REF: &str = "refs/crucible/import";

impl Repo {
    /// Makes a commit on `parent` that changes in the candidate's folder what differs between `from` and `to`.
    ///
    /// Files go through the clean filters that the user's checkout has for them. Changes inside a submodule become a
    /// commit of that submodule, which a ref under `refs/crucible/` keeps there.
    pub fn commit(
        &self,
        store: &Store,
        parent: Option<&str>,
        from: TreeId,
        to: TreeId,
        message: &str,
    ) -> Result<String> {
        let mut edits = store.changes(from, to)?;
        edits.iter_mut().for_each(|edit| edit.path = self.prefix.join(&edit.path));
        self.commit_edits(store, parent, edits, message)
    }

    /// The edits' paths start at the top of the checkout.
    fn commit_edits(
        &self,
        store: &Store,
        parent: Option<&str>,
        mut edits: Vec<Change>,
        message: &str,
    ) -> Result<String> {
        let mut head = format!("commit {SCRATCH_REF}\nmark :1\ncommitter Crucible <crucible@localhost> now\n");
        head += &format!("data {}\n{message}\n", message.len());
        if let Some(parent) = parent {
            if !parent.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                return Err(Error::UnknownRevision { rev: parent.into() });
            }
            head += &format!("from {parent}\n");
            for (path, base) in self.submodules_above(parent, &edits)? {
                let inside = edits.extract_if(.., |edit| edit.path.starts_with(&path) && edit.path != path);
                let inside =
                    inside.map(|edit| Change { path: edit.path.iter().skip(path.iter().count()).collect(), ..edit });
                let commit = self.commit_in_submodule(store, &path, base, inside.collect(), message)?;
                head += &format!("M 160000 {commit} {}\n", quote(&path));
            }
        }
        let lines: Vec<_> =
            disk::parallel(|| edits.par_iter().map(|edit| self.import_line(store, parent, edit)).collect())?;
        let tail = format!("\nget-mark :1\nreset {SCRATCH_REF}\ndone\n");
        let stream = [head.as_bytes(), &lines.concat(), tail.as_bytes()].concat();
        let import = self.git("fast-import").config("core.compression=1");
        let import = import.args(["--quiet", "--done", "--date-format=now"]);
        import.input(&stream).run().map(|id| text(&id))
    }

    fn commit_in_submodule(
        &self,
        store: &Store,
        path: &Path,
        base: String,
        edits: Vec<Change>,
        message: &str,
    ) -> Result<String> {
        let Some(inner) = self.submodule(path)? else {
            return Err(Error::Submodule { path: self.top().join(path), commit: base });
        };
        let commit = inner.commit_edits(store, Some(&base), edits, message)?;
        inner.git("update-ref").args([&format!("refs/crucible/{commit}"), &commit]).run()?;
        Ok(commit)
    }

    fn import_line(&self, store: &Store, parent: Option<&str>, edit: &Change) -> Result<Vec<u8>> {
        let quoted = quote(&edit.path);
        let Some(node) = edit.new else { return Ok(format!("D {quoted}\n").into()) };
        let mode = node.mode.octal();
        if node.mode == Mode::Link {
            let target = store.objects.get(node.id)?;
            return Ok([format!("M {mode} inline {quoted}\ndata {}\n", target.len()).as_bytes(), &target].concat());
        }
        let hash = self.git("hash-object").config("core.safecrlf=false").args(["-w", "--stdin"]);
        let hash = match self.is_committed_with_crlf(store, parent, edit)? {
            true => hash.args(["--no-filters"]),
            false => hash.args(["--path"]).args([&edit.path]),
        };
        let id = hash
            .feed(|stdin| store.objects.stream(node.id, &mut |piece| stdin.write_all(piece).map_err(Error::Output)))?;
        Ok(format!("M {mode} {} {quoted}\n", text(&id)).into())
    }

    /// `git add` leaves such a file's line ends alone, but knows of it from the index. Converting it would put every
    /// line into the commit.
    fn is_committed_with_crlf(&self, store: &Store, parent: Option<&str>, edit: &Change) -> Result<bool> {
        let Some((parent, old)) = parent.zip(edit.old) else { return Ok(false) };
        let Some(old) = store.text(Some(old))?.filter(|old| old.windows(2).any(|pair| pair == b"\r\n")) else {
            return Ok(false);
        };
        let mut name = OsString::from(format!("{parent}:"));
        name.push(&edit.path);
        Ok(self.git("cat-file").args(["blob"]).args([name]).run().is_ok_and(|committed| committed == old))
    }

    /// The submodules of `commit` that hold an edited path, with their commits.
    fn submodules_above(&self, commit: &str, edits: &[Change]) -> Result<Vec<(PathBuf, String)>> {
        let declares_some = self.top().join(".gitmodules").exists();
        let mut folders: BTreeSet<_> = edits.iter().flat_map(|edit| edit.path.ancestors().skip(1)).collect();
        folders.retain(|folder| folder.file_name().is_some() && (declares_some || is_top(&self.top().join(folder))));
        let mut found = BTreeSet::new();
        for some in Vec::from_iter(&folders).chunks(256) {
            for line in fields(&self.git("ls-tree").args(["-z", commit]).paths(some).run()?) {
                let Some(rest) = line.strip_prefix(b"160000 commit ") else { continue };
                let mut parts = rest.splitn(2, |&byte| byte == b'\t');
                found.extend(
                    parts.next().zip(parts.next()).map(|(id, path)| (OsStr::from_bytes(path).into(), text(id))),
                );
            }
        }
        Ok(found.into_iter().filter(|(path, _): &(PathBuf, _)| folders.contains(path.as_path())).collect())
    }
}
