//! Progress on stderr: a live board on a terminal, and plain lines anywhere else.

use std::fmt::Write as _;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_engine::Observer;
use crucible_record::Event;
use crucible_types::{Status, excerpt, guard, printable};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use jiff::Timestamp;

use super::board::{Line, State};
use super::in_flight::{InFlight, describe_wait};
use super::{BOLD, DIM, duration, figure, rows, to_stderr};

pub(crate) struct Progress {
    in_flight: Arc<Mutex<InFlight>>,
    /// `None` unless stderr is a terminal.
    live: Option<ProgressBar>,
    /// Whether a build is real work, and so worth a line.
    builds: bool,
    /// Several iterations are in flight, so each line says which it is about.
    numbered: AtomicBool,
}

impl Progress {
    pub(crate) fn new(dumb_terminal: bool, builds: bool) -> Self {
        let in_flight = Arc::new(Mutex::new(InFlight::default()));
        let live = (std::io::stderr().is_terminal() && !dumb_terminal).then(|| {
            let in_flight = in_flight.clone();
            let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
                _ = out.write_str(&super::suited_to(&std::io::stderr(), &guard(&in_flight).render(Timestamp::now())))
            };
            let style = ProgressStyle::with_template("{scene}").expect("the template is valid").with_key("scene", draw);
            let bar = ProgressBar::no_length().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { in_flight, live, builds, numbered: AtomicBool::new(false) }
    }

    pub(crate) fn number_lines(&self, numbered: bool) {
        self.numbered.store(numbered, Ordering::Relaxed);
    }

    fn indent(&self, iter: u32) -> String {
        if self.numbered.load(Ordering::Relaxed) { format!("  [{iter}] ") } else { "  ".into() }
    }

    /// Takes the board off the screen, before results are printed.
    pub(crate) fn clear(&self) {
        self.live.iter().for_each(ProgressBar::finish_and_clear);
    }

    fn say(&self, text: &str) {
        match &self.live {
            Some(bar) => bar.suspend(|| to_stderr(text)),
            None => to_stderr(text),
        }
    }
}

fn describe(line: &Line, rerun: Option<&str>) -> String {
    let (word, style) = line.state.word();
    let again = rerun.map(|side| format!(" again on {side}")).unwrap_or_default();
    let mut text = format!("{}{again}: {style}{word}{style:#}", printable(&line.name));
    if let State::Ended { secs, metric, .. } = line.state {
        _ = write!(text, "{}{} in {}", if metric.is_some() { " " } else { "" }, figure(metric), duration(secs));
    }
    if let Some(pair) = line.pair {
        _ = write!(text, ", pair {pair}");
    } else if line.attempt > 1 || matches!(line.state, State::Ended { status: Status::Transport, .. }) {
        _ = write!(text, ", attempt {}", line.attempt);
    }
    if !line.note.is_empty() {
        _ = write!(text, ": {}", printable(&excerpt(&line.note, 200)));
    }
    text
}

impl Observer for Progress {
    fn event(&self, event: &Event) {
        let (now, is_live) = (Timestamp::now(), self.live.is_some());
        let mut in_flight = guard(&self.in_flight);
        let changed = in_flight.apply(event, now).map(|(start, line)| (start.clone(), line.clone()));
        let mut said = changed.and_then(|(start, line)| {
            let rerun = in_flight.rerun_side(&start);
            let is_repeat = rerun.is_some() || line.pair.is_some();
            let is_said = match (event, line.state) {
                // A retry or a rebuild stays on the screen: it must not pass unseen.
                (_, State::Ended { status: Status::Transport, .. }) => true,
                (Event::BuildResult(built), _) if built.status == Status::Pass && !built.note.is_empty() => true,
                (Event::BuildStarted(_) | Event::BuildResult(_), _) if is_repeat || !self.builds => false,
                (Event::BuildResult(built), _) => !is_live && !built.reused,
                (_, State::Running(_)) => !is_live && !is_repeat,
                _ => !is_live,
            };
            is_said.then(|| self.indent(start.iter) + &describe(&line, rerun.as_deref()))
        });
        // Drawing takes the same lock.
        drop(in_flight);
        match event {
            Event::RunStarted(_) if !is_live => said = Some("baseline".into()),
            Event::TurnStarted(turn) if !is_live => said = Some(format!("iteration {}", turn.iter)),
            Event::RunWaiting(waiting) => said = Some(describe_wait(waiting, now)),
            Event::Row(ended) => said = Some(rows::line(&ended.row)),
            _ => {}
        }
        said.iter().for_each(|text| self.say(text));
    }

    fn notice(&self, text: &str) {
        self.say(&format!("{BOLD}note{BOLD:#}: {}", printable(text)));
    }

    fn heading(&self, text: &str) {
        self.say(&printable(text));
    }

    fn activity(&self, iter: u32, text: &str) {
        self.say(&format!("{DIM}{}agent: {}{DIM:#}", self.indent(iter), printable(text)));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
