//! Plans for a Python project: which interpreter, and which test runner.

use std::path::PathBuf;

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
    let (find_python, has_pytest) = interpreter(project, machine, &mut plan);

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

    // What an editable install compiled is ignored by git, so the candidate lacks it.
    if project.text("setup.py").contains("ext_modules") {
        plan.build =
            Some(format!("{}; \"$python\" setup.py build_ext --inplace --force", find_python.replace('\n', "; ")));
    }
    if ["version_file", "version-file", "write_to"].iter().any(|key| project.text("pyproject.toml").contains(key)) {
        plan.to_do.push(
            "If git ignores the package's generated version file, `git add -f` it: a candidate has no ignored files."
                .into(),
        );
    }
    plan
}

/// Shell lines that set `$python`, and whether it has pytest.
fn interpreter(project: &Project, machine: &Machine, plan: &mut Plan) -> (String, bool) {
    let usual = [".venv", "venv", "env", ".env"].map(|name| project.dir.join(name));
    let active = machine.virtual_env.iter().filter_map(|path| path.canonicalize().ok());
    let venv: Option<PathBuf> =
        active.chain(usual).find(|path| path.join("pyvenv.cfg").is_file() && path.to_str().is_some());
    let Some(venv) = venv else {
        if !machine.has("python3") {
            plan.to_do.push("Install python3: it is not on the PATH.".into());
        }
        return ("python=python3".into(), machine.has("pytest"));
    };
    let python = shell_word(&venv.join("bin/python").to_string_lossy());
    let lines = match venv
        .strip_prefix(&project.dir)
        .ok()
        .and_then(|inside| inside.to_str())
        .filter(|inside| !inside.is_empty())
    {
        // The first holds in any clone. The second is for isolation that puts the candidate away from the checkout.
        Some(inside) => {
            plan.frozen.push(inside.to_owned());
            format!("python=\"$PWD\"/{}/bin/python\n[ -x \"$python\" ] || python={python}", shell_word(inside))
        }
        None => {
            plan.readable.push(venv.to_string_lossy().into_owned());
            format!("python={python}")
        }
    };
    (lines, venv.join("bin/pytest").exists())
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
