//! A reading in progress, as a fold of its events: a line for each task.

use std::collections::HashMap;

use anstyle::Style;
use crucible_record::{Event, ReadingStarted};
use crucible_types::{Digest, Id, Status, excerpt, printable};
use jiff::Timestamp;

use super::table::{Table, cell, plain};
use super::{BUSY, DIM, WARY, duration, figure, status_style};

/// A larger graph shows only its running tasks.
const MOST_LINES: usize = 16;
const BUILD: &str = "(build)";

#[derive(Default)]
pub(crate) struct Board {
    pub(crate) start: Option<ReadingStarted>,
    lines: Vec<Line>,
    by_name: HashMap<String, usize>,
    by_attempt: HashMap<Id, usize>,
}

#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) name: String,
    pub(crate) attempt: u32,
    /// The number of the pair that this attempt is part of, if its task's threshold takes pairs.
    pub(crate) pair: Option<u32>,
    pub(crate) state: State,
    pub(crate) note: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Pending,
    Queued(Timestamp),
    Running(Timestamp),
    Ended { status: Status, secs: f64, metric: Option<f64> },
}

impl State {
    pub(crate) fn word(self) -> (&'static str, Style) {
        match self {
            Self::Pending => ("pending", DIM),
            Self::Queued(_) => ("waiting", WARY),
            Self::Running(_) => ("running", BUSY),
            Self::Ended { status, .. } => (status.as_str(), status_style(status)),
        }
    }

    fn is_live(self) -> bool {
        matches!(self, Self::Queued(_) | Self::Running(_))
    }
}

impl Board {
    /// Takes an event of its reading, and answers with the place of the line that it changed, if it is about one attempt.
    pub(crate) fn apply(&mut self, event: &Event, now: Timestamp) -> Option<usize> {
        let ended = |status, secs, metric| State::Ended { status, secs, metric };
        let (name, digest, id, attempt, state, note) = match event {
            Event::ReadingStarted(start) => {
                *self = Self { start: Some(ReadingStarted { tasks: Vec::new(), ..start.clone() }), ..Self::default() };
                start.tasks.iter().for_each(|task| _ = self.line(&task.task, start.digest));
                return None;
            }
            Event::CacheServed(served) => {
                for task in &served.tasks {
                    let line = &mut self.lines[*self.by_name.get(&task.task)?];
                    (line.state, line.note) = (ended(task.status, task.secs, task.metric), "cached".into());
                }
                return None;
            }
            Event::TaskWaiting(waiting) => {
                let index = *self.by_attempt.get(&waiting.id)?;
                let line = &mut self.lines[index];
                line.state = match (line.state, &waiting.reason) {
                    (State::Queued(since), Some(_)) => State::Queued(since),
                    (_, Some(_)) => State::Queued(now),
                    (_, None) => State::Running(now),
                };
                line.note = waiting.reason.clone().unwrap_or_default();
                return Some(index);
            }
            Event::BuildStarted(it) => (BUILD, it.digest, Some(it.id), it.attempt, State::Running(now), ""),
            Event::BuildResult(it) => {
                let note =
                    if it.reused { "cached" } else { it.note.lines().next().unwrap_or_default().trim_end_matches(':') };
                (BUILD, it.build.digest, None, it.build.attempt, ended(it.status, it.secs, None), note)
            }
            Event::TaskStarted(it) | Event::CommandStarted(it) => {
                (&*it.task, it.digest, it.id, it.attempt, State::Running(now), "")
            }
            Event::TaskResult(it) | Event::CommandResult(it) if it.attempt > 0 => {
                (&*it.task, it.digest, None, it.attempt, ended(it.status, it.secs, it.metric), &*it.note)
            }
            _ => return None,
        };
        let index = self.line(name, digest);
        self.by_attempt.extend(id.map(|id| (id, index)));
        let line = &mut self.lines[index];
        line.attempt = attempt;
        line.state = state;
        line.note = note.to_owned();
        line.pair = match event {
            Event::TaskStarted(it) => it.pair.map(|pair| pair.number),
            Event::TaskResult(it) => it.pair.map(|pair| pair.number),
            _ => None,
        };
        Some(index)
    }

    fn line(&mut self, task: &str, digest: Digest) -> usize {
        let on_base = self.start.as_ref().is_some_and(|start| start.digest != digest);
        let name = if on_base { format!("{task} on the base") } else { task.to_owned() };
        *self.by_name.entry(name).or_insert_with_key(|name| {
            self.lines.push(Line {
                name: name.clone(),
                attempt: 0,
                pair: None,
                state: State::Pending,
                note: String::new(),
            });
            self.lines.len() - 1
        })
    }

    pub(crate) fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// What is running or queued, on one line.
    pub(crate) fn brief(&self, now: Timestamp) -> String {
        const MOST_NAMED: usize = 3;
        let describe = |line: &Line| {
            let (State::Queued(since) | State::Running(since)) = line.state else { return None };
            let ((word, style), secs) = (line.state.word(), now.duration_since(since).as_secs_f64().max(0.0));
            Some(format!("{} {style}{word}{style:#} {}", printable(&excerpt(&line.name, 24)), duration(secs)))
        };
        let live: Vec<String> = self.lines.iter().filter_map(describe).collect();
        match live.len() {
            0 => format!("{DIM}queued{DIM:#}"),
            count if count <= MOST_NAMED => live.join(", "),
            count => format!("{} and {} more", live[..MOST_NAMED].join(", "), count - MOST_NAMED),
        }
    }

    /// With no `now`, the engine is dead and nothing is running any more.
    pub(crate) fn render(&self, now: Option<Timestamp>) -> String {
        let row = |line: &Line| {
            let (word, style) =
                if line.state.is_live() && now.is_none() { ("cut short", WARY) } else { line.state.word() };
            let (secs, metric) = match line.state {
                State::Pending => (None, None),
                State::Queued(since) | State::Running(since) => {
                    (now.map(|now| now.duration_since(since).as_secs_f64().max(0.0)), None)
                }
                State::Ended { secs, metric, .. } => (Some(secs), metric),
            };
            let attempt = match (line.pair, line.attempt) {
                (Some(pair), _) => format!("pair {pair}"),
                (None, 0) => String::new(),
                (None, attempt) => format!("attempt {attempt}"),
            };
            let (time, note) = (secs.map(duration).unwrap_or_default(), excerpt(&line.note, 60));
            [
                plain(&line.name),
                cell(format!("{word:9}"), style),
                cell(attempt, DIM),
                plain(format!("{time:>7}")),
                plain(figure(metric)),
                cell(note, DIM),
            ]
        };
        if self.lines.len() <= MOST_LINES {
            let (builds, tasks): (Vec<_>, Vec<_>) = self.lines.iter().partition(|line| line.name.starts_with(BUILD));
            return Table::bare(builds.into_iter().chain(tasks).map(row)).to_string();
        }
        let done = self.lines.iter().filter(|line| matches!(line.state, State::Ended { .. })).count();
        let live = Table::bare(self.lines.iter().filter(|line| line.state.is_live()).take(MOST_LINES).map(row));
        format!("{live}  {done} of {} done\n", self.lines.len())
    }
}
