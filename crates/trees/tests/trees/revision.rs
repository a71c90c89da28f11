use crucible_trees::{Error, Repo};

use crate::kit::{Lab, history};

#[test]
fn every_commit_equals_the_clean_tree_that_it_was_made_from() {
    let lab = Lab::git("");
    let mut commits = Vec::new();
    for files in history(2, 24) {
        commits.push((lab.tree(&files), lab.sh("save; git rev-parse HEAD")));
    }
    fastrand::Rng::with_seed(2).shuffle(&mut commits);
    for (tree, commit) in commits.iter().chain(&commits[20..]) {
        assert_eq!(lab.rev(commit.trim()), *tree);
    }
}

#[test]
fn line_ends_follow_the_revisions_attributes_and_todays_settings() {
    let lab = Lab::git("echo a >f.txt; save; echo '*.txt eol=crlf' >.gitattributes; save; rm f.txt; git checkout -q .");
    assert_eq!(lab.cat(lab.rev("HEAD~"), "f.txt"), "a\n");
    assert_eq!(lab.cat(lab.rev("HEAD"), "f.txt"), "a\r\n");
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
    lab.sh("git config core.autocrlf true");
    assert_eq!(lab.cat(lab.rev("HEAD~"), "f.txt"), "a\r\n");
}

#[test]
fn a_filter_is_applied_and_its_failure_is_an_error() {
    let lab = Lab::git(
        "git config filter.up.clean 'tr A-Z a-z'; git config filter.up.smudge 'tr a-z A-Z'
         echo 'f filter=up' >.gitattributes; echo LOUD >f; save",
    );
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
    lab.sh("echo 'tr a-z A-Z' >up.sh; git config filter.up.smudge 'sh up.sh'");
    assert_eq!(lab.cat(lab.rev("HEAD"), "f"), "LOUD\n");
    lab.sh("git config filter.up.smudge no-such-program");
    let error = lab.store.snapshot_rev(&lab.root, "HEAD", &[]).unwrap_err();
    assert!(error.to_string().contains("no-such-program"), "{error}");
}

#[test]
fn a_submodule_is_taken_at_its_recorded_commit() {
    let lab = Lab::git(
        "git init -q ../lib; (cd ../lib; echo 1 >f; touch secret; save); git submodule -q add ../lib sub; save
         (cd sub; echo 2 >f; save); save",
    );
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
    assert_eq!(lab.cat(lab.rev("HEAD~"), "sub/f"), "1\n");
    let exclude = [lab.root.join("sub/secret"), lab.root.join(".gitmodules")];
    assert_eq!(lab.list(lab.store.snapshot_rev(&lab.root, "HEAD", &exclude).unwrap()), "sub/f");
    lab.sh("git update-index --cacheinfo 160000,1111111111111111111111111111111111111111,sub; git commit -qm far");
    assert!(matches!(lab.store.snapshot_rev(&lab.root, "HEAD", &[]), Err(Error::Submodule { .. })));
    lab.sh("rm -r sub; mkdir sub");
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
}

#[test]
fn a_sparse_checkout_equals_its_head() {
    let lab = Lab::git("mkdir in out; touch top in/a out/b; save; git sparse-checkout set in");
    assert_eq!(lab.list(lab.snapshot()), "in/a top");
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
    lab.sh("touch in/c; save");
    assert_eq!(lab.rev("HEAD"), lab.snapshot());
    lab.sh("git sparse-checkout disable");
    assert_eq!(lab.list(lab.rev("HEAD")), "in/a in/c out/b top");
}

#[test]
fn what_is_no_revision_is_named() {
    let lab = Lab::new();
    let error = |rev| lab.store.snapshot_rev(&lab.root, rev, &[]).unwrap_err();
    assert!(matches!(error("HEAD"), Error::NoRepository { .. }));
    lab.sh("git init -q");
    assert!(matches!(error("HEAD"), Error::UnknownRevision { .. }));
    lab.sh("save; git tag -a v1 -m tag; mkdir new; touch new/f");
    for rev in ["nope", "--all", "HEAD~", "^HEAD", "", "HEAD..HEAD"] {
        assert!(matches!(error(rev), Error::UnknownRevision { .. }), "{rev}");
    }
    let repo = Repo::discover(&lab.root).unwrap().unwrap();
    for rev in ["v1", ":/work"] {
        assert_eq!(repo.resolve(rev).unwrap().unwrap(), lab.sh("git rev-parse HEAD").trim());
    }
    assert!(matches!(lab.store.snapshot_rev(&lab.root.join("new"), "HEAD", &[]), Err(Error::NotInRevision { .. })));
}
