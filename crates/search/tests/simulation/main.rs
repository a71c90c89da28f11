//! The search's promises, over random outcomes, completion orders and crashes.

mod world;

use crucible_record::{Decision, Event, RunOutcome};
use crucible_search::Progress;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use world::Fate::{self, Colliding, Empty, Gain, Racy, Same, Slower, Wrong};
use world::{Trouble, World};

fn random_world(seed: u64, kinds: &[Fate]) -> World {
    let mut rng = Rng::with_seed(seed);
    let fates = (0..rng.usize(1..30)).map(|_| kinds[rng.usize(..kinds.len())]).collect();
    World::new(seed, fates, [1, 2, 4, 8, 64][rng.usize(..5)])
}

fn count(world: &World, fate: Fate) -> usize {
    world.fates.iter().filter(|&&it| it == fate).count()
}

/// What must hold however the run went.
fn check(world: &World, run: &Progress, seed: u64) {
    assert!(world.most_undecided <= world.options.parallel, "seed {seed}");
    let mut incumbent = run.started.baseline;
    for keep in run.keeps() {
        let digest = keep.digest.unwrap();
        assert_eq!(keep.incumbent(), Some(incumbent), "seed {seed}: the keeps are one line");
        assert!(world.validated.contains(&digest), "seed {seed}: that very tree was measured valid");
        assert!(world.true_score(digest) <= world.true_score(incumbent), "seed {seed}");
        let lost = world.candidates[&incumbent].difference(&world.candidates[&digest]).copied().collect::<Vec<_>>();
        assert_eq!(lost.is_empty(), keep.undid.is_empty(), "seed {seed}");
        assert!(lost.iter().all(|iter| keep.undid.contains(iter)), "seed {seed}: {lost:?}, {:?}", keep.undid);
        incumbent = digest;
    }
    let finished = |event: &Event| match event {
        Event::TurnResult(turn) if turn.outcome.is_finished() => Some(turn.iter),
        _ => None,
    };
    let mut turns: Vec<u32> = world.log.iter().filter_map(finished).collect();
    turns.sort();
    assert!(turns.windows(2).all(|two| two[0] != two[1]), "seed {seed}: a finished turn was taken again");
}

#[test]
fn every_gain_adds_up_whatever_the_order_and_the_crashes() {
    for seed in 0..400 {
        let mut world = random_world(seed, &[Gain, Gain, Same, Slower, Wrong, Racy, Empty]);
        world.trouble = Trouble { crash: [0.0, 0.01, 0.05][seed as usize % 3], refusal: 0.1, ..Trouble::default() };
        let (shutdown, run) = world.run();
        check(&world, &run, seed);
        assert_eq!(
            (shutdown.outcome, run.decided() as usize),
            (RunOutcome::Finished, world.fates.len()),
            "seed {seed}"
        );
        assert_eq!(world.has(run.incumbent(), Gain), count(&world, Gain), "seed {seed}");
    }
}

#[test]
fn only_a_candidate_that_promises_a_keep_is_finished_and_only_once() {
    for seed in 0..200 {
        let mut world = random_world(seed, &[Gain, Slower, Slower, Wrong, Racy]);
        world.run();
        assert_eq!(world.finished_readings, count(&world, Gain) + count(&world, Racy), "seed {seed}");
    }
}

#[test]
fn a_keep_that_does_not_merge_names_what_it_undid() {
    let (mut undoing, mut outdone) = (0, 0);
    for seed in 0..300 {
        let mut world = random_world(seed, &[Gain, Colliding, Colliding, Slower]);
        world.noise = 0.0;
        world.trouble.crash = 0.01;
        let (_, run) = world.run();
        check(&world, &run, seed);
        undoing += run.keeps().filter(|row| row.note.contains("undid iteration")).count();
        outdone += run.rows().filter(|row| row.note.contains("gained on its parent")).count();
    }
    assert!(undoing > 50 && outdone > 50, "{undoing}, {outdone}");
}

