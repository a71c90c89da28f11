//! From a file to a TOML document.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crucible_types::{decode, printable};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostics::Diagnostics;
use crate::report::{Report, Span};

const MAX_BYTES: usize = 16 << 20;
/// The parser keeps every syntax error that it recovers from, so a longer text is told only its first.
const MAX_RECOVERED_BYTES: usize = 2 << 20;

pub(crate) fn read(path: &Path) -> Result<String, Diagnostics> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
    // A pipe or a device does not tell its size, so reading stops just past the limit in any case.
    let size = file.metadata().map_or(0, |found| usize::try_from(found.len()).unwrap_or(usize::MAX));
    within_limit(path, size)?;
    bytes.reserve(size + 1);
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(path, &cause))?;
    within_limit(path, bytes.len())?;
    let help = "save it as UTF-8, or as UTF-16 with a byte-order mark";
    let not_text = || Diagnostics::of_file(path.display(), "the file is not UTF-8 text".into(), Some(help));
    // TOML has no place for a NUL, and UTF-16 without its mark is full of them.
    decode(&bytes).filter(|text| !text.contains('\0')).map(|text| unix_text(&text)).ok_or_else(not_text)
}

pub(crate) fn within_limit(path: &Path, bytes: usize) -> Result<(), Diagnostics> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(Diagnostics::of_file(
        path.display(),
        format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20),
        None,
    ))
}

/// TOML keeps a CRLF inside a multi-line string, where it would break a command and change its identity.
pub(crate) fn unix_text(text: &str) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text.to_owned() }
}

/// The canonical folder of `path`, and `path` within it. A file that is a link belongs where the link is.
pub(crate) fn locate(path: &Path) -> Result<(PathBuf, PathBuf), Diagnostics> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let dir = parent.canonicalize().map_err(|cause| unreadable(path, &cause))?;
    let file = dir.join(path.file_name().unwrap_or_default());
    Ok((dir, file))
}

fn unreadable(path: &Path, cause: &io::Error) -> Diagnostics {
    let help = (cause.kind() == io::ErrorKind::NotFound).then_some("`crucible init` writes a manifest and a profile");
    Diagnostics::of_file(path.display(), format!("cannot read {}: {cause}", path.display()), help)
}

/// The document, or as much of it as could be made out.
pub(crate) fn parse<'a>(text: &'a str, report: &mut Report<'_>) -> Option<Spanned<DeValue<'a>>> {
    let (document, mut errors) = if text.len() <= MAX_RECOVERED_BYTES {
        let (document, errors) = DeTable::parse_recoverable(text);
        (Some(document), errors)
    } else {
        DeTable::parse(text).map_or_else(|error| (None, vec![error]), |document| (Some(document), Vec::new()))
    };
    errors.sort_by_key(|error| error.span().map(|span| span.start));
    for error in errors {
        let span = error.span();
        let culprit =
            span.as_ref().filter(|span| !span.is_empty()).map(|span| format!(" (at {})", report.written(span)));
        let message = format!("not valid TOML: {}{}", printable(error.message()), culprit.unwrap_or_default());
        report.syntax_error(span.as_ref(), message, span.as_ref().and_then(|span| lookalike(text, span)));
        if span.is_none_or(|span| hides_the_rest(text, span.start)) || report.is_full() {
            return None;
        }
    }
    document.map(|document| Spanned::new(0..0, DeValue::Table(document.into_inner())))
}

/// Past a broken header or an unclosed string the parser can only guess which table a key is in, and reports of its
/// guesses would be false.
fn hides_the_rest(text: &str, error_at: usize) -> bool {
    let (before, after) = text.split_at(text.floor_char_boundary(error_at));
    after.trim_start().is_empty() || before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('['))
}

/// Names a character in or just before `span` that pasting from a page brings along, and that the eye does not catch.
fn lookalike(text: &str, span: &Span) -> Option<String> {
    let near =
        text.get(text.floor_char_boundary(span.start.saturating_sub(1))..text.ceil_char_boundary(span.end + 1))?;
    near.chars().find_map(|c| match c {
        '“' | '”' | '‘' | '’' => Some("quotes must be straight: \" or '".to_owned()),
        c if !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}') => {
            Some(format!("there is an invisible U+{:04X} here; only plain spaces and tabs will do", u32::from(c)))
        }
        _ => None,
    })
}
