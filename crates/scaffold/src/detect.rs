//! Sees what kind of project this is, and how it is built and tested.

use serde_json::Value;

use crate::machine::Machine;
use crate::plan::Kind;
use crate::project::Project;
use crate::recipe::{Command, Recipe, contained};
use crate::render::shell_word;
use crate::{benchmarks, python};

/// Where both are there, a language's own tool comes before Make, which usually wraps it.
pub(crate) fn recipe(project: &Project, machine: &Machine) -> Recipe {
    let recipe = cargo(project)
        .or_else(|| go(project))
        .or_else(|| python::is_package(project).then(|| python::recipe(project, machine)))
        .or_else(|| cmake(project, machine))
        .or_else(|| npm(project))
        .or_else(|| make(project, machine))
        .or_else(|| python::is_scripts(project).then(|| python::recipe(project, machine)));
    let mut recipe = recipe.unwrap_or_default();
    // Python's tools may lie in an environment that is not on the PATH.
    if recipe.kind != Kind::Python
        && let Some(tool) = recipe.tools.iter().find(|tool| !machine.has(tool))
    {
        recipe.to_do.push(format!("Install {tool}: it is not on the PATH."));
    }
    if recipe.test.is_none() {
        recipe.frozen.push("test.sh".into());
    }
    recipe.frozen.extend(project.test_paths().map(str::to_owned));
    recipe.frozen.sort();
    recipe.frozen.dedup();
    recipe
}

const FETCH_CRATES: &str = r#"cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')""#;

