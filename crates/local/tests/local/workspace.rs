//! An agent's turn.

use std::fs;

use crucible_broker::Fault;
use crucible_local::WorkspaceCommand;
use crucible_types::{End, Stop};

use crate::kit::{LONG, STRAGGLER, World, confined, straggler_lives, strict, under_all};
use crate::network::greeter;

/// Returns the end, stdout and stderr.
fn turn(world: &World, argv: &[&str]) -> (Result<End, Fault>, String, String) {
    let [dir, home] = ["files", "home"].map(|name| world.site.state.root().join("turn").join(name));
    [&dir, &home].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
    let command = WorkspaceCommand {
        background: false,
        dir: &dir,
        argv: argv.iter().map(Into::into).collect(),
        stdin: &b"prompt\n".repeat(100_000),
        env: [("SIDE".into(), dir.clone().into())].into(),
        pass_env: &["BASE".into()],
        gpus: 0,
        network: true,
        home: &home,
        readable: vec![world.base.join("home/agent")],
        limit: Some(LONG),
    };
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let end = world.host().run_in_workspace(command, &mut stdout, &mut stderr, &Stop::default());
    (end, String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_turn_really_writes_its_workspace_and_home_and_leaves_no_process() {
    under_all(|world| {
        world.as_real_user();
        let script =
            strict(&format!("head -1; echo \"[$API_TOKEN]\" >&2; put edit; put ~/login; {}\n{STRAGGLER}", greeter().1));
        assert_eq!(turn(world, &["sh", "-c", &script]), (Ok(End::Exit(0)), "prompt\n".into(), "[]\n".into()));
        assert_eq!(
            world.read("repo/.crucible/turn/files/edit") + &world.read("repo/.crucible/turn/home/login"),
            "x\nx\n"
        );
        assert!(!straggler_lives(&world.base.join("repo/.crucible/turn/files")));
        assert!(
            matches!(turn(world, &["no-such-agent"]).0, Err(Fault::Rejected(why)) if why.contains("no-such-agent"))
        );
    });
}

#[test]
fn a_turn_sees_nothing_of_the_repository_wherever_that_is() {
    confined(|world| {
        // With the folder around them readable, only knowing the repository can hide its parts.
        world.sh("mkdir -p code/main/part home/agent; cd code; echo 1 | tee open main/top main/part/file ../home/agent/program
            git -C main init -q; git -C main add .; git -C main -c user.name=t -c user.email=t@example.com commit -qm first
            git -C main worktree add -q ../linked; git -C main worktree add -q ../another");
        world.site.checkout = world.base.join("code/linked/part");
        world.profile.local.readable = vec![world.base.join("code"), world.base.join("repo/reference/golden")];
        let script = strict(
            r#"cat "$BASE/code/open" "$BASE/home/agent/program"
            for file in code/linked/part/file code/linked/top code/main/top code/main/.git/HEAD code/another/top \
                repo/reference/golden repo/.crucible/.gitignore home/.ssh/key side/.keep
            do fails cat "$BASE/$file"; done
            fails put "$BASE/side/new"; fails put "$BASE/home/agent/program"; (put ../outside) 2>/dev/null || true
            fails cat /proc/$PPID/environ"#,
        );
        assert_eq!(turn(world, &["sh", "-c", &script]), (Ok(End::Exit(0)), "1\n1\n".into(), String::new()));
        assert!(!world.site.state.root().join("turn/outside").exists());
    });
}

#[test]
fn gc_frees_a_workspace_once_its_engine_has_gone() {
    under_all(|world| {
        let host = world.host();
        let file = host.work_area().unwrap().join("file");
        fs::write(&file, vec![1; 100_000]).unwrap();
        assert!(world.engine().executor.gc().is_ok() && file.exists());
        drop(host);
        assert!(world.engine().executor.gc().unwrap() > 0 && !file.exists());
    });
}
