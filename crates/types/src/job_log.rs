//! What a job prints, streamed to disk under a cap.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub const MAX_LOG_BYTES: u64 = 64 << 20;
const TAIL_BYTES: usize = 8 << 20;
/// Leaves room for the line that says how much was dropped.
const HEAD_BYTES: usize = MAX_LOG_BYTES as usize - TAIL_BYTES - 128;

/// Keeps the head and the tail of a stream. The file only ever grows, so it can be followed by offset.
pub struct JobLog {
    path: PathBuf,
    /// Opened by the first byte: most trivial jobs print nothing.
    file: Option<File>,
    room: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl JobLog {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, room: HEAD_BYTES, tail: VecDeque::new(), dropped: 0 }
    }

    /// Appends the tail that was held back.
    pub fn finish(mut self) -> io::Result<()> {
        let Some(mut file) = self.file else { return Ok(()) };
        if self.dropped > 0 {
            write!(file, "\n[crucible: {} bytes left out here; a log keeps 64 MiB]\n", self.dropped)?;
        }
        file.write_all(self.tail.make_contiguous())
    }
}

impl Write for JobLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (head, rest) = bytes.split_at(bytes.len().min(self.room));
        if !head.is_empty() {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(File::create(&self.path)?),
            };
            file.write_all(head)?;
            self.room -= head.len();
        }
        let excess = (self.tail.len() + rest.len()).saturating_sub(TAIL_BYTES);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.dropped += excess as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The last `lines` lines of a log, from its last 8 KiB. Empty if there is no log.
pub fn log_tail(path: &Path, lines: usize) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        let len = file.metadata()?.len();
        file.seek(SeekFrom::Start(len.saturating_sub(8 << 10)))?;
        let mut bytes = Vec::new();
        file.take(8 << 10).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<&str> = text.trim_end().lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_its_head_and_tail_under_the_cap() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        let mut log = JobLog::new(path.clone());
        log.write_all(b"first\n").unwrap();
        log.write_all(&vec![b'.'; 70 << 20]).unwrap();
        log.write_all(b"\nlast\n").unwrap();
        log.finish().unwrap();
        let kept = std::fs::read(&path).unwrap();
        assert!(kept.len() as u64 <= MAX_LOG_BYTES && kept.starts_with(b"first\n"));
        assert_eq!(log_tail(&path, 1), "last");
    }

    #[test]
    fn silence_leaves_no_file() {
        let dir = tempfile::tempdir().unwrap();
        JobLog::new(dir.path().join("log")).finish().unwrap();
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
