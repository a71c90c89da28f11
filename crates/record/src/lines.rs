//! Reads the log from an offset, while others append to it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use crate::Line;

/// Yields each whole line with its place in the file. A last line without its line end is left for the next reader,
/// since it may still be being written.
pub struct Lines {
    reader: BufReader<File>,
    offset: u64,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn open(path: &Path, offset: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader: BufReader::with_capacity(256 << 10, file), offset, buffer: Vec::new() })
    }
}

impl Iterator for Lines {
    type Item = io::Result<(Range<u64>, Line)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.buffer.clear();
        if let Err(error) = self.reader.read_until(b'\n', &mut self.buffer) {
            return Some(Err(error));
        }
        let line = Line::parse(self.buffer.strip_suffix(b"\n")?);
        let start = self.offset;
        self.offset += self.buffer.len() as u64;
        Some(Ok((start..self.offset, line)))
    }
}
