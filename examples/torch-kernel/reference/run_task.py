"""The tasks `correct` and `bench`.

python3 -ESB run_task.py PROBLEM cpu|cuda
"""

from __future__ import annotations

import importlib.util
import math
import os
import sys
import time
from pathlib import Path

from child import Child
from harness import REFERENCE, CandidateError, Result, find_installed_packages, machine_fault, serve

#: `bench` runs at least the fewest batches, and goes on to the most while it has time.
FEWEST_BATCHES = 6
MOST_BATCHES = 12
BENCH_SECONDS = 0.5
#: A batch of this length makes the cost of starting and stopping it small.
BATCH_SECONDS = 0.025


def run(problem_file: str, device: str) -> Result:
    find_installed_packages()
    if importlib.util.find_spec("torch") is None:
        machine_fault(f"{sys.executable} has no PyTorch")
    if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
        machine_fault("/proc does not list the children of a process")
    problem = Path(problem_file)
    if not problem.is_file() or problem.read_bytes() != (REFERENCE / "problem.py").read_bytes():
        raise CandidateError(f"{problem} differs from problem.py in the reference folder; edit both or neither")

    # The worker starts first, so that the two imports of PyTorch overlap.
    child = Child()
    try:
        return measure(child, problem_file, device)
    finally:
        child.end()


def measure(child: Child, problem_file: str, device: str) -> Result:
    # The judge's idle threads would otherwise spin on the cores that the solution is timed on.
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0")
    sys.path.insert(1, str(REFERENCE / "worker"))
    import torch
    from judge import Judge

    if device == "cuda" and not torch.cuda.is_available():
        machine_fault("PyTorch finds no GPU")
    judge = Judge(child, problem_file, os.environ.get("CRUCIBLE_CASE") or None, device)
    if os.environ["CRUCIBLE_TASK"] == "correct":
        for _ in range(2):
            judge.batch(min(2, judge.most_calls))
        return {"pass": True}

    # The first batch pays for whatever is compiled or loaded on first use.
    times = [judge.batch(1)]
    deadline = time.monotonic() + BENCH_SECONDS
    while len(times) < FEWEST_BATCHES or (len(times) < MOST_BATCHES and time.monotonic() < deadline):
        calls = min(judge.most_calls, math.ceil(BATCH_SECONDS / min(times)))
        times.append(judge.batch(calls))
        print(f"a batch of {calls}: {times[-1]:.3g} seconds for each call")
    return {"metric": min(times)}


if __name__ == "__main__":
    serve(lambda: run(*sys.argv[1:]))
