"""Reads what test runners and benchmarks print."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Callable

from shell import Ran

SECONDS = {"ps": 1e-12, "ns": 1e-9, "µs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0}


@dataclass
class Report:
    #: Whether the runner came to its end.
    finished: bool = False
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    #: The error of each test that failed.
    failed: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, passed: bool, skipped: bool, error: str = "") -> None:
        if skipped:
            self.skipped.append(name)
        elif passed:
            self.passed.append(name)
        else:
            self.failed[name] = error


def find(pattern: str, text: str) -> str:
    """The first group of the first match, or nothing."""
    match = re.search(pattern, text, re.M | re.S)
    return match[1] if match else ""


def cargo(ran: Ran) -> Report:
    report = Report()
    _, *parts = re.split(r"^ +(?:Running|Doc-tests) (.*?)(?: \(.*\))?$", ran.output, flags=re.M)
    for suite, text in zip(parts[::2], parts[1::2]):
        # With one thread, a test's own output can come between its name and its outcome.
        for name, outcome in re.findall(r"^test (.+?) \.\.\. (?:.*\n)*?(ok|FAILED|ignored)\b", text, re.M):
            name = re.sub(" - should panic$", "", name)
            error = find(rf"^---- {re.escape(name)} stdout ----$(.*?)^(?:----|note: run with|failures:)", text)
            # An edit elsewhere moves a documentation test to another line.
            name = re.sub(r" ?\(line \d+\)", "", name)
            report.add(f"{name} in {suite}", outcome == "ok", outcome == "ignored", error)
    started = len(re.findall(r"^running \d+ tests?$", ran.output, re.M))
    ended = len(re.findall(r"^test result: ", ran.output, re.M))
    report.finished = ended >= started and (ran.status == 0 or bool(report.failed))
    return report


def go(ran: Ran) -> Report:
    report = Report()
    *parts, _ = re.split(r"^(?:ok  |FAIL)\t(\S+).*$", ran.output, flags=re.M)
    for text, package in zip(parts[::2], parts[1::2]):
        for outcome, name in re.findall(r"--- (PASS|FAIL|SKIP): (\S+) \(", text):
            error = find(rf"^=== RUN +{re.escape(name)}$(.*?)^(?:===| *---)", text) if outcome == "FAIL" else ""
            report.add(f"{name} in {package}", outcome == "PASS", outcome == "SKIP", error)
    closed = all(re.search(r"^(PASS|FAIL)$", text, re.M) for text in parts[::2])
    report.finished = closed and (ran.status == 0 or bool(report.failed))
    return report


def ctest(ran: Ran) -> Report:
    report = Report(finished=bool(re.search(r"^\d+% tests passed", ran.output, re.M)))
    outcomes = (
        r"^ *\d+/\d+ Test +#\d+: (.+?) \.* *(?:\*\*\*)?([A-Z][^\n]*?) +[\d.]+ sec$(.*?)(?=^ +Start +\d+:|^\d+% tests)"
    )
    for name, outcome, printed in re.findall(outcomes, ran.output, re.M | re.S):
        skipped = outcome in ("Skipped", "Not Run (Disabled)")
        report.add(name, outcome == "Passed", skipped, f"{outcome}{printed}")
    return report


def tap(ran: Ran) -> Report:
    """The Test Anything Protocol, which python_tests.py and Node's own runner print."""
    report = Report(finished=bool(re.search(r"^1\.\.\d+$", ran.output, re.M)))
    outcomes = r"^ *(ok|not ok) \d+ (?:- )?(.*?)( # (?i:SKIP|TODO).*)?$((?:\n(?:#|  )(?! *(?:not )?ok ).*)*)"
    for outcome, name, directive, details in re.findall(outcomes, ran.output, re.M):
        error = re.sub(r"^# ", "", details, flags=re.M)
        # Node names a file of tests by its whole path, which differs between attempts.
        name = name.rpartition("/")[2] if name.startswith("/") else name
        report.add(name, outcome == "ok", bool(directive), find(r"^ +error: (.*)", error) or error)
    return report


def status(ran: Ran) -> Report:
    """A command of any kind has to exit 0. Tests are counted too if it lists them as TAP or with check marks."""
    report = tap(ran)
    report.passed += re.findall(r"^ *[✓✔] (.*?)(?: \(?[\d.]+ ?m?s\)?)?$", ran.output, re.M)
    report.passed.append("the command")
    report.finished = ran.status == 0
    return report


def criterion(output: str) -> list[float]:
    estimates = re.findall(r"time: +\[[\d.]+ \S+ ([\d.]+) (\S+) [\d.]+ \S+\]", output)
    return [float(value) * SECONDS[unit] for value, unit in estimates if unit in SECONDS]


def go_bench(output: str) -> list[float]:
    return [float(value) * SECONDS["ns"] for value in re.findall(r"\s(\d+(?:\.\d+)?) ns/op", output)]


def seconds(output: str) -> list[float]:
    """Lines such as `seconds: 0.25`, which python_tests.py prints for pytest-benchmark."""
    return [float(value) for value in re.findall(r"^seconds: (\d+(?:\.\d+)?(?:e-?\d+)?)$", output, re.M)]


TEST_FORMATS: dict[str, Callable[[Ran], Report]] = {
    "cargo": cargo,
    "go": go,
    "ctest": ctest,
    "tap": tap,
    "status": status,
}
BENCHMARK_FORMATS = {"criterion": criterion, "go-bench": go_bench, "seconds": seconds}
