//! What an executor tells the program. It is a file and not a variable, since a harness may clear the environment.

use alloc::vec::Vec;

type Path = Vec<u8>;

/// Paths are absolute and as the job sees them, unless they are said to be in the home.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// The command gets its own folders and variables, and is ended whole, but nothing is closed to it.
    pub unconfined: bool,
    /// The newest version of Landlock to use, if not the kernel's.
    pub landlock_cap: Option<u8>,
    /// The job's keeper already applies [`crate::signals`]. A process can have only one such supervisor.
    pub signals_are_guarded: bool,
    /// The job's working folder.
    pub tree: Path,
    /// Where to make the command's `$HOME` and `$TMPDIR`.
    pub scratch: Path,
    /// The file in which to say that the kernel cannot contain a command.
    pub refusal: Path,
    /// What the command may not read.
    pub hidden: Vec<Path>,
    /// What it may read, where the job cannot list the folders that lead there.
    pub readable: Vec<Path>,
    /// In the home: what the command's own home links to as a whole.
    pub toolchains: Vec<Path>,
    /// In the home: what its own home lacks, because it is of no use read-only.
    pub omitted: Vec<Path>,
    /// In the home: the folders that it really writes.
    pub caches: Vec<Path>,
}

impl Rules {
    /// Each entry is a letter and a value, and ends with a NUL.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut put = |letter: u8, value: &[u8]| bytes.extend([&[letter], value, &[0]].concat());
        if self.unconfined {
            put(b'u', b"");
        }
        if self.signals_are_guarded {
            put(b'g', b"");
        }
        if let Some(cap) = self.landlock_cap {
            put(b'l', alloc::format!("{cap}").as_bytes());
        }
        put(b'w', &self.tree);
        put(b's', &self.scratch);
        put(b'f', &self.refusal);
        let lists = [&self.hidden, &self.readable, &self.toolchains, &self.omitted, &self.caches];
        for (letter, list) in b"hrtoc".iter().zip(lists) {
            list.iter().for_each(|path| put(*letter, path));
        }
        put(b'.', b"");
        bytes
    }

    /// A script to put in the program's place where that cannot be had. It runs nothing, and says why.
    pub fn refusing_script(&self, why: &str) -> Vec<u8> {
        let quoted = |text: &[u8]| {
            let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
            [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
        };
        let message = quoted(alloc::format!("$CRUCIBLE_CONTAIN {why}").as_bytes());
        [b"#!/bin/sh\necho ", &message[..], b" >", &quoted(&self.refusal), b"\nexit 126\n"].concat()
    }

    /// `None` unless the bytes are whole.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rules = Self::default();
        for entry in bytes.strip_suffix(b"\0.\0")?.split(|&byte| byte == 0) {
            let (letter, value) = entry.split_first()?;
            match letter {
                b'u' => rules.unconfined = true,
                b'g' => rules.signals_are_guarded = true,
                b'l' => rules.landlock_cap = Some(str::from_utf8(value).ok()?.parse().ok()?),
                b'w' => rules.tree = value.into(),
                b's' => rules.scratch = value.into(),
                b'f' => rules.refusal = value.into(),
                b'h' => rules.hidden.push(value.into()),
                b'r' => rules.readable.push(value.into()),
                b't' => rules.toolchains.push(value.into()),
                b'o' => rules.omitted.push(value.into()),
                b'c' => rules.caches.push(value.into()),
                _ => return None,
            }
        }
        Some(rules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_come_back_whole_or_not_at_all() {
        let hidden = [b"/a b\n\xff".to_vec(), b"/c.".to_vec()].into();
        let rules = Rules { landlock_cap: Some(0), signals_are_guarded: true, hidden, ..Rules::default() };
        let bytes = rules.to_bytes();
        assert_eq!(Rules::parse(&bytes), Some(rules));
        assert!((0..bytes.len()).all(|cut| Rules::parse(&bytes[..cut]).is_none()));
    }
}
