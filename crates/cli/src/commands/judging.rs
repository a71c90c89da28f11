//! What every command that takes readings sets up first.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use crucible_engine::{Candidates, Judge, Judging, Session};
use crucible_manifest::Oracles;
use crucible_trees::TreeId;
use crucible_types::{Digest, Verdict};

use crate::exit::Exit;
use crate::project::Project;
use crate::show::{self, progress::Progress};
use crate::signals::stop_on_signal;
use crate::substrate::Substrates;

impl Project<'_> {
    /// Opens the log for writing, and starts to show progress and to listen for Ctrl-C.
    pub(super) fn session(&self) -> Result<(Session, Arc<Progress>)> {
        // Before anything is written or read for a command that cannot go on.
        Substrates { project: self, reference: None }.settings()?;
        let (context, (state, store)) = (self.context, self.stored()?);
        stop_on_signal(&context.stop, self.is_detached())?;
        let builds = self.manifest.templates.build.install_cmd.is_some() || self.profile.kubernetes.is_some();
        let progress = Arc::new(Progress::new(context.var("TERM") == Some("dumb"), builds));
        let session = Session::open(state, store, context.stop.clone(), context.telemetry.clone(), progress.clone());
        Ok((session.map_err(|error| anyhow::anyhow!("{error}"))?, progress))
    }

    /// With today's reference, or with the reference and the recipe of an earlier digest.
    pub(super) fn candidates(&self, like: Option<Digest>) -> Result<Candidates> {
        let (store, excluded) = (self.stored()?.1, self.also_excluded()?);
        Ok(match like {
            Some(digest) => Candidates::like(digest, store, &self.manifest, excluded)?,
            None => Candidates::new(store, &self.manifest, excluded)?,
        })
    }

    pub(super) fn judge(&self, reference: Option<TreeId>, grade_script: Option<String>) -> Result<Judge<'_>> {
        let judge = crucible_engine::judge(&self.manifest, &Substrates { project: self, reference }, grade_script)?;
        judge.context("the manifest has neither tasks nor a measure_cmd")
    }

    /// The base for `candidate`, if any task is graded against one.
    pub(super) fn base(&self, candidates: &Candidates, candidate: TreeId, rev: Option<&str>) -> Result<Option<Digest>> {
        let named = rev.map(|rev| candidates.revision(rev)).transpose()?;
        if !matches!(&self.manifest.oracles, Oracles::Graph(graph) if graph.has_base()) {
            return Ok(None);
        }
        Ok(Some(candidates.digest(named.map_or_else(|| candidates.default_base(candidate), Ok)?)?))
    }

    pub(super) fn show_verdict(&self, verdict: &Verdict) -> Result<Exit> {
        if self.context.options.json {
            show::json(verdict)?;
        } else {
            let (objective, program) = (self.manifest.judge.objective.as_deref(), self.context.program());
            show::to_stdout(&show::verdict::render(verdict, objective, &self.stored()?.0, &program))?;
        }
        Ok(verdict.into())
    }
}
