//! Any program as an agent: a shell command that reads the prompt and edits its working folder.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crucible_manifest::Script;

use crate::AgentError;
use crate::error::read;
use crate::install::{is_executable, needed_by, on_path};
use crate::program::{Env, Heard, Launch, Program, Variables};

const MAX_SCRIPT_MIB: u64 = 256;
/// `EX_TEMPFAIL` of `sysexits.h`, by which a command asks to be tried again later.
const TEMPORARY_FAILURE: i32 = 75;

pub(crate) struct Command {
    script: Script,
    model: Option<String>,
    frozen: Option<Frozen>,
    readable: Vec<PathBuf>,
}

/// The project's own script, as it was when the run started.
struct Frozen {
    /// The command's first word.
    word: PathBuf,
    content: Vec<u8>,
}

/// Asks the shell, which knows its own keywords and built-ins.
fn shell_finds(word: &str, variables: &Variables) -> bool {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", r#"command -v -- "$0""#, word]).env_clear().envs(variables.pick(&["PATH"]));
    shell.stdin(Stdio::null()).stdout(Stdio::null()).status().map_or(true, |status| status.success())
}

impl Command {
    pub(crate) fn new(
        script: &Script,
        model: Option<String>,
        checkout: &Path,
        variables: &Variables,
    ) -> Result<Self, AgentError> {
        let mut command = Self { script: script.clone(), model, frozen: None, readable: Vec::new() };
        let Some(word) = script.first_word() else { return Ok(command) };
        // Anything else may be shell syntax, such as a variable or a function, which only running it resolves.
        let is_plain =
            word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) && !script.command.contains("()");
        let exists = || if word.contains('/') { checkout.join(&word).exists() } else { shell_finds(&word, variables) };
        match &script.file {
            Some(file) if !is_executable(file) => return Err(AgentError::NotExecutable(file.clone())),
            // An installed program may need the files around it, so it runs where it is.
            Some(file) if word.starts_with('/') && !file.starts_with(checkout) => command.readable = needed_by(file),
            Some(file) => {
                let content = read("the agent's script", file, MAX_SCRIPT_MIB)?;
                command.frozen = Some(Frozen { word: word.into(), content });
            }
            None if is_plain && !exists() => {
                return Err(AgentError::MissingProgram { program: word, fix: "install it, or correct `agent_cmd`" });
            }
            None => command.readable = on_path(&word, variables).map(|file| needed_by(&file)).unwrap_or_default(),
        }
        Ok(command)
    }
}

impl Frozen {
    /// The workspace's own copy is better while it is true, since a script may look for files beside itself.
    fn is_intact_in(&self, workspace: &Path) -> bool {
        let copy = workspace.join(&self.word);
        let inside = self.word.iter().count() > 1 && !self.word.iter().any(|part| part == ".." || part == "/");
        let same_size = copy.metadata().is_ok_and(|found| found.len() == self.content.len() as u64);
        inside && same_size && is_executable(&copy) && fs::read(copy).is_ok_and(|found| found == self.content)
    }

    fn place_in(&self, home: &Path) -> io::Result<PathBuf> {
        let folder = home.join(".agent");
        fs::create_dir(&folder)?;
        let path = folder.join(self.word.file_name().unwrap_or(OsStr::new("script")));
        fs::OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path)?.write_all(&self.content)?;
        Ok(path)
    }
}

impl Program for Command {
    fn name(&self) -> &'static str {
        "command"
    }

    fn prepare(&self, home: &Path, workspace: &Path, _max_cost: Option<f64>) -> io::Result<Launch> {
        let text = match &self.frozen {
            Some(frozen) if !frozen.is_intact_in(workspace) => self.script.with_file(&frozen.place_in(home)?),
            _ => self.script.command.clone(),
        };
        let argv = vec!["/bin/sh".into(), "-c".into(), text.into()];
        let env: Env = self.model.iter().map(|model| ("CRUCIBLE_MODEL".into(), model.into())).collect();
        Ok(Launch { argv, env, readable: self.readable.clone() })
    }

    fn is_deferred(&self, status: i32, _: &Heard) -> bool {
        status == TEMPORARY_FAILURE
    }

    fn hear(&self, line: &str, heard: &mut Heard) -> Vec<String> {
        heard.summary = line.to_owned();
        vec![line.to_owned()]
    }
}
