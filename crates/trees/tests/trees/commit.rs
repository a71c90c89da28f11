use crucible_trees::{Repo, TreeId};

use crate::kit::{Lab, history, read};

/// Commits on HEAD what `script` does to the folder `root`, and undoes that in the checkout.
fn commit(lab: &Lab, root: &str, script: &str) -> String {
    let root = lab.root.join(root);
    let repo = Repo::discover(&root).unwrap().unwrap();
    let from = lab.store.snapshot(&root, &[]).unwrap();
    let copy = lab.path("copy");
    crate::kit::sh(
        &root,
        &format!("cp -a . '{0}'; cd '{0}'; find . -name .git -prune -exec rm -r {{}} +; {script}", copy.display()),
    );
    let to = lab.store.snapshot(&copy, &[]).unwrap();
    repo.commit(&lab.store, repo.resolve("HEAD").unwrap().as_deref(), from, to, "Go faster\n\ndone\n").unwrap()
}

#[test]
fn a_chain_of_commits_holds_each_tree() {
    let (lab, source) = (Lab::git(""), Lab::new());
    let repo = Repo::discover(&lab.root).unwrap().unwrap();
    let (mut parent, mut from) = (None, TreeId::empty());
    for files in history(3, 20) {
        crate::kit::write(&source.root, &files);
        let to = lab.store.snapshot(&source.root, &[]).unwrap();
        let id = repo.commit(&lab.store, parent.as_deref(), from, to, "step").unwrap();
        assert_eq!(lab.rev(&id), to);
        (parent, from) = (Some(id), to);
    }
    repo.set_branch("crucible/run", &parent.unwrap()).unwrap();
    assert_eq!(lab.sh("git fsck --strict --no-dangling; git rev-list --count crucible/run"), "20\n");
    assert_eq!(lab.sh("git for-each-ref --format='%(refname)'"), "refs/heads/crucible/run\n");
}

#[test]
fn only_the_changes_are_committed_and_nothing_else_is_touched() {
    let lab = Lab::git(
        "mkdir in; echo 1 >in/a; echo 1 >in/b; echo 1 >top; save; echo dirty >in/b; git add in/b
         git config commit.gpgsign true; git config user.useConfigOnly true; mkdir -p .git/hooks
         for hook in pre-commit reference-transaction post-index-change; do
           printf '#!/bin/sh\ntouch hooked\n' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done",
    );
    let state = || (read(&lab.root), lab.sh("cat .git/index .git/HEAD | cksum; git rev-parse HEAD"));
    let before = state();
    let id = commit(&lab, "in", "echo 2 >a");
    Repo::discover(&lab.root).unwrap().unwrap().set_branch("crucible/x", &id).unwrap();
    lab.rev("crucible/x");
    assert_eq!(state(), before);
    assert_eq!(lab.sh("git show --format=%s --name-only crucible/x"), "Go faster\n\nin/a\n");
}

#[test]
fn files_go_through_the_clean_filters() {
    let lab = Lab::git("git config filter.up.clean 'tr A-Z a-z'; printf 'f filter=up\ng text\n' >.gitattributes; save");
    let id = commit(&lab, "", "echo LOUD >f; printf 'x\r\n' >g");
    assert_eq!(lab.sh(&format!("git cat-file blob {id}:f; git cat-file blob {id}:g")), "loud\nx\n");
}

#[test]
fn an_edit_in_a_submodule_becomes_a_commit_there() {
    let lab = Lab::git(
        "git init -q ../lib; (cd ../lib; mkdir d; echo 1 >d/f; touch g; save); git submodule -q add ../lib vendor/sub; save",
    );
    let id = commit(&lab, "", "echo 2 >vendor/sub/d/f; touch vendor/new");
    assert_eq!(lab.sh(&format!("git status -s; git diff --name-only HEAD {id}")), "vendor/new\nvendor/sub\n");
    lab.sh("git -C vendor/sub gc -q --prune=now");
    let tree = lab.rev(&id);
    assert_eq!(lab.list(tree), ".gitmodules vendor/new vendor/sub/d/f vendor/sub/g");
    assert_eq!(lab.cat(tree, "vendor/sub/d/f"), "2\n");
}

#[test]
fn the_branch_that_is_checked_out_does_not_move() {
    let lab = Lab::git("save; git checkout -qb crucible/x");
    let id = commit(&lab, "", "touch f");
    assert!(Repo::discover(&lab.root).unwrap().unwrap().set_branch("crucible/x", &id).is_err());
    assert_eq!(lab.sh("git status -s"), "");
}

#[test]
fn a_file_that_was_committed_with_crlf_keeps_it() {
    let lab = Lab::git("printf 'a\r\nb\r\n' >dos; save; git config core.autocrlf input");
    let id = commit(&lab, "", "printf 'c\r\n' >>dos");
    assert_eq!(lab.sh(&format!("git diff --numstat HEAD {id}")), "1\t0\tdos\n");
}

#[test]
fn the_variables_of_a_git_hook_steer_nothing() {
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.args(["only_the_changes_are_committed", "git_decides_what_counts"]);
    let variables = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];
    let output = tests.envs(variables.map(|name| (name, "/dev/null/nowhere"))).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 2 passed"), "{output:?}");
}
