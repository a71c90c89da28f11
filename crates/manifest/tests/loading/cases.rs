//! Tasks with cases, and tasks with inputs.

use crate::{Folder, JOB, graph, task};

#[test]
fn a_task_with_cases_is_one_task_for_each() {
    let tasks = [
        task("bench", "cases = ['1', 'a]b']\ndepends_on = ['check']\ndirection = 'lower'"),
        task("check", "cases = ['x', 'y']"),
        task("look", "depends_on = ['bench[1]']\nrequired = false"),
    ];
    let manifest = Folder::with(&[]).load(JOB.to_owned() + &tasks.concat()).unwrap();
    let graph = graph(&manifest);
    let outline: Vec<_> =
        graph.tasks.iter().map(|task| (&*task.name, task.bare_name(), &task.depends_on[..])).collect();
    let expected = [
        ("bench[1]", "bench", &[2, 3][..]),
        ("bench[a]b]", "bench", &[2, 3]),
        ("check[x]", "check", &[]),
        ("check[y]", "check", &[]),
        ("look", "look", &[0]),
    ];
    assert_eq!(outline, expected);
    assert_eq!((graph.score_tasks.clone(), graph.score_name()), (0..2, "bench"));
    assert_eq!(["check", "check[y]", "check[z]"].map(|name| graph.find(name)), [Some(2..4), Some(3..4), None]);
}

#[test]
fn mistakes_are_named() {
    let many = format!("cases = {:?}", (0..1001).map(|case| case.to_string()).collect::<Vec<_>>());
    let built = "[measure.build]\ninstall_cmd = 'make'\n";
    for (text, words) in [
        (task("a", "cases = []"), "`cases` is empty"),
        (task("a", "cases = ['1', '1']"), "duplicate task name `a[1]`"),
        (task("a", "cases = ['1']") + &task("a[1]", ""), "duplicate task name `a[1]`"),
        (task("a", "cases = ['1']") + &task("a", ""), "duplicate task name `a`"),
        (task("a", "cases = ['1']") + &task("b", "depends_on = ['a[2]']"), "did you mean `a[1]`"),
        (task("a", "cases = ['1']\nbaseline = 'delta'"), "cannot be graded by `delta`"),
        (task("a", "cases = ['1', '2']\ndepends_on = ['a']"), "dependency cycle"),
        (task("a", &many), "more than the limit of 1,000"),
        (task("a", "inputs = ['src']") + built, "only `inputs = []` is allowed"),
        (task("a", "inputs = ['../src']"), "inside the candidate"),
        (task("a", "inputs = ['*.c']"), "is a pattern"),
    ] {
        let refusal = Folder::with(&[]).refusal(JOB.to_owned() + &text);
        assert!(refusal.contains(words), "{refusal}");
    }
}
