//! Candidates: what a digest stands for.

use std::path::{Path, PathBuf};

use crucible_manifest::Recipe;
use crucible_types::Digest;
use serde::{Deserialize, Serialize};

use crate::edit::names;
use crate::error::{Error, Result};
use crate::objects::Kind;
use crate::store::Store;
use crate::tree::TreeId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub source: TreeId,
    pub reference: Option<TreeId>,
    pub recipe: Recipe,
}

impl Candidate {
    pub fn digest(&self) -> Digest {
        Kind::Candidate.id(&self.encode())
    }

    /// Names what a build is made from. No build sees the reference.
    pub fn build_digest(&self) -> Digest {
        Self { reference: None, ..self.clone() }.digest()
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a candidate is plain data")
    }
}

impl Store {
    /// When this returns, the candidate and all that it names will survive a loss of power.
    pub fn put_candidate(&self, candidate: &Candidate) -> Result<Digest> {
        self.require(candidate.source)?;
        candidate.reference.map(|tree| self.require(tree)).transpose()?;
        let digest = self.objects.put(Kind::Candidate, &candidate.encode())?;
        self.objects.pack.sync()?;
        Ok(digest)
    }

    pub fn candidate(&self, digest: Digest) -> Result<Candidate> {
        match self.objects.header(digest) {
            Ok(header) if header.kind == Kind::Candidate => {
                serde_json::from_slice(&self.objects.get(digest)?).map_err(|_| Error::Damaged { id: digest })
            }
            Ok(_) | Err(Error::Damaged { .. }) => Err(Error::UnknownDigest { prefix: digest.to_string() }),
            Err(other) => Err(other),
        }
    }

    /// The digest that the result of a task rests on, when it sees only `inputs` of the sources and `reference` of the
    /// reference. `None` is all of either. The result is only a name: no candidate is stored under it.
    pub fn narrow(&self, digest: Digest, inputs: Option<&[String]>, reference: Option<&[String]>) -> Result<Digest> {
        if inputs.is_none() && reference.is_none() {
            return Ok(digest);
        }
        Ok(self.part_of(&self.candidate(digest)?, inputs, reference)?.digest())
    }

    /// What such a task sees of a candidate. With `inputs` that is no build, so only the recipe's image is left.
    pub fn part_of(
        &self,
        whole: &Candidate,
        inputs: Option<&[String]>,
        reference: Option<&[String]>,
    ) -> Result<Candidate> {
        let mut part = whole.clone();
        if let Some(paths) = inputs {
            part.source = self.only(whole.source, paths)?;
            let Recipe { base_image, src_dir, .. } = part.recipe;
            part.recipe = Recipe { base_image, src_dir, ..Recipe::default() };
        }
        if let Some(paths) = reference {
            let all = whole.reference.unwrap_or_else(TreeId::empty);
            for path in paths {
                if self.lookup(all, &names(Path::new(path))?)?.is_none() {
                    return Err(Error::NotInReference { path: path.into() });
                }
            }
            part.reference = Some(self.only(all, paths)?);
        }
        Ok(part)
    }

    fn only(&self, tree: TreeId, paths: &[String]) -> Result<TreeId> {
        let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
        self.graft(TreeId::empty(), tree, &paths)
    }

    /// The one candidate whose digest starts so, with or without `sha256:`.
    pub fn resolve(&self, prefix: &str) -> Result<Digest> {
        let digits = prefix.strip_prefix("sha256:").unwrap_or(prefix).to_ascii_lowercase();
        self.objects.pack.refresh()?;
        let mut matches = self.objects.pack.select(|header| {
            header.kind == Kind::Candidate && !digits.is_empty() && header.id.hex().starts_with(&digits)
        });
        matches.sort();
        match matches[..] {
            [only] => Ok(only),
            [] => Err(Error::UnknownDigest { prefix: prefix.to_owned() }),
            _ => Err(Error::AmbiguousDigest { prefix: prefix.to_owned(), matches }),
        }
    }
}
