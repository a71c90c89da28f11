//! An agent's output: kept whole in its log, and handed on line by line as it comes.

use std::cell::RefCell;
use std::io::{self, Write};

/// The rest of a longer line is in the log only.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(crate) struct Transcript<'a, L, F> {
    /// Shared between standard output and standard error.
    log: &'a RefCell<L>,
    on_line: F,
    line: Vec<u8>,
}

impl<'a, L: Write, F: FnMut(&str)> Transcript<'a, L, F> {
    /// `on_line` is called for each line that is not blank.
    pub(crate) fn new(log: &'a RefCell<L>, on_line: F) -> Self {
        Self { log, on_line, line: Vec::new() }
    }

    /// Hands on a last line that has no line end.
    pub(crate) fn finish(mut self) {
        self.end_line();
    }

    fn end_line(&mut self) {
        if !self.line.trim_ascii().is_empty() {
            (self.on_line)(&String::from_utf8_lossy(self.line.trim_ascii()));
        }
        self.line.clear();
    }
}

impl<L: Write, F: FnMut(&str)> Write for Transcript<'_, L, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.borrow_mut().write_all(bytes)?;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(&piece[..piece.len().min(MAX_LINE_BYTES - self.line.len())]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
