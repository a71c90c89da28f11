//! `gc`: frees what can be made again, and old logs.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context as _, Result};
use crucible_manifest::Manifest;
use serde_json::json;

use crate::args::Gc;
use crate::exit::{Exit, done};
use crate::project::Context;
use crate::show;

/// A receipt is the only record of a job whose engine died, until another engine asks for it.
const KEEP_RECEIPTS: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn gc(context: &Context, args: &Gc) -> Result<Exit> {
    let project = context.project(Manifest::load_for_broker)?;
    let (state, store) = project.stored()?;
    let trees = project.local_executor()?.gc().context("cannot free the built trees")? + store.gc()?;
    let logs = remove_older(&state.attempts(), Some("log"), args.keep_logs).context("cannot free the logs")?
        + remove_older(&state.receipts(), None, KEEP_RECEIPTS).context("cannot free the receipts")?;
    if context.options.json {
        return show::json(&json!({"trees": trees, "logs": logs})).map(|()| Exit::Done);
    }
    let megabytes = |bytes: u64| bytes as f64 / 1e6;
    let kept = "Every result is kept, and every digest can still be regraded.";
    done(&format!("Freed {:.1} MB of built trees and {:.1} MB of logs. {kept}", megabytes(trees), megabytes(logs)))
}

fn remove_older(folder: &Path, extension: Option<&str>, age: Duration) -> io::Result<u64> {
    let mut freed = 0;
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        let Ok(found) = path.symlink_metadata() else { continue };
        if path.extension().and_then(|it| it.to_str()) == extension
            && found.modified()?.elapsed().is_ok_and(|it| it >= age)
        {
            fs::remove_file(path)?;
            freed += found.len();
        }
    }
    Ok(freed)
}
