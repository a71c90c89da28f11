//! The shapes of single values.

use std::path::{Component, Path};
use std::time::Duration;

use serde_json::{Value, json};
use toml::de::DeValue;

use super::shape::{Item, Shape};
use crate::report::{Report, choices, did_you_mean, quote};

/// Linux passes no argument or variable above 128 KiB to a program. The rest is room for a variable's name.
const MAX_ARGUMENT_BYTES: usize = 127 << 10;
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Declares a shape of text: what is wanted, in words, and a function from the text to its value if it is that.
macro_rules! text {
    ($(#[$meta:meta])* $name:ident, $wanted:expr, $accept:expr) => {
        $crate::keys::scalar::text!($(#[$meta])* $name -> String, $wanted, |text: &str| {
            let accept: fn(&str) -> bool = $accept;
            accept(text).then(|| text.to_owned())
        });
    };
    ($(#[$meta:meta])* $name:ident -> $value:ty, $wanted:expr, $parse:expr) => {
        $(#[$meta])*
        pub(crate) struct $name;

        impl $crate::keys::shape::Shape for $name {
            type Value = $value;

            fn read(item: $crate::keys::shape::Item<'_>, report: &mut $crate::report::Report<'_>) -> Option<$value> {
                let parse: fn(&str) -> Option<$value> = $parse;
                parse($crate::keys::scalar::argument(item, $wanted, report)?).or_else(|| item.reject($wanted, None, report))
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({"type": "string"})
            }
        }
    };
}
pub(crate) use text;

/// Declares a shape that is one of a few words.
macro_rules! choice {
    ($name:ident -> $value:ty { $($word:literal => $meaning:expr),+ $(,)? }) => {
        pub(crate) struct $name;

        impl $crate::keys::shape::Shape for $name {
            type Value = $value;

            fn read(item: $crate::keys::shape::Item<'_>, report: &mut $crate::report::Report<'_>) -> Option<$value> {
                match item.value.get_ref().as_str() {
                    $(Some($word) => Some($meaning),)+
                    _ => $crate::keys::scalar::no_such_choice(item, &[$($word),+], report),
                }
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({"type": "string", "enum": [$($word),+]})
            }
        }
    };
}
pub(crate) use choice;

pub(crate) fn no_such_choice<T>(item: Item<'_>, words: &[&str], report: &mut Report<'_>) -> Option<T> {
    let near = item.value.get_ref().as_str().and_then(|word| report.nearest(word, words.iter().copied()));
    item.reject(&format!("one of {}", choices(words.iter().copied())?), near.map(did_you_mean), report)
}

/// Text that can be handed to a program.
pub(crate) fn argument<'a>(item: Item<'a>, wanted: &str, report: &mut Report<'_>) -> Option<&'a str> {
    let Some(text) = item.value.get_ref().as_str() else {
        let help = matches!(item.value.get_ref(), DeValue::Array(_) | DeValue::Table(_));
        return item.reject(wanted, (!help).then(|| "text goes in quotes".to_owned()), report);
    };
    if text.len() > MAX_ARGUMENT_BYTES {
        let message = format!("{} is longer than the limit of {} KiB", quote(item.key), MAX_ARGUMENT_BYTES >> 10);
        report.error(&item.value.span(), message);
        return None;
    }
    if text.contains('\0') { item.reject("free of NUL characters", None, report) } else { Some(text) }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_control)
}

text!(AnyText, "text", |_| true);
text!(Name, "a name of one or more printable characters", is_name);
text!(Command, "a shell command", |text| !is_blank(text));
text!(FilePath, "a path", |text| !text.is_empty());
text!(Capability, "a capability's name, with no comma in it and no space around it", |text| {
    is_name(text) && !text.contains(',') && text.trim() == text
});
text!(AbsolutePath, "an absolute path other than `/`, without `..`", |text| {
    text.strip_prefix('/').and_then(inner_path).is_some()
});
text!(Time -> Duration, "a duration between 1ms and 365d, such as \"90s\", \"10m\" or \"1h30m\"", |text| {
    let span: jiff::Span = text.parse().ok()?;
    let time = Duration::try_from(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?).ok()?;
    (Duration::from_millis(1)..=MAX_DURATION).contains(&time).then_some(time)
});

/// `text` in its plainest spelling, if it is a relative path to something inside the folder that it starts from.
pub(crate) fn inner_path(text: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in Path::new(text).components() {
        match part {
            Component::Normal(name) => parts.push(name.to_str()?),
            Component::CurDir => {}
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}

/// Text for a reader, of any length.
pub(crate) struct Prose;

impl Shape for Prose {
    type Value = String;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<String> {
        let text = item.value.get_ref().as_str().filter(|text| !is_blank(text) && !text.contains('\0'));
        text.map(str::to_owned).or_else(|| item.reject("text that is not blank and has no NUL", None, report))
    }

    fn schema() -> Value {
        json!({"type": "string", "minLength": 1})
    }
}

/// The name of an environment variable that is the user's to set, for a job or else for an agent.
pub(crate) struct Variable<const FOR_JOB: bool>;

impl<const FOR_JOB: bool> Shape for Variable<FOR_JOB> {
    type Value = String;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<String> {
        let wanted = "given variable names made of letters, digits and `_`, with no digit first";
        let name = argument(item, wanted, report)?;
        if !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return item.reject(wanted, None, report);
        }
        let reason = match name {
            "OUT" | "REFERENCE_DIR" | "CRUCIBLE_TASK" | "CRUCIBLE_BASELINE_SCORE" | "CRUCIBLE_BEST_SCORE"
                if FOR_JOB =>
            {
                "Crucible sets it for each job"
            }
            "CRUCIBLE_ITER" if !FOR_JOB => "Crucible sets it for each turn",
            "HOME" | "TMPDIR" => "Crucible points it at a private folder",
            "CUDA_VISIBLE_DEVICES" => "Crucible sets it to the devices that `gpus` reserves",
            "CRUCIBLE_BROKER_URL" | "CRUCIBLE_BROKER_TOKEN" | "CRUCIBLE_SERVE_TOKEN" => {
                "it gives access to Crucible itself"
            }
            _ => return Some(name.to_owned()),
        };
        report.error_with(&item.value.span(), format!("{} cannot name the variable `{name}`", quote(item.key)), reason);
        None
    }

    fn schema() -> Value {
        json!({"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"})
    }
}

impl Shape for bool {
    type Value = bool;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<bool> {
        item.value
            .get_ref()
            .as_bool()
            .or_else(|| item.reject("`true` or `false`", needless_quotes::<bool>(item), report))
    }

    fn schema() -> Value {
        json!({"type": "boolean"})
    }
}

fn needless_quotes<T: std::str::FromStr>(item: Item<'_>) -> Option<String> {
    item.value.get_ref().as_str()?.parse::<T>().ok().map(|_| "leave out the quotes".to_owned())
}

/// An integer within inclusive bounds.
pub(crate) struct Count<const MIN: u32, const MAX: u32>;

impl<const MIN: u32, const MAX: u32> Shape for Count<MIN, MAX> {
    type Value = u32;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<u32> {
        let count = integer(item.value.get_ref()).and_then(|count| u32::try_from(count).ok());
        count.filter(|count| (MIN..=MAX).contains(count)).or_else(|| {
            item.reject(&format!("a whole number from {MIN} to {MAX}"), needless_quotes::<u32>(item), report)
        })
    }

    fn schema() -> Value {
        json!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

pub(crate) type Gpus = Count<0, 1024>;

fn integer(value: &DeValue<'_>) -> Option<i128> {
    let integer = value.as_integer()?;
    i128::from_str_radix(integer.as_str(), integer.radix()).ok()
}

/// An integer or a float, which may be infinite or NaN.
fn number(value: &DeValue<'_>) -> Option<f64> {
    match value {
        DeValue::Float(float) => float.as_str().parse().ok(),
        other => integer(other).map(|integer| integer as f64),
    }
}

/// A finite number, which is below zero only if `SIGNED`.
pub(crate) struct Number<const SIGNED: bool>;

impl<const SIGNED: bool> Shape for Number<SIGNED> {
    type Value = f64;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<f64> {
        let wanted = if SIGNED { "a finite number" } else { "a finite number, 0 or more" };
        let number = number(item.value.get_ref()).filter(|number| number.is_finite() && (SIGNED || *number >= 0.0));
        number.or_else(|| item.reject(wanted, needless_quotes::<f64>(item), report))
    }

    fn schema() -> Value {
        if SIGNED { json!({"type": "number"}) } else { json!({"type": "number", "minimum": 0}) }
    }
}

/// Two numbers with a finite one between them. `inf` leaves a side open.
pub(crate) struct Bounds;

impl Shape for Bounds {
    type Value = (f64, f64);

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<(f64, f64)> {
        let pair = match item.value.get_ref().as_array().map(|values| &values[..]) {
            Some([low, high]) => number(low.get_ref()).zip(number(high.get_ref())),
            _ => None,
        };
        pair.filter(|&(low, high)| low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY)
            .or_else(|| item.reject("two numbers, the lower first", None, report))
    }

    fn schema() -> Value {
        json!({"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2})
    }
}
