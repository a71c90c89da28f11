//! A validated `crucible.toml`. Every default is applied and every path is absolute, unless its field says otherwise.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crucible_types::Direction;
use serde::{Deserialize, Serialize};

use crate::profile::PROFILE_FILE;
use crate::script::Script;

pub const MANIFEST_FILE: &str = "crucible.toml";
/// The name of the task and the job that a `measure_cmd` stands for.
pub const MEASURE_CMD: &str = "measure_cmd";

#[derive(Clone, Debug)]
pub struct Manifest {
    pub path: PathBuf,
    /// The manifest's folder.
    pub dir: PathBuf,
    /// The decoded text, which a run freezes.
    pub text: String,
    /// The candidate's folder.
    pub repo: PathBuf,
    pub reference_dir: Option<PathBuf>,
    pub judge: JudgeSettings,
    pub agent: Option<AgentSettings>,
    /// `goal_file` and `method_prompt`, even where `agent` is left out.
    pub agent_files: Vec<PathBuf>,
    pub templates: Templates,
    pub oracles: Oracles,
    /// Legal, but probably not what was meant.
    pub warnings: Vec<String>,
}

impl Manifest {
    /// The nearest manifest at or above `start_dir`, which is absolute.
    pub fn find(start_dir: &Path) -> Option<PathBuf> {
        // A dangling link counts: passing over it would judge by some other project's manifest.
        start_dir.ancestors().map(|dir| dir.join(MANIFEST_FILE)).find(|path| path.symlink_metadata().is_ok())
    }

    /// The job that a `measure_cmd` stands for.
    pub fn command_job(&self, script: &Script) -> JobTemplate {
        let calls_broker = !self.templates.job.is_empty();
        JobTemplate {
            command: script.command.clone(),
            kind: JobKind::Verdict { calls_broker },
            // With templates, the GPUs are for their jobs, which would wait for ever if the caller held them.
            gpus: if calls_broker { 0 } else { self.templates.gpus },
            ..JobTemplate::default()
        }
    }

    /// Where the profile is unless the user names another.
    pub fn default_profile(&self) -> PathBuf {
        self.dir.join(PROFILE_FILE)
    }

    /// The judge's and the agent's own files, which are no part of a candidate even where they lie in its folder.
    pub fn excluded(&self) -> Vec<PathBuf> {
        let grade_script = match &self.oracles {
            Oracles::Graph(graph) => graph.grade_cmd.as_ref().and_then(|script| script.file.clone()),
            Oracles::Command(_) | Oracles::None => None,
        };
        [self.path.clone(), self.default_profile()]
            .into_iter()
            .chain(self.reference_dir.clone())
            .chain(grade_script)
            .chain(self.agent_files.clone())
            .collect()
    }
}

/// What judges a candidate.
#[derive(Clone, Debug)]
pub enum Oracles {
    Graph(Graph),
    Command(Script),
    /// Only job templates, which is enough for a broker and nothing else.
    None,
}

#[derive(Clone, Debug)]
pub struct Graph {
    /// In declaration order.
    pub tasks: Vec<Task>,
    /// Indexes of `tasks`: again and again, the earliest-declared task whose dependencies are all taken.
    pub topological: Vec<usize>,
    /// The score task, or all of its cases.
    pub score_tasks: Range<usize>,
    pub grade_cmd: Option<Script>,
}

impl Graph {
    /// The one task that a `measure_cmd` stands for.
    pub fn of_measure_cmd() -> Self {
        let grading = Grading { pass_key: "valid".into(), ..Grading::default() };
        let task = Task { grading, ..Task::new(MEASURE_CMD, MEASURE_CMD) };
        Self { tasks: vec![task], topological: vec![0], score_tasks: 0..1, grade_cmd: None }
    }

    /// The task with this name, or all cases of the one with this bare name.
    pub fn find(&self, name: &str) -> Option<Range<usize>> {
        let is_named = |task: &Task| task.name == name || task.bare_name() == name;
        let first = self.tasks.iter().position(is_named)?;
        Some(first..first + self.tasks[first..].iter().take_while(|task| is_named(task)).count())
    }

    pub fn score_name(&self) -> &str {
        match &self.tasks[self.score_tasks.clone()] {
            [only] => &only.name,
            cases => cases[0].bare_name(),
        }
    }

