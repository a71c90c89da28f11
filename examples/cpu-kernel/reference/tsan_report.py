"""Turns ThreadSanitizer's reports into findings that survive a rerun and an edit elsewhere in the file.

Addresses, threads, line numbers, and which access of a pair came first all vary. So each access is a finding of its
own, named by its function and the text of its line.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath

_REPORT = re.compile(r"^WARNING: ThreadSanitizer: (.+?)(?: \(.*)?$", re.MULTILINE)
_ACCESS = re.compile(r"\s*(previous )?(atomic )?(read|write) of size", re.IGNORECASE)
_FRAME = re.compile(r"^\s*#\d+ (\S+) (.+?):(\d+)(?::\d+)? \(", re.MULTILINE)


def findings(log: str, sources: Mapping[str, Sequence[str]]) -> list[str]:
    """`sources` holds the lines of the candidate's files, by file name."""
    found: set[str] = set()
    _, *parts = _REPORT.split(log)
    for kind, report in zip(parts[::2], parts[1::2]):
        stacks = report.split("\n\n")
        accesses = [stack for stack in stacks if _ACCESS.match(stack)] or stacks[:1]
        places = [place for place in (_place(stack, sources) for stack in accesses) if place]
        found.update(f"{kind} in {place}" for place in places or ["code without source"])
    return sorted(found)


def _place(stack: str, sources: Mapping[str, Sequence[str]]) -> str | None:
    """The innermost frame that is the candidate's own, rather than memcpy's, say."""
    for function, path, number in _FRAME.findall(stack):
        lines = sources.get(PurePath(path).name, ())
        if 0 < int(number) <= len(lines):
            # The compiler names its copies of a function work.part.0 and so on.
            return f"{function.partition('.')[0]}(): {' '.join(lines[int(number) - 1].split())}"
    return None
