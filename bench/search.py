#!/usr/bin/env python3
"""A whole run against OpenEvolve: the same scripted edits, judged by the same sleeping tasks.

Each edit changes its own line of one file, and has a fate: it gains 10%, is valid but slower, fails the diff, or is
faster but fails the race check. The least task time is what a judge that knew each fate would spend, with one pair for
a keep.
"""

from __future__ import annotations

import argparse
import json
import random
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import openevolve_peer
from kit import Project, Task, install, release_binary

COSTS = {"self-check": 0.3, "diff": 0.2, "timing": 0.2, "equality": 1.0, "race": 2.0, "profile": 0.5}
# The product of the lines' factors, with 0.3% of roughly normal noise.
TIMING = """od -An -N12 -tu1 /dev/urandom | awk '
NR == FNR { for (i = 1; i <= NF; i++) e += $i / 255 - 0.5; t = 100; next }
/gain|racy/ { t *= 0.9 } /slow/ { t *= 1.05 }
END { printf "{\\"metric\\": %f}", t * (1 + 0.003 * e) }' - program > $OUT"""


@dataclass(frozen=True)
class Job:
    """The edits, and what turns and tasks take."""

    mix: tuple[int, int, int, int] = (10, 24, 9, 5)
    costs: dict[str, float] = field(default_factory=lambda: COSTS)
    turn: float = 3.0
    exclusive: bool = False
    seed: int = 1

    def fates(self) -> list[str]:
        fates = [fate for fate, count in zip(("gain", "slow", "wrong", "racy"), self.mix) for _ in range(count)]
        random.Random(self.seed).shuffle(fates)
        return fates

    def least(self) -> float:
        cost, (gains, slow, wrong, racy) = self.costs, self.mix
        whole = sum(cost.values()) - cost["self-check"]
        lost = slow * (cost["diff"] + cost["timing"]) + wrong * cost["diff"] + racy * (cost["diff"] + cost["race"])
        return cost["self-check"] + whole + gains * (whole + 2 * cost["timing"]) + lost


class Outcome(NamedTuple):
    wall: float
    task_time: float
    gains: int


def crucible(binary: str, root: Path, job: Job, parallel: int, slots: int) -> Outcome:
    def task(name: str, after: list[str], then: str = "echo {} > $OUT", keys: str = "") -> Task:
        return Task(name, after, f"sleep {job.costs[name]}; {then}", keys)

    tasks = [
        task("self-check", [], keys="inputs = []"),
        task("diff", ["self-check"], "! grep -q wrong program && echo {} > $OUT"),
        task("timing", ["diff"], TIMING, f'direction = "lower"\nexclusive = {json.dumps(job.exclusive)}'),
        task("equality", ["diff"]),
        task("race", ["diff"], "! grep -q racy program && echo {} > $OUT"),
        task("profile", ["diff"], keys="required = false"),
    ]
    fates = job.fates()
    edit = f'set -- {" ".join(fates)}; shift $((CRUCIBLE_ITER - 1)); sed -i "${{CRUCIBLE_ITER}}s/plain/$1/" program'
    top = f'[agent]\nagent_cmd = {json.dumps(f"sleep {job.turn}; {edit}")}\n[measure]\nscore_task = "timing"\n'
    project = Project(binary, root, tasks, top=top, slots=slots)
    (root / "program").write_text("".join(f"{line} plain\n" for line in range(len(fates))))
    project.commit(settle=False)
    wall = project.crucible("run", "--iterations", str(len(fates)), "--parallel", str(parallel)).secs
    project.crucible("export", "../best")
    best = (root.parent / "best/program").read_text()
    return Outcome(wall, sum(result["secs"] for result in project.events("task_result")), best.count("gain"))


def report(name: str, job: Job, outcome: Outcome) -> None:
    wall, task_time, gains = outcome
    figures = f"{wall:.1f} s | {task_time / job.least():.2f}x | {gains} of {job.mix[0]}"
    print(f"| {name} | {figures} | {3600 * gains / wall:.0f} | {3600 * gains / task_time:.0f} |", flush=True)


HEADLINE = Job()
VARIED = [
    ("another order", replace(HEADLINE, seed=2), 8, 8),
    ("the timing exclusive", replace(HEADLINE, exclusive=True), 8, 8),
    ("few gains", Job(mix=(3, 30, 13, 2), seed=3), 8, 8),
    ("mostly gains", Job(mix=(24, 10, 4, 2), seed=4), 4, 4),
    ("a dear timing", Job(costs={**COSTS, "timing": 1.0, "race": 0.3, "equality": 0.2}, seed=5), 8, 8),
    ("slow turns", Job(mix=(12, 80, 30, 6), turn=20.0, seed=6), 64, 64),
]


def main() -> None:
    groups = ["parallel", "one-slot", "openevolve", "varied"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=groups, action="append", help="run just this group")
    parser.add_argument("--binary", type=Path, help="time this build, in place of a new release build")
    args = parser.parse_args()
    binary = release_binary(args.binary)
    runs = {
        "parallel": [("Crucible", HEADLINE, 8, 8)],
        # Task time does not depend on how long turns take, so these do not wait for them.
        "one-slot": [("Crucible, with instant turns", replace(HEADLINE, turn=0.0), 1, 1)],
        "openevolve": [("OpenEvolve", HEADLINE, 8, 8)],
        "varied": VARIED,
    }
    print("| run | wall time | task time over the least | gains kept | gains an hour | gains a task-hour |")
    print("| --- | --- | --- | --- | --- | --- |")
    for group in args.only or groups:
        for name, job, parallel, slots in runs[group]:
            scratch = Path(tempfile.mkdtemp(prefix="crucible-bench-", dir="/var/tmp"))
            try:
                if group == "openevolve":
                    program = install("openevolve", "openevolve-run")
                    outcome = Outcome(
                        *openevolve_peer.run(program, scratch, job.fates(), job.costs, job.turn, parallel)
                    )
                else:
                    outcome = crucible(binary, scratch / "project", job, parallel, slots)
                report(f"{name}, {parallel} at once on {slots} slots", job, outcome)
            finally:
                subprocess.run(["chmod", "-R", "u+rwX", scratch], check=False)
                shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
