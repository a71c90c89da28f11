//! JSON as harnesses write it: strict, except for Python's bare `NaN` and `Infinity`.
//!
//! Values are looked up as slices of the text, so a large `$OUT` is never built as a tree.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

/// One JSON object.
pub(crate) struct Object<'a> {
    written: &'a str,
    /// `written` with each non-finite word replaced by an empty array of the same length, so that offsets agree.
    strict: Cow<'a, str>,
}

impl<'a> Object<'a> {
    /// The error says what the text is instead.
    pub(crate) fn parse(written: &'a str) -> Result<Self, String> {
        let strict = replace_non_finite(written, |word| format!("[{}]", " ".repeat(word.len() - 2)));
        let value: &RawValue = serde_json::from_str(&strict).map_err(|error| format!("is not JSON: {error}"))?;
        match value.get().as_bytes()[0] {
            b'{' => Ok(Self { written, strict }),
            b'[' => Err("is a JSON array, not an object".into()),
            _ => Err("is a bare JSON value, not an object".into()),
        }
    }

    /// The text of the value under a key, or at a JSON pointer.
    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        let found = match key.strip_prefix('/') {
            None => child(&self.strict, key)?,
            Some(pointer) => pointer.split('/').try_fold(self.strict.trim_start(), |at, part| {
                child(at, &part.replace("~1", "/").replace("~0", "~"))
            })?,
        };
        let start = found.as_ptr().addr() - self.strict.as_ptr().addr();
        Some(&self.written[start..start + found.len()])
    }

    /// Like [`Self::get`], but a `null` is no value.
    pub(crate) fn value(&self, key: &str) -> Option<&'a str> {
        self.get(key).filter(|text| *text != "null")
    }
}

fn child<'t>(parent: &'t str, key: &str) -> Option<&'t str> {
    let found = if parent.starts_with('[') {
        *serde_json::from_str::<Vec<&RawValue>>(parent).ok()?.get(key.parse::<usize>().ok()?)?
    } else {
        *serde_json::from_str::<HashMap<String, &RawValue>>(parent).ok()?.get(key)?
    };
    Some(found.get())
}

/// A harness's JSON with `null` for each non-finite number, which any parser reads.
pub fn strict_json(written: &str) -> Cow<'_, str> {
    replace_non_finite(written, |_| "null".into())
}

fn replace_non_finite<'a>(text: &'a str, with: impl Fn(&str) -> String) -> Cow<'a, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return Cow::Borrowed(text);
    }
    let bytes = text.as_bytes();
    let (mut result, mut copied, mut at, mut in_string) = (String::with_capacity(text.len()), 0, 0, false);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                let words = ["NaN", "-NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.into_iter().find(|word| bytes[at..].starts_with(word.as_bytes())) {
                    result.push_str(&text[copied..at]);
                    result.push_str(&with(word));
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    Cow::Owned(result + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_as_they_were_written() {
        let text = r#" {"a": NaN, "s": "NaN \" Infinity", "r": [{"m/n": -Infinity}, 1e999], "z": null} "#;
        let object = Object::parse(text).unwrap();
        assert_eq!(object.get("a"), Some("NaN"));
        assert_eq!(object.get("s"), Some(r#""NaN \" Infinity""#));
        assert_eq!(object.get("/r/0/m~1n"), Some("-Infinity"));
        assert_eq!(object.get("/r/1"), Some("1e999"));
        assert_eq!((object.get("z"), object.value("z"), object.get("/r/2")), (Some("null"), None, None));
        assert_eq!(strict_json(r#"{"NaN": -Infinity}"#), r#"{"NaN": null}"#);
    }

    #[test]
    fn nothing_else_is_forgiven() {
        for text in ["{a: 1}", r#"{"a": 1,}"#, "{} {}", "[1]", "3", r#"{"a": nan}"#, r#"{"a": 1NaN}"#, "{"] {
            assert!(Object::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn depth_cannot_exhaust_the_stack() {
        let text = format!(r#"{{"deep": {}{}, "metric": 2}}"#, "[".repeat(500_000), "]".repeat(500_000));
        assert_eq!(Object::parse(&text).unwrap().get("metric"), Some("2"));
    }
}
