//! Simulates the order of ready tasks against the best possible: `cargo run --release -p crucible-walk --example orders`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::rc::Rc;

use crucible_manifest::Graph;
use crucible_walk::{Known, Order, Past, Plan, Scope, Walk};
use fastrand::Rng;
use support::{Walked, capacity, graph, measured, simulate, task, templates};

const GRAPHS: u64 = 300;
const TASKS: usize = 8;
const CANDIDATES: usize = 100;

/// Durations from 1 to 100, evenly spread in their logarithm.
fn random_graph(rng: &mut Rng) -> (Graph, Vec<f64>) {
    let tasks = (0..TASKS).map(|index| task(index, &(0..index).filter(|_| rng.f64() < 0.2).collect::<Vec<_>>()));
    (graph(tasks.collect()), (0..TASKS).map(|_| 100_f64.powf(rng.f64())).collect())
}

/// Calls `visit` with every order that respects the dependencies.
fn each_order(graph: &Graph, so_far: &mut Vec<usize>, visit: &mut impl FnMut(&[usize])) {
    if so_far.len() == TASKS {
        return visit(so_far);
    }
    for next in 0..TASKS {
        if !so_far.contains(&next) && graph.tasks[next].depends_on.iter().all(|it| so_far.contains(it)) {
            so_far.push(next);
            each_order(graph, so_far, visit);
            so_far.pop();
        }
    }
}

fn least(graph: &Graph, cost: impl Fn(&[usize]) -> f64) -> f64 {
    let mut best = f64::INFINITY;
    each_order(graph, &mut Vec::new(), &mut |order| best = best.min(cost(order)));
    best
}

fn read(plan: &Rc<Plan>, past: &[Option<Past>], secs: &[f64], fails: impl Fn(usize) -> bool) -> Walked {
    let mut walk = Walk::new(plan.clone(), past.to_vec(), Scope::Missing, vec![Known::default(); TASKS]);
    simulate(&mut walk, |task, _, _| (secs[task], Some(measured(fails(task).into(), "{}"))))
}

/// The expected cost of each candidate's order, learning from nothing, and of the written order; over the best fixed one.
fn one_slot(rng: &mut Rng) -> [f64; 2] {
    let ((graph, secs), templates) = (random_graph(rng), templates());
    let rates: Vec<f64> = (0..TASKS).map(|_| 0.7 * rng.f64().powi(2)).collect();
    let expected =
        |order: &[usize]| order.iter().rev().fold(0.0, |rest, &task| secs[task] + (1.0 - rates[task]) * rest);
    let plan = Rc::new(Plan::new(&graph, &templates, capacity(1)));
    let (mut past, mut total) = (vec![None; TASKS], 0.0);
    for _ in 0..CANDIDATES {
        total += expected(&Order::new(&plan, &past).sequence(&plan));
        let fails: Vec<bool> = rates.iter().map(|&rate| rng.f64() < rate).collect();
        for (task, _) in read(&plan, &past, &secs, |task| fails[task]).started() {
            let seen = past[task].get_or_insert(Past { runs: 0.0, failures: 0.0, mean_secs: secs[task] });
            seen.runs += 1.0;
            seen.failures += f64::from(fails[task]);
        }
    }
    let best = least(&graph, expected);
    [total / CANDIDATES as f64 / best, expected(&graph.topological) / best]
}

/// The time to a verdict on two slots after one reading, and in the written order; over the best schedule.
fn two_slots(rng: &mut Rng) -> [f64; 2] {
    let ((graph, secs), templates) = (random_graph(rng), templates());
    // Some order, with each task put on the slot that is free first, gives the best schedule, idle time included.
    let best = least(&graph, |order| {
        let (mut free, mut ends) = ([0.0_f64; 2], [0.0_f64; TASKS]);
        for &task in order {
            let slot = usize::from(free[1] < free[0]);
            ends[task] =
                graph.tasks[task].depends_on.iter().map(|&it| ends[it]).fold(free[slot], f64::max) + secs[task];
            free[slot] = ends[task];
        }
        free[0].max(free[1])
    });
    let plan = Rc::new(Plan::new(&graph, &templates, capacity(2)));
    let past: Vec<_> = secs.iter().map(|&mean_secs| Some(Past { runs: 1.0, failures: 0.0, mean_secs })).collect();
    [&past[..], &[None; TASKS]].map(|past| read(&plan, past, &secs, |_| false).finished_at / best)
}

fn report(work: &str, trial: fn(&mut Rng) -> [f64; 2]) {
    let ratios: Vec<_> = (0..GRAPHS).map(|seed| trial(&mut Rng::with_seed(seed))).collect();
    let [ours, written] = [0, 1].map(|column| ratios.iter().map(|it| it[column]).sum::<f64>() / GRAPHS as f64);
    println!("{work}: {ours:.3}x the best; in the written order, {written:.2}x");
}

fn main() {
    report("task-seconds to a verdict, one slot", one_slot);
    report("time to a verdict, two slots, after one reading", two_slots);
}