    /// Whether any task is graded against a base.
    pub fn has_base(&self) -> bool {
        self.tasks.iter().any(|task| task.grading.baseline.is_some())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// With its case in brackets, if it has one.
    pub name: String,
    pub case: Option<String>,
    /// A key of [`Templates::job`].
    pub job: String,
    /// Indexes of [`Graph::tasks`], each once.
    pub depends_on: Vec<usize>,
    /// Capabilities, without `any`.
    pub needs: Vec<String>,
    pub required: bool,
    /// As written: the default depends on the substrate.
    pub exclusive: Option<bool>,
    /// Its result is said never to vary between runs of one digest.
    pub exact: bool,
    /// The paths in the candidate that it sees. `None` is all of it, and its build.
    pub inputs: Option<Vec<String>>,
    pub grading: Grading,
}

impl Task {
    /// With every default.
    pub fn new(name: &str, job: &str) -> Self {
        Self {
            name: name.into(),
            case: None,
            job: job.into(),
            depends_on: Vec::new(),
            needs: Vec::new(),
            required: true,
            exclusive: None,
            exact: false,
            inputs: None,
            grading: Grading::default(),
        }
    }

    /// The name as declared, which its job gets as `$CRUCIBLE_TASK`.
    pub fn bare_name(&self) -> &str {
        let suffix = self.case.as_ref().map_or(0, |case| case.len() + "[]".len());
        &self.name[..self.name.len() - suffix]
    }
}

/// How a measurement becomes a pass or a failure. Changing any of it runs nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Grading {
    /// Always comes with a direction.
    pub threshold: Option<f64>,
    pub direction: Option<Direction>,
    /// A key of `$OUT`, or a JSON pointer if it starts with `/`.
    pub metric_key: String,
    pub pass_key: String,
    /// Inclusive bounds, the lower first.
    pub plausible: Option<(f64, f64)>,
    pub baseline: Option<Baseline>,
    /// It gives the score, so it fails without a metric unless it says `solved`.
    pub needs_metric: bool,
    /// It is a case of the score, and a geometric mean takes only numbers above zero.
    pub needs_positive: bool,
}

impl Default for Grading {
    fn default() -> Self {
        Self {
            threshold: None,
            direction: None,
            metric_key: "metric".into(),
            pass_key: "pass".into(),
            plausible: None,
            baseline: None,
            needs_metric: false,
            needs_positive: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    NoNewFindings,
    Delta,
    Ratio,
}

/// All that a broker knows of the manifest: how to build and what it may run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Templates {
    /// `[measure].gpus`, which every job that names none has already taken.
    pub gpus: u32,
    pub build: Recipe,
    pub job: BTreeMap<String, JobTemplate>,
}

/// `[measure.build]`. Its JSON is part of every digest, so a field that is not set must not appear in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install_cmd: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub network: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_image: Option<String>,
    /// Absolute, in the image; unset means `/workspace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub src_dir: Option<String>,
    /// Folders that one build hands to the next: relative to the candidate, or to the job's home after `~/`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobTemplate {
    pub command: String,
    pub kind: JobKind,
    pub gpus: u32,
    pub timeout: Option<Duration>,
    pub env: BTreeMap<String, String>,
    pub transport_exit_codes: Vec<i32>,
    /// The paths in the reference folder that the job sees. `None` is all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    #[default]
    Metrics,
    Trace {
        /// Safe as the end of a file name. `$OUT` ends in it.
        ext: Option<String>,
    },
    /// `measure_cmd`, whose output is its last stdout line that starts with `{`. No template can ask for it.
    Verdict {
        /// It calls a broker on this machine's loopback.
        calls_broker: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct JudgeSettings {
    /// `[judge].direction`, else the score task's.
    pub direction: Option<Direction>,
    pub objective: Option<String>,
    /// Relative to the candidate, and inside it.
    pub frozen: Vec<PathBuf>,
    /// `None` leaves the limit to the time that a pair takes.
    pub confirm_runs: Option<u32>,
    pub min_gain: f64,
    pub controls: Vec<Control>,
}

#[derive(Clone, Debug)]
pub struct Control {
    pub name: String,
    pub cmd: String,
    pub expect: Expect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Expect {
    Invalid,
    Worse,
    Better,
}

#[derive(Clone, Debug)]
pub struct AgentSettings {
    pub backend: Backend,
    pub goal: Goal,
    pub model: Option<String>,
    pub method_prompt: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
    pub gpus: u32,
}

#[derive(Clone, Debug)]
pub enum Backend {
    Command(Script),
    Claude,
    Codex,
}

#[derive(Clone, Debug)]
pub enum Goal {
    Text(String),
    File(PathBuf),
}
