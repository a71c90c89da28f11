//! How an ordinary project is built, tested and timed.

use crate::plan::Kind;
use crate::render::shell_word;

#[derive(Default)]
pub(crate) struct Recipe {
    pub(crate) kind: Kind,
    /// The programs without which no task can run.
    pub(crate) tools: Vec<&'static str>,
    pub(crate) build: Option<String>,
    pub(crate) downloads: bool,
    pub(crate) cache: Vec<&'static str>,
    pub(crate) test: Option<Command>,
    /// What to time, where there is something better than `test`.
    pub(crate) bench: Option<Command>,
    /// Files that say how to build and test, and so belong to the judge.
    pub(crate) frozen: Vec<String>,
    /// What the user has to see to before the first reading can pass.
    pub(crate) to_do: Vec<String>,
}

pub(crate) struct Command {
    pub(crate) line: String,
    /// How to read what it prints: a format of the harness's `reports.py`.
    pub(crate) format: &'static str,
    /// What to run first, outside the timing.
    pub(crate) prepare: Option<String>,
    /// The values of `$1`, one for each task.
    pub(crate) cases: Vec<String>,
}

impl Command {
    pub(crate) fn new(line: impl Into<String>, format: &'static str) -> Self {
        Self { line: line.into(), format, prepare: None, cases: Vec::new() }
    }

    /// A compiler that goes by paths works again where a task's differ from the build's, and that must not be timed.
    pub(crate) fn after(self, compile: String) -> Self {
        Self { prepare: Some(compile), ..self }
    }

    /// The command with these cases, unless there are none.
    pub(crate) fn for_cases(self, cases: Vec<String>) -> Option<Self> {
        (!cases.is_empty()).then_some(Self { cases, ..self })
    }
}

/// A build's command that runs `script`, and with it the candidate's code, apart from what the judge will use.
pub(crate) fn contained(script: &str) -> String {
    format!(r#""$CRUCIBLE_CONTAIN" sh -c {}"#, shell_word(script))
}
