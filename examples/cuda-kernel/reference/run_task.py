"""The judge of the CUDA kernel: one function for each task of the manifests. It runs in the built candidate."""

from __future__ import annotations

import math
import os
import statistics
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import reports
from containment import CandidateError, Result, SubstrateError, serve, trusted
from gpu import SMALL, Gpu
from oracle import Oracle, Problem, draw

FATBIN = Path("gemm.fatbin")
#: What `bench` demands of the answers that it times: the same as calc-diff's threshold.
TOLERANCE = 1e-4
TIMED_CALLS = 9
TENSOR_PIPE = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"
# Left alone, ncu would take options from a file in the candidate, and would set the GPU's clocks.
NCU = f"ncu --config-file off --clock-control none --csv --page raw --kernel-name gemm --metrics {TENSOR_PIPE}"
RACECHECK = "compute-sanitizer --tool racecheck --racecheck-report analysis --print-limit 0 --demangle simple"

T = TypeVar("T")


def refcheck() -> Result:
    """The oracle must accept an answer worked out independently, and refuse one with a single bad entry."""
    oracle, n = Oracle(), 19
    problem = draw(n)
    a, b = (struct.unpack(f"{n * n}e", matrix) for matrix in (problem.a, problem.b))
    exact = [math.fsum(a[i * n + k] * b[k * n + j] for k in range(n)) for i in range(n) for j in range(n)]
    error, *spoiled = (
        oracle.error(problem, struct.pack(f"{n * n}f", *exact[:-1], last))
        for last in (exact[-1], exact[-1] + 0.1, math.nan, math.inf)
    )
    return {"pass": error < 1e-7 and min(spoiled) > TOLERANCE, "metric": error}


def calc_diff() -> Result:
    """The worst relative error over every entry. The small sizes run twice, on new numbers in the same buffers."""
    oracle, gpu = Oracle(), Gpu()
    errors = []
    for problems in ([draw(128), draw(128)], [draw(384), draw(384)], [draw(size())]):
        for problem, answer in zip(problems, gpu.run(FATBIN, problems)):
            errors.append((oracle.error(problem, answer.c), problem.n))
    worst, n = max(errors)
    if math.isinf(worst):
        raise CandidateError(f"entries of c are NaN, infinite or unwritten at n={n}")
    return {"metric": worst, "note": f"worst at n={n}"}


def tensor_pipe() -> Result:
    """The share of its active cycles in which the tensor pipe works."""
    busy = inspect(NCU.split(), draw(size()), lambda log: reports.percentage(log, "gemm", TENSOR_PIPE))
    return {"metric": busy, "note": f"the tensor pipe is {busy:.1f}% busy"}


def two_gpu_equal() -> Result:
    """Two GPUs with half of the rows each must give the bits that one GPU gives."""
    gpu, problems = Gpu(2), [draw(size())]
    (alone,), (shared,) = (gpu.run(FATBIN, problems, count) for count in (1, 2))
    if alone.c != shared.c:
        raise CandidateError("two GPUs and one give different bits")
    return {"pass": True}


def racecheck() -> Result:
    """At a small size: racecheck follows every access to shared memory on the CPU, and its buffers are bounded."""
    files = (file for pattern in ("*.cu", "*.cuh", "*.h") for file in Path().rglob(pattern))
    sources = {file.name: file.read_text(errors="replace").split("\n") for file in files}
    found = inspect(RACECHECK.split(), draw(SMALL), lambda log: reports.races(log, sources), sees_canary=bool)
    return {"findings": found}


def bench() -> Result:
    """The median of several calls. Each is verified on a sixteenth of its rows, chosen once the kernel has ended."""
    oracle, gpu, n = Oracle(), Gpu(), size()
    problems = [draw(n) for _ in range(TIMED_CALLS)]
    answers = gpu.run(FATBIN, problems)
    for call, (problem, answer) in enumerate(zip(problems, answers), 1):
        if oracle.error(problem, answer.c, stride=16) > TOLERANCE:
            raise CandidateError(f"timed call {call} gave a wrong answer")
    return {"metric": statistics.median(answer.milliseconds for answer in answers)}


def inspect(
    tool: Sequence[str], problem: Problem, read: Callable[[str], T], sees_canary: Callable[[T], bool] = lambda _: True
) -> T:
    """Tries the tool on the canary first, so a missing tool or forbidden counters are never the candidate's fault."""
    gpu = Gpu()
    try:
        with trusted(f"trying {tool[0]} on a known kernel"):
            works = sees_canary(read(gpu.report(tool, gpu.canary, draw(SMALL))))
    except reports.ReportError as error:
        raise SubstrateError(str(error)) from error
    if not works:
        raise SubstrateError(f"{tool[0]} missed a known fault")
    try:
        return read(gpu.report(tool, FATBIN, problem))
    except reports.ReportError as error:
        raise CandidateError(str(error)) from error


def size() -> int:
    """A multiple of 256: the task's case, or else the one in the job's `env`."""
    return int(os.environ.get("CRUCIBLE_CASE") or os.environ["N"])


TASKS = {
    "refcheck": refcheck,
    "calc-diff": calc_diff,
    "tensor-pipe": tensor_pipe,
    "two-gpu-equal": two_gpu_equal,
    "racecheck": racecheck,
    "bench": bench,
}

if __name__ == "__main__":
    sys.exit(serve(TASKS))
