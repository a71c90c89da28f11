//! How one project is built, tested and scored.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Cargo,
    Go,
    Python,
    CMake,
    Npm,
    Make,
    /// None of the others.
    #[default]
    Plain,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) kind: Kind,
    /// Shell words for the programs without which no task can run.
    pub(crate) tools: Vec<&'static str>,
    /// Shell lines that every task starts with.
    pub(crate) setup: String,
    pub(crate) build: Option<String>,
    pub(crate) downloads: bool,
    pub(crate) cache: Vec<&'static str>,
    pub(crate) test: Option<String>,
    /// What to time, where there is something better than `test`.
    pub(crate) bench: Option<String>,
    /// Files that say how to build and test, and so belong to the judge.
    pub(crate) frozen: Vec<String>,
    pub(crate) readable: Vec<String>,
    /// What the user has to see to before the first reading can pass.
    pub(crate) to_do: Vec<String>,
}

impl Plan {
    /// The command whose time is the score. Without one, the score is the candidate's size.
    pub(crate) fn timed(&self) -> Option<&str> {
        self.bench.as_deref().or(self.test.as_deref())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cargo => "a Cargo project",
            Self::Go => "a Go module",
            Self::Python => "a Python project",
            Self::CMake => "a CMake project",
            Self::Npm => "an npm package",
            Self::Make => "a Make project",
            Self::Plain => "no build system",
        })
    }
}
