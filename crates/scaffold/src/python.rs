//! Plans for a Python project: which interpreter, and which test runner.

use std::path::{Path, PathBuf};

use crate::machine::Machine;
use crate::plan::{Kind, Plan};
use crate::project::{Project, is_test_file};
use crate::render::{fill, shell_word};

pub(crate) fn is_package(project: &Project) -> bool {
    // A pyproject.toml may hold only a linter's settings.
    let pyproject = project.text("pyproject.toml");
    project.has("setup.py")
        || ["[project]", "[build-system]", "[tool.poetry]"].iter().any(|table| pyproject.contains(table))
}

pub(crate) fn is_scripts(project: &Project) -> bool {
    !test_files(project).is_empty()
}

pub(crate) fn plan(project: &Project, machine: &Machine) -> Plan {
    let mut plan = Plan { kind: Kind::Python, ..Plan::default() };
    plan.frozen = project.existing(&["pyproject.toml", "setup.cfg", "setup.py", "tox.ini"]);
    plan.frozen.extend(["conftest.py", "pytest.ini"].map(str::to_owned));
    let python = Interpreter::find(project, machine);
    let find_python = python.shell_lines(project, &mut plan);
    let has_pytest = python.has("pytest", machine);
    plan.to_do.extend((!python.has("python3", machine)).then(|| "Install python3: it is not on the PATH.".into()));

    let tests = test_files(project);
    let is_unittest = |text: String| text.contains("unittest") && text.contains("TestCase") && !text.contains("pytest");
    let needs_pytest = !tests.is_empty() && (has_pytest || !tests.iter().all(|path| is_unittest(project.text(path))));
    plan.setup = fill(include_str!("../templates/python.sh.in"), &[("find_python", &find_python)]);
    // Asking Python itself would run the candidate's `sitecustomize` outside the harness's guard.
    plan.tools.push(r#""$python""#);
    if needs_pytest {
        plan.tools.push(r#""${python%python*}pytest""#);
        plan.test = Some(r#""$python" -m pytest -q"#.into());
        plan.to_do
            .extend((!has_pytest).then(|| "Install pytest, which the tests need, for the project's Python.".into()));
    } else if !tests.is_empty() {
        plan.test = Some(format!(r#""$python" -m unittest {}"#, unittest_arguments(project, &tests)));
    }

    // What an editable install compiled is ignored by git, so the candidate lacks it. Another such install, to a place
    // that is thrown away, compiles it in the candidate with the build tools that the package asks for.
    if project.text("setup.py").contains("ext_modules") {
        let install = match !python.has("pip", machine) && machine.has("uv") {
            true => r#"uv pip install --python "$python""#,
            false => r#""$python" -m pip install --ignore-installed"#,
        };
        plan.build = Some(format!("{find_python}\n{install} --no-deps --prefix \"$(mktemp -d)\" --editable ."));
        plan.downloads = true;
    }
    if ["version_file", "version-file", "write_to"].iter().any(|key| project.text("pyproject.toml").contains(key)) {
        plan.to_do.push(
            "If git ignores the package's generated version file, `git add -f` it: a candidate has no ignored files."
                .into(),
        );
    }
    plan
}

enum Interpreter {
    OnPath,
    Virtual(PathBuf),
}

impl Interpreter {
    fn find(project: &Project, machine: &Machine) -> Self {
        let usual = [".venv", "venv", "env", ".env"].map(|name| project.dir.join(name));
        let active = machine.virtual_env.iter().filter_map(|path| path.canonicalize().ok());
        let venv = active.chain(usual).find(|path| path.join("pyvenv.cfg").is_file() && path.to_str().is_some());
        venv.map_or(Self::OnPath, Self::Virtual)
    }

    fn has(&self, program: &str, machine: &Machine) -> bool {
        match self {
            Self::OnPath => machine.has(program),
            Self::Virtual(venv) => venv.join("bin").join(program).exists(),
        }
    }

    /// Lines that set `$python`. An environment outside the project is made readable in the plan.
    fn shell_lines(&self, project: &Project, plan: &mut Plan) -> String {
        let Self::Virtual(venv) = self else { return "python=python3".into() };
        let python = shell_word(&venv.join("bin/python").to_string_lossy());
        match venv.strip_prefix(&project.dir).ok().and_then(Path::to_str).filter(|inside| !inside.is_empty()) {
            // The second is for a clone elsewhere. It is not the first, since a candidate could bring its own.
            Some(inside) => {
                format!("python={python}\n[ -x \"$python\" ] || python=\"$PWD\"/{}/bin/python", shell_word(inside))
            }
            None => {
                plan.readable.push(venv.to_string_lossy().into_owned());
                format!("python={python}")
            }
        }
    }
}

fn test_files(project: &Project) -> Vec<&str> {
    project.named(|name| name.ends_with(".py") && name != "conftest.py" && is_test_file(name)).collect()
}

/// Discovery is silent about the files that it misses, so they are named unless it is sure to find them all.
fn unittest_arguments(project: &Project, tests: &[&str]) -> String {
    let is_in = |folder: &str, path: &str| {
        path.strip_prefix(folder).is_some_and(|name| name.starts_with("/test") && !name[1..].contains('/'))
    };
    match ["tests", "test"].into_iter().find(|folder| tests.iter().all(|path| is_in(folder, path))) {
        Some(folder) if project.has(&format!("{folder}/__init__.py")) => format!("discover -s {folder} -t ."),
        Some(folder) => format!("discover -s {folder}"),
        None => tests.iter().map(|path| shell_word(path)).collect::<Vec<_>>().join(" "),
    }
}
