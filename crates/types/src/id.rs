//! Names for attempts, readings and engines.

use std::{fmt, str::FromStr};

use crate::Digest;

/// Written as 16 hexadecimal digits, so it is safe in a path, a URL and a Kubernetes name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an id: expected 16 hexadecimal digits")]
pub struct BadId(String);

impl Id {
    pub fn random() -> Self {
        Self(getrandom::u64().expect("Linux always supplies random bytes"))
    }

    /// The same id for the same value, so that a restarted engine finds its own work.
    pub fn derived(from: &impl serde::Serialize) -> Self {
        Digest::of_json(from).into()
    }
}

impl From<Digest> for Id {
    fn from(digest: Digest) -> Self {
        Self(u64::from_be_bytes(std::array::from_fn(|i| digest.0[i])))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Id {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let mut bytes = [0; 8];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| BadId(text.to_owned()))?;
        Ok(Self(u64::from_be_bytes(bytes)))
    }
}

crate::serde_as_text!(Id);
