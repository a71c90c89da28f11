//! Handing out GPUs, which needs none: a device is a name and a lock.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crucible_broker::{Fault, Watch};
use crucible_manifest::{Isolation, JobTemplate};
use crucible_types::{Id, Stop};

use crate::kit::{World, confined, template, under, wait_until};

/// Names that no other test locks, or `None` where real GPUs would have to match them.
pub(crate) fn invent(world: &mut World, count: usize) -> Option<Vec<String>> {
    let names: Vec<_> =
        (0..count).map(|number| format!("GPU-{}-{number}", Id::derived(&thread::current().name()))).collect();
    world.set("CUDA_VISIBLE_DEVICES", names.join(","));
    (crucible_local::gpus(&world.site.env).len() == count).then_some(names)
}

#[test]
fn a_job_gets_only_what_it_asked_for() {
    confined(|world| {
        let Some(names) = invent(world, 2) else { return };
        let (engine, digest) = world.start();
        let job = |gpus| JobTemplate { gpus, ..template("echo ${CUDA_VISIBLE_DEVICES-unset}") };
        assert_eq!(engine.run(digest, &job(0)).ok(), "\n");
        assert_eq!(engine.run(digest, &job(2)).ok().trim(), names.join(","));
        assert!(matches!(engine.run(digest, &job(3)).result, Err(Fault::Rejected(_))));
        engine
            .run(digest, &JobTemplate { gpus: 1, ..template("printf name > /proc/self/comm && ls /sys/devices") })
            .ok();
    });
}

#[test]
fn the_profile_overrides_what_is_found() {
    under(&[Isolation::None], |world| {
        let found = crucible_local::gpus(&world.site.env).len() as u32;
        let before = world.host().substrate();
        world.profile.max_gpus = Some(found + 2);
        let after = world.host().substrate();
        assert_eq!((before.max_gpus, after.max_gpus, before.identity), (found, found + 2, after.identity));
    });
}

#[test]
fn another_engine_waits_in_the_open_and_off_the_clock() {
    under(&[Isolation::None], |world| {
        let Some(_) = invent(world, 1) else { return };
        let ((holder, digest), waiter) = (world.start(), world.engine());
        let told = Mutex::new(Vec::new());
        let waiting = |why| told.lock().unwrap().push(why);
        let watch = Watch { stop: Stop::default(), waiting: &waiting, traceparent: None };
        let holds =
            JobTemplate { gpus: 1, ..template(r#": > "$SIDE/up"; until [ -e "$SIDE/go" ]; do sleep 0.01; done"#) };
        let follows = JobTemplate { gpus: 1, ..template(r#"[ -e "$SIDE/go" ]"#) };
        thread::scope(|scope| {
            scope.spawn(|| holder.run(digest, &holds).ok());
            wait_until(|| world.base.join("side/up").exists());
            let stopped = Watch::quiet(Stop::default());
            stopped.stop.raise();
            assert_eq!(waiter.run_watched(digest, &follows, &stopped).result, Err(Fault::Cancelled));

            let second = scope.spawn(|| waiter.run_watched(digest, &follows, &watch));
            wait_until(|| !told.lock().unwrap().is_empty());
            thread::sleep(Duration::from_millis(50));
            let released = std::time::Instant::now();
            world.write("side/go", "");
            let ran = second.join().unwrap();
            assert!(ran.result.as_ref().unwrap().secs <= released.elapsed().as_secs_f64());
            ran.ok();
        });
        assert_eq!(told.into_inner().unwrap(), [Some("waiting for a GPU".to_owned()), None]);
    });
}

#[test]
fn a_retry_goes_to_another_gpu_if_there_is_one() {
    under(&[Isolation::None], |world| {
        for (count, expected) in [(3, [0, 1, 2, 0]), (1, [0; 4])] {
            let Some(names) = invent(world, count) else { return };
            let (engine, digest) = world.start();
            let fails = template("echo $CUDA_VISIBLE_DEVICES; exit 75");
            let fails = JobTemplate { gpus: 1, transport_exit_codes: vec![75], ..fails };
            for place in expected {
                let job = crucible_broker::Job { pair: Some(Id(1)), ..engine.job(digest, &fails) };
                assert_eq!(engine.run_job(job, &crate::kit::quiet()).log.trim(), names[place]);
            }
        }
    });
}
