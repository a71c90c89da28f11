//! JSON as harnesses write it: strict, except for Python's bare `NaN` and `Infinity`.
//!
//! Values are looked up as slices of the text, so a large `$OUT` is never built as a tree.

use std::borrow::Cow;
use std::fmt;

use crucible_types::{excerpt, printable};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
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
        let value: &RawValue = serde_json::from_str(&strict).map_err(|error| not_json(written, &error))?;
        match value.get().as_bytes()[0] {
            b'{' => Ok(Self { written, strict }),
            b'[' => Err("is a JSON array, not an object".into()),
            _ => Err("is a bare JSON value, not an object".into()),
        }
    }

    /// The text of the value under a key, or at a JSON pointer. A key that is there twice is an error.
    pub(crate) fn get(&self, key: &str) -> Result<Option<&'a str>, String> {
        let path = match key.strip_prefix('/') {
            None => vec![key.to_owned()],
            Some(pointer) => pointer.split('/').map(|part| part.replace("~1", "/").replace("~0", "~")).collect(),
        };
        let mut found = self.strict.trim_start();
        for part in path.iter().map(String::as_str) {
            if !found.starts_with(['{', '[']) {
                return Ok(None);
            }
            let child = serde_json::Deserializer::from_str(found).deserialize_any(Child(part));
            let Some(child) = child.map_err(|error| format!("`{key}` cannot be read: {error}"))? else {
                return Ok(None);
            };
            found = child.get();
        }
        let start = found.as_ptr().addr() - self.strict.as_ptr().addr();
        Ok(Some(&self.written[start..start + found.len()]))
    }

    /// Like [`Self::get`], but a `null` is no value.
    pub(crate) fn value(&self, key: &str) -> Result<Option<&'a str>, String> {
        Ok(self.get(key)?.filter(|text| *text != "null"))
    }
}

/// Picks one member of an object or an array.
#[derive(Clone, Copy)]
struct Child<'k>(&'k str);

impl<'t> Visitor<'t> for Child<'_> {
    type Value = Option<&'t RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = members.next_key::<&RawValue>()? {
            let value = members.next_value()?;
            // A key that is no Unicode text, as Python writes an odd file name, is just not the one we look for.
            if serde_json::from_str::<String>(key.get()).is_ok_and(|key| key == self.0)
                && found.replace(value).is_some()
            {
                return Err(A::Error::custom("it is there twice"));
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (wanted, mut index, mut found) = (self.0.parse::<usize>().ok(), 0, None);
        while let Some(item) = items.next_element()? {
            found = found.or((wanted == Some(index)).then_some(item));
            index += 1;
        }
        Ok(found)
    }
}

/// Says what is wrong, and quotes the place.
fn not_json(text: &str, error: &serde_json::Error) -> String {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let from = line.floor_char_boundary(error.column().saturating_sub(24));
    format!("is not JSON: {error}, in `{}`", printable(&excerpt(line[from..].trim(), 48)))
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
        let get = |key| object.get(key).unwrap();
        assert_eq!((get("a"), get("s")), (Some("NaN"), Some(r#""NaN \" Infinity""#)));
        assert_eq!((get("/r/0/m~1n"), get("/r/1")), (Some("-Infinity"), Some("1e999")));
        assert_eq!((get("z"), object.value("z"), get("/r/2"), get("/z/0")), (Some("null"), Ok(None), None, None));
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
        assert_eq!(Object::parse(&text).unwrap().get("metric"), Ok(Some("2")));
    }
}
