//! What is wrong with one file, ready to show.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use crucible_types::printable;

/// Every mistake found in a manifest or a profile, in the order of the file.
pub struct Diagnostics {
    pub(crate) file: String,
    pub(crate) shown: Vec<Diagnostic>,
    /// How many more there are.
    pub(crate) omitted: usize,
}

pub(crate) struct Diagnostic {
    pub(crate) message: String,
    pub(crate) place: Option<Place>,
    pub(crate) help: Option<String>,
}

pub(crate) struct Place {
    pub(crate) line: usize,
    /// The line's text and the offending bytes of it, unless it is too long to show.
    pub(crate) quoted: Option<(String, Range<usize>)>,
}

impl Diagnostics {
    /// One mistake that concerns the file as a whole.
    pub(crate) fn of_file(file: impl fmt::Display, message: String, help: Option<&str>) -> Self {
        let only = Diagnostic { message, place: None, help: help.map(str::to_owned) };
        Self { file: file.to_string(), shown: vec![only], omitted: 0 }
    }

    /// The whole message, each mistake under its own `error:` heading, with no line end after the last.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let file = printable(&self.file);
        let mut groups: Vec<Group<'_>> = self.shown.iter().map(|one| one.group(&file)).collect();
        let (shown, total) = (self.shown.len(), self.shown.len() + self.omitted);
        if total > 1 {
            let cut = if total > shown { format!(", of which {shown} are shown") } else { String::new() };
            groups.push(Group::with_title(Level::ERROR.primary_title(format!("{file} has {total} mistakes{cut}"))));
        }
        groups.into_iter().map(|group| renderer.render(&[group])).collect::<Vec<_>>().join("\n\n")
    }
}

impl Diagnostic {
    fn group<'a>(&'a self, file: &'a str) -> Group<'a> {
        let title = Level::ERROR.primary_title(&self.message);
        let group = match &self.place {
            Some(Place { line, quoted: Some((text, bytes)) }) => {
                let mark = AnnotationKind::Primary.span(bytes.clone());
                title.element(Snippet::source(text).path(file).line_start(*line).annotation(mark))
            }
            Some(Place { line, quoted: None }) => title.element(Origin::path(file).line(*line)),
            None => title.element(Origin::path(file)),
        };
        group.elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostics {}
