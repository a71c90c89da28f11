"""Runs a project's Python tests inside the containment, and prints each outcome as TAP.

    python3 python_tests.py unittest|pytest [ARGUMENT]...

The runner is imported before the candidate is on the path, so no file of the candidate's can stand in for it.
"""

from __future__ import annotations

import importlib
import os
import sys
import traceback
import unittest
from typing import Any


class Tap:
    def __init__(self) -> None:
        # Runners capture the standard output while a test runs.
        self._out = os.fdopen(os.dup(1), "w", errors="replace")
        self._count = 0

    def say(self, line: str) -> None:
        print(f"\n{line}", file=self._out, flush=True)

    def outcome(self, name: str, error: str | None = None, skipped: bool = False) -> None:
        self._count += 1
        line = f"{'ok' if error is None else 'not ok'} {self._count} - {' '.join(name.split())}"
        details = "".join(f"\n# {detail}" for detail in (error or "").splitlines())
        self.say(line + (" # SKIP" if skipped else "") + details)

    def end(self) -> None:
        self.say(f"1..{self._count}")


def put_candidate_first() -> None:
    """The candidate comes before any installed copy of the package, also in the programs that tests start."""
    folders = [os.path.abspath("src"), os.getcwd()]
    sys.path[:1] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))


def run_unittest(tap: Tap, arguments: list[str]) -> int:
    class Result(unittest.TextTestResult):
        def addSuccess(self, test: Any) -> None:
            tap.outcome(test.id())

        def addSkip(self, test: Any, reason: str) -> None:
            tap.outcome(test.id(), skipped=True)

        def addExpectedFailure(self, test: Any, err: Any) -> None:
            tap.outcome(test.id(), skipped=True)

        def addUnexpectedSuccess(self, test: Any) -> None:
            tap.outcome(test.id(), "it passed, and was expected to fail")

        def addError(self, test: Any, err: Any) -> None:
            super().addError(test, err)
            lines = "".join(traceback.format_exception_only(*err[:2])).splitlines()
            # The error of a module that does not import comes last, after a whole traceback.
            tap.outcome(test.id(), lines[-1] if "Failed to import" in lines[0] else "\n".join(lines))

        addFailure = addError

        def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
            if err is not None:
                self.addError(subtest, err)

    put_candidate_first()
    result_class: Any = Result
    runner = unittest.TextTestRunner(resultclass=result_class)
    program = unittest.main(module=None, argv=["unittest", *arguments], testRunner=runner, exit=False)
    tap.end()
    return 0 if program.result.wasSuccessful() else 1


def run_pytest(tap: Tap, arguments: list[str]) -> int:
    pytest = importlib.import_module("pytest")

    class Plugin:
        def pytest_collectreport(self, report: Any) -> None:
            if not report.passed:
                self.pytest_runtest_logreport(report)

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.failed:
                marked = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
                tap.outcome(report.nodeid, "\n".join(marked) or report.longreprtext)
            elif report.skipped or report.when == "call":
                tap.outcome(report.nodeid, skipped=report.skipped)

        def pytest_unconfigure(self, config: Any) -> None:
            session = getattr(config, "_benchmarksession", None)
            for benchmark in session.benchmarks if session else []:
                if benchmark.stats.data:
                    tap.say(f"seconds: {benchmark.stats.median}")

    put_candidate_first()
    status = pytest.main(["-q", "--continue-on-collection-errors", *arguments], plugins=[Plugin()])
    if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        tap.end()
    return int(status)


if __name__ == "__main__":
    sys.exit({"unittest": run_unittest, "pytest": run_pytest}[sys.argv[1]](Tap(), sys.argv[2:]))
