//! The files of the folder that `init` was called in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crucible_types::decode;

/// Enough to know any project by, and a bound on the wait in a folder that is none.
const MOST_FILES: usize = 200_000;
const LARGEST_READ_BYTES: u64 = 4 << 20;
const TEST_FOLDERS: [&str; 7] = ["__tests__", "benches", "benchmarks", "spec", "test", "testdata", "tests"];

pub(crate) struct Project {
    pub(crate) dir: PathBuf,
    /// Relative paths, without what is hidden, ignored, installed or built.
    pub(crate) files: BTreeSet<String>,
}

impl Project {
    pub(crate) fn survey(dir: PathBuf) -> Self {
        let is_own = |entry: &ignore::DirEntry| {
            let marked =
                || ["pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|mark| entry.path().join(mark).exists());
            !entry.file_type().is_some_and(|kind| kind.is_dir()) || (entry.file_name() != "node_modules" && !marked())
        };
        let entries = ignore::WalkBuilder::new(&dir).filter_entry(is_own).build().take(MOST_FILES).flatten();
        let files = entries.filter(|entry| !entry.file_type().is_some_and(|kind| kind.is_dir()));
        let files = files.filter_map(|file| Some(file.path().strip_prefix(&dir).ok()?.to_str()?.to_owned())).collect();
        Self { dir, files }
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.dir.join(path).exists()
    }

    /// Those of `paths` that exist.
    pub(crate) fn existing(&self, paths: &[&str]) -> Vec<String> {
        paths.iter().filter(|path| self.has(path)).map(|&path| path.to_owned()).collect()
    }

    /// A file's text, or nothing if it has none to read.
    pub(crate) fn text(&self, path: &str) -> String {
        let path = self.dir.join(path);
        let small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_READ_BYTES);
        let bytes = small.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
        decode(&bytes).unwrap_or_default().into_owned()
    }

    /// The files, in any folder, whose name is accepted.
    pub(crate) fn named(&self, accept: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str).filter(move |path| accept(file_name(path)))
    }

    /// The files that lie in no folder.
    pub(crate) fn top_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str).filter(|path| !path.contains('/'))
    }

    /// Folders of tests, and test files that lie among the source.
    pub(crate) fn test_paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|path| {
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            folders
                .find(|folder| TEST_FOLDERS.contains(&file_name(folder)))
                .or(is_test_file(file_name(path)).then_some(path))
        })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn is_test_file(name: &str) -> bool {
    let stem = Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or(name);
    ["test", "tests", "conftest"].contains(&stem)
        || stem.starts_with("test_")
        || ["_test", ".test", ".spec"].iter().any(|end| stem.ends_with(end))
}
