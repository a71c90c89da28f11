//! Turns the user's folder, its revisions and an agent's edits into digests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crucible_manifest::{Manifest, Oracles, Recipe};
use crucible_trees::{Candidate, Repo, Store, TreeId, Workspace};
use crucible_types::{Digest, excerpt};

use crate::Error;

/// Makes candidates that share one reference and one recipe.
pub struct Candidates {
    pub(crate) store: Arc<Store>,
    root: PathBuf,
    /// The judge's files and the state, which are no part of a candidate.
    excluded: Vec<PathBuf>,
    /// `measure_cmd`'s script, relative to `root`. It runs inside the candidate, but belongs to today's judge.
    script: Vec<PathBuf>,
    /// That script and `[judge].frozen`.
    frozen: Vec<PathBuf>,
    /// Where a reference would be found if it came to exist, so that no edit may make one.
    vacant: Option<PathBuf>,
    pub reference: Option<TreeId>,
    recipe: Recipe,
}

/// What is left of someone's edits once the judge's files are put back.
pub(crate) struct Edit {
    /// `None` if nothing is left.
    pub(crate) digest: Option<Digest>,
    /// Says which edits were dropped, if any were.
    pub(crate) note: String,
}

impl Candidates {
    /// With today's reference. `also_excluded` names the state folder and the profile.
    pub fn new(store: Arc<Store>, manifest: &Manifest, also_excluded: Vec<PathBuf>) -> Result<Self, Error> {
        let reference = manifest.reference_dir.as_deref().map(|dir| store.snapshot_folder(dir)).transpose()?;
        Ok(Self::with(store, manifest, also_excluded, reference, manifest.templates.build.clone()))
    }

    /// With the reference and the recipe inside an earlier digest.
    pub fn like(
        digest: Digest,
        store: Arc<Store>,
        manifest: &Manifest,
        also_excluded: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        let Candidate { reference, recipe, .. } = store.candidate(digest)?;
        Ok(Self::with(store, manifest, also_excluded, reference, recipe))
    }

    fn with(
        store: Arc<Store>,
        manifest: &Manifest,
        also_excluded: Vec<PathBuf>,
        reference: Option<TreeId>,
        recipe: Recipe,
    ) -> Self {
        let root = manifest.repo.clone();
        let script = match &manifest.oracles {
            Oracles::Command(script) => script.file.as_deref().and_then(|file| file.strip_prefix(&root).ok()),
            Oracles::Graph(_) | Oracles::None => None,
        };
        let script: Vec<PathBuf> = script.map(PathBuf::from).into_iter().collect();
        let frozen = [&script[..], &manifest.judge.frozen].concat();
        Self {
            store,
            root,
            excluded: [manifest.excluded(), also_excluded].concat(),
            script,
            frozen,
            vacant: manifest.reference_dir.is_none().then(|| manifest.dir.join("reference")),
            reference,
            recipe,
        }
    }

    /// The files as they are now.
    pub fn working_tree(&self) -> Result<TreeId, Error> {
        self.with_script(self.store.snapshot(&self.root, &self.excluded)?)
    }

    pub fn revision(&self, rev: &str) -> Result<TreeId, Error> {
        self.with_script(self.store.snapshot_rev(&self.root, rev, &self.excluded)?)
    }

    /// The sources of an earlier candidate, less what is no part of one today.
    pub fn stored(&self, digest: Digest) -> Result<TreeId, Error> {
        let inside: Vec<_> =
            self.excluded.iter().filter_map(|path| path.strip_prefix(&self.root).ok()).map(PathBuf::from).collect();
        self.with_script(self.store.without(self.source(digest)?, &inside)?)
    }

    pub fn digest(&self, source: TreeId) -> Result<Digest, Error> {
        Ok(self.store.put_candidate(&Candidate { source, reference: self.reference, recipe: self.recipe.clone() })?)
    }

    /// HEAD, or its first parent if HEAD is the candidate itself; the candidate, if no such commit holds its folder.
    pub fn default_base(&self, candidate: TreeId) -> Result<TreeId, Error> {
        let Some(repo) = self.repo()? else { return Ok(candidate) };
        for rev in ["HEAD", "HEAD^"] {
            match self.committed(&repo, rev)? {
                Some((_, tree)) if tree == candidate => {}
                Some((_, tree)) if tree != TreeId::empty() => return Ok(tree),
                _ => break,
            }
        }
        Ok(candidate)
    }

    pub(crate) fn repo(&self) -> Result<Option<Repo>, Error> {
        Ok(Repo::discover(&self.root)?)
    }

    /// The commit that `rev` names, if there is one, with its tree; that is empty if the commit lacks the folder.
    pub(crate) fn committed(&self, repo: &Repo, rev: &str) -> Result<Option<(String, TreeId)>, Error> {
        let Some(commit) = repo.resolve(rev)? else { return Ok(None) };
        let tree = match self.revision(&commit) {
            Err(Error::Trees(crucible_trees::Error::NotInRevision { .. })) => TreeId::empty(),
            tree => tree?,
        };
        Ok(Some((commit, tree)))
    }

    /// A private copy for someone to edit, which ignores what the user's repository ignores.
    pub(crate) fn workspace(&self, dir: &Path) -> Result<Workspace, Error> {
        let mut workspace = Workspace::open(self.store.clone(), dir)?;
        if let Some(repo) = self.repo()? {
            workspace.ignore_as(&repo);
        }
        Ok(workspace)
    }

    pub(crate) fn frozen(&self) -> &[PathBuf] {
        &self.frozen
    }

    /// The tree with `measure_cmd`'s script as it is on disk now, even if git ignores it.
    fn with_script(&self, tree: TreeId) -> Result<TreeId, Error> {
        Ok(if self.script.is_empty() { tree } else { self.store.graft_live(tree, &self.root, &self.script)? })
    }

    pub(crate) fn source(&self, digest: Digest) -> Result<TreeId, Error> {
        Ok(self.store.candidate(digest)?.source)
    }

    /// `onto`, with what `candidate` changed in `parent`. `None` if that does not merge. Neither has changed a frozen
    /// path, so the merge does not.
    pub(crate) fn merge(&self, parent: Digest, onto: Digest, candidate: Digest) -> Result<Option<Digest>, Error> {
        let merged = self.store.merge(self.source(parent)?, self.source(onto)?, self.source(candidate)?)?;
        merged.map(|tree| self.digest(tree)).transpose()
    }

    /// Takes the edits from `before` to `after`, less those to the judge.
    pub(crate) fn accept(&self, before: TreeId, after: TreeId) -> Result<Edit, Error> {
        let inside = self.excluded.iter().chain(&self.vacant).filter_map(|path| path.strip_prefix(&self.root).ok());
        let guarded: Vec<PathBuf> = inside.map(PathBuf::from).chain(self.frozen.iter().cloned()).collect();
        let allowed = self.store.graft(after, before, &guarded)?;
        let dropped: Vec<_> =
            self.store.changes(allowed, after)?.iter().map(|change| change.path.display().to_string()).collect();
        let note = match dropped.is_empty() {
            true => String::new(),
            false => format!("edits to the frozen judge were dropped: {}", excerpt(&dropped.join(", "), 300)),
        };
        Ok(Edit { digest: (allowed != before).then(|| self.digest(allowed)).transpose()?, note })
    }
}
