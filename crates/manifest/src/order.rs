//! The order of a task graph, and the cycles that keep it from having one. Nothing here recurses.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::manifest::Task;

/// Takes the earliest-declared task whose dependencies are all taken, until there is none. Tasks that are on a cycle
/// or behind one are left out.
pub(crate) fn topological(tasks: &[Task]) -> Vec<usize> {
    if tasks.iter().enumerate().all(|(index, task)| task.depends_on.iter().all(|&dependency| dependency < index)) {
        return (0..tasks.len()).collect();
    }
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        task.depends_on.iter().for_each(|&dependency| dependents[dependency].push(index));
    }
    let mut unmet: Vec<usize> = tasks.iter().map(|task| task.depends_on.len()).collect();
    let mut ready: BinaryHeap<_> = (0..tasks.len()).filter(|&index| unmet[index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(tasks.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &dependent in &dependents[index] {
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    order
}

/// Cycles that share no task, and leave none when they are taken away. In each, a task depends on the next and the
/// last on the first.
pub(crate) fn cycles(tasks: &[Task]) -> Vec<Vec<usize>> {
    #[derive(Clone, Copy)]
    enum Mark {
        Unseen,
        OnPath { depth: usize },
        Done,
    }
    let mut marks = vec![Mark::Unseen; tasks.len()];
    let mut edges: Vec<_> = tasks.iter().map(|task| task.depends_on.iter().copied()).collect();
    let (mut found, mut path) = (Vec::new(), Vec::<usize>::new());
    let mut roots = 0..tasks.len();
    loop {
        let next = match path.last() {
            Some(&top) => edges[top].next(),
            None => roots.next(),
        };
        match next.map(|task| (task, marks[task])) {
            Some((task, Mark::Unseen)) => {
                marks[task] = Mark::OnPath { depth: path.len() };
                path.push(task);
            }
            Some((_, Mark::OnPath { depth })) => {
                let cycle = path.split_off(depth);
                cycle.iter().for_each(|&task| marks[task] = Mark::Done);
                found.push(cycle);
            }
            Some((_, Mark::Done)) => {}
            None => match path.pop() {
                Some(task) => marks[task] = Mark::Done,
                None => return found,
            },
        }
    }
}
