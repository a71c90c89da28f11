//! Reads from a measurement the few values that grading needs.

use std::collections::BTreeSet;

use crucible_manifest::{Baseline, Grading, JobKind};
use crucible_types::{MAX_OUT_BYTES, Measurement, Out, excerpt};

use crate::json::{Object, strict_json};

/// The most characters of a harness's note that go into a task's note. The log holds the whole `$OUT`.
const NOTE_CHARS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// Why the job fails whatever its values are.
    pub flaw: Option<String>,
    pub pass: Option<bool>,
    pub metric: Option<f64>,
    pub note: String,
    pub solved: bool,
    pub findings: Option<BTreeSet<String>>,
    pub secs: f64,
}

impl Observation {
    pub fn of(measurement: &Measurement, kind: &JobKind, grading: &Grading) -> Self {
        let mut seen = Self { secs: measurement.secs, ..Self::default() };
        let read = match (kind, &measurement.out) {
            (JobKind::Verdict { .. }, out) => VerdictLine::of(out).map(|line| {
                (seen.pass, seen.metric, seen.solved) = (Some(line.valid), line.score, line.solved);
                seen.note = line.note;
            }),
            (_, Out::Trace(1..)) => Ok(()),
            (_, Out::Trace(0) | Out::Empty) => Err("$OUT is empty".into()),
            (_, Out::Missing) => Err("$OUT is missing: the command did not write it".into()),
            (_, Out::NotAFile) => Err("$OUT is not a regular file".into()),
            (_, Out::NotText) => Err("$OUT is not JSON: it is not UTF-8 text".into()),
            (_, Out::TooLarge(bytes)) => {
                Err(format!("$OUT holds {bytes} bytes, and the limit is {} MiB", MAX_OUT_BYTES >> 20))
            }
            (_, Out::Text(text)) => seen.read(text, grading),
        };
        seen.flaw = if measurement.end.is_success() { read.err() } else { Some(measurement.end.to_string()) };
        seen
    }

    fn read(&mut self, text: &str, grading: &Grading) -> Result<(), String> {
        let out = Object::parse(text).map_err(|instead| format!("$OUT {instead}"))?;
        self.note = note(&out);
        self.solved = out.get("solved") == Some("true");
        self.pass = boolean(&out, &grading.pass_key)?;
        self.metric = number(&out, &grading.metric_key)?;
        if grading.baseline == Some(Baseline::NoNewFindings) {
            let listed = out.get("findings").and_then(|text| serde_json::from_str(text).ok());
            self.findings = Some(listed.ok_or("$OUT has no `findings`, a list of strings")?);
        }
        Ok(())
    }
}

/// What `measure_cmd` and `grade_cmd` print.
#[derive(Debug, PartialEq)]
pub struct VerdictLine {
    pub valid: bool,
    pub score: Option<f64>,
    pub solved: bool,
    pub note: String,
    pub detail: serde_json::Map<String, serde_json::Value>,
}

impl VerdictLine {
    pub fn of(out: &Out) -> Result<Self, String> {
        let text = match out {
            Out::Text(text) => text,
            Out::TooLarge(_) => {
                return Err(format!("the verdict line is over the limit of {} MiB", MAX_OUT_BYTES >> 20));
            }
            Out::NotText => return Err("the verdict line is not UTF-8 text".into()),
            _ => return Err("printed no verdict: no line of stdout starts with `{`".into()),
        };
        let line = Object::parse(text).map_err(|instead| format!("the verdict line {instead}"))?;
        let detail = match line.value("detail").and_then(|text| serde_json::from_str(&strict_json(text)).ok()) {
            Some(serde_json::Value::Object(fields)) => fields,
            other => other.map(|value| ("value".to_owned(), value)).into_iter().collect(),
        };
        Ok(Self {
            valid: boolean(&line, "valid")?.ok_or("the verdict line has no `valid`")?,
            score: number(&line, "score")?,
            solved: line.get("solved") == Some("true"),
            note: note(&line),
            detail,
        })
    }
}

fn note(object: &Object) -> String {
    let text = object.get("note").and_then(|text| serde_json::from_str::<String>(text).ok());
    excerpt(&text.unwrap_or_default(), NOTE_CHARS)
}

fn boolean(object: &Object, key: &str) -> Result<Option<bool>, String> {
    let read = |text: &str| text.parse().map_err(|_| format!("`{key}` is {}, not true or false", excerpt(text, 60)));
    object.get(key).map(read).transpose()
}

fn number(object: &Object, key: &str) -> Result<Option<f64>, String> {
    let read = |text: &str| {
        let finite = text.parse().ok().filter(|value: &f64| value.is_finite());
        finite.ok_or_else(|| format!("`{key}` is {}, not a finite number", excerpt(text, 60)))
    };
    object.value(key).map(read).transpose()
}
