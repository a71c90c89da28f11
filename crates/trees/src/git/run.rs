//! Running git so that it touches no index, runs no hook, and is not steered by whoever started us.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::error::{At, Error, Result};

pub(crate) struct Git<'a> {
    dir: &'a Path,
    verb: &'static str,
    options: Vec<OsString>,
    args: Vec<OsString>,
    env: Vec<(&'static str, OsString)>,
    input: Option<&'a [u8]>,
}

impl<'a> Git<'a> {
    pub(crate) fn new(dir: &'a Path, verb: &'static str) -> Self {
        let git = Self { dir, verb, options: Vec::new(), args: Vec::new(), env: Vec::new(), input: None };
        git.config("core.hooksPath=/dev/null")
            .config("core.fsmonitor=false")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
    }

    pub(crate) fn config(mut self, setting: impl AsRef<OsStr>) -> Self {
        self.options.extend(["-c".into(), setting.as_ref().into()]);
        self
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Paths that are no patterns.
    pub(crate) fn paths(self, paths: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.env("GIT_LITERAL_PATHSPECS", "1").args(["--"]).args(paths)
    }

    pub(crate) fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().into()));
        self
    }

    pub(crate) fn input(self, input: &'a [u8]) -> Self {
        Self { input: Some(input), ..self }
    }

    pub(crate) fn run(self) -> Result<Vec<u8>> {
        let input = self.input.unwrap_or_default();
        self.feed(|stdin| stdin.write_all(input).map_err(Error::Output))
    }

    /// For a command without input. Also says whether it warned of anything.
    pub(crate) fn run_noting_warnings(self) -> Result<(Vec<u8>, bool)> {
        let (output, _) = self.start(|_| Ok(()))?;
        let warned = !output.stderr.is_empty();
        Ok((self.finish(output)?, warned))
    }

    /// For the commands that answer "no" with status 1.
    pub(crate) fn ask(self) -> Result<Option<Vec<u8>>> {
        let input = self.input.unwrap_or_default();
        let (output, _) = self.start(|stdin| stdin.write_all(input).map_err(Error::Output))?;
        if output.status.code() == Some(1) { Ok(None) } else { self.finish(output).map(Some) }
    }

    /// Runs the command with what `write` gives it as its input.
    pub(crate) fn feed(self, write: impl FnOnce(&mut dyn Write) -> Result<()> + Send) -> Result<Vec<u8>> {
        let (output, written) = self.start(write)?;
        let stdout = self.finish(output)?;
        written.map(|()| stdout)
    }

    fn start(&self, write: impl FnOnce(&mut dyn Write) -> Result<()> + Send) -> Result<(Output, Result<()>)> {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os().filter(|(name, _)| steers_git(name.as_bytes())) {
            command.env_remove(name);
        }
        command.args(&self.options).arg(self.verb).args(&self.args).envs(self.env.iter().cloned());
        command.current_dir(self.dir).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().at("run git in", self.dir)?;
        let stdin = child.stdin.take();
        let mut written = Ok(());
        let output = std::thread::scope(|scope| {
            let writer = std::thread::Builder::new()
                .spawn_scoped(scope, || written = stdin.map_or(Ok(()), |mut stdin| write(&mut stdin)));
            writer.map(drop).and(child.wait_with_output())
        });
        Ok((output.at("run git in", self.dir)?, written))
    }

    fn finish(&self, output: Output) -> Result<Vec<u8>> {
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = crucible_types::excerpt(&text(&output.stderr), 2000);
        let message = if said.is_empty() { output.status.to_string() } else { said };
        Err(Error::Git { command: self.verb.into(), dir: self.dir.into(), message })
    }
}

/// A hook or an alias that starts us passes on its repository and index. Where git and the user's settings are kept
/// is another matter: without that, a `safe.directory` would be lost.
fn steers_git(variable: &[u8]) -> bool {
    variable.starts_with(b"GIT_") && !variable.starts_with(b"GIT_CONFIG_") && variable != b"GIT_EXEC_PATH"
}

/// The parts of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().to_owned()
}

/// A path as git reads it in patches and import streams.
pub(crate) fn quote(path: &Path) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
    let bytes = path.as_os_str().as_bytes();
    let escaped = bytes.iter().map(|&byte| match byte {
        byte if byte == b' ' || is_plain(byte) => char::from(byte).to_string(),
        byte => format!("\\{byte:03o}"),
    });
    let escaped: String = escaped.collect();
    if bytes.iter().all(|&byte| is_plain(byte)) { escaped } else { format!("\"{escaped}\"") }
}
