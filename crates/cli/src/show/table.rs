//! Aligned columns.

use std::fmt::{self, Write};

use anstyle::Style;
use crucible_types::{excerpt, printable};
use unicode_width::UnicodeWidthStr;

use super::{DIM, PLAIN};

/// A longer cell is cut, and one wider than `ALIGNED` does not widen its column.
const LONGEST: usize = 240;
const ALIGNED: usize = 48;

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

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = || self.headings.iter().filter(|_| !self.rows.is_empty()).chain(&self.rows);
        let used: Vec<usize> = (0..N).filter(|&column| self.rows.iter().any(|row| !row[column].0.is_empty())).collect();
        let widths: [usize; N] =
            std::array::from_fn(|column| all().map(|row| row[column].0.width().min(ALIGNED)).max().unwrap_or(0));
        let screen = terminal_width();
        for row in all() {
            let (mut padding, mut at) = (2, 0);
            for &column in &used {
                let Cell(text, style) = &row[column];
                if !text.is_empty() {
                    // A cell that the terminal would break goes on a line of its own.
                    if at > 0 && at + padding + text.width() > screen {
                        f.write_char('\n')?;
                        (padding, at) = (6, 0);
                    }
                    write!(f, "{:padding$}{style}{text}{style:#}", "")?;
                    (at, padding) = (at + padding + text.width(), 0);
                }
                padding += widths[column].saturating_sub(text.width()) + 2;
            }
            f.write_char('\n')?;
        }
        Ok(())
    }
}
