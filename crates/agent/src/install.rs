//! Finds an installed program, and the files that it needs to run while the user's home is hidden.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::AgentError;
use crate::program::{Env, Launch, Variables};

pub(crate) struct Install {
    argv: Vec<OsString>,
    readable: Vec<PathBuf>,
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

pub(crate) fn on_path(name: &str, variables: &Variables) -> Option<PathBuf> {
    let mut places = std::env::split_paths(variables.get("PATH")?).map(|folder| folder.join(name));
    places.find(|path| path.is_absolute() && is_executable(path))
}

fn is_node_script(path: &Path) -> bool {
    const SHEBANG: &[u8] = b"#!/usr/bin/env node";
    let mut start = [0; SHEBANG.len()];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == SHEBANG
}

/// What must be readable for `file` to run: an npm package needs the packages beside it, and Codex its own tools.
fn extent(file: &Path) -> PathBuf {
    let is_package = |folder: &&Path| folder.ends_with("node_modules") || folder.join("codex-package.json").is_file();
    file.ancestors().filter(is_package).last().unwrap_or(file).to_owned()
}

/// The hidden paths that the program at `path` needs, if it is to be started by that path.
pub(crate) fn needed_by(path: &Path) -> Vec<PathBuf> {
    path.canonicalize().iter().map(|real| extent(real)).chain([path.to_owned()]).collect()
}

impl Install {
    pub(crate) fn find(name: &str, fix: &'static str, variables: &Variables) -> Result<Self, AgentError> {
        let find = |name: &str, fix| {
            let found = on_path(name, variables).and_then(|path| path.canonicalize().ok());
            found.ok_or_else(|| AgentError::MissingProgram { program: name.to_owned(), fix })
        };
        let mut files = vec![find(name, fix)?];
        if is_node_script(&files[0]) {
            files.insert(0, find("node", "install Node.js, which the agent is written for")?);
        }
        let readable = files.iter().map(|file| extent(file)).collect();
        Ok(Self { argv: files.into_iter().map(Into::into).collect(), readable })
    }

    pub(crate) fn launch(&self, arguments: impl IntoIterator<Item = String>, env: Env) -> Launch {
        let argv = self.argv.iter().cloned().chain(arguments.into_iter().map(Into::into)).collect();
        Launch { argv, env, readable: self.readable.clone() }
    }
}
