//! What people see. Progress goes to stderr and results to stdout; text from candidates is made printable first.

pub(crate) mod board;
pub(crate) mod graph;
pub(crate) mod in_flight;
pub(crate) mod progress;
pub(crate) mod rows;
pub(crate) mod table;
pub(crate) mod verdict;

use std::io::{self, Write};

use anstream::stream::RawStream;
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use crucible_types::{Figure, Status, printable};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARY: Style = AnsiColor::Yellow.on_default();
pub(crate) const BUSY: Style = AnsiColor::Cyan.on_default();

pub(crate) fn status_style(status: Status) -> Style {
    match status {
        Status::Pass => GOOD,
        Status::Fail => BAD,
        Status::Transport | Status::Truncated => WARY,
        Status::Skipped | Status::Blocked => DIM,
    }
}

/// A reader that has gone away wants no more, which is no error.
pub(crate) fn unless_closed<T>(written: io::Result<T>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
        _ => Ok(()),
    }
}

/// Prints a result, without its colours unless stdout is a terminal.
pub(crate) fn to_stdout(text: &str) -> Result<()> {
    unless_closed(write_line(io::stdout().lock(), text))
}

pub(crate) fn json(value: &impl serde::Serialize) -> Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    unless_closed(io::stdout().lock().write_all(line.as_bytes()))
}

pub(crate) fn to_stderr(text: &str) {
    _ = write_line(io::stderr().lock(), text);
}

/// One write, however many colours the text has.
fn write_line(mut stream: impl RawStream, text: &str) -> io::Result<()> {
    let line = suited_to(&stream, text.trim_end_matches('\n')) + "\n";
    stream.write_all(line.as_bytes())
}

/// The text, with its colours only if the stream shows them.
pub(crate) fn suited_to(stream: &impl RawStream, text: &str) -> String {
    match anstream::AutoStream::choice(stream) {
        anstream::ColorChoice::Never => anstream::adapter::strip_str(text).to_string(),
        _ => text.to_owned(),
    }
}

pub(crate) fn error(text: &str) {
    to_stderr(&format!("{BAD}error{BAD:#}: {}", lines(text, "")));
}

pub(crate) fn warning(text: &str) {
    to_stderr(&format!("{WARY}warning{WARY:#}: {}", lines(text, "")));
}

/// Untrusted text of several lines, each behind `prefix`.
pub(crate) fn lines(text: &str, prefix: &str) -> String {
    let line = |line| format!("{prefix}{}", printable(&anstream::adapter::strip_str(line).to_string()));
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// A word of a command that the user can paste.
pub(crate) fn quoted(word: &str) -> String {
    let word = printable(word);
    shlex::try_quote(&word).map_or_else(|_| word.clone(), String::from)
}

pub(crate) fn figure(value: Option<f64>) -> String {
    value.map(|value| Figure::rounded(value).to_string()).unwrap_or_default()
}

pub(crate) fn duration(secs: f64) -> String {
    let whole = secs.round() as u64;
    match secs {
        ..0.9995 => format!("{:.0} ms", secs * 1e3),
        ..59.95 => format!("{secs:.1} s"),
        ..3599.5 => format!("{}m {:02}s", whole / 60, whole % 60),
        _ => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// A relative change, with its interval if it has one.
pub(crate) fn change(change: Option<f64>, interval: Option<(f64, f64)>) -> String {
    let percent = |share: f64| format!("{:+.1}%", share * 100.0);
    match (change, interval.filter(|(low, high)| low != high)) {
        (Some(change), Some((low, high))) => format!("{} [{}, {}]", percent(change), percent(low), percent(high)),
        (change, _) => change.map(percent).unwrap_or_default(),
    }
}
