//! Which new files in a workspace git would ignore. A folder's rules are read only if a new file needs them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::disk::Dir;
use crate::git::Repo;

/// No more of a `.gitignore` is read.
const MAX_RULE_BYTES: u64 = 1 << 20;

/// Rules from above the candidate's folder.
pub(super) struct Outer {
    /// The candidate's folder, from where the rules apply.
    prefix: PathBuf,
    rules: Gitignore,
}

impl Outer {
    /// The strongest first.
    pub(super) fn of(repo: &Repo) -> Vec<Self> {
        let read = |path: PathBuf| std::fs::read(path).unwrap_or_default();
        let above = repo.prefix.ancestors().skip(1).map(|folder| Self {
            prefix: repo.prefix.iter().skip(folder.iter().count()).collect(),
            rules: compile(&read(repo.top().join(folder).join(".gitignore"))),
        });
        let personal = [read(repo.common_dir.join("info/exclude")), repo.global_file("core.excludesFile", "ignore")];
        above.chain(personal.iter().map(|text| Self { prefix: repo.prefix.clone(), rules: compile(text) })).collect()
    }
}

/// The rules that apply in one folder.
pub(super) enum Ignores<'a> {
    Outside(&'a [Outer]),
    Within { dir: &'a Dir, above: &'a Ignores<'a>, rules: OnceLock<Gitignore>, is_ignored: OnceLock<bool> },
}

impl Ignores<'_> {
    pub(super) fn within<'a>(&'a self, dir: &'a Dir) -> Ignores<'a> {
        Ignores::Within { dir, above: self, rules: OnceLock::new(), is_ignored: OnceLock::new() }
    }

    /// Whether an entry of this folder, given by its path in the workspace, is ignored.
    pub(super) fn cover(&self, path: &Path, is_folder: bool) -> bool {
        match self {
            Self::Outside(_) => false,
            Self::Within { dir, above, is_ignored, .. } => {
                *is_ignored.get_or_init(|| above.cover(&dir.relative, true))
                    || self.ruling(path, is_folder) == Some(true)
            }
        }
    }

    /// What the nearest rule that matches says.
    fn ruling(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let ask = |rules: &Gitignore, path: &Path| match rules.matched(path, is_folder) {
            Match::None => None,
            found => Some(found.is_ignore()),
        };
        match self {
            Self::Outside(outer) => outer.iter().find_map(|outer| ask(&outer.rules, &outer.prefix.join(path))),
            Self::Within { dir, above, rules, .. } => {
                let rules = rules.get_or_init(|| compile(&read_rules(dir).unwrap_or_default()));
                ask(rules, path.strip_prefix(&dir.relative).ok()?).or_else(|| above.ruling(path, is_folder))
            }
        }
    }
}

/// As for git, a link or a file that cannot be read holds no rules.
fn read_rules(dir: &Dir) -> Option<Vec<u8>> {
    let (file, _) = dir.read(".gitignore".as_ref()).ok()??;
    let mut text = Vec::new();
    file.take(MAX_RULE_BYTES).read_to_end(&mut text).ok().map(|_| text)
}

/// As for git, a line that is no pattern matches nothing.
fn compile(text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in text.split(|&byte| byte == b'\n').filter_map(crucible_types::decode) {
        let _ = builder.add_line(None, line.strip_suffix('\r').unwrap_or(&line));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
