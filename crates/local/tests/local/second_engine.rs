//! An engine in a process of its own, for tests that kill it or change its surroundings. It is this same test program.

use std::env;
use std::mem::ManuallyDrop;
use std::process::{Command, Stdio};

use crucible_broker::Executor;
use crucible_manifest::{Isolation, JobTemplate};
use crucible_types::{StateDir, Stop};
use serde::{Deserialize, Serialize};

use crate::kit::{World, strict, template};

const ISOLATIONS: [Isolation; 3] = [Isolation::Namespaces, Isolation::Landlock, Isolation::None];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Each is run in turn, and its result is printed after `outcome: `.
    pub(crate) jobs: Vec<JobTemplate>,
    pub(crate) interactive_shell: bool,
    /// Prints the substrate's limits first.
    pub(crate) limits: bool,
    /// Builds and runs this many candidates and keeps the first. Then prints whether each is still built.
    pub(crate) candidates: usize,
    /// Relative to the base.
    pub(crate) state: Option<String>,
}

impl Orders {
    pub(crate) fn scripts(scripts: &[&str]) -> Self {
        Self { jobs: scripts.iter().map(|script| template(&strict(script))).collect(), ..Self::default() }
    }

    /// `wrapper` is a shell script, which starts the engine as `"$@"`.
    pub(crate) fn command(&self, world: &World, wrapper: &str) -> Command {
        let isolation = ISOLATIONS.iter().position(|isolation| world.is(*isolation)).unwrap();
        let orders = serde_json::to_string(&(self, &world.base, isolation, &world.recipe)).unwrap();
        let mut command = Command::new("sh");
        command.args(["-ec", wrapper, "sh"]).arg(env::current_exe().unwrap());
        command.args(["--exact", "second_engine::obey", "--ignored", "--nocapture"]);
        command.env("CRUCIBLE_TEST_ORDERS", orders).current_dir(&world.base).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    pub(crate) fn results(&self, world: &World, wrapper: &str) -> Vec<String> {
        let done = self.command(world, wrapper).stdout(Stdio::piped()).output().unwrap();
        let printed = String::from_utf8_lossy(&done.stdout);
        assert!(done.status.success(), "{printed}{}", String::from_utf8_lossy(&done.stderr));
        printed.lines().filter_map(|line| Some(line.split_once("outcome: ")?.1.to_owned())).collect()
    }
}

#[test]
#[ignore = "other tests run it"]
fn obey() {
    let Ok(orders) = env::var("CRUCIBLE_TEST_ORDERS") else { return };
    let (orders, base, isolation, recipe): (Orders, _, usize, _) = serde_json::from_str(&orders).unwrap();
    let mut world = ManuallyDrop::new(World::at(base, ISOLATIONS[isolation]));
    world.recipe = recipe;
    if let Some(state) = orders.state {
        world.site.state = StateDir::create(&world.base.join(state)).unwrap();
    }
    if orders.limits {
        println!("outcome: {}", world.host().substrate().limits);
    }
    let engine = world.engine();
    let mut digests = Vec::new();
    for number in 0..orders.candidates {
        world.write("repo/value", &number.to_string());
        digests.push(engine.snapshot());
        engine.executor.keep_builds(&digests[..1]);
        engine.ok(engine.built(), "[ -s made ]");
    }
    digests.iter().for_each(|digest| println!("outcome: built {}", engine.executor.is_built(*digest).unwrap()));
    let digest = engine.snapshot();
    if let Err(fault) = engine.build(digest) {
        return println!("outcome: build {fault:?}");
    }
    for job in orders.jobs {
        let ran = engine.run(digest, &job);
        println!("outcome: {:?} {}", ran.result.map(|measured| measured.end), ran.log.replace('\n', " ").trim());
    }
    if orders.interactive_shell {
        println!(
            "outcome: {:?}",
            engine.executor.shell(digest, "debugged", None, None, &template(""), None, &Stop::default())
        );
    }
}
