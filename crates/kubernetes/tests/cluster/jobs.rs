//! How jobs end, and what the cluster can do to them.

use std::time::Duration;

use crucible_broker::{Executor, Fault};
use crucible_manifest::{JobKind, JobTemplate};
use crucible_types::{Digest, End, Id, MAX_OUT_BYTES, Measurement, Out};

use crate::bed::{Bed, sh, testbed, until};

/// Claims success if it is asked to stop.
const OBLIGING: &str = r#"trap 'echo {} >"$OUT"; exit 0' TERM; echo >>/side/ran; echo up; sleep 200 & wait"#;

#[track_caller]
fn assert_transport(result: Result<Measurement, Fault>, cause: &str) {
    assert!(matches!(&result, Err(Fault::Transport(why)) if why.contains(cause)), "{result:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_sees_its_candidate_and_is_adopted_until_released() {
    let bed = Bed::new().built();
    let mut template = sh(r#"set -e; echo >>/side/ran; echo one; echo two >&2; printf 'no newline'
        test ! -e "$OUT"; test ! -e /var/run/secrets; touch new main "$TMPDIR/t" /dev/shm/s "$HOME/h"
        if (echo x >>"$REFERENCE_DIR/secret" || touch "$REFERENCE_DIR/x" || chmod 777 "$REFERENCE_DIR") 2>/dev/null; then exit 9; fi
        sleep 200 &
        echo "$PWD $(cat main "$REFERENCE_DIR/secret") $CRUCIBLE_TASK $N" >"$OUT""#);
    template.env.insert("N".into(), "$$ $(OUT)".into());
    let id = Id::random();
    let measured = bed.run_as(id, &template).unwrap();
    assert_eq!(measured.end, End::Exit(0), "{}", bed.log(id));
    assert_eq!(measured.out, Out::Text("/workspace sourcereference a $(OUT) 'é' $$ $(OUT)\n".into()));
    assert_eq!(bed.log(id), "one\ntwo\nno newline");

    assert_eq!((bed.run_as(id, &template).unwrap(), bed.ran()), (measured, 1));
    assert_eq!(
        bed.kubectl(&["get", "jobs,pods", "-l", "app.kubernetes.io/managed-by=crucible", "-o", "name"]).lines().count(),
        2
    );
    bed.executor().release(id);
    assert_eq!(bed.kubectl(&["get", "jobs", "-o", "name"]), "");
    until("the pod to go", || bed.kubectl(&["get", "pods", "-o", "name"]).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn failures_of_the_command_are_measured() {
    let bed = Bed::new().built();
    let ends = |template: &JobTemplate| Some(bed.run(template)).map(|measured| (measured.end, measured.out));
    assert_eq!(ends(&sh(r#"echo {} >"$OUT"; exit 3"#)), Some((End::Exit(3), Out::Text("{}\n".into()))));
    assert_eq!(ends(&sh("no-such-program")), Some((End::Exit(127), Out::Missing)));
    assert_eq!(ends(&sh(r#"ln -s /etc/passwd "$OUT"; kill 0"#)), Some((End::Exit(143), Out::NotAFile)));
    let forger = sh("printf 'report 0 0 1.00 1.00 9000 inline 2\ne30=\nend of report\n' | tee /dev/termination-log");
    assert_eq!(ends(&forger), Some((End::Exit(0), Out::Missing)));
}

#[test]
#[ignore = "needs a cluster"]
fn the_deadline_is_measured_once_and_keeps_the_log() {
    let bed = Bed::new().built();
    let id = Id::random();
    let measured = bed.run_as(id, &JobTemplate { timeout: Some(Duration::from_secs(2)), ..sh(OBLIGING) }).unwrap();
    assert_eq!((measured.end, measured.out, bed.ran()), (End::TimedOut(2.0), Out::Missing, 1));
    assert!(bed.log(id).starts_with("up\n"));
}

#[test]
#[ignore = "needs a cluster"]
fn running_out_of_memory_is_measured_even_if_only_a_child_does() {
    let mut bed = Bed::new().built();
    bed.settings.memory = Some("48Mi".into());
    let glutton = "dd if=/dev/zero of=/dev/null bs=200M count=1";
    assert_eq!(bed.run(&sh(glutton)).end, End::OutOfMemory);
    assert_eq!(bed.run(&sh(&format!(r#"{glutton}; echo {{}} >"$OUT""#))).end, End::OutOfMemory);
}

#[test]
#[ignore = "needs a cluster"]
fn out_comes_back_whole_at_every_allowed_size() {
    let bed = Bed::new().built();
    let of_size = |size| bed.run(&sh(&format!(r#"head -c {size} /dev/zero | tr '\0' x >"$OUT""#))).out;
    for size in [2 << 20, MAX_OUT_BYTES] {
        assert!(of_size(size) == Out::Text("x".repeat(size as usize)), "{size} bytes");
    }
    assert_eq!(of_size(MAX_OUT_BYTES + 1), Out::TooLarge(MAX_OUT_BYTES + 1));
}

#[test]
#[ignore = "needs a cluster"]
fn a_trace_of_100_mb_comes_back() {
    let bed = Bed::new().built();
    let command = r#"case $OUT in *.ncu-rep) head -c 100000000 /dev/urandom >"$OUT"; sha256sum <"$OUT";; esac"#;
    let id = Id::random();
    let measured = bed.run_as(id, &JobTemplate { kind: JobKind::Trace { ext: Some("ncu-rep".into()) }, ..sh(command) });
    assert_eq!(measured.unwrap().out, Out::Trace(100_000_000));
    assert_eq!(bed.log(id)[..64], Digest::of(std::fs::read(bed.state.artifact(id)).unwrap()).hex());
}

#[test]
#[ignore = "needs a cluster"]
fn the_log_is_live_and_a_stop_ends_the_job() {
    let bed = Bed::new().built();
    let result = bed.during(&sh(OBLIGING), |id| {
        until("the first line", || bed.log(id) == "up\n");
        bed.stop.raise();
    });
    assert_eq!(result, Err(Fault::Cancelled));
    until("the pod to go", || bed.kubectl(&["get", "jobs,pods", "-o", "name"]).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn an_eviction_is_transport_though_the_command_would_exit_0() {
    let bed = Bed::new().built();
    let result = bed.during(&sh(OBLIGING), |_| {
        until("the command", || bed.ran() == 1);
        let path = "jsonpath={.items[0].metadata.namespace} {.items[0].metadata.name}";
        let found = bed.kubectl(&["get", "pods", "-o", path]);
        let (namespace, pod) = found.split_once(' ').unwrap();
        bed.write(
            "eviction",
            &format!(r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{pod}"}}}}"#),
        );
        let url = format!("/api/v1/namespaces/{namespace}/pods/{pod}/eviction");
        bed.kubectl(&["create", "--raw", &url, "-f", bed.path("eviction").to_str().unwrap()]);
    });
    assert_transport(result, "evicted");
    assert_eq!(bed.ran(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_queued_job_says_so_and_its_preemption_is_transport() {
    let mut bed = Bed::new().built();
    bed.settings.queue = Some("gpu".into());
    let result = bed.during(&sh(OBLIGING), |id| {
        until("a reason", || bed.said("waiting in queue gpu"));
        assert_eq!(bed.ran(), 0);
        bed.suspend(id, false);
        until("the command", || bed.reasons.lock().unwrap().last() == Some(&None) && bed.ran() == 1);
        bed.suspend(id, true);
    });
    assert_transport(result, "preempted");
    assert_eq!((bed.ran(), bed.kubectl(&["get", "jobs", "-o", "name"]).as_str()), (1, ""));
}

#[test]
#[ignore = "needs a cluster"]
fn time_in_a_queue_is_not_the_commands_and_has_its_own_limit() {
    let mut bed = Bed::new().built();
    bed.settings.queue = Some("gpu".into());
    let result = bed.during(&JobTemplate { timeout: Some(Duration::from_secs(2)), ..sh("true") }, |id| {
        until("a reason", || bed.said("queue gpu"));
        bed.suspend(id, false);
    });
    assert_eq!(result.unwrap().end, End::Exit(0));
    bed.settings.queue_timeout = Some(Duration::from_secs(1));
    assert_transport(bed.run_as(Id::random(), &sh("true")), "queue_timeout");
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_waits_for_gpus_and_says_why() {
    let bed = Bed::new().built();
    let advertise = |gpus: &str| {
        let amount = format!(r#"{{"nvidia.com/gpu": {gpus}}}"#);
        let patch = format!(r#"{{"status": {{"capacity": {amount}, "allocatable": {amount}}}}}"#);
        bed.kubectl(&["patch", "node", &testbed("NODE"), "--subresource=status", "--type=merge", "-p", &patch]);
    };
    advertise("null");
    let result = bed.during(&JobTemplate { gpus: 2, ..sh("true") }, |_| {
        until("a reason", || bed.said("Insufficient nvidia.com/gpu"));
        bed.kubectl(&["delete", "jobs", "--all"]);
    });
    assert_transport(result, "deleted");
    advertise(r#""2""#);
    assert_eq!(bed.executor().substrate().unwrap().max_gpus, 2);
}

#[test]
#[ignore = "needs a cluster"]
fn a_full_quota_is_named() {
    let bed = Bed::new().built();
    bed.kubectl(&["create", "quota", "tight", "--hard=pods=0"]);
    let result = bed.during(&sh("true"), |_| {
        until("a reason", || bed.said("quota"));
        bed.stop.raise();
    });
    assert_eq!(result, Err(Fault::Cancelled));
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_that_was_deleted_unseen_does_not_run_again() {
    let bed = Bed::new().built();
    let (id, template) = (Id::random(), sh("echo >>/side/ran"));
    bed.run_as(id, &template).unwrap();
    bed.kubectl(&["delete", "jobs", "--all"]);
    assert_transport(bed.run_as(id, &template), "deleted");
    assert_eq!(bed.ran(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_that_the_cluster_refuses_is_the_profiles_mistake() {
    let mut bed = Bed::new().built();
    bed.settings.memory = Some("plenty".into());
    assert!(matches!(bed.run_as(Id::random(), &sh("true")), Err(Fault::Rejected(_))));
}

#[test]
#[ignore = "needs a cluster"]
fn a_log_that_the_node_rotates_keeps_its_head_and_tail() {
    let bed = Bed::new().built();
    let id = Id::random();
    let flood = sh(
        "echo first; until [ -e /side/go ]; do sleep 1; done; for i in $(seq 14); do seq -w 100000000 100150000; sleep 1; done; echo last",
    );
    let result = std::thread::scope(|scope| {
        let run = scope.spawn(|| bed.run_as(id, &flood));
        until("the first line", || bed.log(id) == "first\n");
        bed.write("side/go", "");
        run.join().unwrap()
    });
    assert_eq!(result.unwrap().end, End::Exit(0));
    let log = bed.log(id);
    assert!(log.starts_with("first\n") && log.ends_with("\nlast\n"));
}
