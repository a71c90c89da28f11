//! `diff`: what a candidate changed.

use std::io::{self, BufWriter, Write};

use anyhow::{Context as _, Result};
use crucible_engine::latest_run;
use crucible_manifest::Manifest;
use crucible_record::{Event, Key, Log};
use crucible_trees::Store;
use crucible_types::Digest;

use crate::args::{Diff, Which};
use crate::exit::Exit;
use crate::project::Context;
use crate::show;

pub(super) fn diff(context: &Context, args: &Diff) -> Result<Exit> {
    let (state, log) = context.records()?;
    let store = Store::open(state.trees())?;
    let (parent, digest) = chosen(&store, &log, &args.which)?;
    let to = store.candidate(digest)?.source;
    let from = match (parent, &args.base) {
        (Some(parent), None) => store.candidate(parent)?.source,
        (_, rev) => {
            let candidates = context.project(Manifest::load_for_stored)?.candidates(Some(digest))?;
            rev.as_deref().map_or_else(|| candidates.default_base(to), |rev| candidates.revision(rev))?
        }
    };
    let mut stdout = Closable(BufWriter::new(io::stdout().lock()));
    store.patch(from, to, &mut stdout)?;
    show::unless_closed(stdout.0.flush()).map(|()| Exit::Done)
}

/// Takes whatever is written after its reader has gone.
struct Closable<W>(W);

impl<W: Write> Write for Closable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a candidate was made from, if that is known, and the candidate.
pub(super) fn chosen(store: &Store, log: &Log, which: &Which) -> Result<(Option<Digest>, Digest)> {
    let Some(prefix) = &which.digest else { return in_last_run(log, which.iter) };
    let digest = store.resolve(prefix)?;
    Ok((parent_of(log, digest)?, digest))
}

fn in_last_run(log: &Log, iter: Option<u32>) -> Result<(Option<Digest>, Digest)> {
    let run = latest_run(log)?.context("there has been no run here: name a candidate with --digest")?;
    let baseline = run.started.baseline;
    let Some(iter) = iter else {
        return Ok((Some(baseline), run.best().and_then(|row| row.digest).unwrap_or(baseline)));
    };
    let row = run.row(iter).with_context(|| format!("run {} has no iteration {iter}", run.name))?;
    let parent = row.made_from().unwrap_or(baseline);
    Ok((Some(parent), row.digest.unwrap_or(parent)))
}

/// The incumbent that the candidate was made from, if a run made it.
fn parent_of(log: &Log, digest: Digest) -> Result<Option<Digest>> {
    let mut searched = Vec::new();
    for entry in log.find(Key::Readings(digest)) {
        let Some(run) = entry?.run.filter(|run| !searched.contains(run)) else { continue };
        for entry in log.find(Key::Run(&run)) {
            if let Event::Row(ended) = entry?.event
                && ended.row.digest == Some(digest)
            {
                return Ok(ended.row.made_from().or(Some(digest)));
            }
        }
        searched.push(run);
    }
    Ok(None)
}
