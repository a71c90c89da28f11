//! A briefing as the text that an agent reads. Beyond the user's own goal and template, its size has a fixed bound.

use std::path::PathBuf;

use crucible_types::{Figure, Status, TaskReport, excerpt, printable};

use crate::{Attempt, Briefing, CaseFigure, DETAILED_ATTEMPTS};

const DEFAULT_TEMPLATE: &str = "\
# Goal

{{goal}}

# How your work is judged

Edit the files in the current folder, which holds the best version so far. When you finish, a judge that you cannot \
see or change builds and measures them. Your edits are kept only if every required task passes and the score really \
improves; otherwise they are rolled back. Try one idea, and not one that has already lost. Nobody can answer \
questions. End with a sentence or two on what you changed and why, which later turns will read.

{{status}}

# Attempts so far

{{history}}
";

const PLACEHOLDERS: [&str; 4] = ["goal", "status", "history", "iter"];

const DETAILED_BYTES: usize = 24 << 10;
const BRIEF_BYTES: usize = 8 << 10;
const EARLIER_RUN_BYTES: usize = 6 << 10;
const UNDERWAY_BYTES: usize = 6 << 10;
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
                "history" => earlier_run(&briefing.earlier_run) + &history(&briefing.history),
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
    if !briefing.underway.is_empty() {
        lines.push(
            "- Other turns are under way, and the changes that win are merged. Say first, in one line, what you will \
             try. Choose something that they are not trying, and touch only the lines that it needs."
                .into(),
        );
        let share = UNDERWAY_BYTES / 4 / briefing.underway.len().min(4 * LISTED);
        for other in briefing.underway.iter().take(4 * LISTED) {
            let said: Vec<_> = other.said.lines().take(2).map(|words| line(words, (share / 2).min(200))).collect();
            let said = if said.is_empty() { "(nothing said yet)".into() } else { said.join(" … ") };
            lines.push(format!("  - Iteration {}: {said}", other.iter));
        }
    }
    lines.join("\n")
}

/// A line for each attempt of the run that this one started from: its keeps first, then the latest of the others.
fn earlier_run(attempts: &[Attempt]) -> String {
    if attempts.is_empty() {
        return String::new();
    }
    let (kept, lost): (Vec<_>, Vec<_>) = attempts.iter().rev().partition(|attempt| attempt.decision == "keep");
    let mut room = EARLIER_RUN_BYTES;
    let fits = |(_, text): &(u32, String)| room.checked_sub(text.len()).map(|left| room = left).is_some();
    let mut told: Vec<_> =
        kept.iter().chain(&lost).map(|attempt| (attempt.iter, brief(attempt))).take_while(fits).collect();
    told.sort();
    let lines: String = told.into_iter().map(|(_, text)| text).collect();
    format!(
        "This run starts from the best of an earlier one, which kept {} of {}:\n{lines}\n",
        kept.len(),
        attempts.len()
    )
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
    format!("Iteration {}: {}{score}{}", attempt.iter, attempt.decision, percent(attempt.change))
}

fn percent(change: Option<f64>) -> String {
    change.map(|change| format!(" ({:+.2}%)", (change * 100.0).clamp(-1e9, 1e9))).unwrap_or_default()
}

/// Of many cases, those that moved the most.
fn cases(cases: &[CaseFigure]) -> String {
    let mut shown: Vec<&CaseFigure> = cases.iter().collect();
    if shown.len() > 2 * LISTED {
        shown.sort_by(|a, b| b.change.unwrap_or(0.0).abs().total_cmp(&a.change.unwrap_or(0.0).abs()));
        shown.truncate(2 * LISTED);
    }
    let describe =
        |it: &&CaseFigure| format!("{}: {}{}", line(&it.case, 40), Figure::rounded(it.metric), percent(it.change));
    let more =
        if cases.len() > shown.len() { format!("; and {} more", cases.len() - shown.len()) } else { String::new() };
    shown.iter().map(describe).collect::<Vec<_>>().join("; ") + &more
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
        ("Cases", cases(&attempt.cases)),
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

#[cfg(test)]
mod tests {
    use crucible_types::Direction;

    use super::*;

    fn task(name: &str, status: Status, metric: Option<f64>, note: &str) -> TaskReport {
        let blank = TaskReport::blocked(name.to_owned(), "job".to_owned());
        TaskReport { required: name != "trace", status, metric, note: note.to_owned(), ..blank }
    }

    fn briefing(history: Vec<Attempt>) -> Briefing {
        Briefing {
            objective: Some("ms".into()),
            baseline: Some(10.0),
            best: Some(8.0),
            noise: Some(0.12),
            frozen: vec!["tests".into()],
            history,
            ..Briefing::new(Direction::Lower)
        }
    }

    #[test]
    fn an_attempt_says_what_was_tried_and_why_it_lost() {
        let kept = Attempt { iter: 1, decision: "keep", score: Some(8.0), change: Some(-0.2), ..Attempt::default() };
        let lost = Attempt {
            iter: 2,
            decision: "discard",
            note: "diff failed\non {{goal}}".into(),
            summary: "Used floats.".into(),
            changed_files: vec!["a.c".into()],
            cases: vec![CaseFigure { case: "256".into(), metric: 1.5, change: Some(0.25) }],
            tasks: vec![task("trace", Status::Pass, None, ""), task("diff", Status::Fail, Some(0.5), "above 0.1")],
            ..Attempt::default()
        };
        let template = Template::new("int a[][1] = {{0}}; {{other}} {{ goal }}".into());
        let expected = "\
int a[][1] = {{0}}; {{other}} Be fast.

# Where the run stands

- This is iteration 3. A lower score (ms) is better.
- Score at the start: 10. Best so far: 8.
- The score varies by about 1.2e-1 between runs. A gain must be well above that.
- Edits to these are dropped: tests.

# Attempts so far

## Iteration 1: keep, score 8 (-20.00%)

## Iteration 2: discard
The agent said: Used floats.
Changed: a.c
Cases: 256: 1.5 (+25.00%)
The judge said: diff failed
  on {{goal}}
- diff: fail, metric 0.5; above 0.1
- trace (advisory): pass
";
        assert_eq!(template.render("Be fast.\n", 3, &briefing(vec![kept, lost])), expected);
    }

    #[test]
    fn no_history_outgrows_the_bound_or_hides_the_last_failure() {
        for size in [0, 30, 300, 5000] {
            let text = "🦀".repeat(size);
            let mut tasks = vec![task(&text, Status::Pass, Some(f64::MAX), &text); 20];
            tasks.push(task("culprit", Status::Fail, None, ""));
            let attempt = |iter| Attempt {
                iter,
                decision: "discard",
                score: Some(f64::MIN_POSITIVE),
                change: Some(f64::MAX),
                note: text.clone(),
                summary: text.clone(),
                changed_files: vec![text.clone().into(); 20],
                tasks: if iter > 490 { tasks.clone() } else { Vec::new() },
                cases: vec![CaseFigure { case: text.clone(), metric: f64::MAX, change: Some(f64::MAX) }; 40],
            };
            let mut briefing = briefing((1..=500).map(attempt).collect());
            briefing.earlier_run = briefing.history.clone();
            briefing.underway = vec![crate::Underway { iter: 502, said: format!("{text}\n{text}") }; 100];
            let prompt = Template::default().render("Go.", 501, &briefing);
            assert!(prompt.len() < 64 << 10, "{}", prompt.len());
            assert!(prompt.contains("## Iteration 500:") && prompt.contains("culprit") && prompt.contains("left out"));
        }
    }
}
