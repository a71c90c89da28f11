//! A shell command of the judge or the agent, and the files that it names.

use std::path::{Path, PathBuf};

/// A shell command that belongs to the judge.
#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub command: String,
    /// Its first word, if that is a file.
    pub file: Option<PathBuf>,
}

impl Script {
    /// `dir` is where the command's relative paths start.
    pub(crate) fn new(command: String, dir: &Path) -> Self {
        let file = words(&command).next().and_then(|first| file_named(&first.text, dir));
        Self { command, file }
    }

    /// The program that the command starts, without its quotes.
    pub fn first_word(&self) -> Option<String> {
        words(&self.command).next().map(|first| first.text)
    }

    /// The command with `file` as its first word, and the rest untouched.
    pub fn with_file(&self, file: &Path) -> String {
        let Some(first) = words(&self.command).next() else { return self.command.clone() };
        // Always quoted, so that no name is taken for a keyword or an assignment.
        let quoted = file.to_string_lossy().replace('\'', r"'\''");
        format!("{}'{quoted}'{}", &self.command[..first.start], &self.command[first.end..])
    }

    /// The first word, if it is plainly a path and there is no file there.
    pub(crate) fn missing_file(&self) -> Option<String> {
        let first = self.first_word()?;
        (self.file.is_none() && first.contains('/') && !first.contains(['$', '~', '=', '`', '*'])).then_some(first)
    }

    /// Every file that the command names, by itself or as the value in `--option=file`.
    pub(crate) fn named_files(&self, dir: &Path) -> Vec<PathBuf> {
        let file = |word: Word| file_named(&word.text, dir).or_else(|| file_named(word.text.split_once('=')?.1, dir));
        words(&self.command).filter_map(file).collect()
    }
}

/// Links are followed up to the file's folder: a link to a script is a file of its own.
fn file_named(word: &str, dir: &Path) -> Option<PathBuf> {
    let path = Some(dir.join(word)).filter(|path| path.is_file())?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

struct Word {
    /// Without its quotes.
    text: String,
    start: usize,
    end: usize,
}

/// `shlex` unquotes a word, but neither tells where it was nor ends it at an operator, as in `./run.sh|tail`.
fn words(command: &str) -> impl Iterator<Item = Word> {
    let separates = |c: char| c.is_ascii_whitespace() || ";&|<>()".contains(c);
    let mut chars = command.char_indices().peekable();
    std::iter::from_fn(move || {
        let start = loop {
            let &(at, c) = chars.peek()?;
            if c == '#' {
                chars.find(|&(_, c)| c == '\n');
            } else if separates(c) {
                chars.next();
            } else if command[at..].starts_with("\\\n") {
                chars.nth(1);
            } else {
                break at;
            }
        };
        let mut open_quote = None;
        while let Some((_, c)) = chars.next_if(|&(_, c)| open_quote.is_some() || !separates(c)) {
            match (open_quote, c) {
                (None | Some('"'), '\\') => _ = chars.next(),
                (None, '\'' | '"') => open_quote = Some(c),
                (Some(quote), c) if quote == c => open_quote = None,
                _ => {}
            }
        }
        let end = chars.peek().map_or(command.len(), |&(at, _)| at);
        Some(Word { text: shlex::split(&command[start..end]).unwrap_or_default().concat(), start, end })
    })
}
