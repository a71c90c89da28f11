use crucible_trees::{Error, Repo, Workspace};

use crate::kit::{Item, Lab, history, noise, read, sh, write};

fn open(lab: &Lab) -> Workspace {
    Workspace::open(lab.store.clone(), &lab.path("workspace")).unwrap()
}

#[test]
fn each_turn_has_a_sound_repository_with_its_tree_alone() {
    let lab = Lab::new();
    let mut workspace = open(&lab);
    assert!(matches!(Workspace::open(lab.store.clone(), &lab.path("workspace")), Err(Error::Busy { .. })));
    let mut all = history(10, 12);
    all[0].clear();
    all[5].insert("large".into(), Item::File(noise(1, (1 << 20) + 1)));
    all[7].extend((0..600).map(|n| (format!("many/{n}").into(), Item::File(format!("{n}\n").into()))));
    all[8] = all[7].clone();
    all[8].insert("many/7".into(), Item::File(Vec::new()));
    for (files, next) in all.iter().zip(&all[1..]) {
        let tree = lab.tree(files);
        workspace.reset(tree).unwrap();
        assert_eq!(read(workspace.path()), *files);
        assert_eq!(workspace.capture().unwrap(), tree);
        let check = "git diff-files --quiet; git status -s; git fsck --strict --full --unreachable 2>&1; git rev-list --count --all";
        assert_eq!(sh(workspace.path(), check), "1\n");
        write(workspace.path(), next);
        assert_eq!(lab.files(workspace.capture().unwrap()), *next);
    }
}

#[test]
fn git_shows_the_agent_its_edit_and_converts_nothing() {
    let lab = Lab::new();
    lab.sh("echo '* text eol=crlf ident' >.gitattributes; printf 'a\r\n' >dos; echo 1 >f");
    let mut workspace = open(&lab);
    workspace.reset(lab.snapshot()).unwrap();
    assert_eq!(sh(workspace.path(), "touch dos; echo 2 >f; git status -s; git diff | tail -2"), " M f\n-1\n+2\n");
}

#[test]
fn nothing_of_a_turn_outlasts_it() {
    let lab = Lab::new();
    lab.sh("echo '*.o' >.gitignore; echo 1 >f; mkdir ../outside");
    let mut workspace = open(&lab);
    workspace.reset(lab.snapshot()).unwrap();
    let look = |workspace: &Workspace| {
        sh(workspace.path(), "find . -printf '%p %y %m\n' | sort; cat .git/config .git/objects/pack/* | cksum")
    };
    let before = look(&workspace);
    for turn in [
        "touch x.o; echo 2 >f; save; git gc -q; git config core.fsmonitor 'touch ../ran'; mkdir .git/hooks; touch .git/hooks/pre-commit",
        "for f in .git/objects/pack/*; do chmod u+w $f; echo >>$f; done; touch .git/objects/pack/x; chmod 0 .git/objects",
        "rm -rf .git; ln -s ../../outside .git",
        "rm -rf .git/objects; ln -s ../../../outside .git/objects; mkdir d; touch d/f; chmod 0 d/f d",
    ] {
        sh(workspace.path(), turn);
        workspace.capture().unwrap();
        workspace.reset(lab.snapshot()).unwrap();
        assert_eq!(look(&workspace), before, "{turn}");
    }
    assert_eq!(lab.sh("ls ../outside; test ! -e ../workspace/ran"), "");
}

#[test]
fn a_capture_ignores_what_git_would() {
    let lab = Lab::git(
        "mkdir -p in/build in/src; printf '*.tmp\n/in/anchored\n' >.gitignore; echo private >.git/info/exclude
         printf '*.o\r\nbuild/\n!keep.tmp\n[\n' >in/.gitignore; echo '!wanted.o' >in/src/.gitignore; touch in/build/tracked in/old.o
         git add -f in; save",
    );
    let root = lab.root.join("in");
    let mut workspace = open(&lab);
    workspace.ignore_as(&Repo::discover(&root).unwrap().unwrap());
    workspace.reset(lab.store.snapshot(&root, &[]).unwrap()).unwrap();
    let turn = "echo 2 | tee build/tracked old.o; mkdir -p new/build build/sub; ln -s /etc new/link; mkfifo new/pipe
        touch a.o a.tmp keep.tmp anchored private build/new build/sub/keep.tmp src/wanted.o src/other.o src/anchored new/build/x new/f";
    sh(workspace.path(), turn);
    sh(&root, turn);
    let captured = workspace.capture().unwrap();
    assert_eq!(
        lab.list(captured),
        ".gitignore build/tracked keep.tmp new/f new/link old.o src/.gitignore src/anchored src/wanted.o"
    );
    assert_eq!(captured, lab.store.snapshot(&root, &[]).unwrap());
}

#[test]
fn endless_nesting_is_refused_and_cleared() {
    let lab = Lab::new();
    let mut workspace = open(&lab);
    workspace.reset(lab.snapshot()).unwrap();
    sh(workspace.path(), &format!("mkdir -p {0}; touch {0}f", "d/".repeat(200)));
    assert!(matches!(workspace.capture(), Err(Error::Limit { .. })));
    workspace.reset(lab.snapshot()).unwrap();
    assert_eq!(workspace.capture().unwrap(), lab.snapshot());
}

#[test]
fn what_python_compiled_before_an_edit_is_not_run_after_it() {
    let lab = Lab::new();
    lab.sh("echo 'print(1)' >kernel.py");
    let mut workspace = open(&lab);
    workspace.reset(lab.snapshot()).unwrap();
    sh(workspace.path(), "python3 -c 'import kernel'; test -d __pycache__; echo 'print(2)' >kernel.py");
    let folder = lab.store.folder(workspace.capture().unwrap()).unwrap();
    assert_eq!(sh(folder.path(), "python3 -Bc 'import kernel'"), "2\n");
}
