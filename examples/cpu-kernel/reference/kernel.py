"""Calls the candidate's matmul() in a child process (driver.c), and times it from outside."""

from __future__ import annotations

import os
import struct
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from containment import LIBC, CandidateError, SubstrateError, child_environment, describe_exit, end_descendants, trusted
from oracle import Problem
from toolchain import REFERENCE, cc

#: The largest size that the shared memory holds.
SIZE = 256
_NAN = struct.pack("f", float("nan"))


class Answer(NamedTuple):
    c: bytes
    milliseconds: float


def build_driver(*flags: str) -> Path:
    with trusted("building the driver"):
        return cc("driver", *flags, REFERENCE / "driver.c", "-ldl")


class Kernel:
    """One child process. No candidate code runs in it before the first `call`."""

    def __init__(self, driver: Sequence[str | Path], library: Path, env: Mapping[str, str] | None = None) -> None:
        with trusted("starting the driver"):
            self._memory = LIBC.memfd_create(b"matrices", 0)
            os.ftruncate(self._memory, 3 * 4 * SIZE * SIZE)
            self._replies, their_replies = os.pipe()
            their_requests, self._requests = os.pipe()
            self._process = subprocess.Popen(
                [*driver, library.resolve(), str(self._memory), str(their_replies)],
                stdin=their_requests,
                pass_fds=(self._memory, their_replies),
                env={**child_environment(), **(env or {})},
            )
            os.close(their_replies)
            os.close(their_requests)
        if not os.read(self._replies, 1):
            for descriptor in (self._memory, self._replies, self._requests):
                os.close(descriptor)
            raise SubstrateError(f"the driver did not start: {describe_exit(self._process.wait())}")

    def call(self, problem: Problem, threads: int) -> Answer:
        inputs, size = problem.a + problem.b, len(problem.a)
        os.pwrite(self._memory, _NAN * problem.n**2, 2 * size)

        # The clock covers both copies. Outside it, a thread could start early, or reply first and finish later.
        started = time.perf_counter()
        os.pwrite(self._memory, inputs, 0)
        replied = self._ask(struct.pack("ii", problem.n, threads))
        c = os.pread(self._memory, size, 2 * size)
        elapsed = time.perf_counter() - started

        if not replied:
            raise CandidateError(f"no answer at n={problem.n}: the kernel ended, {describe_exit(self._process.wait())}")
        if os.pread(self._memory, 2 * size, 0) != inputs:
            raise CandidateError(f"the kernel changed its inputs at n={problem.n}")
        return Answer(c, 1000 * elapsed)

    def finish(self, allowed: Sequence[int] = (0,)) -> int:
        """Lets the child exit, and ends whatever it left running."""
        os.close(self._requests)
        status = self._process.wait()
        end_descendants()
        if status not in allowed:
            raise CandidateError(f"after its last answer the kernel ended, {describe_exit(status)}")
        return status

    def _ask(self, request: bytes) -> bool:
        try:
            os.write(self._requests, request)
        except BrokenPipeError:
            return False
        return bool(os.read(self._replies, 1))
