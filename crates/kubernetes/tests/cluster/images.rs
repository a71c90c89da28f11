//! How candidates become images.

use std::fs::File;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crucible_broker::{Build, Executor, Fault, Origin};
use crucible_types::{Id, Out};
use serde_json::json;

use crate::bed::{Bed, LONG, sh, testbed, until};

#[track_caller]
fn ready(bed: &Bed) -> (String, Origin) {
    match bed.build_within(LONG) {
        Ok(Build::Ready { image: Some(image), origin, .. }) => (image, origin),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn complaint(build: Result<Build, Fault>) -> String {
    match build {
        Ok(Build::Failed { message }) => message,
        other => panic!("{other:?}"),
    }
}

fn with_install(command: &str) -> Bed {
    let mut bed = Bed::new();
    bed.recipe.install_cmd = Some(command.into());
    bed
}

#[test]
#[ignore = "needs a cluster"]
fn an_image_is_built_once_until_it_is_deleted() {
    let bed = Bed::new();
    assert_eq!(bed.executor().is_built(bed.digest()), Ok(false));
    let (image, origin) = ready(&bed);
    assert_eq!((origin, ready(&bed)), (Origin::Built, (image.clone(), Origin::Reused)));
    assert_eq!(bed.executor().is_built(bed.digest()), Ok(true));

    bed.delete_image(&image);
    assert_eq!(bed.executor().is_built(bed.digest()), Ok(false));
    assert!(matches!(bed.run_as(Id::random(), &sh("true")), Err(Fault::Transport(why)) if why.contains("deleted")));
    assert!(matches!(ready(&bed), (again, Origin::Rebuilt(why)) if again == image && why.contains(&image)));
}

#[test]
#[ignore = "needs a cluster"]
fn an_image_that_cannot_be_pulled_is_transport() {
    let mut bed = Bed::new();
    bed.settings.queue = Some("gpu".into());
    let (image, _) = ready(&bed);
    let result = bed.during(&sh("true"), |id| {
        until("the Job", || bed.said("queue gpu"));
        bed.delete_image(&image);
        bed.suspend(id, false);
    });
    assert!(matches!(&result, Err(Fault::Transport(why)) if why.contains("ImagePull")), "{result:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_build_sees_neither_reference_nor_network_and_tasks_see_its_work() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let reach = format!("nc 127.0.0.1 {port} -e true");
    let mut bed = with_install(&format!(
        "set -e; test ! -e /crucible/reference; if {reach}; then exit 9; fi; cat main >built; pwd >>built
         mkdir -p /crucible/reference; echo planted >/crucible/reference/planted"
    ));
    bed.recipe.src_dir = Some("/opt/src".into());
    assert_eq!((ready(&bed).1, ready(&bed).1), (Origin::Built, Origin::Reused));
    let out = bed.run(&sh(r#"{ cat built; ls "$REFERENCE_DIR"; } >"$OUT""#)).out;
    assert_eq!(out, Out::Text("source/opt/src\nsecret\n".into()));

    (bed.recipe.install_cmd, bed.recipe.network) = (Some(reach), true);
    assert_eq!(ready(&bed).1, Origin::Built);
}

#[test]
#[ignore = "needs a cluster"]
fn a_compile_error_is_the_candidates_and_a_registry_error_is_not() {
    let mut bed = with_install("echo 'main.c:1: expected ;' >&2; echo 'install_cmd exited 0' >&2; exit 125");
    let message = complaint(bed.build_within(LONG));
    assert!(message.contains("status 125") && message.contains("main.c:1: expected ;"), "{message}");
    assert_eq!(bed.executor().is_built(bed.digest()), Ok(false));

    // It takes connections and drops them.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    bed.settings.registry = format!("{}/broken", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    assert!(matches!(bed.build_within(LONG), Err(Fault::Transport(_))));
}

#[test]
#[ignore = "needs a cluster"]
fn a_build_past_its_limit_fails_and_leaves_no_process() {
    let seconds = (1_000_000 + std::process::id()).to_string();
    let bed = with_install(&format!("echo started; setsid sleep {seconds} & wait"));
    assert_eq!(complaint(bed.build_within(Duration::from_secs(8))), "install_cmd timed out after 8 s\nstarted");
    let is_ours = |process: std::fs::DirEntry| {
        std::fs::read(process.path().join("cmdline")).is_ok_and(|line| line == format!("sleep\0{seconds}\0").as_bytes())
    };
    until("the build to end", || !std::fs::read_dir("/proc").unwrap().flatten().any(is_ours));
}

#[test]
#[ignore = "needs a cluster"]
fn the_compiler_cache_is_handed_on_and_hides_no_edit() {
    let mut bed =
        with_install("set -e; [ out/main -nt main ] || cp main out/main; echo x >>~/.cc/uses; cp ~/.cc/uses .");
    bed.recipe.cache = vec!["out".into(), "~/.cc".into()];
    ready(&bed);
    bed.write("source/main", "edited");
    ready(&bed);
    assert_eq!(bed.run(&sh(r#"cat uses out/main >"$OUT""#)).out, Out::Text("x\nx\nedited".into()));
}

#[test]
#[ignore = "needs a cluster"]
fn the_candidate_replaces_what_the_base_has_in_its_folder() {
    let mut bed = Bed::new();
    bed.recipe.base_image = Some(ready(&bed).0);
    std::fs::rename(bed.path("source/main"), bed.path("source/renamed")).unwrap();
    for install_cmd in [None, Some("true".to_owned())] {
        bed.recipe.install_cmd = install_cmd;
        ready(&bed);
        assert_eq!(bed.run(&sh(r#"ls >"$OUT""#)).out, Out::Text("renamed\n".into()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_file_that_no_image_can_hold_is_named() {
    let bed = Bed::new();
    bed.write("source/lib/.wh.main", "");
    assert!(complaint(bed.build_within(LONG)).ends_with("lib/.wh.main"));
}

/// A registry that admits only `user` with the password `sesame`.
struct Private(Child);

impl Private {
    fn start(bed: &Bed, address: SocketAddr) -> Self {
        bed.write("private/users", "user:$2b$04$7OExng.Z0zVciHsp8OTqCObUJjudV0dwEBytofN3a339BjIU63Dpq\n");
        let dir = bed.path("private");
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": dir.join("blobs")}},
            "auth": {"htpasswd": {"realm": "test", "path": dir.join("users")}},
        });
        bed.write("private/config", &config.to_string());
        let tools = Path::new(&testbed("KUBECTL")).ancestors().nth(3).unwrap().to_owned();
        let mut server = Command::new(tools.join("deb/usr/bin/docker-registry"));
        server.arg("serve").arg(dir.join("config")).stdout(Stdio::null()).stderr(Stdio::null());
        let private = Self(server.spawn().unwrap());
        until("the registry", || TcpStream::connect(address).is_ok());
        private
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn another_registry_gets_a_copy_of_the_base_with_the_users_login() {
    let mut bed = Bed::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _registry = Private::start(&bed, address);
    bed.settings.registry = format!("{address}/private");
    assert!(matches!(bed.build_within(LONG), Err(Fault::Transport(why)) if why.contains("Not authorized")));

    let logins = json!({"auths": {address.to_string(): {"username": "user", "password": "sesame"}}});
    let config = Path::new(&std::env::var("DOCKER_CONFIG").unwrap()).join("config.json");
    File::create_new(&config).unwrap().write_all(logins.to_string().as_bytes()).unwrap();
    (bed.recipe.base_image, bed.recipe.install_cmd) = (Some(ready(&bed).0), Some("true".into()));
    assert_eq!(ready(&bed).1, Origin::Built);
    std::fs::remove_file(config).unwrap();
}

#[test]
#[ignore = "needs a cluster"]
fn a_docker_image_with_a_user_of_its_own_keeps_that_user() {
    let mut bed = Bed::new();
    let (base, container) = (format!("{}:base", bed.settings.registry), Id::random().to_string());
    let buildah = |arguments: &[&str]| {
        let mut command = Command::new("buildah");
        assert!(
            command.args(arguments).env_remove("DOCKER_CONFIG").output().unwrap().status.success(),
            "{arguments:?}"
        );
    };
    buildah(&["from", "--tls-verify=false", "--name", &container, &testbed("BASE_IMAGE")]);
    buildah(&["config", "--user=nobody", &container]);
    buildah(&["commit", "--tls-verify=false", "--format=docker", "--rm", &container, &format!("docker://{base}")]);
    bed.recipe.base_image = Some(base);
    for install_cmd in [None, Some("touch built".to_owned())] {
        bed.recipe.install_cmd = install_cmd;
        ready(&bed);
        assert_eq!(bed.run(&sh(r#"touch built && echo >>main && id -un >"$OUT""#)).out, Out::Text("nobody\n".into()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_image_without_a_shell_measures_nothing() {
    let result = with_install("rm /bin/sh").built().run_as(Id::random(), &sh("true"));
    assert!(matches!(&result, Err(Fault::Transport(why)) if why.contains("StartError")), "{result:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_sees_only_its_parts_and_with_inputs_needs_no_build() {
    let mut bed = with_install("exit 1");
    ["source/other", "reference/other"].into_iter().for_each(|name| bed.write(name, ""));
    bed.inputs = Some(vec!["main".into()]);
    let mut look = sh(r#"echo $(ls; ls "$REFERENCE_DIR") >"$OUT""#);
    look.reference = Some(vec!["secret".into()]);
    assert_eq!(bed.run(&look).out, Out::Text("main secret\n".into()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_build_is_repeated_when_it_is_forgotten_and_not_for_another_reference() {
    let mut bed = with_install(r#"echo "$LEVEL" >>out/uses; cat /proc/sys/kernel/random/uuid >>out/uses"#);
    (bed.recipe.cache, bed.recipe.env) = (vec!["out".into()], [("LEVEL".into(), "a $b".into())].into());
    let mut look = sh(r#"cat out/uses >"$OUT""#);
    ready(&bed);
    let first = bed.run(&look).out;
    bed.write("reference/other", "");
    assert_eq!(ready(&bed).1, Origin::Reused);
    look.reference = Some(vec!["other".into()]);
    assert_eq!(bed.run(&look).out, first);

    bed.executor().forget_build(bed.digest()).unwrap();
    assert_eq!(ready(&bed).1, Origin::Built);
    let second = bed.run(&look).out;
    assert!(
        matches!(&second, Out::Text(text) if text.starts_with("a $b\n") && text.lines().count() == 2),
        "{second:?}"
    );
    assert_ne!(second, first);
}
