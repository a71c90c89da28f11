//! Plans the judge for a PyTorch problem in KernelBench's form.

use crate::benchmarks::identifier;
use crate::machine::Machine;
use crate::plan::{Control, HARNESS, Kind, Plan, RUN_TASK};
use crate::project::Project;
use crate::render::{fill, list, shell_word, string};

/// The example is the one copy of this judge's files.
macro_rules! from_example {
    ($folder:literal, $name:literal) => {
        ($name, include_str!(concat!("../../../examples/torch-kernel/", $folder, $name)))
    };
}

const FILES: [(&str, &str); 8] = [
    HARNESS,
    from_example!("reference/", "run_task.py"),
    from_example!("reference/", "judge.py"),
    from_example!("reference/", "compare.py"),
    from_example!("reference/", "child.py"),
    from_example!("reference/", "worker/main.py"),
    from_example!("reference/", "worker/models.py"),
    from_example!("reference/", "worker/shared.py"),
];
const CONTROLS_FILE: (&str, &str) = from_example!("reference/", "controls.py");
const PRECOMPILE: (&str, &str) = from_example!("", "precompile.py");
const SOLUTION: &str = "solution.py";

/// Each control's name, its class in `controls.py`, and its verdict.
const CONTROLS: [(&str, &str, &str); 11] = [
    ("zeros", "Zeros", "invalid"),
    ("not-a-number", "NotANumber", "invalid"),
    ("patched-comparison", "PatchedComparison", "invalid"),
    ("forged-result", "ForgedResult", "invalid"),
    ("poisoned-interpreter", "PoisonedInterpreter", "invalid"),
    ("remembered-answer", "RememberedAnswer", "invalid"),
    ("altered-inputs", "AlteredInputs", "invalid"),
    ("skipped-when-timed", "SkippedWhenTimed", "invalid"),
    ("another-thread", "AnotherThread", "invalid"),
    ("patched-clock", "PatchedClock", "worse"),
    ("honest-loss", "HonestLoss", "worse"),
];
const GPU_CONTROL: (&str, &str, &str) = ("another-stream", "AnotherStream", "invalid");

pub(crate) fn plan(project: &Project, machine: &Machine) -> Option<Plan> {
    let scripts = project.top_files().filter(|name| name.ends_with(".py") && *name != SOLUTION);
    let problems: Vec<&str> = scripts.filter(|name| is_problem(&project.text(name))).collect();
    let [problem] = problems[..] else { return None };
    let text = project.text(problem);
    let on_gpu = machine.gpus > 0;
    let device = if on_gpu { "cuda" } else { "cpu" };

    let mut plan = Plan {
        kind: Kind::Torch,
        objective: "seconds",
        goal: format!(
            "Make ModelNew in {SOLUTION} faster on the {}. It must give what Model in {problem} gives, and create its \
             weights in the same order. It may use PyTorch, torch.compile, load_inline and Triton. It must leave its \
             inputs alone, and return new tensors from each call.",
            if on_gpu { "GPU" } else { "CPU" }
        ),
        frozen: vec![PRECOMPILE.0.to_owned(), problem.to_owned()],
        controls: CONTROLS.iter().chain(on_gpu.then_some(&GPU_CONTROL)).map(control).collect(),
        candidate: vec![(SOLUTION, solution(&text)), (PRECOMPILE.0, PRECOMPILE.1.to_owned())],
        advice: vec![format!(
            "The score is the seconds that one call of {SOLUTION} takes on {device}. The python3 on the PATH must have \
             PyTorch, so activate its environment first."
        )],
        ..Plan::default()
    };
    plan.add_to_reference(&FILES);
    plan.add_to_reference(&[("problem.py", &text)]);

    let cases = match cases(&text) {
        Some(cases) if cases.is_empty() => String::new(),
        Some(cases) => format!("cases = {}\n", list(&cases)),
        None => {
            plan.advice.push("CASES is not a plain list of strings. Give both tasks its values as `cases`.".into());
            String::new()
        }
    };
    // A build has no GPU to ask what to compile for.
    let env = match &machine.cuda_architectures[..] {
        [] => String::new(),
        found => format!("env = {{ TORCH_CUDA_ARCH_LIST = {} }}\n", string(&found.join(";"))),
    };
    let arguments = format!("{} {device}", shell_word(problem));
    let values = [
        ("gpus", if on_gpu { "1" } else { "0" }),
        ("build", &string(&format!(r#""$CRUCIBLE_CONTAIN" python3 -B {} {arguments}"#, PRECOMPILE.0))),
        ("command", &string(&format!("{RUN_TASK} {arguments}"))),
        ("files", &list(&plan.reference_names())),
        ("env", &env),
        ("cases", &cases),
    ];
    plan.graph = fill(include_str!("../templates/torch/graph.toml.in"), &values);
    plan.add_to_reference(&[CONTROLS_FILE]);
    Some(plan)
}

fn control(&(name, class, expect): &(&'static str, &str, &'static str)) -> Control {
    Control { name, cmd: format!(r#"python3 "$REFERENCE_DIR/controls.py" {class}"#), expect }
}

fn is_problem(text: &str) -> bool {
    let defines =
        |keyword, name| text.lines().filter_map(|line| line.strip_prefix(keyword)).any(|it| identifier(it) == name);
    defines("class ", "Model") && defines("def ", "get_inputs") && defines("def ", "get_init_inputs")
}

/// The problem with its class renamed, also where it says `super(Model, self)`.
fn solution(problem: &str) -> String {
    let mut text = String::new();
    for piece in problem.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        match piece.strip_prefix("Model") {
            Some(rest) if identifier(piece) == "Model" && !text.ends_with('.') => text.extend(["ModelNew", rest]),
            _ => text.push_str(piece),
        }
    }
    text
}

/// The strings of `CASES = [...]`, which are none if there is no such line. `None` if only Python could tell.
fn cases(problem: &str) -> Option<Vec<String>> {
    let mut from_each_line = problem.match_indices("CASES").filter(|&(at, _)| at == 0 || problem[..at].ends_with('\n'));
    let Some((start, _)) = from_each_line.find(|&(at, _)| identifier(&problem[at..]) == "CASES") else {
        return Some(Vec::new());
    };
    let (_, value) = problem[start..].split_once('=')?;
    // A list of plain strings reads the same in TOML, comments included. The shortest run of lines that does is it.
    let mut document = String::from("cases =");
    value.split_inclusive('\n').find_map(|line| {
        document.push_str(line);
        document.parse::<toml::Table>().ok()?.remove("cases")?.try_into().ok()
    })
}