#[test]
fn failures_of_the_substrate_and_of_the_incumbent_lose_no_gain() {
    for seed in 0..300 {
        let mut world = random_world(seed, &[Gain, Slower, Wrong, Racy]);
        world.trouble = Trouble { crash: 0.005, transport: 0.03, hiccup: 0.2, ..Trouble::default() };
        let is_complete = |(shutdown, run): &(crucible_record::Shutdown, Progress)| {
            shutdown.outcome == RunOutcome::Finished && run.rows().all(|row| row.decision != Decision::Inconclusive)
        };
        let (_, run) = (0..100).map(|_| world.run()).find(is_complete).expect("resuming finishes it");
        check(&world, &run, seed);
        assert_eq!(world.has(run.incumbent(), Gain), count(&world, Gain), "seed {seed}");
    }
}

#[test]
fn an_incumbent_that_keeps_failing_ends_the_run_and_decides_nothing() {
    let mut world = World::new(1, vec![Gain], 1);
    world.trouble.hiccup = 1.0;
    let (shutdown, run) = world.run();
    assert_eq!((shutdown.outcome, run.decided()), (RunOutcome::Inconclusive, 0));
    assert!(shutdown.reason.contains("run --from run"), "{}", shutdown.reason);
    world.trouble.hiccup = 0.0;
    assert_eq!(world.run().1.keeps().count(), 1);
}

#[test]
fn one_process_reads_an_inconclusive_baseline_once_and_a_candidate_three_times() {
    let mut world = World::new(1, vec![Gain], 1);
    world.trouble.transport = 1.0;
    let rows_after_a_run = |world: &mut World| {
        world.run();
        world.log.iter().filter(|event| matches!(event, Event::Row(_))).count()
    };
    assert_eq!([rows_after_a_run(&mut world), rows_after_a_run(&mut world)], [1, 2]);
    world.trouble.transport = 0.0;
    world.fates.clear();
    world.run();
    world.fates.push(Gain);
    world.trouble.transport = 1.0;
    assert_eq!([rows_after_a_run(&mut world), rows_after_a_run(&mut world)], [3 + 3, 3 + 3 + 2]);
}

#[test]
fn an_outage_is_waited_out_for_twelve_hours_and_no_longer() {
    let waits = |world: &World| {
        let until = |event: &Event| if let Event::RunWaiting(it) = event { Some(it.until.as_second()) } else { None };
        world.log.iter().filter_map(until).collect::<Vec<_>>()
    };
    let mut world = World::new(1, vec![Gain; 8], 4);
    world.trouble.refusal = 1.0;
    let (shutdown, run) = world.run();
    assert_eq!((shutdown.outcome, run.decided(), world.now.as_second() / 60), (RunOutcome::Inconclusive, 0, 12 * 60));
    assert_eq!(waits(&world)[..4], [3, 9, 21, 45]);
    assert!(waits(&world).windows(2).all(|two| two[1] - two[0] <= 15 * 60 + 1));

    for (hours, first_wait) in [(5, Some(5 * 3600 + 1)), (24, None)] {
        let mut world = World::new(1, vec![Gain], 1);
        world.trouble.refusal = 1.0;
        world.reset = Some(SignedDuration::from_hours(hours));
        world.run();
        assert_eq!(waits(&world).first().copied(), first_wait);
        assert!(world.now < Timestamp::UNIX_EPOCH + SignedDuration::from_hours(12));
    }
}

#[test]
fn turns_share_the_budget_and_an_unknown_cost_does_not_use_it_up() {
    for seed in 0..200 {
        let mut world = World::new(seed, vec![Slower; 100], [1, 3, 8][seed as usize % 3]);
        world.max_cost = Some(30.0);
        world.trouble = Trouble { unpriced: 0.2, crash: 0.002, ..Trouble::default() };
        let (shutdown, run) = world.run();
        let spend = &run.totals.agent;
        assert!(shutdown.reason.starts_with("--max-cost is spent"), "seed {seed}");
        assert!((29.9..=30.0 + 1e-9).contains(&spend.committed_usd()) && run.decided() >= 12, "seed {seed}: {spend:?}");
        assert_eq!(spend.unpriced_turns > 0, spend.estimated_usd > 0.0, "seed {seed}");
    }
}

#[test]
fn patience_counts_from_the_last_keep() {
    let mut world = World::new(1, vec![Slower, Gain, Wrong, Empty, Slower, Gain], 1);
    world.options.patience = Some(3);
    let (shutdown, run) = world.run();
    assert_eq!((shutdown.outcome, run.decided()), (RunOutcome::Finished, 5));
}
