//! What a job can reach, tried against listeners of the test's own.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use crucible_broker::Fault;
use crucible_manifest::{Isolation, JobKind, JobTemplate};

use crate::gpus::invent;
use crate::kit::{World, confined, strict, template, under};

/// A listener that greets every caller, and a command that succeeds if it gets the greeting.
pub(crate) fn greeter() -> (u16, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(|mut caller| _ = caller.write_all(b"hi")));
    (
        port,
        format!(
            r#"python3 -c 'import socket; assert socket.create_connection(("127.0.0.1", {port})).recv(2) == b"hi"'"#
        ),
    )
}

fn guards_tcp(world: &mut World) -> bool {
    world.as_real_user();
    !world.host().substrate().unguarded.contains(&"outgoing TCP".to_owned())
}

#[test]
fn jobs_and_builds_have_the_network_only_if_given_it() {
    confined(|world| {
        if !guards_tcp(world) {
            return;
        }
        let (_, dial) = greeter();
        world.set("HTTPS_PROXY", "http://proxy.invalid");
        let (offline, online) =
            (format!(r#"fails {dial}; [ -z "$HTTPS_PROXY" ]"#), format!(r#"{dial}; [ "$HTTPS_PROXY" ]"#));
        for (for_jobs, job, build) in [(false, &offline, &online), (true, &online, &offline)] {
            (world.profile.local.network, world.recipe.network) = (for_jobs, !for_jobs);
            world.recipe.install_cmd = Some(strict(build));
            let (engine, digest) = world.start();
            engine.ok(digest, job);
        }
    });
}

#[test]
fn a_judge_reaches_its_broker_and_nothing_else() {
    confined(|world| {
        if !guards_tcp(world) {
            return;
        }
        let ((port, broker), (_, other)) = (greeter(), greeter());
        let env = [("CRUCIBLE_BROKER_URL".into(), format!("http://127.0.0.1:{port}/mcp"))].into();
        let script = strict(&format!("{broker}; fails {other}"));
        let job = JobTemplate { kind: JobKind::Verdict { calls_broker: true }, env, ..template(&script) };
        let (engine, digest) = world.start();
        engine.run(digest, &job).ok();
        engine.run(digest, &job).ok();
        engine.ok(digest, &format!("fails {broker}"));
        let env = [("CRUCIBLE_BROKER_URL".into(), "https://broker.invalid/mcp".into())].into();
        let refused = engine.run(digest, &JobTemplate { env, ..job }).result;
        assert!(matches!(refused, Err(Fault::Rejected(why)) if why.contains("network = true")));
    });
}

/// The side that closes first would keep the port for a minute.
const TALKS_TO_ITSELF: &str = r#"python3 -c 'import socket, sys
server = socket.socket(); server.bind(("127.0.0.1", int(sys.argv[1]))); server.listen()
client = socket.create_connection(server.getsockname()); server.accept()[0].close(); client.recv(1)'"#;

#[test]
fn a_job_with_gpus_has_tcp_among_its_own_processes() {
    confined(|world| {
        if !guards_tcp(world) || invent(world, 1).is_none() {
            return;
        }
        let ((engine, digest), (_, other)) = (world.start(), greeter());
        engine
            .run(digest, &JobTemplate { gpus: 1, ..template(&strict(&format!("{TALKS_TO_ITSELF} 0; fails {other}"))) })
            .ok();
    });
}

#[test]
fn a_port_is_free_again_for_the_next_job() {
    under(&[Isolation::Namespaces], |world| {
        world.as_real_user();
        let (engine, digest) = world.start();
        (0..2).for_each(|_| drop(engine.ok(digest, &format!("{TALKS_TO_ITSELF} 29500"))));
    });
}
