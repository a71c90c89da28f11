//! Where `measure_cmd` and `grade_cmd` put their verdict.

use std::io::{self, Write};

use crate::{MAX_OUT_BYTES, Out};

/// Finds a stream's last line that starts with `{`, in bounded memory.
#[derive(Default)]
pub struct LastObjectLine {
    /// The start of that line so far, and its whole length.
    line: Vec<u8>,
    length: u64,
    /// The stream is in the middle of a line, which is that one or not.
    within: Option<bool>,
}

impl LastObjectLine {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let ends_line = bytes.ends_with(b"\n");
        let later = memchr::memmem::rfind(bytes, b"\n{").map(|at| at + 1);
        if let Some(start) = later.or((self.within.is_none() && bytes[0] == b'{').then_some(0)) {
            *self = Self { within: Some(true), ..Self::default() };
            bytes = &bytes[start..];
        }
        let end = memchr::memchr(b'\n', bytes);
        let is_verdict = self.within == Some(true);
        if is_verdict {
            let part = &bytes[..end.unwrap_or(bytes.len())];
            self.length += part.len() as u64;
            if self.length <= MAX_OUT_BYTES {
                self.line.extend(part);
            }
        }
        self.within = (!ends_line).then_some(is_verdict && end.is_none());
    }

    pub fn finish(self) -> Out {
        match self.length {
            0 => Out::Missing,
            length if length > MAX_OUT_BYTES => Out::TooLarge(length),
            _ => Out::from_bytes(&self.line),
        }
    }
}

impl Write for LastObjectLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_line_is_found_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..24)).map(|_| random.choice(['{', '\n', 'a', 'b']).unwrap()).collect();
            let (mut found, mut rest) = (LastObjectLine::default(), text.as_bytes());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(random.usize(..=rest.len()));
                found.feed(piece);
                rest = after;
            }
            let expected = text.lines().rfind(|line| line.starts_with('{'));
            assert_eq!(found.finish(), expected.map_or(Out::Missing, |line| Out::Text(line.into())), "{text:?}");
        }
    }
}
