"""Reads what ncu and compute-sanitizer print. Both readers fail closed: what is not plainly whole is an error."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

_PREFIX = "========="
_ACCESS = re.compile(r"(?:(?P<opens>\w+: Race reported between)|and) \w+ access at (?P<site>.+)")
_SITE = re.compile(r"(?P<function>.+?)\+0x[0-9a-f]+(?: in (?P<file>.+?):(?P<line>\d+))?(?: .*)?")
_SUMMARY = re.compile(r"RACECHECK SUMMARY: (\d+) hazards? displayed \((\d+) errors?, (\d+) warnings?\)")
_PERCENTAGE = re.compile(r"\d{1,3}(?:[.,]\d+)?")


class ReportError(Exception):
    """The tool did not finish its work, or said something that this reader does not know."""


def races(log: str, sources: Mapping[str, Sequence[str]]) -> list[str]:
    """The accesses in racecheck's analysis reports. Racecheck exits 0 whatever it finds, so only its log can tell.

    Each is named by its function and the text of its line, which an edit elsewhere leaves alone. `sources` holds the
    lines of the candidate's files, by file name.
    """
    found, reports, summaries = set(), 0, []
    for line in log.splitlines():
        text = line[len(_PREFIX) :].strip() if line.startswith(_PREFIX) else line.strip()
        if access := _ACCESS.fullmatch(text):
            reports += bool(access["opens"])
            found.add(f"race in {_place(access['site'], sources)}")
        elif summary := _SUMMARY.fullmatch(text):
            summaries.append(tuple(map(int, summary.groups())))
        elif text not in ("", "COMPUTE-SANITIZER"):
            raise ReportError(f"racecheck is incomplete: {text}")
    if len(summaries) != 1:
        raise ReportError(f"racecheck is incomplete: it printed {len(summaries)} summaries")
    displayed, errors, warnings = summaries[0]
    if not reports == displayed == errors + warnings:
        raise ReportError(f"racecheck is incomplete: it counts {errors + warnings} hazards and reports {reports}")
    return sorted(found)


def percentage(log: str, kernel: str, metric: str) -> float:
    """The value of `metric` for the one launch of `kernel` in the output of `ncu --csv --page raw`."""
    lines = log.splitlines()
    for line in lines:
        if line.startswith("==ERROR=="):
            raise ReportError(f"ncu failed: {line}")
    # Columns vary with the version. The row of units beneath the header names no kernel.
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    values = [row.get(metric) for row in rows if (row.get("Kernel Name") or "").partition("(")[0] == kernel]
    if len(values) != 1:
        raise ReportError(f"ncu measured {len(values)} launches of {kernel}, not one")
    # A percentage has no thousands, so a comma in it is some locale's decimal point.
    if not values[0] or not _PERCENTAGE.fullmatch(values[0]) or float(values[0].replace(",", ".")) > 100:
        raise ReportError(f"ncu gave no percentage for {metric}: {values[0]!r}")
    return float(values[0].replace(",", "."))


def _place(text: str, sources: Mapping[str, Sequence[str]]) -> str:
    site = _SITE.fullmatch(text)
    if not site:
        raise ReportError(f"racecheck names a place in an unknown way: {text}")
    if not site["file"]:
        return site["function"]
    name, number = PurePath(site["file"]).name, int(site["line"])
    lines = sources.get(name, ())
    # The lines of the toolkit's own headers do not move.
    where = " ".join(lines[number - 1].split()) if 0 < number <= len(lines) else f"{name}:{number}"
    return f"{site['function']}: {where}"
