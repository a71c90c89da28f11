//! What the caller found on this machine.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Profilers and sanitizers, whose presence a task may want to depend on.
const CAPABLE_TOOLS: [&str; 6] = ["compute-sanitizer", "ncu", "nsys", "nvcc", "perf", "valgrind"];

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub gpus: u32,
    /// The compute capability of each kind of NVIDIA GPU here, such as `9.0`.
    pub cuda_architectures: Vec<String>,
    /// `$PATH`, where tools are looked for.
    pub path: OsString,
    /// `$VIRTUAL_ENV`.
    pub virtual_env: Option<PathBuf>,
}

impl Machine {
    pub(crate) fn has(&self, tool: &str) -> bool {
        let mut found = std::env::split_paths(&self.path).filter_map(|dir| dir.join(tool).metadata().ok());
        found.any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    }

    pub(crate) fn caps(&self) -> Vec<&'static str> {
        let tools = CAPABLE_TOOLS.into_iter().filter(|tool| self.has(tool));
        ["any"].into_iter().chain((self.gpus > 0).then_some("gpu")).chain(tools).collect()
    }
}
