//! The difference between two trees, in the form that `git apply` reads.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::error::{Error, Result};
use crate::git::quote;
use crate::store::Store;
use crate::tree::{Mode, Node, TreeId};

/// After this long on one file, the diff is still right but may not be the shortest.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

impl Store {
    /// Writes a unified diff from `a` to `b`. Binary files are only named.
    pub fn patch(&self, a: TreeId, b: TreeId, out: &mut dyn Write) -> Result<()> {
        for change in self.changes(a, b)? {
            match (change.old, change.new) {
                (Some(old), Some(new)) if (old.mode == Mode::Link) != (new.mode == Mode::Link) => {
                    self.patch_file(&change.path, Some(old), None, out)?;
                    self.patch_file(&change.path, None, Some(new), out)?;
                }
                (old, new) => self.patch_file(&change.path, old, new, out)?,
            }
        }
        Ok(())
    }

    fn patch_file(&self, path: &Path, old: Option<Node>, new: Option<Node>, out: &mut dyn Write) -> Result<()> {
        let [a, b] = ["a", "b"].map(|side| quote(&Path::new(side).join(path)));
        let mut head = format!("diff --git {a} {b}\n");
        match (old.map(|node| node.mode.octal()), new.map(|node| node.mode.octal())) {
            (None, Some(mode)) => head += &format!("new file mode {mode}\n"),
            (Some(mode), None) => head += &format!("deleted file mode {mode}\n"),
            (Some(was), Some(is)) if was != is => head += &format!("old mode {was}\nnew mode {is}\n"),
            _ => {}
        }
        out.write_all(head.as_bytes()).map_err(Error::Output)?;
        if old.map(|node| node.id) == new.map(|node| node.id) {
            return Ok(());
        }
        let [a, b] = [(old, &a), (new, &b)].map(|(node, name)| if node.is_some() { name } else { "/dev/null" });
        match (self.text(old)?, self.text(new)?) {
            (Some(old), Some(new)) if old == new => Ok(()),
            (Some(old), Some(new)) => writeln!(out, "--- {a}\n+++ {b}").and_then(|()| hunks(&old, &new, out)),
            _ => writeln!(out, "Binary files {a} and {b} differ"),
        }
        .map_err(Error::Output)
    }
}

fn hunks(old: &[u8], new: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let [old, new] = [old, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    for hunk in similar::group_diff_ops(ops, 3) {
        let was = span(hunk.iter().map(|op| op.old_range()));
        let is = span(hunk.iter().map(|op| op.new_range()));
        writeln!(out, "@@ -{was} +{is} @@")?;
        for op in hunk {
            if op.tag() == DiffTag::Equal {
                lines(b' ', &old[op.old_range()], out)?;
            } else {
                lines(b'-', &old[op.old_range()], out)?;
                lines(b'+', &new[op.new_range()], out)?;
            }
        }
    }
    Ok(())
}

/// One side of a hunk's header. With lines of context, a side is empty only if its file is.
fn span(ranges: impl Iterator<Item = Range<usize>> + Clone) -> String {
    let first = ranges.clone().find(|range| !range.is_empty()).map_or(0, |range| range.start + 1);
    format!("{first},{}", ranges.map(|range| range.len()).sum::<usize>())
}

fn lines(sign: u8, lines: &[&[u8]], out: &mut dyn Write) -> io::Result<()> {
    lines.iter().try_for_each(|line| {
        let end: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
        out.write_all(&[&[sign], *line, end].concat())
    })
}
