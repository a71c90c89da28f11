//! A broker's templates as one JSON value: `[measure]` with a `job` map and without `task`.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::diagnostics::Diagnostics;
use crate::keys::home_of;
use crate::keys::manifest::MeasureKeys;
use crate::keys::shape::{Item, Shape};
use crate::load::templates::templates;
use crate::manifest::{JobKind, JobTemplate, Templates};
use crate::report::Report;
use crate::source;

/// The environment variable that holds it.
pub const BROKER_DEFAULTS_VAR: &str = "BROKER_CODEGEN_TOOLS_DEFAULTS";

impl Templates {
    pub fn to_broker_defaults(&self) -> String {
        let job: Value = self.job.iter().map(|(name, template)| (name.as_str(), job_keys(template))).collect();
        without_nulls(json!({"gpus": self.gpus, "build": self.build, "job": job})).to_string()
    }

    /// The keys that only an engine reads, such as `score_task`, are allowed and have no effect.
    pub fn from_broker_defaults(json: &str) -> Result<Self, Diagnostics> {
        source::within_limit(Path::new(BROKER_DEFAULTS_VAR), json.len())?;
        let refuse = |message: String| Diagnostics::of_file(BROKER_DEFAULTS_VAR, message, None);
        let object = serde_json::from_str(json).map_err(|cause| refuse(format!("not a JSON object: {cause}")))?;
        // Written out as TOML, it meets the manifest's own rules and its mistakes can be pointed at.
        let text = toml::to_string(&without_nulls(Value::Object(object)))
            .map_err(|cause| refuse(format!("not a [measure] table: {cause}")))?;

        let mut report = Report::new(format!("{BROKER_DEFAULTS_VAR} (shown as TOML)"), &text, home_of);
        let document = source::parse(&text, &mut report);
        let keys =
            document.and_then(|document| MeasureKeys::read(Item { key: "measure", value: &document }, &mut report));
        let mut keys = keys.unwrap_or_default();
        if let Some(span) = &keys.task.span {
            report.error_with(span, "a broker is not given tasks", "leave `task` out: the graph is the engine's");
        }
        let jobs_are_known = !keys.job.is_wrong();
        let templates = templates(&mut keys, &mut report);
        if jobs_are_known && templates.job.is_empty() {
            report.add(None, "a broker needs a job template to run, and `job` has none".into(), None);
        }
        report.finish(templates)
    }
}

fn job_keys(template: &JobTemplate) -> Value {
    let (kind, trace_ext) = match &template.kind {
        JobKind::Trace { ext } => ("trace", ext.as_ref()),
        JobKind::Metrics | JobKind::Verdict { .. } => ("metrics", None),
    };
    json!({
        "command": template.command,
        "kind": kind,
        "trace_ext": trace_ext,
        "gpus": template.gpus,
        "timeout": template.timeout.map(duration_text),
        "env": template.env,
        "transport_exit_codes": template.transport_exit_codes,
        "reference": template.reference,
    })
}

fn duration_text(time: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(time).unwrap_or(jiff::SignedDuration::MAX))
}

/// TOML says "not set" by leaving a key out.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        other => other,
    }
}
