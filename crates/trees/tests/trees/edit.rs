use std::collections::BTreeSet;
use std::fs;

use crucible_trees::{Error, TreeId};

use crate::kit::{Files, Item, Lab, history, noise, paths, read, sh};

#[test]
fn changes_are_the_paths_that_differ_and_git_applies_their_patch() {
    let (lab, target) = (Lab::new(), Lab::git(""));
    let (mut from, mut old) = (TreeId::empty(), Files::new());
    for new in history(4, 60) {
        let to = lab.tree(&new);
        let differing: BTreeSet<_> = old.keys().chain(new.keys()).filter(|p| old.get(*p) != new.get(*p)).collect();
        let changes = lab.store.changes(from, to).unwrap();
        assert_eq!(changes.iter().map(|change| &change.path).collect::<BTreeSet<_>>(), differing);
        assert_eq!(changes.len(), differing.len());
        lab.store.patch(from, to, &mut fs::File::create(target.path("patch")).unwrap()).unwrap();
        target.sh("test ! -s ../patch || git apply --whitespace=nowarn ../patch");
        assert_eq!(read(&target.root), new);
        (from, old) = (to, new);
    }
}

#[test]
fn a_patch_reads_like_gits_and_only_names_binary_files() {
    let lab = Lab::new();
    lab.sh("seq 9 >text");
    let from = lab.snapshot();
    lab.sh("sed -i s/5/five/ text; printf 'a\\0b' >data");
    let mut patch = Vec::new();
    lab.store.patch(from, lab.snapshot(), &mut patch).unwrap();
    let expected = "diff --git a/data b/data\nnew file mode 100644\nBinary files /dev/null and b/data differ\n\
        diff --git a/text b/text\n--- a/text\n+++ b/text\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n";
    assert_eq!(String::from_utf8(patch).unwrap(), expected);
}

#[test]
fn grafting_restores_frozen_paths_whatever_became_of_them() {
    let lab = Lab::new();
    lab.sh("mkdir tests lib; echo 1 >tests/t; echo 1 >Makefile; echo 1 >lib/a");
    let frozen = lab.snapshot();
    lab.sh("rm Makefile; touch tests/cheat conftest.py; echo 2 >tests/t; mv lib evil; touch evil/hook; ln -s evil lib");
    let names = paths(&["./tests/", "tests/t", "Makefile", "conftest.py", "lib/hook"]);
    let tree = lab.store.graft(lab.snapshot(), frozen, &names).unwrap();
    assert_eq!(lab.list(tree), "Makefile evil/a evil/hook lib/a tests/t");
    assert_eq!(lab.store.without(tree, &paths(&["evil/a", "evil/hook", "Makefile/x", "no/such"])).unwrap(), frozen);
    assert_eq!(lab.store.graft(tree, frozen, &paths(&["."])).unwrap(), frozen);
    for bad in ["../x", "/x", "a/.git"] {
        assert!(matches!(lab.store.without(tree, &paths(&[bad])), Err(Error::BadPath { .. })));
    }
}

#[test]
fn a_live_graft_takes_the_named_paths_from_disk() {
    let lab = Lab::git(
        "mkdir d; touch d/old gone other; echo 'run.sh' >.gitignore; save; rm d/old gone other; touch d/new run.sh",
    );
    let tree = lab.store.graft_live(lab.rev("HEAD"), &lab.root, &paths(&["d", "gone", "run.sh", "run.sh/x"])).unwrap();
    assert_eq!(lab.list(tree), ".gitignore d/new other run.sh");
}

#[test]
fn an_archive_unpacks_to_the_tree_and_is_the_same_everywhere() {
    let mut files = history(5, 20).pop().unwrap();
    files.insert(["long"; 40].join("/").into(), Item::File(noise(5, 200_001)));
    files.insert("far".into(), Item::Link("./x//".repeat(40).into()));
    files.insert("near".into(), Item::Link("./x//y/".into()));
    let [one, other] = [Lab::new(), Lab::new()].map(|lab| {
        let mut archive = Vec::new();
        lab.store.write_tar(lab.tree(&files), "/opt/src", &mut archive).unwrap();
        fs::write(lab.path("tree.tar"), &archive).unwrap();
        sh(&lab.path(""), "tar -xf tree.tar");
        assert_eq!(read(&lab.path("opt/src")), files);
        archive
    });
    assert!(one == other);
}

#[test]
fn a_merge_holds_both_sides_changes_or_is_refused() {
    let merged = |ours: &str, theirs: &str| {
        let lab = Lab::new();
        let after = |script: &str| {
            lab.sh(&format!("rm -rf ./*; mkdir dir; seq 3 >text; echo 1 >dir/file; printf 'a\\0' >data; {script}"));
            lab.snapshot()
        };
        let (base, one, other) = (after(""), after(ours), after(theirs));
        let tree = lab.store.merge(base, one, other).unwrap();
        assert_eq!(tree, lab.store.merge(base, other, one).unwrap());
        tree.map(|tree| tree == after(&format!("{ours}; {theirs}")))
    };
    assert_eq!(merged("sed -i s/1/one/ text", "sed -i s/2/two/ text; chmod +x text"), Some(true));
    assert_eq!(merged("mkdir -p new; echo a >new/a", "mkdir -p new; echo b >new/b; rm data"), Some(true));
    assert_eq!(merged("rm -r dir", "mkdir -p dir; echo 2 >dir/other"), Some(true));
    assert_eq!(merged("rm text", "echo 4 >>text"), None);
    assert_eq!(merged("mv text moved", "echo 4 >>text"), None);
    assert_eq!(merged("echo a >new", "echo b >new"), None);
    assert_eq!(merged("echo a >new", "mkdir new; echo b >new/b"), None);
    assert_eq!(merged("echo b >>data", "echo c >>data"), None);
}
