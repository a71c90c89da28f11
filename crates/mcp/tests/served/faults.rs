//! Broken connections and restarted brokers. Whatever happens, no job starts twice unless its caller asks.

use std::thread;
use std::time::Duration;

use crucible_broker::{Broker, Call, Fault};
use crucible_mcp::{Patience, Remote, RemoteConfig};
use crucible_types::{Digest, Measurement};

use crate::relay::Relay;
use crate::rig::{HELD, Rig, call, out_of, quiet, rejection, wait_until};

const PATIENT: Patience = Patience { silence: Duration::from_secs(60), reattach: Duration::from_secs(60) };

fn through_relay(rig: &Rig, patience: Patience) -> (Relay, Remote) {
    let relay = Relay::to(rig.address());
    let remote = Remote::with_patience(RemoteConfig { url: relay.url.clone(), ..rig.config() }, patience).unwrap();
    remote.substrate().unwrap();
    (relay, remote)
}

/// Runs a held job, and does `trouble` once it has started.
fn troubled(rig: &mut Rig, remote: &Remote, call: &Call, trouble: impl FnOnce(&mut Rig)) -> Result<Measurement, Fault> {
    thread::scope(|scope| {
        let job = scope.spawn(|| remote.run(call, &quiet()));
        wait_until(|| rig.runs() == 1);
        trouble(rig);
        job.join().unwrap()
    })
}

#[test]
fn a_finished_job_costs_one_request() {
    let rig = Rig::new();
    let (relay, remote) = through_relay(&rig, PATIENT);
    let call = call(rig.built(), r#"echo said; echo 1 > "$OUT""#);
    rig.remote().run(&call, &quiet()).unwrap();
    relay.line().requests = 0;
    assert_eq!(out_of(remote.run(&call, &quiet())), "1");
    assert_eq!(relay.line().requests, 1);
}

#[test]
fn an_absent_broker_is_lost_without_any_patience() {
    let rig = Rig::new();
    // Bound and not listening: it refuses, and no other test can be given its port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let config = RemoteConfig { url: format!("http://{}", closed.local_addr().unwrap()), ..rig.config() };
    let remote = Remote::with_patience(config, Patience { reattach: Duration::MAX, ..PATIENT }).unwrap();
    let call = call(rig.candidate(), "true");
    let faults = [
        remote.substrate().err(),
        remote.build(call.id, call.digest, &quiet()).err(),
        remote.run(&call, &quiet()).err(),
    ];
    for fault in faults {
        assert!(matches!(&fault, Some(Fault::Lost(why)) if why.contains("cannot reach the broker")), "{fault:?}");
    }
}

#[test]
fn a_cut_connection_attaches_again() {
    let mut rig = Rig::new();
    let (call, (relay, remote)) = (call(rig.built(), HELD), through_relay(&rig, PATIENT));
    let result = troubled(&mut rig, &remote, &call, |rig| {
        relay.line().cut();
        rig.release();
    });
    assert_eq!((out_of(result).as_str(), rig.runs()), ("{}", 1));
}

#[test]
fn a_silent_connection_is_given_up_for_a_new_one() {
    let mut rig = Rig::new();
    let patience = Patience { silence: Duration::from_secs(6), ..PATIENT };
    let (call, (relay, remote)) = (call(rig.built(), HELD), through_relay(&rig, patience));
    let result = troubled(&mut rig, &remote, &call, |rig| {
        relay.line().silence();
        rig.release();
    });
    assert_eq!((out_of(result).as_str(), rig.runs()), ("{}", 1));
    assert!(relay.line().connections() > 1);
}

#[test]
fn a_lost_reply_is_asked_for_again_but_a_lost_request_is_not_repeated() {
    let rig = Rig::new();
    let (digest, (relay, remote)) = (rig.built(), through_relay(&rig, PATIENT));
    relay.line().lose_reply = true;
    assert_eq!(out_of(remote.run(&call(digest, r#"echo 1 > "$OUT""#), &quiet())), "1");

    let late = call(digest, "true");
    relay.line().lose_request = true;
    assert!(matches!(remote.run(&late, &quiet()), Err(Fault::Transport(_))));
    // Should that request arrive after all, it starts nothing.
    assert!(matches!(remote.run(&late, &quiet()), Err(Fault::Transport(_))));
    assert_eq!(rig.runs(), 1);
}

#[test]
fn a_long_outage_is_lost_and_the_same_id_then_attaches() {
    let mut rig = Rig::new();
    let patience = Patience { reattach: Duration::from_millis(300), ..PATIENT };
    let (call, (relay, remote)) = (call(rig.built(), HELD), through_relay(&rig, patience));
    let result = troubled(&mut rig, &remote, &call, |_| {
        let mut line = relay.line();
        line.target = None;
        line.cut();
    });
    assert!(matches!(result, Err(Fault::Lost(_))), "{result:?}");
    rig.release();
    assert_eq!((out_of(rig.remote().run(&call, &quiet())).as_str(), rig.runs()), ("{}", 1));
}

/// Restarts the broker behind the caller's back, in the middle of a job.
fn restarted_mid_job(rig: &mut Rig) -> Result<Measurement, Fault> {
    let (call, (relay, remote)) = (call(rig.built(), HELD), through_relay(rig, PATIENT));
    troubled(rig, &remote, &call, |rig| {
        relay.line().target = None;
        relay.line().cut();
        rig.start();
        relay.line().target = Some(rig.address());
    })
}

#[test]
fn a_restart_ends_a_local_job_and_that_is_a_transport_failure() {
    let mut rig = Rig::new();
    let result = restarted_mid_job(&mut rig);
    assert!(matches!(&result, Err(Fault::Transport(why)) if why.contains("restarted")), "{result:?}");
    assert_eq!((rig.runs(), rig.path("jobs/killed").exists()), (1, true));
}

#[test]
fn a_restart_leaves_a_clusters_job_to_be_adopted() {
    let mut rig = Rig::with(|_, substrate| substrate.one_machine = false);
    let result = restarted_mid_job(&mut rig);
    assert!(matches!(result, Err(Fault::Lost(_))), "{result:?}");
    assert_eq!((rig.runs(), rig.path("jobs/killed").exists()), (1, false));
    rig.release();
}

#[test]
fn a_result_outlasts_a_restart() {
    let mut rig = Rig::new();
    let call = call(rig.built(), r#"echo 1 > "$OUT""#);
    rig.remote().run(&call, &quiet()).unwrap();
    rig.start();
    assert_eq!((out_of(rig.remote().run(&call, &quiet())).as_str(), rig.runs()), ("1", 1));
}

#[test]
fn a_broker_that_comes_back_as_another_machine_measures_nothing() {
    let mut rig = Rig::new();
    let (digest, (relay, remote)) = (rig.built(), through_relay(&rig, PATIENT));
    rig.shell.substrate.lock().unwrap().identity = Digest::of("elsewhere");
    rig.start();
    relay.line().target = Some(rig.address());
    // The first try may go to the old connection, and so never arrive.
    let tries = std::iter::repeat_with(|| remote.run(&call(digest, "true"), &quiet()));
    let result = tries.take(2).find(|result| !matches!(result, Err(Fault::Transport(_))));
    assert!(rejection(result.unwrap()).contains("changed while it was in use"));
    assert_eq!(rig.runs(), 0);
}
