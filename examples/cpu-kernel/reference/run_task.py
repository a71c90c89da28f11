"""The judge of the matrix kernel: one function for each task of crucible.toml. It runs in the built candidate."""

from __future__ import annotations

import math
import os
import random
import sys
from array import array
from pathlib import Path

from containment import CandidateError, Result, serve
from kernel import SIZE, Kernel, build_driver
from oracle import Oracle, Problem
from racecheck import races
from toolchain import scratch

LIBRARY = Path("matmul.so")
#: What `bench` demands of the answers that it times: the same as calc-diff's threshold.
TOLERANCE = 1e-5
TIMED_CALLS = 12


def refcheck() -> Result:
    """The oracle must accept an answer worked out independently, and refuse one with a single bad entry."""
    oracle, n = Oracle(), 23
    problem = oracle.draw(n)
    a, b = array("f", problem.a), array("f", problem.b)
    exact = [math.fsum(a[i * n + k] * b[k * n + j] for k in range(n)) for i in range(n) for j in range(n)]
    error = oracle.error(problem, array("f", exact).tobytes())
    spoiled = (array("f", [*exact[:-1], last]).tobytes() for last in (exact[-1] + 0.01, math.nan, math.inf))
    refuses = all(oracle.error(problem, c) > TOLERANCE for c in spoiled)
    return {"pass": error < 1e-7 and refuses and len(set(a)) > n, "metric": error}


def calc_diff() -> Result:
    """The worst relative error. Each size runs twice, on new numbers in the same buffers."""
    oracle, kernel = Oracle(), Kernel([build_driver()], LIBRARY)
    errors = []
    for n in (SIZE, awkward_size(), random.randrange(2, 16), 1):
        for call in (1, 2):
            problem = oracle.draw(n)
            where = f"n={n}, call {call}"
            errors.append((finite_error(oracle, problem, kernel.call(problem, 3).c, where), where))
    kernel.finish()
    worst, where = max(errors)
    return {"metric": worst, "note": f"worst at {where}"}


def threads_equal() -> Result:
    oracle, kernel = Oracle(), Kernel([build_driver()], LIBRARY)
    for n in (awkward_size(), SIZE):
        problem = oracle.draw(n)
        alone = kernel.call(problem, 1).c
        for threads in (2, 3, 4, 7):
            if kernel.call(problem, threads).c != alone:
                raise CandidateError(f"{threads} threads and one give different bits at n={n}")
    kernel.finish()
    return {"pass": True}


def racecheck() -> Result:
    """Fixed sizes, so that the base and the candidate take the same paths; a kernel may thread only large ones."""
    oracle = Oracle()
    calls = [(oracle.draw(n), threads) for n, threads in ((61, 2), (61, 7), (SIZE, 4))]
    return {"findings": races(Path(), calls)}


def bench() -> Result:
    """The fastest of several calls, since a busy machine only ever adds time. Every one of them is verified."""
    oracle, kernel = Oracle(), Kernel([build_driver()], LIBRARY)
    threads = min(4, len(os.sched_getaffinity(0)))
    n = int(os.environ["CRUCIBLE_CASE"])
    problems = [oracle.draw(n) for _ in range(TIMED_CALLS)]
    answers = [kernel.call(problem, threads) for problem in problems]
    kernel.finish()
    for call, (problem, answer) in enumerate(zip(problems, answers), 1):
        if oracle.error(problem, answer.c) > TOLERANCE:
            raise CandidateError(f"timed call {call} gave a wrong answer")
    best = min(answer.milliseconds for answer in answers)
    return {"metric": best, "note": f"{2e-6 * n**3 / best:.1f} GFLOP/s on {threads} threads"}


def profile() -> Result:
    """Instructions for each source line, for `callgrind_annotate`."""
    oracle, trace = Oracle(), scratch("trace")
    kernel = Kernel(["valgrind", "--tool=callgrind", f"--callgrind-out-file={trace}", build_driver()], LIBRARY)
    kernel.call(oracle.draw(SIZE // 2), 1)
    kernel.finish()
    return trace.read_bytes()


def awkward_size() -> int:
    """Odd, so that no tile or vector divides it."""
    return random.randrange(33, 200, 2)


def finite_error(oracle: Oracle, problem: Problem, c: bytes, where: str) -> float:
    error = oracle.error(problem, c)
    if math.isinf(error):
        raise CandidateError(f"entries of c are NaN, infinite or unwritten at {where}")
    return error


TASKS = {
    "refcheck": refcheck,
    "calc-diff": calc_diff,
    "threads-equal": threads_equal,
    "racecheck": racecheck,
    "bench": bench,
    "profile": profile,
}

if __name__ == "__main__":
    sys.exit(serve(TASKS, traces={"profile"}))
