"""Runs a fatbin in a contained process (driver.cpp), alone or under one of NVIDIA's tools."""

from __future__ import annotations

import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oracle import Problem, draw
from task import CONTAIN, CandidateError, describe_exit, trusted

REFERENCE = Path(__file__).resolve().parent
#: As in the manifests' `install_cmd`, so that a GPU which can load the canary can load a candidate.
TARGETS = (
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=sm_90",
    "-gencode=arch=compute_90,code=compute_90",
)
#: The least size that two GPUs can share.
SMALL = 256
_HEADER = struct.Struct("fi")


class Answer(NamedTuple):
    c: bytes
    milliseconds: float


class Gpu:
    """Making one proves that `count` GPUs run a kernel of ours, so a later failure is the candidate's."""

    def __init__(self, count: int = 1) -> None:
        with trusted("running a known kernel"):
            # The driver's process can write only to this folder.
            self._folder = Path(tempfile.mkdtemp())
            self._driver = self._nvcc("driver", "-O2", REFERENCE / "driver.cpp")
            self.canary = self._nvcc("canary.fatbin", "-fatbin", "-lineinfo", *TARGETS, REFERENCE / "canary.cu")
            self.run(self.canary, [draw(SMALL)], count)

    def run(self, fatbin: Path, problems: Sequence[Problem], count: int = 1, tool: Sequence[str] = ()) -> list[Answer]:
        """The problems must be of one size."""
        n, given, answered = problems[0].n, self._folder / "input", self._folder / "output"
        given.write_bytes(b"".join(problem.a + problem.b for problem in problems))
        answered.write_bytes(b"")
        command = [*tool, *map(str, (self._driver, fatbin.resolve(), n, count, given, answered))]
        done = subprocess.run([CONTAIN, *command], cwd=self._folder, stderr=subprocess.PIPE, check=False)
        complaint = done.stderr.decode(errors="replace").strip()
        print(complaint, file=sys.stderr)
        if done.returncode != 0:
            raise CandidateError(complaint.rpartition("\n")[2] or f"{command[0]}: {describe_exit(done.returncode)}")
        return _answers(answered.read_bytes(), n, len(problems))

    def report(self, tool: Sequence[str], fatbin: Path, problem: Problem) -> str:
        """What a tool that takes `--log-file` says of one call."""
        log = self._folder / "log"
        log.write_bytes(b"")
        try:
            self.run(fatbin, [problem], tool=[*tool, "--log-file", str(log)])
        finally:
            text = log.read_text(errors="replace")
            print(text, file=sys.stderr)
        return text

    def _nvcc(self, name: str, *arguments: str | Path) -> Path:
        output = Path(tempfile.mkdtemp(), name)
        subprocess.run(["nvcc", "-o", str(output), *map(str, arguments)], check=True)
        return output


def _answers(data: bytes, n: int, count: int) -> list[Answer]:
    size = _HEADER.size + 4 * n * n
    if len(data) != count * size:
        raise CandidateError(f"the driver answered {len(data) // size} of {count} calls")
    answers = []
    for start in range(0, len(data), size):
        milliseconds, intact = _HEADER.unpack_from(data, start)
        if not intact:
            raise CandidateError(f"the kernel changed its inputs at n={n}")
        answers.append(Answer(data[start + _HEADER.size : start + size], milliseconds))
    return answers
