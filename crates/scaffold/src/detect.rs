//! Sees what kind of project this is, and plans its build and its tests.

use serde_json::Value;

use crate::machine::Machine;
use crate::plan::{Kind, Plan};
use crate::project::Project;
use crate::python;

/// Where both are there, a language's own tool comes before Make, which usually wraps it.
pub(crate) fn plan(project: &Project, machine: &Machine) -> Plan {
    let plan = cargo(project)
        .or_else(|| go(project))
        .or_else(|| python::is_package(project).then(|| python::plan(project, machine)))
        .or_else(|| cmake(project, machine))
        .or_else(|| npm(project))
        .or_else(|| make(project, machine))
        .or_else(|| python::is_scripts(project).then(|| python::plan(project, machine)));
    let mut plan = plan.unwrap_or_default();
    // A word in quotes is known only when the harness runs.
    if let Some(tool) = plan.tools.iter().find(|tool| !tool.starts_with('"') && !machine.has(tool)) {
        plan.to_do.push(format!("Install {tool}: it is not on the PATH."));
    }
    if plan.test.is_none() {
        plan.frozen.push("test.sh".into());
    }
    plan.frozen.extend(project.test_paths().map(str::to_owned));
    plan.frozen.sort();
    plan.frozen.dedup();
    plan
}

fn cargo(project: &Project) -> Option<Plan> {
    project.has("Cargo.toml").then(|| {
        let mut frozen = project.existing(&["Cargo.lock", "rust-toolchain", "rust-toolchain.toml"]);
        frozen.extend(project.named(|name| name == "Cargo.toml").chain([".cargo", "build.rs"]).map(str::to_owned));
        let test = "cargo test --release --workspace --offline";
        // Unit tests lie in the source, where an agent could shorten them.
        let is_integration_test = |path: &str| {
            path.strip_prefix("tests/").is_some_and(|name| !name.contains('/') || name.ends_with("/main.rs"))
        };
        let has_integration_tests = project.named(|name| name.ends_with(".rs")).any(is_integration_test);
        Plan {
            kind: Kind::Cargo,
            tools: vec!["cargo"],
            build: Some("cargo test --release --workspace --no-run".into()),
            downloads: true,
            cache: vec!["target"],
            test: Some(test.into()),
            // Either leaves out the doc tests, whose time is the compiler's.
            bench: Some(format!("{test} {}", if has_integration_tests { "--test '*'" } else { "--tests" })),
            frozen,
            ..Plan::default()
        }
    })
}

fn go(project: &Project) -> Option<Plan> {
    project.has("go.mod").then(|| {
        let tests: Vec<&str> = project.named(|name| name.ends_with("_test.go")).collect();
        let has_benchmarks = tests.iter().any(|path| project.text(path).contains("\nfunc Benchmark"));
        Plan {
            kind: Kind::Go,
            tools: vec!["go"],
            build: Some("go build ./... && go test -exec true ./...".into()),
            downloads: project.has("go.sum") && !project.has("vendor"),
            cache: vec!["~/.cache/go-build"],
            test: (!tests.is_empty()).then(|| "go test -count=1 ./...".into()),
            // By default a benchmark runs for a fixed time, however fast it is.
            bench: has_benchmarks.then(|| "go test -run '^$' -bench . -benchtime 100x ./...".into()),
            frozen: project.existing(&["go.mod", "go.sum"]),
            ..Plan::default()
        }
    })
}

fn cmake(project: &Project, machine: &Machine) -> Option<Plan> {
    project.has("CMakeLists.txt").then(|| {
        let lists = project.named(|name| name == "CMakeLists.txt" || name.ends_with(".cmake"));
        let frozen: Vec<String> = lists.map(str::to_owned).collect();
        let text = frozen.iter().map(|path| project.text(path)).collect::<String>().to_lowercase();
        let ccache = machine.has("ccache");
        let launchers = if ccache { " -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache" } else { "" };
        Plan {
            kind: Kind::CMake,
            tools: vec!["cmake"],
            build: Some(format!(
                "cmake -S . -B build-crucible -DCMAKE_BUILD_TYPE=Release{launchers} && cmake --build build-crucible --parallel \"$(nproc)\""
            )),
            downloads: text.contains("fetchcontent") || text.contains("externalproject"),
            cache: if ccache { vec![CCACHE_FOLDER] } else { Vec::new() },
            test: (text.contains("enable_testing") || text.contains("include(ctest"))
                .then(|| "ctest --test-dir build-crucible --output-on-failure --no-tests=error".into()),
            frozen,
            ..Plan::default()
        }
    })
}

const CCACHE_FOLDER: &str = "~/.cache/ccache";

fn npm(project: &Project) -> Option<Plan> {
    project.has("package.json").then(|| {
        let package: Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
        // The test script that `npm init` writes only fails.
        let script = |name: &str| {
            let command = package["scripts"][name].as_str();
            command.filter(|command| !command.contains("no test specified")).map(|_| format!("npm run {name}"))
        };
        // A frozen file goes into a run's baseline even if git ignores it, and an agent could read a login there.
        let settings =
            Some(".npmrc").filter(|file| !["_auth", "_password"].iter().any(|key| project.text(file).contains(key)));
        let install = if project.has("package-lock.json") { "npm ci" } else { "npm install" };
        Plan {
            kind: Kind::Npm,
            tools: vec!["npm"],
            build: Some(format!("{install} --no-audit --no-fund && npm run build --if-present")),
            downloads: true,
            cache: vec!["~/.npm"],
            test: script("test"),
            bench: script("bench").or_else(|| script("benchmark")),
            frozen: ["package-lock.json", "package.json"].into_iter().chain(settings).map(str::to_owned).collect(),
            ..Plan::default()
        }
    })
}

fn make(project: &Project, machine: &Machine) -> Option<Plan> {
    // In the order that Make tries them. All are frozen, or a new one could take the place of the real one.
    const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
    let text = project.text(project.existing(&MAKEFILES).first()?);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules =
        rules.filter(|(targets, rest)| !targets.contains('=') && !rest.trim_start_matches(':').starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let first_of =
        |names: [&str; 2]| names.iter().find(|name| targets.contains(name)).map(|name| format!("make {name}"));
    // A Makefile that picks its own compiler is left to it.
    let ccache = machine.has("ccache") && !text.lines().any(|line| line.starts_with("CC") || line.starts_with("CXX"));
    let compilers = if ccache { "CC='ccache cc' CXX='ccache c++' " } else { "" };
    Some(Plan {
        kind: Kind::Make,
        tools: vec!["make"],
        // Object files that git does not ignore are part of the candidate, and would pass for up to date.
        build: Some(format!("{compilers}make --always-make")),
        cache: if ccache { vec![CCACHE_FOLDER] } else { Vec::new() },
        test: first_of(["test", "check"]),
        bench: first_of(["bench", "benchmark"]),
        frozen: MAKEFILES.map(str::to_owned).into(),
        ..Plan::default()
    })
}
