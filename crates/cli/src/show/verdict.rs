//! A finished reading: its table, its verdict, and why it failed.

use std::fmt::Write;

use crucible_types::{StateDir, Status, TaskReport, TaskTime, Validity, Verdict, joined, log_tail};

use super::table::{Table, cell, plain};
use super::{BAD, DIM, GOOD, WARY, duration, figure, lines, quoted, status_style};

const TAIL_LINES: usize = 12;

pub(crate) fn tasks(reports: &[TaskReport]) -> Table<7> {
    let row = |task: &TaskReport| {
        let marks = [(!task.required, "advisory"), (task.cached, "cached"), (task.flaky, "flaky")];
        let marks: Vec<_> = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
        [
            plain(&task.task),
            cell(task.status.as_str(), status_style(task.status)),
            plain(figure(task.metric)),
            plain(if matches!(task.status, Status::Pass | Status::Fail) { duration(task.secs) } else { String::new() }),
            plain(if task.attempt > 1 { task.attempt.to_string() } else { String::new() }),
            cell(marks.join(", "), if task.flaky { WARY } else { DIM }),
            plain(&task.note),
        ]
    };
    Table::new(["task", "status", "metric", "time", "attempt", "", "note"], reports.iter().map(row))
}

pub(crate) fn task_time(time: TaskTime) -> String {
    let saved = [(time.cached, "the cache"), (time.avoided, "stopping early")];
    let saved = saved.into_iter().filter(|(secs, _)| *secs > 0.0);
    saved.fold(format!("{} spent", duration(time.spent)), |text, (secs, by)| {
        format!("{text}, {} saved by {by}", duration(secs))
    })
}

/// `program` starts the command that shows the whole log.
pub(crate) fn render(verdict: &Verdict, objective: Option<&str>, state: &StateDir, program: &str) -> String {
    let mut text = tasks(&verdict.detail.tasks).to_string();
    if !text.is_empty() {
        text.push('\n');
    }
    let style = match verdict.validity {
        Validity::Valid => GOOD.bold(),
        Validity::Invalid => BAD,
        Validity::Inconclusive => WARY.bold(),
    };
    let score = verdict.score.map(|_| format!("{} {}", objective.unwrap_or("score"), figure(verdict.score)));
    let said = score.into_iter().chain(verdict.solved.then(|| "solved".into())).chain(Some(verdict.note.clone()));
    let said = joined(", ", said);
    let colon = if said.is_empty() { "" } else { ": " };
    _ = writeln!(text, "{style}{}{style:#}{colon}{}", verdict.validity.as_str(), lines(&said, ""));

    let digest = verdict.digest.short();
    let isolation = verdict.isolation.as_deref().unwrap_or("unknown");
    _ = writeln!(
        text,
        "{DIM}digest {digest}; isolation {}; task time {}{DIM:#}",
        lines(isolation, ""),
        task_time(verdict.time)
    );

    let tail = verdict.log.map(|id| log_tail(&state.job_log(id), TAIL_LINES)).unwrap_or_default();
    if !tail.is_empty() {
        let task = verdict.detail.tasks.iter().find(|task| task.id == verdict.log);
        // A failed build's note holds the end of its log already.
        if !verdict.note.contains(tail.lines().last().unwrap_or_default().trim()) || task.is_some() {
            _ = writeln!(text, "\n{}", lines(&tail, "  | "));
        }
        let task = task.map(|task| format!(" --task={}", quoted(&task.task))).unwrap_or_default();
        _ = writeln!(text, "\nThe whole log: {program} logs --digest {digest}{task}");
    }
    text
}
