//! The judge that `init` is about to write.

use std::fmt;

/// The file of every harness that contains the candidate and writes the result.
pub(crate) const HARNESS: (&str, &str) = ("harness.py", include_str!("../templates/common/harness.py"));
pub(crate) const SHELL: (&str, &str) = ("shell.py", include_str!("../templates/common/shell.py"));
/// Starts the judge with nothing of the candidate's on its path.
pub(crate) const RUN_TASK: &str = r#"exec python3 -ESB "$REFERENCE_DIR/run_task.py""#;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Torch,
    Evaluator,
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
    pub(crate) objective: &'static str,
    pub(crate) goal: String,
    pub(crate) frozen: Vec<String>,
    /// The manifest's build, jobs and tasks. It starts inside the table `[measure]`.
    pub(crate) graph: String,
    pub(crate) controls: Vec<Control>,
    /// The name and text of each file for the reference folder.
    pub(crate) reference: Vec<(&'static str, String)>,
    /// The name and text of each file to add to the candidate.
    pub(crate) candidate: Vec<(&'static str, String)>,
    pub(crate) readable: Vec<String>,
    /// What the user should know or see to, a sentence or two each.
    pub(crate) advice: Vec<String>,
}

pub(crate) struct Control {
    pub(crate) name: &'static str,
    pub(crate) cmd: String,
    pub(crate) expect: &'static str,
}

impl Plan {
    pub(crate) fn add_to_reference(&mut self, files: &[(&'static str, &str)]) {
        self.reference.extend(files.iter().map(|&(name, text)| (name, text.to_owned())));
    }

    /// The files of the reference so far. Those added later, such as the controls, can change without repeating a task.
    pub(crate) fn reference_names(&self) -> Vec<&'static str> {
        self.reference.iter().map(|&(name, _)| name).collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Torch => "a PyTorch problem in KernelBench's form",
            Self::Evaluator => "an evaluator in OpenEvolve's form",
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
