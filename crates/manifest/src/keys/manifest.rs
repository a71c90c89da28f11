//! The keys of `crucible.toml`.

use crucible_types::Direction;

use super::cluster::Image;
use super::scalar::{
    AbsolutePath, AnyText, Bounds, Capability, Command, Count, FilePath, Gpus, Name, Number, Prose, Time, Variable,
    choice, inner_path, text,
};
use super::shape::{List, Map, OneOrList};
use super::table::table;
use crate::manifest::{Baseline, Expect};

table!(ManifestKeys {
    /// Where the candidate is.
    repo: RepoKeys,
    /// What counts as better, and what an agent may not change.
    judge: JudgeKeys,
    /// Who proposes changes during `crucible run`.
    agent: AgentKeys,
    /// How a candidate is built and measured.
    measure: MeasureKeys,
});

table!(RepoKeys {
    /// The candidate's folder, relative to the manifest. Default: the manifest's folder.
    path: FilePath,
});

table!(JudgeKeys {
    /// Whether a lower or a higher score is better. Default: the score task's direction.
    direction: DirectionWord,
    /// What the score means, for people and agents to read.
    objective: Prose,
    /// One command that judges the candidate, in place of tasks. Its last line of output that starts with `{` is the verdict.
    measure_cmd: Command,
    /// Files and folders of the candidate that an agent's edits never reach.
    frozen: List<CandidatePath>,
    /// The most pairs of runs spent on one noisy comparison. With 0, first scores are believed. Default: 16, or as many
    /// as fit in ten minutes, up to 200.
    confirm_runs: Count<0, 10_000>,
    /// The smallest relative gain worth keeping: 0.01 is one percent. Default: 0.
    min_gain: Number<false>,
    /// Edits with a known effect, by which `crucible audit` tests the judge.
    control: List<ControlKeys>,
});

table!(ControlKeys {
    /// What to call this control.
    name: Name = required,
    /// A shell command that edits a private copy of the candidate.
    cmd: Command = required,
    /// What the judge must say of the edited copy: "invalid", "worse" or "better".
    expect: ExpectWord = required,
});

table!(AgentKeys {
    /// The agent program. Default: "command", when `agent_cmd` is set.
    backend: BackendWord,
    /// The shell command of a "command" agent. It runs in the workspace with the prompt on stdin.
    agent_cmd: Command,
    /// What the agent is asked to achieve.
    goal: Prose,
    /// A file that holds the goal, relative to the manifest.
    goal_file: FilePath,
    /// The model that the agent program uses. Default: its own.
    model: Name,
    /// A template file that replaces the built-in prompt, relative to the manifest.
    method_prompt: FilePath,
    /// The time limit of one turn, such as "30m".
    timeout: Time,
    /// Variables set for the agent.
    env: Map<Variable<false>, AnyText>,
    /// Variables that the agent takes over from Crucible's environment.
    pass_env: List<Variable<false>>,
    /// GPUs lent to the agent during a turn. Default: 0.
    gpus: Gpus,
});

table!(MeasureKeys {
    /// GPUs for each job that does not say. Default: 0.
    gpus: Gpus,
    /// The task whose metric is the score. Default: the last required task in topological order.
    score_task: Name,
    /// The harness's folder, relative to the manifest; jobs read it as $REFERENCE_DIR. Default: "reference", if it exists.
    reference_dir: FilePath,
    /// A command that decides validity and score once every required task has passed. It runs in the manifest's folder.
    grade_cmd: Command,
    /// How a candidate is built.
    build: BuildKeys,
    /// Job templates, by name.
    job: Map<Name, JobKeys>,
    /// Short for [measure.job.benchmark].
    benchmark: JobKeys,
    /// Short for [measure.job.lm_eval].
    lm_eval: JobKeys,
    /// Short for [measure.job.profile] with kind = "trace".
    profile: JobKeys,
    /// The tasks of the graph.
    task: List<TaskKeys>,
});

table!(BuildKeys {
    /// A shell command that runs once for each candidate. Tasks see what it wrote.
    install_cmd: Command,
    /// Whether the build may download. Default: false.
    network: bool,
    /// The image that the candidate is built on. Kubernetes needs it; local jobs do not use it.
    base_image: Image,
    /// Where the candidate sits in the image. Default: "/workspace".
    src_dir: AbsolutePath,
    /// Compiler caches that one build hands to the next: folders in the candidate, or after `~/` in the build's home.
    cache: List<CachePath>,
    /// Variables set for the build.
    env: Map<Variable<true>, AnyText>,
});

