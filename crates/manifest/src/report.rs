//! Collects mistakes while a file is read, at a cost that is bounded however many there are.

use std::collections::BTreeMap;
use std::ops::Range;

use crucible_types::{excerpt, printable};

use crate::diagnostics::{Diagnostic, Diagnostics, Place};

/// Bytes of the file's text.
pub(crate) type Span = Range<usize>;

const MOST_SHOWN: usize = 100;
const LONGEST_QUOTED_LINE: usize = 1000;
const LONGEST_COMPARED_WORD: usize = 100;
/// In pairs of characters: about a tenth of a second of looking for near names.
const COMPARISON_BUDGET: usize = 40_000_000;

pub(crate) struct Report<'a> {
    file: String,
    text: &'a str,
    /// Where a key that is unknown in one table would be at home.
    pub(crate) home_of: fn(&str) -> Option<String>,
    mistakes: Vec<Mistake>,
    omitted: usize,
    /// The lines that have a syntax error, by their first byte. What the parser made of them is a guess.
    garbled: BTreeMap<usize, usize>,
    budget: usize,
}

struct Mistake {
    span: Option<Span>,
    message: String,
    help: Option<String>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(file: String, text: &'a str, home_of: fn(&str) -> Option<String>) -> Self {
        Self {
            file,
            text,
            home_of,
            mistakes: Vec::new(),
            omitted: 0,
            garbled: BTreeMap::new(),
            budget: COMPARISON_BUDGET,
        }
    }

    pub(crate) fn error(&mut self, span: &Span, message: impl Into<String>) {
        self.add(Some(span), message.into(), None);
    }

    pub(crate) fn error_with(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.add(Some(span), message.into(), Some(help.into()));
    }

    /// Reports the first syntax error of a line, and nothing else about that line from then on.
    pub(crate) fn syntax_error(&mut self, span: Option<&Span>, message: String, help: Option<String>) {
        let fresh = span.filter(|span| !self.is_garbled(span));
        self.add(span, message, help);
        if let Some(span) = fresh {
            let line = self.line_around(span.start);
            self.garbled.insert(line.start, line.end);
        }
    }

    pub(crate) fn add(&mut self, span: Option<&Span>, message: String, help: Option<String>) {
        if span.is_some_and(|span| self.is_garbled(span)) {
            return;
        }
        if self.is_full() {
            self.omitted += 1;
        } else {
            self.mistakes.push(Mistake { span: span.cloned(), message, help });
        }
    }

    /// Reports a name that is none of `known`, with the nearest of them or else a few.
    pub(crate) fn unresolved<'k>(
        &mut self,
        span: &Span,
        message: String,
        word: &str,
        known: impl Iterator<Item = &'k str> + Clone,
    ) {
        let help = match self.nearest(word, known.clone()) {
            Some(near) => Some(did_you_mean(near)),
            None if self.is_full() => None,
            None => choices(known).map(|choices| format!("the choices are {choices}")),
        };
        self.add(Some(span), message, help);
    }

    /// Which of `known` was probably meant by `word`.
    pub(crate) fn nearest<'k>(&mut self, word: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
        if self.is_full() {
            return None;
        }
        let affordable = known.take_while(|candidate| {
            let cost = word.len().min(LONGEST_COMPARED_WORD) * candidate.len().min(LONGEST_COMPARED_WORD);
            self.budget = self.budget.saturating_sub(cost + 1);
            self.budget > 0
        });
        nearest(word, affordable)
    }

    /// Whether further mistakes are only counted.
    pub(crate) fn is_full(&self) -> bool {
        self.mistakes.len() >= MOST_SHOWN
    }

    /// Help that points to an earlier use of a name.
    pub(crate) fn first_declared(&self, first: &Span) -> String {
        if self.is_full() {
            String::new()
        } else {
            format!("the first is on line {}", newlines(&self.text.as_bytes()[..first.start]) + 1)
        }
    }

    /// The text as the user wrote it, fit for a message.
    pub(crate) fn written(&self, span: &Span) -> String {
        quote(self.text.get(span.clone()).unwrap_or_default())
    }

    pub(crate) fn finish<T>(mut self, value: T) -> Result<T, Diagnostics> {
        if self.mistakes.is_empty() {
            return Ok(value);
        }
        let mut mistakes = std::mem::take(&mut self.mistakes);
        mistakes.sort_by_key(|mistake| mistake.span.as_ref().map_or(usize::MAX, |span| span.start));
        let (mut line, mut counted) = (1, 0);
        let mut place = |span: Span| {
            let around = self.line_around(span.start);
            line += newlines(&self.text.as_bytes()[counted..around.start]);
            counted = around.start;
            let within = |at: usize| self.text.floor_char_boundary(at.min(around.end)) - around.start;
            let quoted = (around.len() <= LONGEST_QUOTED_LINE)
                .then(|| (self.text[around.clone()].to_owned(), within(span.start)..within(span.end.max(span.start))));
            Place { line, quoted }
        };
        let shown = mistakes
            .into_iter()
            .map(|Mistake { span, message, help }| Diagnostic { message, place: span.map(&mut place), help })
            .collect();
        Err(Diagnostics { file: self.file, shown, omitted: self.omitted })
    }

    fn is_garbled(&self, span: &Span) -> bool {
        self.garbled.range(..=span.start).next_back().is_some_and(|(_, end)| span.start <= *end)
    }

    fn line_around(&self, at: usize) -> Span {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        before.rfind('\n').map_or(0, |end| end + 1)..before.len() + after.find('\n').unwrap_or(after.len())
    }
}

fn newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// A user's text, short and harmless, between backticks.
pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", printable(&excerpt(text, 120)))
}

pub(crate) fn did_you_mean(near: &str) -> String {
    format!("did you mean {}?", quote(near))
}

/// The first few of `known` as a list, if there are any.
pub(crate) fn choices<'k>(mut known: impl Iterator<Item = &'k str>) -> Option<String> {
    let mut listed: Vec<String> = known.by_ref().take(16).map(quote).collect();
    listed.extend(known.next().map(|_| "…".to_owned()));
    (!listed.is_empty()).then(|| listed.join(", "))
}

/// The one of `known` that differs least from `word`, if that is by a slip of the fingers or by its ending alone.
pub(crate) fn nearest<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    if word.len() > LONGEST_COMPARED_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let slip = (word.chars().count() / 3).max(1);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let same_stem =
            word.len().min(candidate.len()) >= 3 && (candidate.starts_with(&word) || word.starts_with(&candidate));
        let distance = strsim::osa_distance(&word, &candidate);
        // Replacing a whole one-letter name is no slip.
        (same_stem || (distance <= slip && distance < word.len().max(candidate.len()))).then_some(distance)
    };
    let short = known.filter(|candidate| candidate.len() <= LONGEST_COMPARED_WORD);
    short
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, near)| near)
}
