"""The tasks `test` and `bench`. The manifest gives each job its `COMMAND`, `FORMAT` and `NEEDS`."""

from __future__ import annotations

import os
import statistics
from pathlib import Path

import shell
from harness import CandidateError, Result, serve
from reports import BENCHMARK_FORMATS, TEST_FORMATS, Report
from sources import fingerprint, test_fingerprints

#: A note describes so many failures, and each in so many characters.
NOTED_FAILURES = 4
FAILURE_CHARS = 400


def run_command() -> shell.Ran:
    # These names could mean something to a Makefile.
    prepare, command, needs = (os.environ.pop(name, "") for name in ("PREPARE", "COMMAND", "NEEDS"))
    if prepare and (ran := shell.run(prepare, needs.split(), "python_tests.py")).status != 0:
        raise CandidateError(f"the preparation failed: {ran.ending()}")
    return shell.run(command, needs.split(), "python_tests.py", os.environ.get("CRUCIBLE_CASE", ""))


def failures(report: Report) -> str:
    shown = [f"{name} failed: {error.strip()[:FAILURE_CHARS]}" for name, error in report.failed.items()]
    more = [f"and {len(shown) - NOTED_FAILURES} more"] if len(shown) > NOTED_FAILURES else []
    return "\n".join(shown[:NOTED_FAILURES] + more)


def flaw(report: Report, ran: shell.Ran) -> str:
    """Why this run of the tests is no good, whatever the base did. It is empty if there is no such reason."""
    if not report.finished:
        return f"{failures(report)}\nthe tests did not run to a good end: {ran.ending()}".strip()
    if not report.passed:
        return failures(report) or f"no test passed: {ran.ending()}"
    return ""


def test(form: str) -> Result:
    """Its findings are held against the base's, so whatever is not as it was there fails the task."""
    findings = test_fingerprints()
    ran = run_command()
    report = TEST_FORMATS[form](ran)
    findings += [f"{name} failed" for name in report.failed]
    findings += [f"{name} was skipped" for name in report.skipped]
    # A test that never ran leaves no finding of its own, so the list of all that did is one.
    names = sorted([*report.passed, *report.failed, *report.skipped])
    findings.append(f"the set of tests that ran ({len(names)} of them, {fingerprint(*names)})")
    why = flaw(report, ran)
    return {"pass": not why, "findings": findings, "note": why or failures(report)}


def bench(form: str) -> Result:
    if form == "size":
        return {"metric": sum(path.lstat().st_size for path in Path.cwd().rglob("*") if not path.is_dir())}
    ran = run_command()
    if form in TEST_FORMATS:
        if why := flaw(TEST_FORMATS[form](ran), ran):
            raise CandidateError(why)
        return {"metric": ran.seconds}
    times = BENCHMARK_FORMATS[form](ran.output)
    if ran.status != 0 or not times or min(times) <= 0:
        raise CandidateError(f"the benchmark failed, or gave no time: {ran.ending()}")
    return {"metric": statistics.geometric_mean(times)}


if __name__ == "__main__":
    task = {"test": test, "bench": bench}[os.environ["CRUCIBLE_TASK"]]
    serve(lambda: task(os.environ.pop("FORMAT")))