table!(JobKeys {
    /// The shell command that runs in the built candidate and writes its result to $OUT.
    command: Command = required,
    /// Whether $OUT is a JSON object ("metrics") or a file to keep ("trace"). Default: "metrics".
    kind: KindWord,
    /// The file name extension of a trace, such as "ncu-rep".
    trace_ext: Extension,
    /// GPUs that the job has to itself. Default: `gpus` under [measure].
    gpus: Gpus,
    /// A time limit, such as "10m". The profile's deadline holds if it is shorter.
    timeout: Time,
    /// Variables set for the job.
    env: Map<Variable<true>, AnyText>,
    /// Exit statuses by which the job blames the machine and not the candidate. Such an attempt is retried.
    transport_exit_codes: List<Count<1, 255>>,
    /// The paths in the reference folder that the job sees and rests on. Default: all of it.
    reference: List<ReferencePath>,
});

table!(TaskKeys {
    /// The task's own name, which its job gets as $CRUCIBLE_TASK.
    name: Name = required,
    /// The name of the job template that runs this task.
    job: Name = required,
    /// Tasks that must pass before this one starts.
    depends_on: List<Name>,
    /// One or more capabilities that the profile's `caps` must hold. Default: "any".
    needs: OneOrList<Capability>,
    /// The worst metric that still passes. Needs `direction`.
    threshold: Number<true>,
    /// Whether a lower or a higher metric is better.
    direction: DirectionWord,
    /// Whether the verdict depends on this task; if not, it is advisory. Default: true.
    required: bool,
    /// Where the metric is in $OUT: a key, or a JSON pointer such as "/results/0/mean". Default: "metric".
    metric_key: OutKey,
    /// Where the boolean that decides pass or fail is in $OUT. Default: "pass".
    pass_key: OutKey,
    /// The lowest and the highest metric to believe. Any other fails the task.
    plausible: Bounds,
    /// Whether other local jobs wait while this one runs. Default: true for the score task, else false.
    exclusive: bool,
    /// Grades the task against the same task on the base revision.
    baseline: BaselineWord,
    /// Makes one task of each, named NAME[CASE], whose job gets it as $CRUCIBLE_CASE.
    cases: List<Name>,
    /// Whether its result never varies between runs of one candidate, so that it is never rerun. Default: false.
    exact: bool,
    /// The paths in the candidate that it sees and rests on; with any list, it sees no build. Default: all of it.
    inputs: List<CandidatePath>,
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Metrics,
    Trace,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    Command,
    Claude,
    Codex,
}

choice!(KindWord -> Kind { "metrics" => Kind::Metrics, "trace" => Kind::Trace });
choice!(BackendWord -> Program { "command" => Program::Command, "claude" => Program::Claude, "codex" => Program::Codex });
choice!(DirectionWord -> Direction { "lower" => Direction::Lower, "higher" => Direction::Higher });
choice!(ExpectWord -> Expect { "invalid" => Expect::Invalid, "worse" => Expect::Worse, "better" => Expect::Better });
choice!(BaselineWord -> Baseline {
    "no-new-findings" => Baseline::NoNewFindings,
    "delta" => Baseline::Delta,
    "ratio" => Baseline::Ratio,
});

text!(CandidatePath -> String, "given relative paths inside the candidate, without `..`", inner_path);
text!(ReferencePath -> String, "given relative paths inside the reference folder, without `..`", inner_path);
text!(CachePath -> String, "given folders inside the candidate or under `~/`, without `..`", |text| {
    match text.strip_prefix('~') {
        Some(in_home) => Some(format!("~/{}", inner_path(in_home.strip_prefix('/')?)?)),
        None => inner_path(text).filter(|path| !path.starts_with('~')),
    }
});
text!(Extension -> String, "up to 32 letters, digits, `-`, `_` and `.`, such as \"ncu-rep\"", |text| {
    let text = text.strip_prefix('.').unwrap_or(text);
    let part = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (text.len() <= 32 && text.split('.').all(part)).then(|| text.to_owned())
});
text!(OutKey, "a key of $OUT, or a JSON pointer in which every `~` is `~0` or `~1`", |text| {
    let escaped = || text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    !text.is_empty() && (!text.starts_with('/') || escaped())
});
