//! Lends a program's stored login to a private home, and brings back nothing but refreshed tokens.
//!
//! A refresh token works once, so a refresh that is not brought back logs the user out.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open, openat};
use serde_json::{Map, Value};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// How one program stores its login.
pub(crate) struct Format {
    /// In the home.
    pub(crate) folder: &'static str,
    pub(crate) file: &'static str,
    /// The keys that make up the login. The file's others, such as tokens for other services, stay with the user.
    pub(crate) keys: &'static [&'static str],
    /// JSON pointers, of which a usable login has at least one.
    pub(crate) secrets: &'static [&'static str],
    /// JSON pointers to what a refresh changes.
    pub(crate) refreshed: &'static [&'static str],
}

pub(crate) struct Login {
    format: &'static Format,
    /// The user's own file.
    path: PathBuf,
}

/// A login that is out in a private home.
pub(crate) struct Loan<'a> {
    login: &'a Login,
    folder: PathBuf,
    /// What the user's file held when the two last agreed.
    agreed: Value,
}

fn parse(file: File) -> io::Result<Value> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// Readable by its owner alone, and never seen half written.
fn store(path: &Path, value: &Value) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(value.to_string().as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Whether `new` is the same kind of inert value as `old`: a count, or one word that could be a token or a time.
fn is_refresh_of(old: &Value, new: &Value) -> bool {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=:".contains(&byte);
    match (old, new) {
        (Value::Number(_), Value::Number(new)) => new.is_u64(),
        (Value::String(_), Value::String(new)) => {
            (1..=MAX_TOKEN_BYTES).contains(&new.len()) && new.bytes().all(is_token_byte)
        }
        _ => false,
    }
}

impl Login {
    /// `Err` holds the place where none was found.
    pub(crate) fn find(format: &'static Format, folder: &Path) -> Result<Self, PathBuf> {
        let path = folder.join(format.file);
        let stored = File::open(&path).and_then(parse).unwrap_or_default();
        let holds = |pointer: &&str| stored.pointer(pointer).and_then(Value::as_str).is_some_and(|s| !s.is_empty());
        if format.secrets.iter().any(holds) { Ok(Self { format, path }) } else { Err(path) }
    }

    /// Reads the user's file anew, since their own use of the program refreshes it too.
    pub(crate) fn lend(&self, home: &Path) -> io::Result<Loan<'_>> {
        let agreed = parse(File::open(&self.path)?)?;
        let lent: Map<String, Value> =
            self.format.keys.iter().filter_map(|&key| Some((key.to_owned(), agreed.get(key)?.clone()))).collect();
        let folder = home.join(self.format.folder);
        fs::create_dir_all(&folder)?;
        store(&folder.join(self.format.file), &lent.into())?;
        Ok(Loan { login: self, folder, agreed })
    }
}

impl Loan<'_> {
    /// The agent owns this file, so it may be a link or a pipe by now.
    fn copy(&self) -> io::Result<Value> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let folder = open(&self.folder, flags | OFlags::DIRECTORY, Mode::empty())?;
        parse(openat(folder, self.login.format.file, flags, Mode::empty())?.into())
    }

    /// Writes a refresh back. Any other change is ignored, and so is a refresh once the user's login has moved on.
    pub(crate) fn bring_back(&mut self) -> io::Result<()> {
        let Ok(copy) = self.copy() else { return Ok(()) };
        let pointers = self.login.format.refreshed;
        let changes: Vec<(&str, &Value, &Value)> = pointers
            .iter()
            .filter_map(|&pointer| Some((pointer, self.agreed.pointer(pointer)?, copy.pointer(pointer)?)))
            .filter(|(_, old, new)| old != new)
            .collect();
        if changes.is_empty() || !changes.iter().all(|(_, old, new)| is_refresh_of(old, new)) {
            return Ok(());
        }
        let path = self.login.path.canonicalize()?;
        let mut stored = parse(File::open(&path)?)?;
        if pointers.iter().any(|pointer| stored.pointer(pointer) != self.agreed.pointer(pointer)) {
            return Ok(());
        }
        for (pointer, _, new) in changes {
            if let Some(place) = stored.pointer_mut(pointer) {
                *place = new.clone();
            }
        }
        store(&path, &stored)?;
        self.agreed = stored;
        Ok(())
    }
}
