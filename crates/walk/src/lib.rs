//! Plans, schedules, grades and folds a task graph, with no IO and no clock.
