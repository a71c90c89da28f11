//! Aligned columns.

use std::fmt::{self, Write};

use anstyle::Style;
use crucible_types::{excerpt, printable};
use unicode_width::UnicodeWidthStr;

use super::{DIM, PLAIN};

/// A longer cell is cut, and one wider than `ALIGNED` does not widen its column.
const LONGEST: usize = 240;
const ALIGNED: usize = 48;
/// No column is made narrower than this to fit the screen.
const NARROWEST: usize = 20;

pub(crate) struct Cell(String, Style);

pub(crate) fn cell(text: impl AsRef<str>, style: Style) -> Cell {
    Cell(printable(&excerpt(text.as_ref(), LONGEST)), style)
}

pub(crate) fn plain(text: impl AsRef<str>) -> Cell {
    cell(text, PLAIN)
}

/// A column with nothing under its heading is left out.
pub(crate) struct Table<const N: usize> {
    headings: Option<[Cell; N]>,
    rows: Vec<[Cell; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(headings: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        Self { headings: Some(headings.map(|heading| cell(heading, DIM))), ..Self::bare(rows) }
    }

    pub(crate) fn bare(rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        Self { headings: None, rows: rows.into_iter().collect() }
    }
}

fn terminal_width() -> usize {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok();
    size.map(|size| usize::from(size.ws_col)).filter(|&columns| columns > 0).unwrap_or(usize::MAX)
}

/// Breaks text between words, into lines of about `width` at most.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

impl<const N: usize> Table<N> {
    /// On a screen that is too narrow, the widest column is cut and the last one wraps.
    fn write(&self, out: &mut impl Write, screen: usize) -> fmt::Result {
        let all = || self.headings.iter().filter(|_| !self.rows.is_empty()).chain(&self.rows);
        let used: Vec<usize> = (0..N).filter(|&column| self.rows.iter().any(|row| !row[column].0.is_empty())).collect();
        let Some((&last, before)) = used.split_last() else { return Ok(()) };
        let mut widths: [usize; N] =
            std::array::from_fn(|column| all().map(|row| row[column].0.width().min(ALIGNED)).max().unwrap_or(0));
        let indent = |widths: &[usize; N]| 2 + before.iter().map(|&column| widths[column] + 2).sum::<usize>();
        let excess = (indent(&widths) + widths[last].min(NARROWEST)).saturating_sub(screen);
        let squeezed = before
            .iter()
            .copied()
            .max_by_key(|&column| widths[column])
            .filter(|&column| excess > 0 && widths[column] > NARROWEST);
        if let Some(column) = squeezed {
            widths[column] = widths[column].saturating_sub(excess).max(NARROWEST);
        }
        let indent = indent(&widths);
        for row in all() {
            let mut padding = 2;
            for &column in before {
                let Cell(text, style) = &row[column];
                let is_cut = Some(column) == squeezed && text.width() > widths[column];
                let text = if is_cut { &excerpt(text, widths[column] - 1) } else { text };
                if !text.is_empty() {
                    write!(out, "{:padding$}{style}{text}{style:#}", "")?;
                    padding = 0;
                }
                padding += widths[column].saturating_sub(text.width()) + 2;
            }
            let Cell(text, style) = &row[last];
            for line in wrap(text, screen.saturating_sub(indent).max(NARROWEST)) {
                if !line.is_empty() {
                    write!(out, "{:padding$}{style}{line}{style:#}", "")?;
                }
                out.write_char('\n')?;
                padding = indent;
            }
        }
        Ok(())
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, terminal_width())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_screen_cuts_the_widest_column_and_wraps_the_last() {
        let row = ["1", "", "keep every tile of the product in registers", "calc-diff: entries of c are unwritten"];
        let draw = |screen| {
            let mut text = String::new();
            Table::bare([row.map(plain)]).write(&mut text, screen).unwrap();
            text
        };
        assert_eq!(
            draw(200),
            "  1  keep every tile of the product in registers  calc-diff: entries of c are unwritten\n"
        );
        assert_eq!(
            draw(50),
            "  1  keep every tile of the…  calc-diff: entries\n                              of c are unwritten\n"
        );
    }
}
