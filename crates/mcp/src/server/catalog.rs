//! The tools that a broker lists.

use crucible_manifest::Templates;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;

use crate::wire::{
    Attach, BuildRequest, Cancel, Describe, FetchLog, FetchTrace, ForgetBuild, KeepBuilds, ListJobs, Request,
    Shorthand, TaskRequest, Upload,
};

pub(super) const INSTRUCTIONS: &str = "Builds code candidates and runs the broker's own job templates on them. Call \
    `codegen_build` for a digest, then `codegen_task`. Every reply has a `status`. `job_failed` is a fact about the \
    candidate. `error` is a failure of the machines, and worth another try. `rejected` is a mistake in the call.";

const RUN_REPLIES: &str = "Waits for the job and answers `measured` (with `output`, the parsed $OUT), `profiled` (see \
    `fetch_trace`) or `job_failed` (with a `note`), each with `id`, `exit_code`, `secs` and `log_tail`. The job outlives \
    the connection. Repeating the call attaches to it, or returns its result with `cached`; only `cancel_job` ends it.";

/// A tool that runs the template of one name, as a task of that name.
#[derive(Clone, Copy)]
pub(super) struct ShorthandTool {
    tool: &'static str,
    pub(super) job: &'static str,
    /// It takes timings, which a neighbour would disturb.
    pub(super) exclusive: bool,
}

const SHORTHANDS: [ShorthandTool; 3] = [
    ShorthandTool { tool: "codegen_benchmark", job: "benchmark", exclusive: true },
    ShorthandTool { tool: "codegen_lm_eval", job: "lm_eval", exclusive: false },
    ShorthandTool { tool: "codegen_profile", job: "profile", exclusive: true },
];

pub(super) fn shorthand(tool: &str) -> Option<ShorthandTool> {
    SHORTHANDS.into_iter().find(|shorthand| shorthand.tool == tool)
}

pub(super) fn tools(templates: &Templates) -> Vec<Tool> {
    let mut tools = vec![
        acts::<BuildRequest>(
            "Builds a candidate; with no arguments, the broker's own repository as it is now. Answers `built` with the \
             `digest` that other tools take, or `job_failed` with the compiler's words in `note`. What is already built \
             is not built again.",
        ),
        acts::<TaskRequest>(&format!("Runs one job template on a built digest, as the named task. {RUN_REPLIES}")),
    ];
    for ShorthandTool { tool, job, .. } in SHORTHANDS.into_iter().filter(|it| templates.job.contains_key(it.job)) {
        tools.push(declare::<Shorthand>(tool, &format!("Runs the `{job}` template on a built digest. {RUN_REPLIES}")));
    }
    tools.extend([
        reads::<ListJobs>("Lists the job `templates`, and the `jobs` that are running or waiting, with why they wait."),
        reads::<FetchLog>(
            "Returns up to 2 MiB of what a job or a build printed. To follow it, call again from `next_offset` while \
             `more` is true: a call that finds nothing new waits a few seconds for it.",
        ),
        reads::<FetchTrace>(
            "Returns up to 2 MiB of a job's trace, or of an $OUT too large for its reply, as `base64`. Call again from \
             `next_offset` while `more` is true.",
        ),
        declare::<Cancel>(
            Cancel::TOOL,
            "Ends a job or a build, for every caller, and answers `ended` once it is over.",
        )
        .annotate(ToolAnnotations::new().destructive(true).idempotent(true)),
        acts::<Attach>(
            "For engines. Answers `progress` within seconds: why the job waits, the next bytes of its log, and at last \
             its outcome. It never starts a job, and declares an unknown one over.",
        ),
        acts::<Upload>(
            "For engines. Stores part of a source tree, and answers with the objects that are still `wanted`.",
        ),
        reads::<Describe>("For engines. Returns the broker's substrate, caps, templates and reference."),
        acts::<ForgetBuild>("For engines. Makes the next build of a digest start from nothing but its sources."),
        acts::<KeepBuilds>("For engines. Names the builds that the broker must not free to make room."),
    ]);
    tools
}

fn declare<T: JsonSchema + 'static>(name: &'static str, description: &str) -> Tool {
    Tool::new(name, description.to_owned(), JsonObject::new())
        .with_input_schema::<T>()
        .annotate(ToolAnnotations::new().destructive(false).idempotent(true))
}

fn acts<T: Request>(description: &str) -> Tool {
    declare::<T>(T::TOOL, description)
}

fn reads<T: Request>(description: &str) -> Tool {
    acts::<T>(description).annotate(ToolAnnotations::new().read_only(true))
}
