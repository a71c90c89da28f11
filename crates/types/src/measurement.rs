//! What a job did. These are facts: grading them is someone else's work, and a failure of the substrate is not one.

use serde::{Deserialize, Serialize};

/// The most JSON that `$OUT` may hold.
pub const MAX_OUT_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub end: End,
    pub out: Out,
    /// From the start of the command to its end, without any time in a queue.
    pub secs: f64,
}

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Exit(i32),
    Signal(i32),
    OutOfMemory,
    /// Past a time limit of this many seconds.
    TimedOut(f64),
}

/// What the command left at `$OUT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Out {
    Missing,
    Empty,
    NotAFile,
    /// This many bytes, which is more than [`MAX_OUT_BYTES`].
    TooLarge(u64),
    NotText,
    Text(String),
    /// A trace of this many bytes, kept as the attempt's artifact.
    Trace(u64),
}

impl Out {
    /// Classifies the content of a `metrics` job's `$OUT`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        if bytes.len() as u64 > MAX_OUT_BYTES {
            return Self::TooLarge(bytes.len() as u64);
        }
        match crate::decode(bytes) {
            Some(text) if text.trim().is_empty() => Self::Empty,
            Some(text) => Self::Text(text.into_owned()),
            None => Self::NotText,
        }
    }
}

impl End {
    pub fn is_success(self) -> bool {
        self == Self::Exit(0)
    }

    /// Whether the cause may lie outside the candidate, and pass: a program that could not be run, or a signal that
    /// someone sent. A shell reports signal n as 128 + n.
    pub fn is_fleeting(self) -> bool {
        const HUP_INT_KILL_TERM: [i32; 4] = [1, 2, 9, 15];
        match self {
            Self::Exit(126 | 127) => true,
            Self::Exit(code) => HUP_INT_KILL_TERM.contains(&code.saturating_sub(128)),
            Self::Signal(signal) => HUP_INT_KILL_TERM.contains(&signal),
            Self::OutOfMemory | Self::TimedOut(_) => false,
        }
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::OutOfMemory => write!(f, "ran out of memory"),
            Self::TimedOut(secs) => write!(f, "timed out after {secs} s"),
        }
    }
}
