//! `$CRUCIBLE_CONTAIN` in a base image that has only busybox, and what a build plants there.

use crucible_broker::{Build, Fault};
use crucible_types::{Id, Out};

use crate::bed::{Bed, LONG, sh};

#[test]
#[ignore = "needs a cluster"]
fn a_contained_command_reaches_neither_the_judge_nor_the_harness() {
    const PROBE: &str = r#"cat /crucible/reference/secret
cat /crucible/reference/driver
echo forged >/crucible/run/out/out.json
cat /proc/1/environ
kill -WINCH "$1"
touch /planted && echo root
touch here "$HOME/x" "$TMPDIR/x" /dev/shm/x && echo "scratch[$OUT]"
setsid sleep 100 &
exit 7"#;
    const HARNESS: &str = r#"exec >said; trap 'echo signal' WINCH
"$CRUCIBLE_CONTAIN" --read "$REFERENCE_DIR/driver" sh probe.sh $$; echo "exit $?"
pgrep -f '^sleep 100'; cat said >>"$OUT""#;
    let bed = Bed::new();
    bed.write("source/probe.sh", PROBE);
    bed.write("reference/driver", "granted\n");
    assert_eq!(bed.built().run(&sh(HARNESS)).out, Out::Text("granted\nscratch[]\nexit 7\n".into()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_refusal_to_contain_is_transport() {
    let refuse = sh(r#"echo 'no Landlock' >/crucible/run/out/uncontained; echo {} >"$OUT""#);
    assert_eq!(Bed::new().built().run_as(Id::random(), &refuse), Err(Fault::Transport("no Landlock".into())));
}

#[test]
#[ignore = "needs a cluster"]
fn only_a_build_that_is_not_contained_can_plant_code() {
    const SCRIPT: &str = "echo . >>~/.cc/uses; cp ~/.cc/uses .; touch /bin/new /etc/ld.so.preload; rm /bin/yes
        rm /bin/sort && echo >/bin/sort; true";
    let mut bed = Bed::new();
    bed.write("source/build.sh", SCRIPT);
    bed.recipe.cache = vec!["~/.cc".into()];
    let planted = |bed: &Bed| match bed.build_within(LONG) {
        Ok(Build::Ready { planted, .. }) => Vec::from_iter(planted),
        other => panic!("{other:?}"),
    };
    bed.recipe.install_cmd = Some(r#""$CRUCIBLE_CONTAIN" sh build.sh"#.into());
    assert_eq!(planted(&bed), [""; 0]);
    assert_eq!(bed.run(&sh(r#"cat uses >"$OUT""#)).out, Out::Text(".\n".into()));

    bed.recipe.install_cmd = Some("sh build.sh".into());
    assert_eq!(planted(&bed), ["/bin/sort", "/bin/yes", "/etc/ld.so.preload"]);
    // Another machine has only the registry to go by.
    crucible_trees::remove_all(&bed.state.root().join("kubernetes")).unwrap();
    assert_eq!(planted(&bed), ["/bin/sort", "/bin/yes", "/etc/ld.so.preload"]);
}
