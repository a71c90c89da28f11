//! Three-way merges of stored trees. They follow no renames, and know nothing of git's attributes.

use std::ops::Range;
use std::time::Instant;

use similar::{Algorithm, DiffTag};

use crate::error::Result;
use crate::objects::Kind;
use crate::patch::PATIENCE;
use crate::store::Store;
use crate::tree::{self, Entry, Mode, Node, TreeId};

/// The two sides changed the same thing in different ways.
struct Conflict;

impl Store {
    /// A tree with both what `ours` and what `theirs` changed in `base`. `None` if they conflict.
    pub fn merge(&self, base: TreeId, ours: TreeId, theirs: TreeId) -> Result<Option<TreeId>> {
        Ok(self.merge_nodes(base.node(), ours.node(), theirs.node())?.ok().map(TreeId::under))
    }

    fn merge_nodes(
        &self,
        base: Option<Node>,
        ours: Option<Node>,
        theirs: Option<Node>,
    ) -> Result<Result<Option<Node>, Conflict>> {
        if let Some(node) = changed_by_one(base, ours, theirs) {
            return Ok(Ok(node));
        }
        let is_leaf = |node: Option<Node>| node.is_some_and(|node| node.is_leaf());
        // A file that one side removed and the other made a folder is a conflict too.
        let removed_file = is_leaf(base) && (ours.is_none() || theirs.is_none());
        if !is_leaf(ours) && !is_leaf(theirs) && !removed_file {
            return self.merge_folders([base, ours, theirs].map(TreeId::under));
        }
        match (base, ours, theirs) {
            (Some(base), Some(ours), Some(theirs)) => Ok(self.merge_files([base, ours, theirs])?.map(Some)),
            _ => Ok(Err(Conflict)),
        }
    }

    fn merge_folders(&self, [base, ours, theirs]: [TreeId; 3]) -> Result<Result<Option<Node>, Conflict>> {
        let (base, mut entries) = (self.entries(base)?, Vec::new());
        for (name, ours, theirs) in tree::pairs(&self.entries(ours)?, &self.entries(theirs)?) {
            match self.merge_nodes(tree::find(&base, name), ours, theirs)? {
                Ok(node) => entries.extend(node.map(|node| Entry { name: name.to_owned(), node })),
                Err(conflict) => return Ok(Err(conflict)),
            }
        }
        Ok(Ok(self.put_entries(entries)?.node()))
    }

    fn merge_files(&self, nodes @ [base, ours, theirs]: [Node; 3]) -> Result<Result<Node, Conflict>> {
        let all_are_files = nodes.iter().all(|node| matches!(node.mode, Mode::File | Mode::Executable));
        let (true, Some(mode)) = (all_are_files, changed_by_one(base.mode, ours.mode, theirs.mode)) else {
            return Ok(Err(Conflict));
        };
        if let Some(id) = changed_by_one(base.id, ours.id, theirs.id) {
            return Ok(Ok(Node { mode, id }));
        }
        let [base, ours, theirs] = nodes.map(|node| self.text(Some(node)));
        let (Some(base), Some(ours), Some(theirs)) = (base?, ours?, theirs?) else { return Ok(Err(Conflict)) };
        match merge_lines(&base, &ours, &theirs) {
            Some(merged) => Ok(Ok(Node { mode, id: self.objects.put(Kind::Blob, &merged)? })),
            None => Ok(Err(Conflict)),
        }
    }
}

/// The value after both sides' changes, unless they changed it in different ways.
fn changed_by_one<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == theirs || theirs == base { Some(ours) } else { (ours == base).then_some(theirs) }
}

/// Lines of the base, and what stands in their place.
#[derive(PartialEq)]
struct Edit<'a> {
    old: Range<usize>,
    new: &'a [&'a [u8]],
}

/// Unlike git, this merges edits of neighbouring lines. The result is measured before anything rests on it.
fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [base, ours, theirs] =
        [base, ours, theirs].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let mut all = edits(&base, &ours);
    all.extend(edits(&base, &theirs));
    all.sort_by_key(|edit| (edit.old.start, edit.old.end));
    all.dedup();
    if all.windows(2).any(|pair| pair[1].old.start < pair[0].old.end || pair[0].old == pair[1].old) {
        return None;
    }
    let (mut lines, mut done) = (Vec::<&[u8]>::new(), 0);
    for edit in all {
        lines.extend(&base[done..edit.old.start]);
        lines.extend(edit.new);
        done = edit.old.end;
    }
    lines.extend(&base[done..]);
    // One side's last line may have no line end, while the other side added lines after it.
    let runs_together = lines.iter().rev().skip(1).any(|line| !line.ends_with(b"\n"));
    (!runs_together).then(|| lines.concat())
}

/// What turns `base` into `side`. Where lines were replaced one for one, each is an edit of its own.
fn edits<'a>(base: &[&[u8]], side: &'a [&'a [u8]]) -> Vec<Edit<'a>> {
    let line_by_line = |old: Range<usize>, new: Range<usize>| {
        let changed = old.zip(new).filter(|&(old, new)| base[old] != side[new]);
        changed.map(|(old, new)| Edit { old: old..old + 1, new: &side[new..=new] })
    };
    let mut found = Vec::new();
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, base, side, Some(Instant::now() + PATIENCE)) {
        match step.as_tag_tuple() {
            (DiffTag::Equal, ..) => {}
            (_, old, new) if old.len() == new.len() => found.extend(line_by_line(old, new)),
            (_, old, new) => found.push(Edit { old, new: &side[new] }),
        }
    }
    // Among many equal lines, a diff may describe edits in place as lines that moved.
    if base.len() == side.len() {
        let in_place: Vec<_> = line_by_line(0..base.len(), 0..side.len()).collect();
        if in_place.len() <= found.iter().map(|edit| edit.old.len() + edit.new.len()).sum() {
            return in_place;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A space stands for a line end.
    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let [base, ours, theirs] = [base, ours, theirs].map(|text| text.replace(' ', "\n").into_bytes());
        let result = merge_lines(&base, &ours, &theirs);
        assert_eq!(result, merge_lines(&base, &theirs, &ours));
        result.map(|bytes| String::from_utf8(bytes).unwrap().replace('\n', " "))
    }

    #[test]
    fn edits_merge_unless_they_touch_the_same_line_or_gap() {
        assert_eq!(merged("a b c ", "A b c ", "a B c ").as_deref(), Some("A B c "));
        assert_eq!(merged("a b c ", "A B c ", "a B C ").as_deref(), Some("A B C "));
        assert_eq!(merged("a b c ", "x a b c ", "a c ").as_deref(), Some("x a c "));
        assert_eq!(merged("a b c ", "a X c ", "a Y c "), None);
        assert_eq!(merged("a b c ", "a c ", "a Y c "), None);
        assert_eq!(merged("a ", "a x ", "a y "), None);
        assert_eq!(merged("a b ", "a B", "a b c "), None);
    }

    #[test]
    fn edits_of_different_lines_add_up_however_alike_the_lines_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let owners: Vec<u8> = (0..rng.usize(1..40)).map(|_| rng.u8(..5)).collect();
            let text =
                |sides: &[u8]| owners.iter().map(|it| if sides.contains(it) { "1 " } else { "0 " }).collect::<String>();
            assert_eq!(merged(&text(&[]), &text(&[0, 1]), &text(&[2])), Some(text(&[0, 1, 2])));
        }
    }
}
