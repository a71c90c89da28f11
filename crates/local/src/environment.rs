//! The variables that a command gets. The engine's own pass only by name.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::site::Env;

/// Each names a whole installation.
pub(crate) const PREFIXES: &[&str] = &[
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "MAMBA_ROOT_PREFIX",
    "PYENV_ROOT",
    "UV_PYTHON_INSTALL_DIR",
    "RUSTUP_HOME",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "ROCM_PATH",
    "JAVA_HOME",
    "GOROOT",
    "NVM_DIR",
    "ASDF_DATA_DIR",
];
/// Each is a list of folders.
pub(crate) const SEARCH_PATHS: &[&str] = &[
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "PYTHONPATH",
];
pub(crate) const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NIX_SSL_CERT_FILE",
];
const PROXIES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// Each names a compiler, perhaps with a launcher before it and flags after it.
pub(crate) const COMPILERS: &[&str] = &["CC", "CXX", "CUDACXX", "CUDAHOSTCXX", "TRITON_PTXAS_PATH"];
/// Each chooses among installed versions.
pub(crate) const CHOICES: &[&str] = &["PYENV_VERSION", "RUSTUP_TOOLCHAIN", "TRITON_LIBCUDA_PATH"];
const SETTINGS: &[&str] = &["LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "CONDA_DEFAULT_ENV", "CUDA_DEVICE_ORDER"];
pub(crate) const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What every command inherits of the engine's environment.
pub(crate) fn inherited(engine: &Env, network: bool, pass_env: &[String]) -> Env {
    let online = [CERTIFICATES, PROXIES].into_iter().filter(|_| network);
    let names = [PREFIXES, SEARCH_PATHS, COMPILERS, CHOICES, SETTINGS].into_iter().chain(online).flatten().copied();
    let named =
        names.chain(pass_env.iter().map(String::as_str)).filter_map(|name| engine.get_key_value(OsStr::new(name)));
    let locale = engine.iter().filter(|(name, _)| name.as_bytes().starts_with(b"LC_"));
    let mut env: Env = named.chain(locale).map(|(name, value)| (name.clone(), value.clone())).collect();
    env.entry("PATH".into()).or_insert_with(|| USUAL_PATH.into());
    env
}

/// Replaces the folders in search paths for which `moved` has a new place, and puts those of `imports` first for Python.
pub(crate) fn redirect(env: &mut Env, imports: &[PathBuf], moved: impl Fn(&PathBuf) -> Option<PathBuf>) {
    for name in SEARCH_PATHS.iter().copied() {
        let first = imports.iter().filter(|_| name == "PYTHONPATH").filter_map(&moved);
        let old = env.get(OsStr::new(name)).into_iter().flat_map(env::split_paths);
        let dirs: Vec<_> = first.chain(old.map(|dir| moved(&dir).unwrap_or(dir))).collect();
        if let Some(list) = env::join_paths(&dirs).ok().filter(|_| !dirs.is_empty()) {
            env.insert(name.into(), list);
        }
    }
}

pub(crate) fn as_list(env: Env) -> Vec<OsString> {
    env.into_iter().map(|(name, value)| [name, value].join(OsStr::new("="))).collect()
}
