"""Prints what the PyTorch judge adds to kernels of about 1 ms. It is a measurement, not a test.

CRUCIBLE=target/debug/crucible python3 crates/scaffold/tests/crossing.py
"""

import sys

from folder import Case
from test_torch import problem

ROUNDS = 3
SPIN = "end = time.perf_counter() + 0.001\n        while time.perf_counter() < end: pass\n        return x[:1] * 2"
KERNELS = {
    "a loop of exactly 1 ms": (SPIN, "torch.randn(64)"),
    "elementwise": ("return torch.erf(x)", "torch.randn(2048, 1024)"),
    "a sum": ("return x.sum(1)", "torch.randn(4096, 2048)"),
    "a matrix product": ("return x @ rest[0]", "torch.randn(448, 448), torch.randn(448, 448)"),
}
# The same calls in one process: the fastest of ten batches on new inputs, with the outputs kept.
DIRECT = """import time, torch, problem
model, times = problem.Model(), []
for _ in range(10):
    batch = [problem.get_inputs() for _ in range(8)]
    started = time.perf_counter()
    outputs = [model(*inputs) for inputs in batch]
    times.append((time.perf_counter() - started) / len(batch))
    del outputs
print(min(times))
"""
ALLOCATOR = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={1 << 40}"]

for name, (forward, inputs) in KERNELS.items():
    case = Case()
    case.start({"problem.py": problem(forward, inputs, top="import time")})
    direct, judged = [], []
    for _ in range(ROUNDS):
        direct.append(float(case.run_command(*ALLOCATOR, sys.executable, "-Bc", DIRECT)))
        judged.append(case.crucible("measure", "--fresh")["score"])
    print(f"{name}: {min(direct) * 1e3:.3f} ms in one process, {min(judged) * 1e3:.3f} ms judged", flush=True)
    case.doCleanups()
