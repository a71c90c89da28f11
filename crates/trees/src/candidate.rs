//! Candidates: what a digest stands for.

use crucible_manifest::Recipe;
use crucible_types::Digest;
use serde::{Deserialize, Serialize};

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
