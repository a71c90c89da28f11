//! Manifests that are refused, and what the user reads then.

use std::fs::File;

use crucible_manifest::Manifest;

use crate::{Folder, JOB, graph, task, with_graph};

#[test]
fn every_kind_of_mistake_is_told_in_one_pass() {
    let text = r#"[judge]
direction = lower
[measure.job.oracle]
command = "true"
gpus = "2"
[[measure.task]]
name = "naïve"
job = "orcale"
requird = false
depends_on = ["naïve"]
"#;
    let expected = r#"error: not valid TOML: string values must be quoted, expected literal string (at `lower`)
 --> crucible.toml:2:13
  |
2 | direction = lower
  |             ^^^^^

error: `gpus` must be a whole number from 0 to 1024, not `"2"`
 --> crucible.toml:5:8
  |
5 | gpus = "2"
  |        ^^^
  |
  = help: leave out the quotes

error: task `naïve` names unknown job `orcale`
 --> crucible.toml:8:7
  |
8 | job = "orcale"
  |       ^^^^^^^^
  |
  = help: did you mean `oracle`?

error: unknown key `requird`
 --> crucible.toml:9:1
  |
9 | requird = false
  | ^^^^^^^
  |
  = help: did you mean `required`?

error: dependency cycle: `naïve` -> `naïve`
  --> crucible.toml:10:15
   |
10 | depends_on = ["naïve"]
   |               ^^^^^^^
   |
   = help: each of these depends on the next; remove one such edge

error: crucible.toml has 5 mistakes"#;
    assert_eq!(Folder::with(&[]).refusal(text), expected);
}

