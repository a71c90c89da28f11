//! The run's branch in the user's repository: where it starts, and a commit for each kept candidate.

use crucible_record::{Row, TurnResult};
use crucible_trees::{Repo, Store, TreeId};
use crucible_types::{Figure, printable};

use super::Progress;
use crate::{Candidates, Error, Session};

pub(super) struct Start {
    /// The baseline.
    pub(super) tree: TreeId,
    pub(super) commit: Option<String>,
    /// That commit was made for the run.
    pub(super) uncommitted: bool,
}

pub(super) fn starting_point(session: &Session, candidates: &Candidates, repo: Option<&Repo>) -> Result<Start, Error> {
    let working = candidates.working_tree()?;
    let Some(repo) = repo else { return Ok(Start { tree: working, commit: None, uncommitted: true }) };
    match candidates.committed(repo, "HEAD")? {
        Some((head, committed)) if committed != TreeId::empty() => {
            let tree = session.store.graft(committed, working, candidates.frozen())?;
            if committed != working {
                let but = if tree == committed { "" } else { ", except that frozen paths are as they are on disk" };
                session.observer.notice(&format!(
                    "the working tree is dirty; the run starts from HEAD, without the uncommitted changes{but}"
                ));
            }
            Ok(Start { tree, commit: Some(head), uncommitted: false })
        }
        // No commit holds the candidate, so the branch begins with one that does.
        head => {
            let parent = head.as_ref().map(|(commit, _)| commit.as_str());
            let commit = repo.commit(&session.store, parent, TreeId::empty(), working, "Add the baseline")?;
            Ok(Start { tree: working, commit: Some(commit), uncommitted: true })
        }
    }
}

/// Git cannot have both a branch `crucible` and branches beneath it.
pub(super) fn name(repo: &Repo, run: &str) -> Result<String, Error> {
    Ok(format!("crucible{}{run}", if repo.resolve("refs/heads/crucible")?.is_some() { '-' } else { '/' }))
}

/// A commit of everything that was kept since the last one.
pub(super) fn commit(
    repo: &Repo,
    store: &Store,
    progress: &Progress,
    row: &Row,
    turn: &TurnResult,
) -> Result<String, Error> {
    let last = progress.rows.iter().rfind(|row| row.commit.is_some());
    let parent = last.map_or(&progress.started.commit, |row| &row.commit);
    let from = last.and_then(|row| row.digest).unwrap_or(progress.started.baseline);
    let to = row.digest.unwrap_or(from);
    let objective = printable(progress.started.objective.as_deref().unwrap_or("score"));
    let subject = match row.score {
        Some(score) => format!("Iteration {}: {objective} {}", row.iter, Figure::rounded(score)),
        None => format!("Iteration {}", row.iter),
    };
    let body: String = turn.summary.lines().map(|line| printable(line) + "\n").collect();
    let message = format!("{subject}\n\n{body}\nCrucible-Digest: {to}\n").replace("\n\n\n", "\n\n");
    Ok(repo.commit(store, parent.as_deref(), store.candidate(from)?.source, store.candidate(to)?.source, &message)?)
}

/// Points the branch at the newest commit in the log. The log comes first, so a crash never leaves an unjudged commit
/// on the branch.
pub(super) fn advance(repo: &Repo, progress: &Progress) -> Result<(), Error> {
    let newest = progress.rows.iter().rev().find_map(|row| row.commit.as_deref());
    if let Some((branch, commit)) = progress.started.branch.as_deref().zip(newest) {
        let is_ours = |tip: &String| progress.rows.iter().rev().any(|row| row.commit.as_ref() == Some(tip));
        match repo.resolve(&format!("refs/heads/{branch}"))? {
            Some(tip) if tip == commit => {}
            Some(tip) if !is_ours(&tip) => return Err(Error::BranchMoved { commit: commit.to_owned() }),
            _ => repo.set_branch(branch, commit)?,
        }
    }
    Ok(())
}
