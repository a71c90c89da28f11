//! What a broker asks of the place where jobs run.

use std::path::PathBuf;
use std::time::Duration;

use crucible_manifest::JobTemplate;
use crucible_types::{Digest, Id, Measurement};

use crate::{Build, Fault, Substrate, Watch};

/// Runs each job at most once. An executor reads candidates, with their reference and recipe, from the store that it
/// was made with.
pub trait Executor: Send + Sync {
    fn substrate(&self) -> Result<Substrate, Fault>;

    /// Told the digest of what `fingerprint_cmd` printed. An executor that builds with the machine's own toolchains
    /// must not reuse what it built under another.
    fn fingerprinted(&self, _fingerprint: Digest) {}

    /// Whether this executor built the digest and the result is still there.
    fn is_built(&self, digest: Digest) -> Result<bool, Fault>;

    /// Whether it takes jobs that need the digest's build. It may have freed that build itself, and make it again.
    fn has_ever_built(&self, digest: Digest) -> Result<bool, Fault> {
        self.is_built(digest)
    }

    /// See [`crate::Broker::forget_build`].
    fn forget_build(&self, digest: Digest) -> Result<(), Fault>;

    /// See [`crate::Broker::keep_builds`]. An executor that frees no build has nothing to do.
    fn keep_builds(&self, _digests: &[Digest]) {}

    /// Builds the candidate unless it is built. A failed build is not remembered.
    fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault>;

    /// Runs the job to its end. An executor whose jobs are detached adopts the one with this id, if there is one.
    fn run(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault>;

    /// The job's result is safe on disk, so whatever is left of the job can go. Must not keep the caller waiting.
    fn release(&self, _id: Id) {}
}

pub struct BuildOrder {
    pub id: Id,
    pub digest: Digest,
    pub limit: Duration,
    /// Where to stream what the build prints.
    pub log: PathBuf,
}

pub struct Job<'a> {
    pub id: Id,
    pub digest: Digest,
    /// `$CRUCIBLE_TASK`.
    pub task: &'a str,
    /// `$CRUCIBLE_CASE`.
    pub case: Option<&'a str>,
    /// See [`crate::Call::pair`].
    pub pair: Option<Id>,
    /// See [`crate::Call::inputs`].
    pub inputs: Option<&'a [String]>,
    /// See [`crate::Call::exclusive`].
    pub exclusive: bool,
    pub template: &'a JobTemplate,
    /// The shorter of the template's timeout and the deadline, counted from the start of the command.
    pub limit: Duration,
    /// Where to stream what the job prints.
    pub log: PathBuf,
    /// Where to put a trace, synced to disk.
    pub artifact: PathBuf,
}
