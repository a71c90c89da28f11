//! `init`: a first manifest, profile and harness.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, ensure};
use crucible_manifest::MANIFEST_FILE;
use crucible_scaffold::Machine;

use crate::exit::{Exit, done};
use crate::project::{Context, current_dir};

pub(super) fn init(context: &Context) -> Result<Exit> {
    let mut dir = current_dir()?;
    if context.options.manifest.is_some() {
        let manifest = dir.join(context.manifest_path()?);
        ensure!(manifest.ends_with(MANIFEST_FILE), "`init` writes a manifest named {MANIFEST_FILE}");
        dir = manifest.with_file_name("");
    }
    let gpus = crucible_local::gpus(&context.env).len() as u32;
    let machine = Machine {
        gpus,
        cuda_architectures: if gpus > 0 { cuda_architectures() } else { Vec::new() },
        path: context.var("PATH").unwrap_or_default().into(),
        virtual_env: context.var("VIRTUAL_ENV").map(Into::into),
    };
    done(&crucible_scaffold::init(&dir, &machine)?.to_string())
}

/// None are known if the driver's tool is missing, or too old to say.
fn cuda_architectures() -> Vec<String> {
    let asked = Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]).output();
    let listed = asked.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let found: BTreeSet<&str> = listed.lines().map(str::trim).filter(|line| line.parse::<f32>().is_ok()).collect();
    found.into_iter().map(str::to_owned).collect()
}
