//! Which ready task goes first.

mod support;

use crucible_walk::{Order, Past, Plan, Strategy};
use support::{capacity, graph, task, templates};

/// Each task is its dependencies, its seconds and its failures in 100 runs.
fn order(slots: usize, tasks: &[(&[usize], f64, f64)]) -> (Strategy, Vec<usize>) {
    let graph = graph(tasks.iter().enumerate().map(|(index, (after, ..))| task(index, after)).collect());
    let past = |&(_, mean_secs, failures): &(_, f64, f64)| {
        (mean_secs > 0.0).then_some(Past { runs: 100.0, failures, mean_secs })
    };
    let templates = templates();
    let plan = Plan::new(&graph, &templates, capacity(slots));
    let order = Order::new(&plan, &tasks.iter().map(past).collect::<Vec<_>>());
    (order.strategy, order.sequence(&plan))
}

#[test]
fn with_nothing_to_go_by_the_declared_order_holds() {
    assert_eq!(order(2, &[(&[], 0.0, 0.0), (&[], 0.0, 0.0)]), (Strategy::Declared, vec![0, 1]));
    assert_eq!(order(1, &[(&[], 9.0, 0.0), (&[], 1.0, 0.0)]), (Strategy::Declared, vec![0, 1]));
}

#[test]
fn a_sound_task_goes_early_if_it_guards_a_shaky_one() {
    let tasks = [(&[][..], 10.0, 20.0), (&[], 5.0, 0.0), (&[1], 1.0, 80.0)];
    assert_eq!(order(1, &tasks), (Strategy::FailFirst, vec![1, 2, 0]));
    // Too many for the exact search.
    let many = [&tasks[..], &[(&[][..], 50.0, 0.0); 20]].concat();
    assert_eq!(order(1, &many).1[..3], [1, 2, 0]);
}

#[test]
fn with_slots_to_spare_the_longest_chain_starts_first() {
    let tasks = [(&[][..], 4.0, 1.0), (&[], 3.0, 0.0), (&[], 1.0, 0.0), (&[2], 8.0, 0.0)];
    assert_eq!(order(2, &tasks), (Strategy::CriticalPath, vec![2, 3, 0, 1]));
}
