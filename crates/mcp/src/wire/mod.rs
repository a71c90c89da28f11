//! What travels between a broker and its callers.

mod reply;
mod request;

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crucible_types::{Digest, Id};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use reply::{Description, Done, LiveJob, Outcome, Progress, Reply, Report, TemplateSummary};
pub(crate) use request::{
    Attach, BuildRequest, Cancel, Describe, FetchLog, FetchTrace, Follow, ForgetBuild, KeepBuilds, ListJobs, Request,
    Shorthand, TaskRequest, Upload,
};

/// Raised whenever an engine and a broker of different versions would misread each other.
pub(crate) const VERSION: u32 = 3;

/// The name under which our own client introduces itself.
pub(crate) const CLIENT_NAME: &str = "crucible";

/// The query of the URL that an engine hands to its `measure_cmd`, which then has the broker as if to itself.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Loan {
    /// Stands in for the broker's own repository.
    pub(crate) candidate: Option<Digest>,
    /// Calls share results only within one scope, so that a rerun of the command really runs its jobs.
    pub(crate) scope: Option<Id>,
}

/// Bytes, as base64 text.
#[derive(Debug, Default)]
pub(crate) struct Base64(pub(crate) Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Cow::<str>::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text.as_bytes()).map(Self).map_err(serde::de::Error::custom)
    }
}
