//! Progress on stderr: a live board on a terminal, and plain lines anywhere else.

use std::fmt::Write as _;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_engine::Observer;
use crucible_record::{Event, Purpose};
use crucible_types::{Digest, Status, excerpt, guard, printable};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use jiff::Timestamp;

use super::board::{Board, Line, State};
use super::{BOLD, BUSY, DIM, duration, figure, rows, to_stderr};

pub(crate) struct Progress {
    scene: Arc<Mutex<Scene>>,
    /// `None` unless stderr is a terminal.
    live: Option<ProgressBar>,
    /// Whether a build is real work, and so worth a line.
    builds: bool,
}

#[derive(Default)]
struct Scene {
    board: Board,
    /// The iteration whose turn is in progress, and since when.
    turn: Option<(u32, Timestamp)>,
    /// What the last turn left.
    candidate: Option<Digest>,
}

impl Scene {
    /// Which side of a comparison is being rerun, if one is.
    fn rerun(&self) -> Option<String> {
        let start = self.board.start.as_ref().filter(|start| start.purpose == Purpose::Rerun)?;
        Some(match self.candidate {
            Some(digest) if digest == start.digest => "the candidate".into(),
            Some(_) => "the incumbent".into(),
            None => start.digest.short(),
        })
    }

    fn render(&self) -> String {
        let now = Timestamp::now();
        if let Some((iter, since)) = self.turn {
            let elapsed = duration(now.duration_since(since).as_secs_f64().max(0.0));
            return format!("iteration {iter}: {BUSY}the agent is working{BUSY:#}, {elapsed}");
        }
        let Some(start) = &self.board.start else { return String::new() };
        let doing = self
            .rerun()
            .map_or_else(|| format!("reading {}", start.digest.short()), |side| format!("rerunning {side}"));
        format!("{BOLD}{doing}{BOLD:#}\n{}", self.board.render(Some(now)).trim_end())
    }
}

impl Progress {
    pub(crate) fn new(dumb_terminal: bool, builds: bool) -> Self {
        let scene = Arc::new(Mutex::new(Scene::default()));
        let live = (std::io::stderr().is_terminal() && !dumb_terminal).then(|| {
            let scene = scene.clone();
            let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
                _ = out.write_str(&super::suited_to(&std::io::stderr(), &guard(&scene).render()))
            };
            let style = ProgressStyle::with_template("{scene}").expect("the template is valid").with_key("scene", draw);
            let bar = ProgressBar::no_length().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { scene, live, builds }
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
    let mut text = format!("  {}{again}: {style}{word}{style:#}", printable(&line.name));
    if let State::Ended { secs, metric, .. } = line.state {
        _ = write!(text, "{}{} in {}", if metric.is_some() { " " } else { "" }, figure(metric), duration(secs));
    }
    if line.attempt > 1 || matches!(line.state, State::Ended { status: Status::Transport, .. }) {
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
        let mut scene = guard(&self.scene);
        let rerun = scene.rerun();
        let is_rerun = rerun.is_some();
        let changed = scene.board.apply(event, now).filter(|line| match (event, line.state) {
            // A retry or a rebuild stays on the screen: it must not pass unseen.
            (_, State::Ended { status: Status::Transport, .. }) => true,
            (Event::BuildResult(built), _) if built.status == Status::Pass && !built.note.is_empty() => true,
            (Event::BuildStarted(_) | Event::BuildResult(_), _) if is_rerun || !self.builds => false,
            (Event::BuildResult(built), _) => !is_live && !built.reused,
            (_, State::Running(_)) => !is_live && !is_rerun,
            _ => !is_live,
        });
        let mut said = changed.map(|line| describe(line, rerun.as_deref()));
        match event {
            Event::RunStarted(_) if !is_live => said = Some("baseline".into()),
            Event::TurnStarted(turn) => {
                scene.turn = Some((turn.iter, now));
                said = (!is_live).then(|| format!("iteration {}", turn.iter));
            }
            Event::TurnResult(turn) => (scene.turn, scene.candidate) = (None, turn.digest),
            Event::Verdict(_) => scene.board = Board::default(),
            Event::Row(ended) => said = Some(rows::line(&ended.row)),
            _ => {}
        }
        // Drawing takes the same lock.
        drop(scene);
        said.iter().for_each(|text| self.say(text));
    }

    fn notice(&self, text: &str) {
        self.say(&format!("{BOLD}note{BOLD:#}: {}", printable(text)));
    }

    fn heading(&self, text: &str) {
        self.say(&printable(text));
    }

    fn activity(&self, text: &str) {
        self.say(&format!("{DIM}  agent: {}{DIM:#}", printable(text)));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
