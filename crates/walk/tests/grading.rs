//! From a measurement to a grade.

mod support;

use crucible_manifest::{Baseline, Grading, JobKind};
use crucible_types::{Direction, End, Measurement, Out};
use crucible_walk::{Grade, Observation, VerdictLine};
use support::measured;

fn at_most(threshold: f64) -> Grading {
    Grading { threshold: Some(threshold), direction: Some(Direction::Lower), ..Grading::default() }
}

fn observe(measurement: &Measurement, grading: &Grading) -> Observation {
    Observation::of(measurement, &JobKind::Metrics, grading)
}

/// The grade as `pass: note` or `fail: note`.
fn grade(out: &str, grading: &Grading, base: Option<&str>) -> String {
    let base = base.map(|out| observe(&measured(0, out), grading));
    let grade = Grade::of(&observe(&measured(0, out), grading), grading, base.as_ref());
    format!("{}: {}", if grade.passed { "pass" } else { "fail" }, grade.note)
}

#[test]
fn the_first_rule_that_applies_decides() {
    let (none, limit) = (Grading::default(), at_most(0.001));
    let plausible = Grading { plausible: Some((1.0, 9.0)), ..at_most(5.0) };
    let higher = Grading { direction: Some(Direction::Higher), metric_key: "/r/1/ms".into(), ..at_most(2.0) };
    for (out, grading, expected) in [
        ("{}", &none, "pass: "),
        (" \r\n", &none, "fail: $OUT is empty"),
        ("[{}]", &none, "fail: $OUT is a JSON array, not an object"),
        ("{}{}", &none, "fail: $OUT is not JSON: trailing characters at line 1 column 3, in `{}{}`"),
        (r#"{"pass": false, "f\udcff": 1}"#, &none, "fail: `pass` is false"),
        (
            r#"{"pass": false, "pass": true}"#,
            &none,
            "fail: `pass` cannot be read: it is there twice at line 1 column 29",
        ),
        ("\u{feff}{\r\n\"metric\": 1e-3\r\n}\r\n", &limit, "pass: "),
        (r#"{"metric": 0.02, "note": "row 7"}"#, &limit, "fail: 0.02 is above 0.001; row 7"),
        (r#"{"metric": 2.79888523}"#, &limit, "fail: 2.7989 is above 0.001"),
        (r#"{"metric": 0.00100000001}"#, &limit, "fail: 0.00100000001 is above 0.001"),
        (r#"{"metric": 0.02, "pass": true}"#, &limit, "pass: "),
        (r#"{"metric": 0, "pass": false}"#, &limit, "fail: `pass` is false"),
        (r#"{"pass": 1}"#, &none, "fail: `pass` is 1, not true or false"),
        (r#"{"pass": null}"#, &none, "fail: `pass` is null, not true or false"),
        (r#"{"metric": null}"#, &limit, "fail: $OUT has no `metric`"),
        (r#"{"metric": null}"#, &none, "pass: "),
        (r#"{"metric": NaN, "pass": true}"#, &none, "fail: `metric` is NaN, not a finite number"),
        (r#"{"metric": -1e999}"#, &limit, "fail: `metric` is -1e999, not a finite number"),
        (r#"{"metric": "0"}"#, &limit, "fail: `metric` is \"0\", not a finite number"),
        (r#"{"metric": false}"#, &limit, "fail: `metric` is false, not a finite number"),
        (r#"{"metric": 0, "other": [Infinity, 1e999, "\ud800"]}"#, &limit, "pass: "),
        (r#"{"metric": 0.5, "pass": true}"#, &plausible, "fail: 0.5 is not plausible: outside [1, 9]"),
        (r#"{"metric": 1}"#, &plausible, "pass: "),
        (r#"{"r": [{"ms": 9}, {"ms": 1}]}"#, &higher, "fail: 1 is below 2"),
        (r#"{"r": [{"ms": 1}, {"ms": 2}]}"#, &higher, "pass: "),
    ] {
        assert_eq!(grade(out, grading, None), expected, "{out}");
    }
}

#[test]
fn a_bad_end_fails_whatever_was_written() {
    for end in [End::Exit(3), End::Signal(11), End::OutOfMemory, End::TimedOut(2.0)] {
        let measurement = Measurement { end, ..measured(0, r#"{"metric": 0, "pass": true, "solved": true}"#) };
        let grade = Grade::of(&observe(&measurement, &at_most(1.0)), &at_most(1.0), None);
        assert_eq!(
            grade,
            Grade { passed: false, metric: None, note: end.to_string(), solved: false, against_base: None }
        );
    }
}

#[test]
fn a_base_moves_the_metric() {
    let against = |baseline, grading: Grading| Grading { baseline: Some(baseline), ..grading };
    let findings = against(Baseline::NoNewFindings, Grading::default());
    let old = Some(r#"{"findings": ["a", "b"]}"#);
    assert_eq!(grade(r#"{"findings": ["b"]}"#, &findings, old), "pass: ");
    assert_eq!(grade(r#"{"findings": ["c", "a", "c"]}"#, &findings, old), "fail: new since the base: c");
    assert_eq!(grade("{}", &findings, old), "fail: $OUT has no `findings`, a list of strings");
    assert_eq!(grade(r#"{"findings": ["c"], "pass": true}"#, &findings, old), "fail: new since the base: c");
    let tolerant = against(Baseline::NoNewFindings, at_most(1.0));
    assert_eq!(grade(r#"{"findings": ["c"]}"#, &tolerant, old), "pass: new since the base: c");

    let (new, old) = (r#"{"metric": 12}"#, Some(r#"{"metric": 8}"#));
    assert_eq!(
        grade(new, &against(Baseline::Delta, at_most(3.0)), old),
        "fail: 4 is above 3; 12 against 8 on the base"
    );
    assert_eq!(grade(new, &against(Baseline::Ratio, at_most(1.5)), old), "pass: 12 against 8 on the base");
}

#[test]
fn a_verdict_line_with_a_nan_score_is_not_valid() {
    let line = |text: &str| VerdictLine::of(&Out::Text(text.into()));
    let nan = line(r#"{"valid": true, "score": NaN}"#).unwrap();
    assert_eq!((nan.valid, nan.score, &*nan.note), (false, None, "`score` is NaN, not a finite number"));
    assert!(line(r#"{"score": 1}"#).is_err());
    let own = line(r#"{"valid": true, "score": -2, "detail": {"tasks": 3, "x": NaN}}"#).unwrap();
    assert_eq!(
        (own.score, serde_json::to_string(&own.detail).unwrap()),
        (Some(-2.0), r#"{"own_tasks":3,"x":null}"#.into())
    );
}

/// Whatever is made of a good `$OUT`, it passes only if a strict parser finds a metric within the threshold.
#[test]
fn mangled_output_never_panics_and_never_passes_wrongly() {
    #[derive(serde::Deserialize)]
    struct Scored {
        metric: f64,
    }
    let sample = r#"{"note": "é \"NaN\\", "x": [NaN, -Infinity, {"metric": 0}], "metric": 0.5, "findings": ["a"]}"#;
    let pieces = ["\"", "\\", "NaN", "-", "Infinity", "{", "}", "[", "]", ",", ":", "9", "e", "é", "\0", " ", "null"];
    let mut rng = fastrand::Rng::with_seed(7);
    let mut passes = 0;
    for _ in 0..30_000 {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes.splice(at..(at + rng.usize(..3)).min(bytes.len()), rng.choice(pieces).unwrap().bytes());
        }
        let measurement = Measurement { out: Out::from_bytes(&bytes), ..measured(0, "") };
        _ = VerdictLine::of(&measurement.out);
        if Grade::of(&observe(&measurement, &at_most(1.0)), &at_most(1.0), None).passed {
            passes += 1;
            let strict = crucible_walk::strict_json(str::from_utf8(&bytes).unwrap());
            let metric = serde_json::from_str::<Scored>(&strict).map(|scored| scored.metric);
            assert!(metric.is_ok_and(|metric| metric <= 1.0), "{strict}");
        }
    }
    assert!(passes > 100);
}
