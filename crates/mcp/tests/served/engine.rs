//! Our own client, on a network that works.

use std::sync::Mutex;
use std::{fs, thread};

use crucible_broker::{Broker, Build, Call, Fault, Origin, Watch};
use crucible_mcp::{Remote, RemoteConfig};
use crucible_types::{End, Id, MAX_OUT_BYTES, Measurement, Out, StateDir, Stop, Token};
use serde_json::json;

use crate::relay::Relay;
use crate::rig::{HELD, Rig, call, out_of, quiet, rejection, wait_until};

#[test]
fn a_job_brings_back_its_measurement_and_its_log_once() {
    let rig = Rig::new();
    let call = call(rig.built(), r#"printf 'said \377'; printf '{"metric": NaN}' > "$OUT"; exit 3"#);
    let expected = Measurement { end: End::Exit(3), out: Out::Text(r#"{"metric": NaN}"#.into()), secs: 0.5 };
    let traceparent = Some("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".to_owned());
    let watch = Watch { waiting: &|_| panic!("it did not wait"), traceparent: traceparent.clone(), ..quiet() };
    for _ in 0..2 {
        assert_eq!(rig.remote().run(&call, &watch), Ok(expected.clone()));
        assert_eq!(fs::read(rig.state.job_log(call.id)).unwrap(), b"said \xff");
    }
    assert_eq!(*rig.shell.traceparents.lock().unwrap(), [traceparent]);
    let impostor = Call { task: "true".into(), ..call };
    assert!(rejection(rig.remote().run(&impostor, &quiet())).contains("names another job"));
}

#[test]
fn only_what_changed_is_sent_again() {
    let rig = Rig::new();
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<u8> = (0..5 << 20).map(|_| random.u8(..)).collect();
    rig.write("source/data/large", &large);
    let relay = Relay::to(rig.address());
    let remote = Remote::new(RemoteConfig { url: relay.url.clone(), ..rig.config() }).unwrap();
    let build = || {
        let digest = rig.candidate();
        let Ok(Build::Ready { origin, .. }) = remote.build(Id::random(), digest, &quiet()) else { panic!() };
        let tree = rig.shell.store.candidate(digest).unwrap().source;
        assert!(fs::read(rig.shell.store.folder(tree).unwrap().path().join("data/large")).unwrap() == large);
        (origin, std::mem::take(&mut relay.line().bytes_sent))
    };
    assert!(matches!(build(), (Origin::Built, 5_000_000..)));
    rig.write("source/value", "2");
    assert!(matches!(build(), (Origin::Built, ..10_000)));
    assert!(matches!(build(), (Origin::Reused, ..2_000)));
}

#[test]
fn a_failed_build_is_tried_again_and_its_digest_is_not_run() {
    let rig = Rig::with(|templates, _| templates.build.install_cmd = Some("echo >> ran; echo oops; test -e go".into()));
    let (id, digest, remote) = (Id::random(), rig.candidate(), rig.remote());
    assert_eq!(remote.build(id, digest, &quiet()), Ok(Build::Failed { message: "oops\n".into() }));
    assert_eq!(fs::read_to_string(rig.state.job_log(id)).unwrap(), "oops\n");
    assert!(rejection(remote.run(&call(digest, "true"), &quiet())).contains("has not built"));
    rig.release();
    assert!(matches!(remote.build(id, digest, &quiet()), Ok(Build::Ready { .. })));
    assert_eq!(rig.runs(), 2);
}

#[test]
fn every_difference_from_the_broker_is_named() {
    let rig = Rig::new();
    assert!(rig.remote().substrate().unwrap().detached);
    let wrong_token = Remote::new(RemoteConfig { token: Token::new("other".into()), ..rig.config() }).unwrap();
    assert!(rejection(wrong_token.substrate()).contains("HTTP 401"));
    let wrong_path = Remote::new(RemoteConfig { url: format!("{}s", rig.url), ..rig.config() }).unwrap();
    assert!(rejection(wrong_path.substrate()).contains("HTTP 404"));

    rig.write("reference/harness", "2");
    let mut config = rig.config();
    config.templates.job.get_mut("sh").unwrap().command = "true".into();
    let moved = config.templates.job.remove("gpu").unwrap();
    config.templates.job.insert("new".into(), moved);
    config.templates.build.install_cmd = Some("make".into());
    config.caps.push("ncu".into());
    let message = rejection(Remote::new(config).unwrap().substrate());
    let differences = "it has a job template `gpu`, which this manifest lacks; it lacks the job template `new`; \
        the job template `sh` differs in `command`; the build recipe differs in `install_cmd`; \
        the files of the reference folder differ; its caps lack `ncu`";
    assert!(message.contains(differences), "{message}");
}

#[test]
fn an_old_digest_stays_runnable_but_no_caller_supplies_a_reference() {
    let mut rig = Rig::new();
    let old = rig.built();
    rig.write("source/value", "2");
    let never_built = rig.candidate();
    rig.write("reference/harness", "2");
    rig.start();
    let remote = rig.remote();
    assert_eq!(
        remote.build(Id::random(), old, &quiet()),
        Ok(Build::Ready { image: None, origin: Origin::Reused, planted: Default::default() })
    );
    assert_eq!(out_of(remote.run(&call(old, r#"echo 1 > "$OUT""#), &quiet())), "1");
    assert!(rejection(remote.build(Id::random(), never_built, &quiet())).contains("reference or its recipe"));
}

#[test]
fn the_largest_outputs_come_back_whole() {
    let rig = Rig::new();
    let (digest, remote) = (rig.built(), rig.remote());
    let out = call(digest, &format!(r#"seq 2000000; yes '"' | head -c {MAX_OUT_BYTES} > "$OUT""#));
    assert!(remote.run(&out, &quiet()).unwrap().out == Out::Text("\"\n".repeat(MAX_OUT_BYTES as usize / 2)));
    let trace = Call { job: "trace".into(), ..call(digest, r#"head -c 9000001 /dev/urandom > "$OUT""#) };
    assert_eq!(remote.run(&trace, &quiet()).unwrap().out, Out::Trace(9_000_001));

    let broker = StateDir::at(rig.path("broker"));
    assert!(fs::read(rig.state.job_log(out.id)).unwrap() == fs::read(broker.job_log(out.id)).unwrap());
    assert!(fs::read(rig.state.artifact(trace.id)).unwrap() == fs::read(broker.artifact(trace.id)).unwrap());
}

#[test]
fn a_log_is_mirrored_and_can_be_followed_while_its_job_runs() {
    let rig = Rig::new();
    let (call, remote) = (call(rig.built(), &format!("echo one; {HELD}; echo two")), rig.remote());
    thread::scope(|scope| {
        scope.spawn(|| remote.run(&call, &quiet()).unwrap());
        wait_until(|| fs::read(rig.state.job_log(call.id)).is_ok_and(|log| log == b"one\n"));
        let first = remote.fetch_log(call.id, 0).unwrap();
        assert_eq!((&first.bytes[..], first.running), (&b"one\n"[..], true));
        rig.release();
    });
    let rest = remote.fetch_log(call.id, 4).unwrap();
    assert_eq!((&rest.bytes[..], rest.running), (&b"two\n"[..], false));
    assert!(rejection(remote.fetch_log(Id::random(), 0)).contains("has no job"));
}

#[test]
fn sharing_the_brokers_state_folder_doubles_nothing() {
    let rig = Rig::new();
    let state = StateDir::at(rig.path("broker"));
    let remote = Remote::new(RemoteConfig { state: state.clone(), ..rig.config() }).unwrap();
    let call = call(rig.built(), "echo one; sleep 0.3; echo two");
    remote.run(&call, &quiet()).unwrap();
    assert_eq!(fs::read_to_string(state.job_log(call.id)).unwrap(), "one\ntwo\n");
}

/// What a second engine is told while its job waits behind `first`.
fn reasons_behind(rig: &Rig, first: &[Call], second: &Call) -> Vec<Option<String>> {
    let told = Mutex::new(Vec::new());
    let tell = |reason| told.lock().unwrap().push(reason);
    thread::scope(|scope| {
        for call in first {
            scope.spawn(|| rig.remote().run(call, &quiet()).unwrap());
        }
        wait_until(|| rig.runs() == first.len());
        scope.spawn(|| rig.remote().run(second, &Watch { waiting: &tell, ..quiet() }).unwrap());
        wait_until(|| !told.lock().unwrap().is_empty());
        assert_eq!(rig.runs(), first.len());
        // A build that exists is found without a turn.
        assert_eq!(rig.built(), second.digest);
        rig.release();
    });
    told.into_inner().unwrap()
}

#[test]
fn limits_hold_across_callers_who_are_told_why_they_wait() {
    let (plain, gpu, alone) = (("sh", false), ("gpu", false), ("sh", true));
    for (first, second, reason) in [
        (&[plain, plain][..], plain, "the broker is running its limit of 2 at once"),
        (&[gpu], gpu, "the broker's GPUs are in use"),
        (&[plain], alone, "it is exclusive, and the broker has other work to finish"),
        (&[alone], plain, "an exclusive job is ahead of it at the broker"),
    ] {
        let rig = Rig::new();
        let digest = rig.built();
        let held = |&(job, exclusive): &(&str, bool)| Call { job: job.into(), exclusive, ..call(digest, HELD) };
        let first: Vec<_> = first.iter().map(held).collect();
        assert_eq!(reasons_behind(&rig, &first, &held(&second)), [Some(reason.to_owned()), None]);
    }
}

#[test]
fn a_stop_ends_running_and_waiting_jobs_for_good() {
    let rig = Rig::with(|_, substrate| substrate.max_inflight = 1);
    let (digest, remote, stop) = (rig.built(), rig.remote(), Stop::default());
    let (running, waiting, waiting_stop) = (call(digest, HELD), call(digest, HELD), Stop::default());
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(remote.run(&running, &Watch::quiet(stop.clone())), Err(Fault::Cancelled)));
        wait_until(|| rig.runs() == 1);
        let watch = Watch { stop: waiting_stop.clone(), waiting: &|_| waiting_stop.raise(), traceparent: None };
        assert_eq!(remote.run(&waiting, &watch), Err(Fault::Cancelled));
        stop.raise();
    });
    wait_until(|| rig.tool("codegen_jobs", json!({}))["jobs"] == json!([]));
    assert!(rig.path("jobs/killed").exists());
    for call in [running, waiting] {
        assert_eq!(remote.run(&call, &quiet()), Err(Fault::Transport("the job was cancelled at the broker".into())));
    }
    assert_eq!(rig.runs(), 1);
}

#[test]
fn a_job_with_inputs_needs_no_build_and_its_result_serves_every_digest_that_agrees() {
    let rig = Rig::new();
    let part = |digest| Call { inputs: Some(vec!["value".into()]), ..call(digest, "true") };
    let first = rig.candidate();
    rig.remote().run(&part(first), &quiet()).unwrap();
    let is_cached = |digest| {
        rig.tool("codegen_task", json!({ "digest": digest, "task": "true", "job": "sh", "inputs": ["value"] }))["cached"]
            == true
    };
    rig.write("source/other", "1");
    assert!(is_cached(rig.built()));
    rig.write("source/value", "2");
    assert!(!is_cached(rig.built()));
}

#[test]
fn builds_are_forgotten_and_kept_for_each_engine() {
    let rig = Rig::new();
    let (one, other, first) = (rig.remote(), rig.remote(), rig.candidate());
    for _ in 0..2 {
        one.forget_build(first).unwrap();
        assert!(matches!(one.build(Id::random(), first, &quiet()), Ok(Build::Ready { origin: Origin::Built, .. })));
    }
    rig.write("source/value", "2");
    let second = rig.built();
    one.keep_builds(&[first, second]);
    other.keep_builds(&[first]);
    one.keep_builds(&[second]);
    assert_eq!(fs::read_to_string(rig.path("jobs/kept")).unwrap(), format!("{} {}", second.hex(), first.hex()));
}

#[test]
fn the_memo_holds_no_failure_whose_cause_may_pass() {
    let rig = Rig::new();
    let digest = rig.built();
    for (task, is_remembered) in [("exit 1", true), ("exit 127", false), ("exit 143", false)] {
        let ask = || rig.tool("codegen_task", json!({ "digest": digest, "task": task, "job": "sh" }));
        assert_eq!([&ask()["cached"], &ask()["cached"]], [false, is_remembered]);
    }
}
