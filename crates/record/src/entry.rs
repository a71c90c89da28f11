//! One line of the log.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Event;

/// The format of the lines that this version writes, and the newest that it reads.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// For people only: order comes from the log, since clocks jump.
    pub ts: Timestamp,
    /// The run that the event belongs to.
    pub run: Option<String>,
    pub event: Event,
}

/// What a line turned out to be.
#[derive(Debug, PartialEq)]
pub enum Line {
    Entry(Box<Entry>),
    /// Blank, or of a kind that this version does not know.
    Skipped,
    /// Torn or corrupted. Only this line is lost.
    Damaged,
    /// In this later format.
    Newer(u32),
}

impl Entry {
    /// Appends the entry and its line end to `buffer`.
    pub fn write_to(&self, buffer: &mut Vec<u8>) {
        #[derive(Serialize)]
        struct Written<'a> {
            v: u32,
            #[serde(flatten)]
            event: &'a Event,
            ts: Timestamp,
            #[serde(skip_serializing_if = "Option::is_none")]
            run: Option<&'a str>,
        }
        let line = Written { v: VERSION, event: &self.event, ts: self.ts, run: self.run.as_deref() };
        serde_json::to_writer(&mut *buffer, &line).expect("events are plain data");
        buffer.push(b'\n');
    }
}

impl Line {
    pub fn parse(line: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            v: u32,
            #[serde(borrow)]
            kind: Cow<'a, str>,
            #[serde(borrow)]
            ts: &'a RawValue,
            run: Option<String>,
        }
        let Ok(text) = str::from_utf8(line) else { return Self::Damaged };
        if text.trim().is_empty() {
            return Self::Skipped;
        }
        let Ok(Envelope { v, kind, ts, run }) = serde_json::from_str(text) else { return Self::Damaged };
        if v > VERSION {
            return Self::Newer(v);
        }
        match Event::parse(&kind, text) {
            None => Self::Skipped,
            Some(Err(_)) => Self::Damaged,
            Some(Ok(event)) => {
                let ts = serde_json::from_str(ts.get()).unwrap_or_default();
                Self::Entry(Box::new(Entry { ts, run, event }))
            }
        }
    }
}
