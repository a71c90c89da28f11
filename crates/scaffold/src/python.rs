//! The recipe for a Python project: which interpreter, and which test runner.

use std::path::{Path, PathBuf};

use crate::benchmarks;
use crate::machine::Machine;
use crate::plan::{Kind, Plan};
use crate::project::{Project, is_test_file};
use crate::recipe::{Command, Recipe, contained};
use crate::render::shell_word;

pub(crate) fn is_package(project: &Project) -> bool {
    // A pyproject.toml may hold only a linter's settings.
    let pyproject = project.text("pyproject.toml");
    project.has("setup.py")
        || ["[project]", "[build-system]", "[tool.poetry]"].iter().any(|table| pyproject.contains(table))
}

pub(crate) fn is_scripts(project: &Project) -> bool {
    !test_files(project).is_empty()
}

pub(crate) fn recipe(project: &Project, machine: &Machine) -> Recipe {
    let mut recipe = Recipe { kind: Kind::Python, tools: vec!["python3"], ..Recipe::default() };
    recipe.frozen = project.existing(&["pyproject.toml", "setup.cfg", "setup.py", "tox.ini"]);
    recipe.frozen.extend(["conftest.py", "pytest.ini"].map(str::to_owned));
    let python = Interpreter::find(project, machine);
    let has_pytest = python.has("pytest", machine);

    let tests = test_files(project);
    let is_unittest = |text: String| text.contains("unittest") && text.contains("TestCase") && !text.contains("pytest");
    let needs_pytest = !tests.is_empty() && (has_pytest || !tests.iter().all(|path| is_unittest(project.text(path))));
    if needs_pytest {
        recipe.tools.push("pytest");
        let pytest = r#"python3 "$RUNNER" pytest"#;
        let bench = Command::new(format!(r#"{pytest} --benchmark-only --benchmark-max-time=0.5 "$1""#), "seconds");
        recipe.bench = bench.for_cases(benchmarks::pytest(project, &tests));
        let untimed = if recipe.bench.is_some() { " --benchmark-disable" } else { "" };
        recipe.test = Some(Command::new(format!("{pytest}{untimed}"), "tap"));
        if !has_pytest {
            recipe.to_do.push("Install pytest, which the tests need, for the project's Python.".into());
        }
    } else if !tests.is_empty() {
        let arguments = unittest_arguments(project, &tests);
        recipe.test = Some(Command::new(format!(r#"python3 "$RUNNER" unittest {arguments}"#), "tap"));
    }

    // What an editable install compiled is ignored by git, so the candidate lacks it. Another such install, to a place
    // that is thrown away, compiles it in the candidate with the build tools that the package asks for.
    if project.text("setup.py").contains("ext_modules") {
        let install = match !python.has("pip", machine) && machine.has("uv") {
            true => "uv pip install --python python3",
            false => "python3 -m pip install --ignore-installed",
        };
        let path = python.inside(project).map(|folder| format!(r#"PATH="$PWD"/{}/bin:"$PATH"; "#, shell_word(folder)));
        let path = path.unwrap_or_default();
        recipe.build = Some(contained(&format!(r#"{path}{install} --no-deps --prefix "$(mktemp -d)" --editable ."#)));
        recipe.downloads = true;
    }
    if ["version_file", "version-file", "write_to"].iter().any(|key| project.text("pyproject.toml").contains(key)) {
        recipe.to_do.push(
            "If git ignores the package's generated version file, `git add -f` it: a candidate has no ignored files."
                .into(),
        );
    }
    recipe
}

pub(crate) enum Interpreter {
    OnPath,
    Virtual(PathBuf),
}

impl Interpreter {
    pub(crate) fn find(project: &Project, machine: &Machine) -> Self {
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

    /// The environment's folder, if it lies in the project.
    fn inside(&self, project: &Project) -> Option<&str> {
        let Self::Virtual(venv) = self else { return None };
        venv.strip_prefix(&project.dir).ok().and_then(Path::to_str).filter(|inside| !inside.is_empty())
    }

    /// Has the harness put the environment on the contained command's PATH, so that it need not be active.
    pub(crate) fn put_on_path(&self, project: &Project, plan: &mut Plan) {
        let Self::Virtual(venv) = self else { return };
        let mut folders = format!("{}/bin\n", venv.display());
        match self.inside(project) {
            // This one is for a clone elsewhere. It is not the first, since a candidate could bring its own.
            Some(inside) => folders += &format!("{inside}/bin\n"),
            None => plan.readable.push(venv.to_string_lossy().into_owned()),
        }
        plan.reference.push(("path.txt", folders));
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
