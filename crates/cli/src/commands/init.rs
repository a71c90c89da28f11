//! `init`: a first manifest, profile and harness.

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
    let machine = Machine {
        gpus: crucible_local::gpus(&context.env).len() as u32,
        path: context.var("PATH").unwrap_or_default().into(),
        virtual_env: context.var("VIRTUAL_ENV").map(Into::into),
    };
    done(&crucible_scaffold::init(&dir, &machine)?.to_string())
}
