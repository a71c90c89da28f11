//! `export`: a stored candidate's files.

use std::fs;

use anyhow::{Context as _, Result};
use crucible_trees::Store;

use super::diff::chosen;
use crate::args::Export;
use crate::exit::{Exit, done};
use crate::project::Context;

pub(super) fn export(context: &Context, args: &Export) -> Result<Exit> {
    let (state, log) = context.records()?;
    let store = Store::open(state.trees())?;
    let (_, digest) = chosen(&store, &log, &args.which)?;
    let (tree, folder) = (store.candidate(digest)?.source, args.folder.display());
    fs::create_dir(&args.folder).with_context(|| format!("cannot make the new folder {folder}"))?;
    let (reader, mut writer) = std::io::pipe()?;
    std::thread::scope(|threads| {
        let packing = threads.spawn(move || store.write_tar(tree, "", &mut writer));
        let mut archive = tar::Archive::new(reader);
        archive.set_preserve_mtime(false);
        let unpacked = archive.unpack(&args.folder);
        // The padding after the last file must be read too, or the writer would fail.
        unpacked
            .and_then(|()| std::io::copy(&mut archive.into_inner(), &mut std::io::sink()))
            .with_context(|| format!("cannot write {folder}"))?;
        anyhow::Ok(packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    })?;
    done(&format!("{} is in {folder}", digest.short()))
}
