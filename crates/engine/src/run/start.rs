//! A new run's baseline, and the commit that its branch builds on.

use crucible_trees::{Repo, TreeId};

use super::named_run;
use crate::{Candidates, Error, Session};

pub(super) struct Start {
    /// The baseline.
    pub(super) tree: TreeId,
    pub(super) commit: Option<String>,
    /// None of the user's commits holds the candidate's folder.
    pub(super) uncommitted: bool,
    /// The run whose best candidate it is.
    pub(super) from: Option<String>,
}

/// `from` names a run, a revision or a digest. Without it, the run starts from HEAD.
pub(super) fn choose(
    session: &Session,
    candidates: &Candidates,
    repo: Option<&Repo>,
    from: Option<&str>,
) -> Result<Start, Error> {
    let working = candidates.working_tree()?;
    let committed = |rev: &str| {
        let found = repo.map(|repo| candidates.committed(repo, rev)).transpose()?.flatten();
        Ok::<_, Error>(found.filter(|(_, tree)| *tree != TreeId::empty()))
    };
    let start = if let Some(name) = from {
        if let Some(run) = named_run(&session.log, name)? {
            let tree = candidates.stored(run.incumbent())?;
            let newest = run.keeps().next_back().map_or(&run.started.commit, |keep| &keep.commit);
            let start = match newest.as_deref().map(committed).transpose()?.flatten() {
                Some((commit, _)) => {
                    Start { tree, commit: Some(commit), uncommitted: run.started.uncommitted, from: None }
                }
                None => on_head(candidates, repo, tree)?,
            };
            Start { from: Some(run.name), ..start }
        } else if let Some((commit, tree)) = committed(name)? {
            Start { tree, commit: Some(commit), uncommitted: false, from: None }
        } else {
            let digest = session.store.resolve(name).map_err(|error| match error {
                crucible_trees::Error::UnknownDigest { .. } => Error::UnknownStart(name.to_owned()),
                error => error.into(),
            })?;
            on_head(candidates, repo, candidates.stored(digest)?)?
        }
    } else if let Some((head, tree)) = committed("HEAD")? {
        if tree != working {
            let is_same = session.store.graft(tree, working, candidates.frozen())? == tree;
            let but = if is_same { "" } else { ", except that frozen paths are as they are on disk" };
            session.observer.notice(&format!(
                "the working tree is dirty; the run starts from HEAD, without the uncommitted changes{but}"
            ));
        }
        Start { tree, commit: Some(head), uncommitted: false, from: None }
    } else {
        on_head(candidates, repo, working)?
    };
    Ok(Start { tree: session.store.graft(start.tree, working, candidates.frozen())?, ..start })
}

/// Starts from a tree that may be in no commit: the branch then begins with one that makes it from HEAD.
pub(super) fn on_head(candidates: &Candidates, repo: Option<&Repo>, tree: TreeId) -> Result<Start, Error> {
    let Some(repo) = repo else { return Ok(Start { tree, commit: None, uncommitted: true, from: None }) };
    let (head, held) = candidates.committed(repo, "HEAD")?.unzip();
    let held = held.unwrap_or_else(TreeId::empty);
    let commit = match head {
        Some(head) if held == tree && held != TreeId::empty() => head,
        head => repo.commit(&candidates.store, head.as_deref(), held, tree, "Add the baseline")?,
    };
    Ok(Start { tree, commit: Some(commit), uncommitted: held == TreeId::empty(), from: None })
}
