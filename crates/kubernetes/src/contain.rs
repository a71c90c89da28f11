//! `$CRUCIBLE_CONTAIN` in a container, where it has the same paths for a job and for a build.

use std::path::Path;

use crucible_contain::{PROGRAM, PROGRAM_NAME, REFUSAL_NAME, RULES_NAME, Rules};

use crate::image::REFERENCE_DIR;

/// The folder of the program and its rules.
pub(crate) const DIR: &str = "/crucible/contain";
/// The folder that holds `tmp`, and `out` with `$OUT` in it.
pub(crate) const SHARED: &str = "/crucible/run";

/// A file for [`DIR`].
pub(crate) struct File {
    pub(crate) name: &'static str,
    pub(crate) mode: u32,
    pub(crate) content: Vec<u8>,
}

pub(crate) fn program_path() -> String {
    format!("{DIR}/{PROGRAM_NAME}")
}

/// `tree` is the candidate's folder, and `caches` are the folders of the home that a build keeps.
pub(crate) fn files(architecture: &str, tree: &Path, caches: &[&str]) -> [File; 2] {
    let refusal = format!("{SHARED}/out/{REFUSAL_NAME}");
    let own_architecture = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
    let program = if architecture == own_architecture {
        PROGRAM.to_vec()
    } else {
        let why = format!("$CRUCIBLE_CONTAIN is built for {own_architecture}, as the engine is, and this node is not");
        format!("#!/bin/sh\necho '{why}' >{refusal}\nexit 126\n").into_bytes()
    };
    let rules = Rules {
        tree: tree.as_os_str().as_encoded_bytes().into(),
        scratch: format!("{SHARED}/tmp").into(),
        refusal: refusal.into(),
        hidden: vec![REFERENCE_DIR.into(), format!("{SHARED}/out").into()],
        caches: caches.iter().map(|name| name.trim_end_matches('/').into()).collect(),
        ..Rules::default()
    };
    [
        File { name: PROGRAM_NAME, mode: 0o755, content: program },
        File { name: RULES_NAME, mode: 0o644, content: rules.to_bytes() },
    ]
}
