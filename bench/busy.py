#!/usr/bin/env python3
"""Runs on a busy machine, with real timings: how many comment-only edits are kept, and how many real gains of 20%."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kit import Project, Task, release_binary

SOURCE = """#include <stdio.h>
#include <time.h>
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
int main(void) {
    long rounds;
    if (scanf("%ld", &rounds) != 1) return 1;
    double began = now();
    for (volatile long i = 0; i < rounds; i++) {}
    printf("{\\"metric\\": %.9f}", now() - began);
}
"""
BUILD = '[measure.build]\ninstall_cmd = "cc -O1 -o spin spin.c"\n'
SCORE = Task("time", (), "./spin < value > $OUT", 'direction = "lower"\nexclusive = false')
ROUNDS = 10_000_000
# So many runs go on at once, and are most of each other's load.
RUNS = 10


def load(seed: int) -> None:
    """Works and rests, each for up to a second."""
    rng = random.Random(seed)
    while True:
        until = time.monotonic() + rng.random()
        while time.monotonic() < until:
            pass
        time.sleep(rng.random() / 2)


def rows(binary: str, root: Path, edit: str, iterations: int) -> list[dict[str, Any]]:
    project = Project(binary, root, [SCORE], top=f"{BUILD}[agent]\nagent_cmd = '''{edit}'''\n")
    (root / "spin.c").write_text(SOURCE)
    (root / "value").write_text(f"{ROUNDS}\n")
    project.commit(settle=False)
    project.crucible("run", "--iterations", str(iterations))
    return [event["row"] for event in project.events("row")][1:]


def report(name: str, found: list[dict[str, Any]]) -> None:
    kept, pairs = sum(row["decision"] == "keep" for row in found), [len(row.get("pairs", ())) for row in found]
    first = sorted(1000 * row["first_score"] for row in found)
    spread = f"first scores {first[0]:.1f} to {first[-1]:.1f} ms, median {statistics.median(first):.1f}"
    print(f"{name}: {kept} of {len(found)} kept, with {statistics.mean(pairs):.1f} pairs each; {spread}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="time this build, in place of a new release build")
    binary = release_binary(parser.parse_args().binary)
    for seed in range(os.cpu_count() or 1):
        multiprocessing.Process(target=load, args=(seed,), daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="crucible-bench-", dir="/var/tmp") as scratch:

        def side_by_side(name: str, edit: str, iterations: int) -> None:
            with ThreadPoolExecutor(RUNS) as pool:
                runs = pool.map(lambda run: rows(binary, Path(scratch, f"{name}{run}"), edit, iterations), range(RUNS))
                report(name, [row for run in runs for row in run])

        try:
            side_by_side("gains", "echo $(($(cat value) * 4 / 5)) > value", 4)
            side_by_side("comments", 'echo "# $CRUCIBLE_ITER" >> value', 20)
        finally:
            subprocess.run(["chmod", "-R", "u+rwX", scratch], check=False)


if __name__ == "__main__":
    main()
