//! Every turn and reading in flight, as a fold of events. The live display and `status` both show this.

use std::collections::BTreeMap;
use std::fmt::Write;

use crucible_record::{Event, Purpose, ReadingStarted, RunWaiting};
use crucible_types::{Digest, excerpt, printable};
use jiff::Timestamp;

use super::board::{Board, Line};
use super::{BOLD, BUSY, DIM, WARY, duration};

#[derive(Default)]
pub(crate) struct InFlight {
    /// Since when each iteration's turn has run.
    turns: BTreeMap<u32, Timestamp>,
    boards: Vec<Board>,
    /// What each undecided iteration measures.
    candidates: BTreeMap<u32, Digest>,
    pub(crate) waiting: Option<RunWaiting>,
}

impl InFlight {
    /// Answers with the reading and its line that the event changed, if it is about one attempt.
    pub(crate) fn apply(&mut self, event: &Event, now: Timestamp) -> Option<(&ReadingStarted, &Line)> {
        let is_own = |board: &Board| board.start.as_ref().map(|start| start.reading) == event.reading();
        match event {
            Event::TurnStarted(turn) => {
                self.turns.insert(turn.iter, now);
                self.waiting = None;
            }
            Event::TurnResult(turn) => _ = self.turns.remove(&turn.iter),
            Event::RunWaiting(waiting) => self.waiting = Some(waiting.clone()),
            Event::TrialStarted(trial) => _ = self.candidates.insert(trial.iter, trial.digest),
            Event::Row(ended) => _ = self.candidates.remove(&ended.row.iter),
            Event::Verdict(_) => self.boards.retain(|board| !is_own(board)),
            Event::ReadingStarted(_) => {
                let mut board = Board::default();
                board.apply(event, now);
                self.boards.push(board);
                self.boards.sort_by_key(|board| board.start.as_ref().map(|start| start.iter));
            }
            _ => {
                let board = self.boards.iter_mut().find(|board| is_own(board))?;
                let line = board.apply(event, now)?;
                return Some((board.start.as_ref()?, &board.lines()[line]));
            }
        }
        None
    }

    pub(crate) fn turns(&self) -> impl Iterator<Item = u32> {
        self.turns.keys().copied()
    }

    pub(crate) fn boards(&self) -> &[Board] {
        &self.boards
    }

    /// Which side of a comparison the reading repeats, if it is a rerun.
    pub(crate) fn rerun_side(&self, start: &ReadingStarted) -> Option<String> {
        (start.purpose == Purpose::Rerun).then(|| match self.candidates.get(&start.iter) {
            Some(digest) if *digest == start.digest => "the candidate".into(),
            Some(_) => "the incumbent".into(),
            None => start.digest.short(),
        })
    }

    pub(crate) fn headline(&self) -> String {
        let numbers = |iters: Vec<u32>| iters.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        let mut judged: Vec<u32> = self.boards.iter().filter_map(|board| Some(board.start.as_ref()?.iter)).collect();
        judged.dedup();
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let parts = [
            (!self.turns.is_empty())
                .then(|| format!("the agent's turn{} {}", plural(self.turns.len()), numbers(self.turns().collect()))),
            (!judged.is_empty()).then(|| format!("iteration{} {}", plural(judged.len()), numbers(judged.clone()))),
            self.waiting.as_ref().map(|_| "waiting for the model".into()),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() { "between iterations".into() } else { parts.join("; ") }
    }

    /// One reading alone gets a line for each task. Several get a line each.
    pub(crate) fn render(&self, now: Timestamp) -> String {
        let since = |then: Timestamp| duration(now.duration_since(then).as_secs_f64().max(0.0));
        let mut text = String::new();
        if let Some(waiting) = &self.waiting {
            _ = writeln!(text, "{}", describe_wait(waiting, now));
        }
        for board in &self.boards {
            let Some(start) = &board.start else { continue };
            let prefix = if start.iter > 0 { format!("iteration {}: ", start.iter) } else { String::new() };
            let doing = match self.rerun_side(start) {
                Some(side) => format!("rerunning {side}"),
                None => format!("reading {}", start.digest.short()),
            };
            if self.boards.len() == 1 && self.turns.is_empty() {
                _ = write!(text, "{prefix}{BOLD}{doing}{BOLD:#}\n{}", board.render(Some(now)));
            } else {
                _ = writeln!(text, "{prefix}{doing}: {}", board.brief(now));
            }
        }
        for (iter, began) in &self.turns {
            _ = writeln!(text, "iteration {iter}: {BUSY}the agent is working{BUSY:#}, {}", since(*began));
        }
        text.trim_end().to_owned()
    }
}

pub(crate) fn describe_wait(waiting: &RunWaiting, now: Timestamp) -> String {
    let left = duration(waiting.until.duration_since(now).as_secs_f64().max(0.0));
    let (until, reason) = (waiting.until.strftime("%H:%M:%S UTC"), printable(&excerpt(&waiting.reason, 200)));
    format!("{WARY}waiting{WARY:#} {left}, until {until}: {DIM}{reason}{DIM:#}")
}