/// Each text has one mistake. It must be reported once, with a line, and cause no others.
fn assert_each_refused(folder: &Folder, cases: impl IntoIterator<Item = (String, &'static str)>) {
    for (text, expected) in cases {
        let message = folder.refusal(&text);
        let once = message.matches("error:").count() == 1 && message.contains("--> crucible.toml:");
        assert!(once && message.contains(expected), "expected {expected:?} for:\n{text}\n\n{message}");
    }
}

#[test]
fn mistakes_in_a_task() {
    let cases = [
        ("threshold = 1", "a threshold but no direction"),
        ("threshold = nan\ndirection = 'lower'", "a finite number, not `nan`"),
        ("threshold = 1e999\ndirection = 'lower'", "`1e999`"),
        ("threshold = 1\ndirecton = 'lower'", "did you mean `direction`?"),
        ("direction = 'Lower'", "did you mean `lower`?"),
        ("plausible = [2, 1]", "the lower first"),
        ("plausible = [nan, 1]", "two numbers"),
        ("plausible = [1]", "two numbers"),
        ("required = 'false'", "leave out the quotes"),
        ("required = false", "no task is required"),
        ("depends_on = 'a'", "write `['a']`"),
        ("depends_on = ['gone']", "unknown task `gone`"),
        ("depends = []", "did you mean `depends_on`?"),
        ("needs = 'a,b'", "no comma"),
        ("metric_key = '/a~b'", "JSON pointer"),
        ("metric_key = 'pass'", "both its metric and its pass key"),
        ("baseline = 'diff'", "`no-new-findings`, `delta`, `ratio`"),
        ("command = 'x'", "belongs under [measure.job.NAME] in crucible.toml"),
        ("colour = 1", "the keys here are `name`, `job`"),
        ("name = 'again'", "duplicate key"),
        ("needs = “a”", "quotes must be straight"),
        ("needs =\u{a0}'a'", "invisible U+00A0"),
        ("needs\u{a0}= 'a'", "invisible U+00A0"),
    ];
    assert_each_refused(
        &Folder::with(&[]),
        cases.map(|(keys, expected)| (format!("{JOB}{}", task("a", keys)), expected)),
    );
}

#[test]
fn mistakes_in_a_job() {
    let cases = [
        ("timeout = 60", "such as \"90s\""),
        ("timeout = '0s'", "between 1ms and 365d"),
        ("timeout = '-5m'", "between 1ms and 365d"),
        ("timeout = '9999d'", "between 1ms and 365d"),
        ("timeout = '2mo'", "between 1ms and 365d"),
        ("gpus = -1", "from 0 to 1024"),
        ("env = { N = 1 }", "`N` must be text"),
        ("env = { 'A-B' = '' }", "variable names"),
        ("env = { OUT = '' }", "cannot name the variable `OUT`"),
        ("env = { CUDA_VISIBLE_DEVICES = '0' }", "`gpus` reserves"),
        ("env = { A = \"\\u0000\" }", "NUL"),
        ("trace_ext = 'rep'", "writes no trace"),
        ("kind = 'trace'\ntrace_ext = '../x'", "such as \"ncu-rep\""),
        ("transport_exit_codes = [0]", "from 1 to 255"),
    ];
    assert_each_refused(
        &Folder::with(&[]),
        cases.map(|(keys, expected)| (format!("{JOB}{keys}\n{}", task("a", "")), expected)),
    );
}

#[test]
fn mistakes_in_the_other_tables() {
    let control = "[[judge.control]]\nname = 'c'\ncmd = 'x'\nexpect = 'worse'\n";
    let cases = [
        ("[repo]\npath = 'scr'", "did you mean `src`?"),
        ("[repo]\npath = 'src/file'", "not a directory"),
        ("[measure]\nreference_dir = 'gone'", "cannot use `gone` as `reference_dir`"),
        ("[measure]\nreference_dir = '.'", "holds the candidate"),
        ("[measure]\ncaps = ['any']", "belongs under [measure] in crucible.profile.toml"),
        ("[measure]\nscore_task = 'olny'", "did you mean `only`?"),
        ("[measure]\ngrade_cmd = ' '", "a shell command"),
        ("[measure.build]\ncache = ['../target']", "without `..`"),
        ("[measure.build]\ncache = ['~']", "under `~/`"),
        ("[measure.build]\nsrc_dir = 'workspace'", "an absolute path"),
        ("[measure.build]\nbase_image = 'https://example.com/a'", "an image's name"),
        ("[measure.job.idle]", "`idle` lacks the key `command`"),
        ("[measure.job.'']\ncommand = 'x'", "one or more printable"),
        ("[measure.benchmark]\ncommand = 'x'\n[measure.job.benchmark]\ncommand = 'y'", "declared twice"),
        ("[measure.profile]\ncommand = 'x'\nkind = 'metrics'", "always a trace job"),
        ("[judge]\nmeasure_cmd = 'x'", "both `measure_cmd` and tasks"),
        ("[judge]\nfrozen = ['/etc']", "inside the candidate"),
        ("[judge]\nfrozen = ['.']", "inside the candidate"),
        ("[judge]\nfrozen = ['src/*.c']", "is a pattern"),
        ("[judge]\nmin_gain = -0.1", "0 or more"),
        ("[judge]\nconfirm_runs = 1.5", "a whole number"),
        ("[[judge]]", "single brackets"),
        ("[judge\ndirection = 'lower'", "unclosed table"),
        ("[judge]\nobjective = '''never closed", "not valid TOML"),
        (&control.repeat(2), "duplicate control name `c`"),
        ("[agent]\ngoal = 'x'", "no `agent_cmd`"),
        ("[agent]\nbackend = 'claude'", "no goal"),
        ("[agent]\nbackend = 'cluade'\ngoal = 'x'", "did you mean `claude`?"),
        ("[agent]\nagent_cmd = 'x'\ngoal = 'x'\ngoal_file = 'src/file'", "both `goal` and `goal_file`"),
        ("[agent]\nagent_cmd = 'x'\nmethod_prompt = 'gone.md'", "cannot use `gone.md`"),
        ("[agent]\nagent_cmd = 'x'\npass_env = ['CRUCIBLE_BROKER_TOKEN']", "access to Crucible"),
    ];
    assert_each_refused(&Folder::with(&["src/file"]), cases.map(|(top, expected)| (with_graph(top), expected)));
}

#[test]
fn mistakes_in_the_graph() {
    let after = |name: &str, other: &str| task(name, &format!("depends_on = ['{other}']"));
    let cases = [
        (String::new(), "neither tasks nor `measure_cmd`"),
        (task("a", "").repeat(2), "the first is on line 4"),
        (task("", ""), "one or more printable"),
        (task("a", "").replace("name", "nmae"), "did you mean `name`?"),
        (task("a", "").replace("task", "tasks"), "did you mean `task`?"),
        (task("a", "").replace("[[measure.task]]", "[measure.task]"), "double brackets"),
        (task("a", "") + &task("b", "").replace("]]", "]"), "not valid TOML"),
        ([after("z", "a"), after("a", "b"), after("b", "c"), after("c", "a")].concat(), "`a` -> `b` -> `c` -> `a`"),
        (task("a", "") + &task("b", "required = false") + "[measure]\nscore_task = 'b'", "advisory task `b`"),
        (task("a", "direction = 'lower'") + "[judge]\ndirection = 'higher'", "the opposite direction"),
        (format!("kind = 'trace'\n{}", task("a", "baseline = 'delta'")), "a trace has no metric"),
        ("[judge]\nmeasure_cmd = 'x'\n[measure]\ngrade_cmd = 'y'".into(), "no tasks to grade"),
    ];
    assert_each_refused(&Folder::with(&[]), cases.map(|(rest, expected)| (format!("{JOB}{rest}"), expected)));
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let folder = Folder::with(&[]);
    let error = folder.load(with_graph("\"\\u001b[2J\" = 1\n# \u{1b}[2J")).unwrap_err();
    assert!(!error.to_string().contains('\u{1b}'), "{error}");
    assert!(error.render(true).contains("\u{1b}[0m") && !error.render(true).contains("\u{1b}[2J"));
}

#[test]
fn files_that_are_no_manifest() {
    let folder = Folder::with(&[]);
    assert!(folder.refusal(b"# caf\xe9").contains("not UTF-8"));
    assert!(folder.refusal(b"[\0a\0]\0").contains("UTF-16 with a byte-order mark"));
    assert!(Manifest::load(&folder.path.join("gone.toml")).unwrap_err().to_string().contains("`crucible init`"));
    assert!(Manifest::load(&folder.path).unwrap_err().to_string().contains("directory"));
}

fn chain(length: usize, link: impl Fn(usize) -> String) -> String {
    (0..length).fold(JOB.to_owned(), |text, index| text + &task(&format!("task-{index}"), &link(index)))
}

#[test]
fn limits() {
    let folder = Folder::with(&[]);
    let backwards =
        |index: usize| if index < 19_999 { format!("depends_on = ['task-{}']", index + 1) } else { String::new() };
    assert_eq!(graph(&folder.load(chain(20_000, backwards)).unwrap()).topological[0], 19_999);

    let long_command = with_graph(&format!("[measure.build]\ninstall_cmd = '{}'", "x".repeat(128 << 10)));
    let too_many = chain(20_001, |_| "typo = 1".into());
    assert_each_refused(&folder, [(too_many, "limit of 20,000"), (long_command, "limit of 127 KiB")]);

    let huge = folder.path.join("huge.toml");
    File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    for path in [&huge, std::path::Path::new("/dev/zero")] {
        assert!(Manifest::load(path).unwrap_err().to_string().contains("limit of 16 MiB"));
    }
}

#[test]
fn a_flood_of_mistakes_makes_a_short_message() {
    let folder = Folder::with(&[]);
    let unknown = folder.refusal(chain(20_000, |index| format!("depends_on = ['tsak-{index}']")));
    assert!(
        unknown.ends_with("has 20000 mistakes, of which 100 are shown") && unknown.contains("did you mean `task-0`?")
    );
    let ring = folder.refusal(chain(20_000, |index| format!("depends_on = ['task-{}']", (index + 1) % 20_000)));
    assert!(ring.contains("`task-19` -> (19961 more) -> `task-19981`"), "{ring}");
    let one_line = folder.refusal(with_graph(&format!("[judge]\nfrozen = [{}]", "1, ".repeat(20_000))));
    let deep = folder.refusal(format!("a = {}", "[".repeat(100_000)));
    let dotted = folder.refusal(format!("{}a = 1", "a.".repeat(100_000)));
    for message in [unknown, ring, one_line, deep, dotted, folder.refusal("=\n".repeat(20_000))] {
        assert!(message.len() < 50_000);
    }
}
