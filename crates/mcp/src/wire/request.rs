//! The tools' arguments. Their doc comments are the descriptions that MCP clients show.
//!
//! Unknown fields are refused, so a caller that tries to pass a command learns that it was not run.

use crucible_trees::TreeId;
use crucible_types::{Digest, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Base64;

/// The arguments of one tool.
pub(crate) trait Request: Serialize + JsonSchema + 'static {
    const TOOL: &'static str;
}

macro_rules! tools {
    ($($request:ty => $tool:literal,)*) => {
        $(impl Request for $request {
            const TOOL: &'static str = $tool;
        })*
    };
}

tools! {
    BuildRequest => "codegen_build",
    TaskRequest => "codegen_task",
    ListJobs => "codegen_jobs",
    FetchLog => "fetch_log",
    FetchTrace => "fetch_trace",
    Cancel => "cancel_job",
    Attach => "attach_job",
    Upload => "upload_tree",
    Describe => "describe_broker",
    ForgetBuild => "forget_build",
    KeepBuilds => "keep_builds",
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BuildRequest {
    /// A candidate that this broker already knows, as `sha256:<hex>`.
    #[schemars(with = "Option<String>")]
    pub(crate) digest: Option<Digest>,
    /// A source tree sent with `upload_tree`. The broker adds its own reference and recipe.
    #[schemars(with = "Option<String>")]
    pub(crate) tree: Option<TreeId>,
    /// Names the build and its log: 16 hexadecimal digits.
    #[schemars(with = "Option<String>")]
    pub(crate) id: Option<Id>,
    /// Answer with `progress` within seconds, instead of waiting for the end.
    pub(crate) follow: Option<Follow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskRequest {
    /// A digest that `codegen_build` returned, as `sha256:<hex>`.
    #[schemars(with = "String")]
    pub(crate) digest: Digest,
    /// The task's name, which the job sees as `$CRUCIBLE_TASK`.
    pub(crate) task: String,
    /// One of the task's cases, which the job sees as `$CRUCIBLE_CASE`.
    pub(crate) case: Option<String>,
    /// The name of one of the broker's job templates; `codegen_jobs` lists them.
    pub(crate) job: String,
    /// Any text that names this run. A new one runs the job afresh, past the memo; one used before attaches to its run.
    pub(crate) id: Option<String>,
    /// No other job of this broker runs on its machine meanwhile. For timings.
    #[serde(default)]
    pub(crate) exclusive: bool,
    /// 16 hexadecimal digits. Two runs of a task that give the same ones get the same GPUs, where that can be chosen.
    #[schemars(with = "Option<String>")]
    pub(crate) pair: Option<Id>,
    /// The only paths of the candidate that the job sees. With any list it sees no build, and needs none.
    pub(crate) inputs: Option<Vec<String>>,
    /// The digest's source tree, in case the broker does not know the digest. See `upload_tree`.
    #[schemars(with = "Option<String>")]
    pub(crate) tree: Option<TreeId>,
    /// From `describe_broker`. The call is rejected if the broker's templates or substrate have changed since.
    #[schemars(with = "Option<String>")]
    pub(crate) terms: Option<Digest>,
    /// Answer with `progress` within seconds, instead of waiting for the end.
    pub(crate) follow: Option<Follow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForgetBuild {
    /// A candidate, as `sha256:<hex>`.
    #[schemars(with = "String")]
    pub(crate) digest: Digest,
    /// The digest's source tree, in case the broker does not know the digest. See `upload_tree`.
    #[schemars(with = "Option<String>")]
    pub(crate) tree: Option<TreeId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeepBuilds {
    /// 16 hexadecimal digits that name the caller. Its list replaces the one that it gave before.
    #[schemars(with = "String")]
    pub(crate) owner: Id,
    /// At most 64 candidates, each as `sha256:<hex>`.
    #[schemars(with = "Vec<String>")]
    pub(crate) digests: Vec<Digest>,
}

/// The arguments of the tools that each stand for one template.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shorthand {
    /// A digest that `codegen_build` returned, as `sha256:<hex>`.
    #[schemars(with = "String")]
    pub(crate) digest: Digest,
    /// Any text that names this run. A new one runs the job afresh, past the memo; one used before attaches to its run.
    pub(crate) id: Option<String>,
}

/// What the caller already knows of a job.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Follow {
    /// How many bytes of the log it has.
    pub(crate) log_offset: u64,
    /// The last reason for waiting that it was told.
    pub(crate) waiting: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attach {
    /// The `id` of an earlier reply.
    #[schemars(with = "String")]
    pub(crate) id: Id,
    #[serde(default)]
    pub(crate) follow: Follow,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cancel {
    /// The `id` of an earlier reply, or one that `codegen_jobs` lists.
    #[schemars(with = "String")]
    pub(crate) id: Id,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchLog {
    /// The `id` of an earlier reply, or one that `codegen_jobs` lists.
    #[schemars(with = "String")]
    pub(crate) id: Id,
    /// The first byte to return: 0, or the last reply's `next_offset`.
    #[serde(default)]
    pub(crate) offset: u64,
    /// Return the exact bytes as `base64`, instead of `text`.
    #[serde(default)]
    pub(crate) base64: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchTrace {
    /// The `id` of a reply that had `artifact_bytes`.
    #[schemars(with = "String")]
    pub(crate) id: Id,
    /// The first byte to return: 0, or the last reply's `next_offset`.
    #[serde(default)]
    pub(crate) offset: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    /// The source tree that is being sent.
    #[schemars(with = "String")]
    pub(crate) tree: TreeId,
    /// Objects that the last reply wanted, as a bundle of Crucible's store in base64.
    #[schemars(with = "String")]
    pub(crate) bundle: Base64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListJobs {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Describe {}
