//! A briefing as the text that an agent reads. Beyond the user's own goal and template, its size has a fixed bound.

use std::path::PathBuf;

use crucible_types::{Status, TaskReport, excerpt, printable};

use crate::{Attempt, Briefing, DETAILED_ATTEMPTS};

const DEFAULT_TEMPLATE: &str = "\
# Goal

{{goal}}

# How your work is judged

Edit the files in the current folder, which holds the best version so far. When you finish, a judge that you cannot \
see or change builds and measures them. Your edits are kept only if every required task passes and the score really \
improves; otherwise they are rolled back. Try one idea, and not one that has already lost. Nobody can answer questions. \
End with a sentence or two on what you changed and why, which later turns will read.

{{status}}

# Attempts so far

{{history}}
";

const PLACEHOLDERS: [&str; 4] = ["goal", "status", "history", "iter"];

const DETAILED_BYTES: usize = 24 << 10;
const BRIEF_BYTES: usize = 8 << 10;
const LISTED: usize = 12;

#[derive(Debug)]
pub(crate) struct Template(String);

impl Default for Template {
    fn default() -> Self {
        Self(DEFAULT_TEMPLATE.to_owned())
    }
}

/// Each `{{word}}` of a text, as its span and the word. Other braces are the user's own text, such as code.
fn placeholders(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    text.match_indices("{{").filter_map(|(start, _)| {
        let rest = &text[start + 2..];
        let inside = &rest[..rest.find(|c: char| !(c.is_ascii_alphabetic() || c == '_' || c == ' '))?];
        let word = inside.trim();
        let closed = rest[inside.len()..].starts_with("}}");
        (closed && PLACEHOLDERS.contains(&word)).then(|| (start..start + inside.len() + 4, word))
    })
}

impl Template {
    /// Whatever the user's text does not place comes after it, so that no agent works blind.
    pub(crate) fn new(mut text: String) -> Self {
        for (word, title) in [("goal", "Goal"), ("status", "Where the run stands"), ("history", "Attempts so far")] {
            if !placeholders(&text).any(|(_, found)| found == word) {
                text = format!("{}\n\n# {title}\n\n{{{{{word}}}}}\n", text.trim_end());
            }
        }
        Self(text)
    }

    /// One pass, so a placeholder inside a note or the goal stays text.
    pub(crate) fn render(&self, goal: &str, iter: u32, briefing: &Briefing) -> String {
        let (mut prompt, mut done) = (String::new(), 0);
        for (span, word) in placeholders(&self.0) {
            prompt += &self.0[done..span.start];
            prompt += &match word {
                "goal" => goal.trim().to_owned(),
                "status" => status(iter, briefing),
                "history" => history(&briefing.history),
                _ => iter.to_string(),
            };
            done = span.end;
        }
        prompt + &self.0[done..]
    }
}

fn line(text: &str, max: usize) -> String {
    printable(&excerpt(text.trim(), max))
}

/// Keeps its line ends, since a compiler's message needs them.
fn block(text: &str, max: usize) -> String {
    excerpt(text.trim(), max).lines().map(printable).collect::<Vec<_>>().join("\n  ")
}

fn number(value: f64) -> String {
    if value == 0.0 || (1e-6..1e15).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

fn paths(paths: &[PathBuf]) -> String {
    let mut shown: Vec<String> = paths.iter().take(LISTED).map(|path| line(&path.to_string_lossy(), 100)).collect();
    if paths.len() > LISTED {
        shown.push(format!("and {} more", paths.len() - LISTED));
    }
    shown.join(", ")
}

fn status(iter: u32, briefing: &Briefing) -> String {
    let objective = briefing.objective.as_ref().map(|name| format!(" ({})", line(name, 200))).unwrap_or_default();
    let score = |score: Option<f64>| score.map_or("none that is valid".to_owned(), number);
    let mut lines = vec![
        format!("- This is iteration {iter}. A {} score{objective} is better.", briefing.direction.as_str()),
        format!("- Score at the start: {}. Best so far: {}.", score(briefing.baseline), score(briefing.best)),
    ];
    if let Some(noise) = briefing.noise.filter(|&noise| noise > 0.0) {
        lines.push(format!("- The score varies by about {noise:.1e} between runs. A gain must be well above that."));
    }
    if !briefing.frozen.is_empty() {
        lines.push(format!("- Edits to these are dropped: {}.", paths(&briefing.frozen)));
    }
    lines.join("\n")
}

/// The latest attempts in full and some before them in a line each, oldest first.
fn history(attempts: &[Attempt]) -> String {
    let mut left = attempts.iter().rev().peekable();
    let mut told: Vec<String> = Vec::new();
    let forms = [(detailed as fn(&_) -> _, DETAILED_ATTEMPTS, DETAILED_BYTES), (brief, usize::MAX, BRIEF_BYTES)];
    for (form, count, mut room) in forms {
        while let Some(text) = left.peek().filter(|_| told.len() < count).map(|attempt| form(attempt)) {
            // The last attempt is told whatever its size, which is bounded too.
            if text.len() > room && !told.is_empty() {
                break;
            }
            room = room.saturating_sub(text.len());
            told.push(text);
            left.next();
        }
    }
    match left.count() {
        0 if told.is_empty() => told.push("None yet.".to_owned()),
        0 => {}
        count => told.push(format!("({count} earlier attempts are left out.)\n")),
    }
    told.reverse();
    told.concat().trim().to_owned()
}

fn headline(attempt: &Attempt) -> String {
    let score = attempt.score.map(|score| format!(", score {}", number(score))).unwrap_or_default();
    let change = attempt.change.map(|change| format!(" ({:+.2}%)", change * 100.0)).unwrap_or_default();
    format!("Iteration {}: {}{score}{change}", attempt.iter, attempt.decision)
}

fn brief(attempt: &Attempt) -> String {
    let parts = [headline(attempt), line(&attempt.summary, 160), line(&attempt.note, 100)];
    format!("- {}\n", parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" | "))
}

fn detailed(attempt: &Attempt) -> String {
    let mut text = format!("\n## {}\n", headline(attempt));
    let facts = [
        ("The agent said", block(&attempt.summary, 800)),
        ("Changed", paths(&attempt.changed_files)),
        ("The judge said", block(&attempt.note, 3000)),
    ];
    for (label, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        text += &format!("{label}: {fact}\n");
    }
    // Failures teach the most, then measurements.
    let rank = |task: &TaskReport| match task.status {
        Status::Fail => 0,
        Status::Transport | Status::Truncated => 1,
        Status::Pass => 2,
        Status::Blocked | Status::Skipped => 3,
    };
    let mut tasks: Vec<&TaskReport> = attempt.tasks.iter().collect();
    tasks.sort_by_key(|task| (rank(task), !task.required, task.metric.is_none()));
    text.extend(tasks.iter().take(LISTED).map(|task| task_line(task)));
    if tasks.len() > LISTED {
        text += &format!("- and {} more tasks\n", tasks.len() - LISTED);
    }
    text
}

fn task_line(task: &TaskReport) -> String {
    let advisory = if task.required { "" } else { " (advisory)" };
    let metric = task.metric.map(|metric| format!(", metric {}", number(metric))).unwrap_or_default();
    let note = if task.note.is_empty() { String::new() } else { format!("; {}", line(&task.note, 300)) };
    format!("- {}{advisory}: {}{metric}{note}\n", line(&task.task, 80), task.status.as_str())
}
