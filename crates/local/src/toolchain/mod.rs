//! The toolchain that builds and jobs would use now. It is read for every reading, so nothing here starts a program.

mod programs;
mod python;
mod shims;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crucible_types::Id;

use crate::environment::{CHOICES, COMPILERS, PREFIXES, SEARCH_PATHS, USUAL_PATH};
use crate::site::Site;
use programs::{Search, describe};

/// Compilers, interpreters and what drives them. No other program on `PATH` is part of the toolchain.
const PROGRAMS: &[&str] = &[
    "cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran", "as", "ld", "nvcc", "ptxas", "hipcc", "rustc", "cargo",
    "go", "zig", "java", "javac", "node", "julia", "ruby", "perl", "python", "python3", "sh", "bash",
];
/// Variables that name an installation, and the programs that are run from its `bin` without a look at `PATH`.
const INSTALLED: &[(&str, &[&str])] = &[
    ("CUDA_HOME", &["nvcc", "ptxas"]),
    ("CUDA_PATH", &["nvcc", "ptxas"]),
    ("CUDA_ROOT", &["nvcc", "ptxas"]),
    ("ROCM_PATH", &["hipcc"]),
    ("JAVA_HOME", &["java"]),
    ("GOROOT", &["go"]),
    ("VIRTUAL_ENV", &["python"]),
    ("CONDA_PREFIX", &["python"]),
];
/// Python environments that a harness may use without their being active.
const IN_CHECKOUT: &[&str] = &[".venv", "venv", "env"];

/// Each part's name, and a description that changes when the part does.
pub(crate) type Toolchain = BTreeMap<String, String>;

pub(crate) fn read(site: &Site, pass_env: &[String]) -> Toolchain {
    let mut parts = variables(site, pass_env);
    let mut pythons = Vec::new();
    for (name, program) in programs(site) {
        let Some(description) = describe(&program) else { continue };
        if program.file_name().is_some_and(|name| name.as_bytes().starts_with(b"python")) {
            pythons.push(program);
        }
        parts.insert(name, description);
    }
    let imported = folders_in(site, "PYTHONPATH").into_iter().filter(|dir| is_outside_project(site, dir));
    let mut folders: Vec<_> = pythons.iter().flat_map(|python| python::package_folders(site, python)).collect();
    folders.extend(imported);
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| site.path_in(name));
    folders.extend(active.flat_map(|prefix| python::folders_under(prefix, None)));
    folders.sort();
    folders.dedup();
    for folder in folders {
        let name = format!("the Python packages in {}", folder.display());
        parts.extend(python::describe_packages(&folder).map(|description| (name, description)));
    }
    parts
}

fn variables(site: &Site, pass_env: &[String]) -> Toolchain {
    let mut parts = Toolchain::new();
    let value_of = |name: &str| site.env.get(OsStr::new(name));
    for name in pass_env {
        // These may be secrets.
        let stamp = value_of(name).map(|value| format!("a value with the hash {}", Id::derived(&value.as_bytes())));
        parts.extend(stamp.map(|stamp| (format!("${name}"), stamp)));
    }
    for name in [PREFIXES, COMPILERS, CHOICES].concat() {
        parts.extend(value_of(name).map(|value| (format!("${name}"), value.to_string_lossy().into_owned())));
    }
    for name in SEARCH_PATHS.iter().filter(|name| **name != "PATH" && value_of(name).is_some()) {
        let folders: Vec<_> = folders_in(site, name).iter().map(|dir| dir.display().to_string()).collect();
        parts.insert(format!("${name}"), folders.join(":"));
    }
    parts
}

/// Each part's name, and where its program would be.
fn programs(site: &Site) -> Vec<(String, PathBuf)> {
    let mut path = folders_in(site, "PATH");
    if path.is_empty() {
        path = env::split_paths(USUAL_PATH).collect();
    }
    let search = Search::new(site, path);
    let mut found = Vec::new();
    let settings = COMPILERS.iter().filter_map(|name| site.env.get(OsStr::new(name))?.to_str());
    let named = settings.flat_map(str::split_whitespace).filter(|word| !word.starts_with('-'));
    for name in PROGRAMS.iter().copied().chain(named) {
        found.extend(search.find(name).map(|program| (name.to_owned(), program)));
    }
    for (variable, names) in INSTALLED {
        let Some(prefix) = site.path_in(variable) else { continue };
        found.extend(names.iter().map(|name| (format!("${variable}/bin/{name}"), prefix.join("bin").join(name))));
    }
    let pythons = IN_CHECKOUT.iter().map(|environment| format!("{environment}/bin/python"));
    found.extend(pythons.map(|name| (name.clone(), site.checkout.join(name))));
    found
}

/// The folders of a search path, each once: a shell inside a shell often repeats them.
fn folders_in(site: &Site, variable: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in site.env.get(OsStr::new(variable)).into_iter().flat_map(env::split_paths) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

/// What is in the project belongs to the candidate or the reference, and a relative path leads into the candidate.
fn is_outside_project(site: &Site, path: &Path) -> bool {
    path.is_absolute() && !site.hidden.iter().chain([&site.checkout]).any(|project| path.starts_with(project))
}