fn cargo(project: &Project) -> Option<Recipe> {
    project.has("Cargo.toml").then(|| {
        let mut frozen = project.existing(&["Cargo.lock"]);
        let settings = [".cargo", "build.rs", "rust-toolchain", "rust-toolchain.toml"];
        frozen.extend(project.named(|name| name == "Cargo.toml").chain(settings).map(str::to_owned));
        let test = "cargo test --release --workspace --offline --no-fail-fast";
        // Unit tests lie in the source, where an agent could shorten them.
        let is_integration_test = |path: &str| {
            path.strip_prefix("tests/").is_some_and(|name| !name.contains('/') || name.ends_with("/main.rs"))
        };
        let has_integration_tests = project.named(|name| name.ends_with(".rs")).any(is_integration_test);
        // Either leaves out the doc tests, whose time is the compiler's.
        let timed_tests = format!("{test} {}", if has_integration_tests { "--test '*'" } else { "--tests" });
        let bench = "cargo bench --workspace --offline";
        let criterion =
            format!(r#"{bench} --bench "$1" -- --noplot --warm-up-time 0.3 --measurement-time 1 --nresamples 2000"#);
        let criterion = Command::new(criterion, "criterion").for_cases(benchmarks::criterion(project));
        let mut compile = format!("{test} --no-run");
        if let Some(criterion) = &criterion {
            let targets =
                criterion.cases.iter().map(|target| format!(" && {bench} --no-run --bench {}", shell_word(target)));
            compile.extend(targets);
        }
        Recipe {
            kind: Kind::Cargo,
            tools: vec!["cargo"],
            // A contained command's downloads end with it. Fetching runs none of the candidate's code.
            build: Some(format!("{FETCH_CRATES} && {}", contained(&compile))),
            downloads: true,
            cache: vec!["target"],
            test: Some(Command::new(test, "cargo")),
            bench: criterion.or(Some(Command::new(&timed_tests, "cargo").after(format!("{timed_tests} --no-run")))),
            frozen,
            ..Recipe::default()
        }
    })
}

fn go(project: &Project) -> Option<Recipe> {
    project.has("go.mod").then(|| {
        let has_tests = project.named(|name| name.ends_with("_test.go")).next().is_some();
        // Go has to write to its cache in every task, and a contained command's home starts empty.
        let cache = r#"export GOCACHE="$PWD/.go-cache";"#;
        let compile = format!("{cache} go build ./... && go test -exec true ./...");
        let build = contained(&compile);
        let test = || has_tests.then(|| Command::new(format!("{cache} go test -v -count=1 ./..."), "go"));
        let downloads = project.has("go.sum") && !project.has("vendor");
        let bench = format!(r#"{cache} go test -run '^$' -bench "^${{1##*:}}\$" -benchtime 300ms "./${{1%:*}}""#);
        let bench = Command::new(bench, "go-bench").for_cases(benchmarks::go(project));
        let mut frozen = project.existing(&["go.mod", "go.sum"]);
        frozen.push("go.work".into());
        Recipe {
            kind: Kind::Go,
            tools: vec!["go"],
            // A contained command's downloads end with it. Downloading runs none of the candidate's code.
            build: Some(if downloads { format!("go mod download && {build}") } else { build }),
            downloads,
            cache: vec![".go-cache"],
            test: test(),
            bench: bench.or_else(|| Some(test()?.after(compile))),
            frozen,
            ..Recipe::default()
        }
    })
}

fn cmake(project: &Project, machine: &Machine) -> Option<Recipe> {
    project.has("CMakeLists.txt").then(|| {
        let lists = project.named(|name| name == "CMakeLists.txt" || name.ends_with(".cmake"));
        let frozen: Vec<String> = lists.map(str::to_owned).collect();
        let text = frozen.iter().map(|path| project.text(path)).collect::<String>().to_lowercase();
        let ccache = machine.has("ccache");
        let launchers = if ccache { " -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache" } else { "" };
        Recipe {
            kind: Kind::CMake,
            tools: vec!["cmake"],
            build: Some(contained(&format!(
                "cmake -S . -B build-crucible -DCMAKE_BUILD_TYPE=Release{launchers} && cmake --build build-crucible --parallel \"$(nproc)\""
            ))),
            downloads: text.contains("fetchcontent") || text.contains("externalproject"),
            cache: if ccache { vec![CCACHE_FOLDER] } else { Vec::new() },
            test: (text.contains("enable_testing") || text.contains("include(ctest"))
                .then(|| Command::new("ctest --test-dir build-crucible --output-on-failure --no-tests=error", "ctest")),
            frozen,
            ..Recipe::default()
        }
    })
}

const CCACHE_FOLDER: &str = "~/.cache/ccache";

fn npm(project: &Project) -> Option<Recipe> {
    project.has("package.json").then(|| {
        let package: Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
        // The test script that `npm init` writes only fails.
        let script = |name: &str| {
            let command = package["scripts"][name].as_str();
            command
                .filter(|command| !command.contains("no test specified"))
                .map(|_| Command::new(format!("npm run {name}"), "status"))
        };
        // A frozen file goes into a run's baseline even if git ignores it, and an agent could read a login there.
        let settings =
            Some(".npmrc").filter(|file| !["_auth", "_password"].iter().any(|key| project.text(file).contains(key)));
        let install = if project.has("package-lock.json") { "npm ci" } else { "npm install" };
        Recipe {
            kind: Kind::Npm,
            tools: vec!["npm"],
            build: Some(contained(&format!("{install} --no-audit --no-fund && npm run build --if-present"))),
            downloads: true,
            cache: vec!["~/.npm"],
            test: script("test"),
            bench: script("bench").or_else(|| script("benchmark")),
            frozen: ["package-lock.json", "package.json"].into_iter().chain(settings).map(str::to_owned).collect(),
            ..Recipe::default()
        }
    })
}

fn make(project: &Project, machine: &Machine) -> Option<Recipe> {
    // In the order that Make tries them. All are frozen, or a new one could take the place of the real one.
    const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
    let text = project.text(project.existing(&MAKEFILES).first()?);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules =
        rules.filter(|(targets, rest)| !targets.contains('=') && !rest.trim_start_matches(':').starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let first_of = |names: [&str; 2]| {
        names.iter().find(|name| targets.contains(name)).map(|name| Command::new(format!("make {name}"), "status"))
    };
    // A Makefile that picks its own compiler is left to it.
    let ccache = machine.has("ccache") && !text.lines().any(|line| line.starts_with("CC") || line.starts_with("CXX"));
    let compilers = if ccache { "CC='ccache cc' CXX='ccache c++' " } else { "" };
    Some(Recipe {
        kind: Kind::Make,
        tools: vec!["make"],
        // Object files that git does not ignore are part of the candidate, and would pass for up to date.
        build: Some(contained(&format!("{compilers}make --always-make"))),
        cache: if ccache { vec![CCACHE_FOLDER] } else { Vec::new() },
        test: first_of(["test", "check"]),
        bench: first_of(["bench", "benchmark"]),
        frozen: MAKEFILES.map(str::to_owned).into(),
        ..Recipe::default()
    })
}
