//! Users' bytes as text, and untrusted text made fit to show.

use std::borrow::Cow;

/// Reads UTF-8, or the UTF-8 or UTF-16 that a byte-order mark announces. `None` if the bytes are not that.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then_some(text)
}

/// At most `max` characters of `text`, with an ellipsis where it was cut.
pub fn excerpt(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// One line that cannot steer a terminal: line ends and tabs become spaces, other control characters `�`.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '\n' | '\r' | '\t' => ' ',
            c if c.is_control() => char::REPLACEMENT_CHARACTER,
            c => c,
        })
        .collect()
}

/// The parts that say anything, with `separator` between them.
pub fn joined<S: AsRef<str>>(separator: &str, parts: impl IntoIterator<Item = S>) -> String {
    let parts: Vec<S> = parts.into_iter().filter(|part| !part.as_ref().is_empty()).collect();
    parts.iter().map(S::as_ref).collect::<Vec<_>>().join(separator)
}
