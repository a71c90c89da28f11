//! The run's branch in the user's repository: one line of commits, one for each keep.

use crucible_record::{Recommitted, Row};
use crucible_search::Progress;
use crucible_trees::Repo;
use crucible_types::{Digest, Figure, printable};

use super::start;
use crate::{Candidates, Error};

/// Git cannot have both a branch `crucible` and branches beneath it.
pub(super) fn name(repo: &Repo, run: &str) -> Result<String, Error> {
    Ok(format!("crucible{}{run}", if repo.resolve("refs/heads/crucible")?.is_some() { '-' } else { '/' }))
}

pub(super) struct Branch<'a> {
    pub(super) repo: &'a Repo,
    pub(super) candidates: &'a Candidates,
    pub(super) progress: &'a Progress,
}

/// A commit, and the candidate that it holds.
type Tip = (Option<String>, Digest);

impl Branch<'_> {
    fn tip(&self, keep: Option<&Row>) -> Tip {
        let started = &self.progress.started;
        match keep {
            Some(keep) => (keep.commit.clone(), keep.digest.unwrap_or(started.baseline)),
            None => (started.commit.clone(), started.baseline),
        }
    }

    fn newest(&self) -> Option<&Row> {
        self.progress.keeps().rfind(|row| row.commit.is_some())
    }

    /// A commit of everything that was kept since the last one.
    pub(super) fn commit(&self, row: &Row) -> Result<String, Error> {
        self.commit_on(&self.tip(self.newest()), row)
    }

    fn commit_on(&self, (parent, from): &Tip, row: &Row) -> Result<String, Error> {
        let to = row.digest.unwrap_or(*from);
        let objective = printable(self.progress.started.objective.as_deref().unwrap_or("score"));
        let subject = match row.score {
            Some(score) => format!("Iteration {}: {objective} {}", row.iter, Figure::rounded(score)),
            None => format!("Iteration {}", row.iter),
        };
        let summary = self.progress.turn(row.iter).map_or("", |turn| &turn.summary);
        let body: String = summary.lines().map(|line| printable(line) + "\n").collect();
        let message = format!("{subject}\n\n{body}\nCrucible-Digest: {to}\n").replace("\n\n\n", "\n\n");
        let (from, to) = (self.candidates.source(*from)?, self.candidates.source(to)?);
        Ok(self.repo.commit(&self.candidates.store, parent.as_deref(), from, to, &message)?)
    }

    /// Commits every keep after the newest one that git still has. `None` if nothing was missing.
    pub(super) fn restore(&self) -> Result<Option<Recommitted>, Error> {
        let exists = |commit: &Option<String>| {
            Ok::<_, Error>(match commit {
                Some(commit) => self.repo.resolve(commit)?.is_some(),
                None => false,
            })
        };
        let (mut missing, mut surviving) = (Vec::new(), None);
        for keep in self.progress.keeps().rev() {
            if exists(&keep.commit)? {
                surviving = Some(keep);
                break;
            }
            missing.push(keep);
        }
        let (mut tip, mut commits) = (self.tip(surviving), Vec::new());
        if surviving.is_none() && !exists(&tip.0)? {
            tip.0 = start::on_head(self.candidates, Some(self.repo), self.candidates.source(tip.1)?)?.commit;
            commits.extend(tip.0.clone().map(|commit| (0, commit)));
        }
        for keep in missing.into_iter().rev() {
            let commit = self.commit_on(&tip, keep)?;
            commits.push((keep.iter, commit.clone()));
            tip = (Some(commit), self.tip(Some(keep)).1);
        }
        Ok((!commits.is_empty()).then_some(Recommitted { commits }))
    }

    /// Points the branch at the newest commit in the log. The log comes first, so a crash never leaves an unjudged commit
    /// on the branch.
    pub(super) fn advance(&self) -> Result<(), Error> {
        let newest = self.newest().and_then(|row| row.commit.as_deref());
        let Some((branch, commit)) = self.progress.started.branch.as_deref().zip(newest) else { return Ok(()) };
        let is_ours = |tip: &String| self.progress.keeps().rev().any(|row| row.commit.as_ref() == Some(tip));
        match self.repo.resolve(&format!("refs/heads/{branch}"))? {
            Some(tip) if tip == commit => Ok(()),
            Some(tip) if !is_ours(&tip) => Err(Error::BranchMoved { commit: commit.to_owned() }),
            _ => Ok(self.repo.set_branch(branch, commit)?),
        }
    }
}
