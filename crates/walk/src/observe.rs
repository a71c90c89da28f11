//! Reads from a measurement the few values that grading needs.

use std::collections::BTreeSet;

use crucible_manifest::{Baseline, Grading, JobKind};
use crucible_types::{Id, MAX_OUT_BYTES, Measurement, Out, excerpt};
use serde_json::{Map, Value};

use crate::json::{Object, strict_json};

/// The most characters of a harness's note that go into a task's note. The log holds the whole `$OUT`.
const NOTE_CHARS: usize = 2000;
const DETAIL_BYTES: usize = 64 << 10;
const DETAIL_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// Why the job fails whatever its values are.
    pub flaw: Option<String>,
    pub pass: Option<bool>,
    pub metric: Option<f64>,
    pub note: String,
    pub solved: bool,
    pub findings: Option<BTreeSet<String>>,
    /// Stands for all the numbers in `$OUT`, if it has any and a `grade_cmd` may use them.
    pub numbers: Option<Id>,
    /// How it ended may not be the candidate's doing, so no later reading is served it.
    pub fleeting: bool,
    pub secs: f64,
}

impl Observation {
    pub fn of(measurement: &Measurement, kind: &JobKind, grading: &Grading) -> Self {
        let mut seen = Self { secs: measurement.secs, fleeting: measurement.end.is_fleeting(), ..Self::default() };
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
        self.solved = out.get("solved") == Ok(Some("true"));
        self.pass = boolean(&out, &grading.pass_key)?;
        self.metric = number(&out, &grading.metric_key)?;
        if grading.baseline == Some(Baseline::NoNewFindings) {
            let listed = out.get("findings")?.and_then(|text| serde_json::from_str(text).ok());
            self.findings = Some(listed.ok_or("$OUT has no `findings`, a list of strings")?);
        }
        Ok(())
    }
}

pub(crate) fn numbers(out: &Out) -> Option<Id> {
    let Out::Text(text) = out else { return None };
    // JSON that is too deep to look through may hold anything.
    let Ok(whole) = serde_json::from_str::<Value>(&strict_json(text)) else { return Some(Id::derived(text)) };
    let (mut found, mut pending) = (Vec::new(), vec![&whole]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Number(number) => found.push(number),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
    }
    (!found.is_empty()).then(|| Id::derived(&found))
}

/// What `measure_cmd` and `grade_cmd` print.
#[derive(Debug, PartialEq)]
pub struct VerdictLine {
    pub valid: bool,
    pub score: Option<f64>,
    pub solved: bool,
    pub note: String,
    pub detail: Map<String, Value>,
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
        let valid = boolean(&line, "valid")?.ok_or("the verdict line has no `valid`")?;
        let (valid, score, note) = match number(&line, "score") {
            Ok(score) => (valid, score, note(&line)),
            Err(flaw) if valid => (false, None, flaw),
            Err(_) => (false, None, note(&line)),
        };
        Ok(Self { valid, score, solved: line.get("solved") == Ok(Some("true")), note, detail: detail(&line) })
    }
}

/// A script's own detail, in a form that can share an object with ours and be read back from the log.
fn detail(line: &Object) -> Map<String, Value> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let Ok(Some(text)) = line.value("detail") else { return Map::new() };
    let parsed = (text.len() <= DETAIL_BYTES).then(|| serde_json::from_str(&strict_json(text)).ok()).flatten();
    let mut fields = match parsed.filter(|value| depth(value) <= DETAIL_DEPTH) {
        Some(Value::Object(fields)) => fields,
        Some(value) => Map::from_iter([("value".to_owned(), value)]),
        None => Map::from_iter([("excerpt".to_owned(), excerpt(text, NOTE_CHARS).into())]),
    };
    if let Some(tasks) = fields.remove("tasks") {
        fields.insert("own_tasks".to_owned(), tasks);
    }
    fields
}

fn note(object: &Object) -> String {
    let text = object.get("note").ok().flatten().and_then(|text| serde_json::from_str::<String>(text).ok());
    excerpt(&text.unwrap_or_default(), NOTE_CHARS)
}

fn boolean(object: &Object, key: &str) -> Result<Option<bool>, String> {
    let read = |text: &str| text.parse().map_err(|_| format!("`{key}` is {}, not true or false", excerpt(text, 60)));
    object.get(key)?.map(read).transpose()
}

fn number(object: &Object, key: &str) -> Result<Option<f64>, String> {
    let read = |text: &str| {
        let finite = text.parse().ok().filter(|value: &f64| value.is_finite());
        finite.ok_or_else(|| format!("`{key}` is {}, not a finite number", excerpt(text, 60)))
    };
    object.value(key)?.map(read).transpose()
}
