#!/usr/bin/env python3
"""Times the way from a job's last instruction to its verdict, on the cluster of scripts/testbed.

    eval "$(scripts/testbed env)"; crates/kubernetes/benches/delay.py target/release/crucible

The node shares this machine's kernel, so /proc/uptime is one clock for both. Beside each reading, a plain Job runs the
same command, and is timed until `kubectl wait` sees it complete.
"""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 12
COMMAND = 'sleep {seconds}; read now _ </proc/uptime; echo "{{\\"metric\\": $now}}" >"$OUT"'
MANIFEST = """
[measure.build]
base_image = "{image}"
[measure.job.last]
command = '{command}'
[[measure.task]]
name = "last"
job = "last"
direction = "lower"
"""
PROFILE = """
[measure]
caps = ["any"]
executor = "kubernetes"
[measure.kubernetes]
registry = "{registry}/delay"
"""


def uptime() -> float:
    return float(Path("/proc/uptime").read_text().split()[0])


def kubectl(*arguments: str) -> str:
    return subprocess.check_output([os.environ["TESTBED_KUBECTL"], *arguments], text=True)


def to_verdict(crucible: Path, command: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "crucible.toml").write_text(MANIFEST.format(image=os.environ["TESTBED_BASE_IMAGE"], command=command))
        (folder / "crucible.profile.toml").write_text(PROFILE.format(registry=os.environ["TESTBED_REGISTRY"]))
        (folder / "candidate").write_text("unchanged")
        done = subprocess.run([crucible, "measure", "--json"], cwd=folder, capture_output=True, check=True)
        return uptime() - float(json.loads(done.stdout)["score"])


def to_complete(command: str) -> float:
    image = f"--image={os.environ['TESTBED_BASE_IMAGE']}"
    kubectl("create", "job", "delay", image, "--", "sh", "-c", f"OUT=/dev/stdout; {command}")
    try:
        kubectl("wait", "job/delay", "--for=condition=Complete", "--timeout=2m")
        return uptime() - float(json.loads(kubectl("logs", "job/delay"))["metric"])
    finally:
        kubectl("delete", "job/delay")


def summary(delays: list[float]) -> str:
    return f"{statistics.median(delays):.2f} s, at most {max(delays):.2f} s"


def main() -> None:
    crucible, chance = Path(sys.argv[1]).resolve(), random.Random(1)
    print("| the command lasts | to Crucible's exit | to a plain Job's `Complete` |\n| --- | --- | --- |")
    for label, shortest, longest in [("2 to 3 s", 2, 3), ("no time", 0, 0)]:
        # The kubelet looks at its containers once a second, so the moment of the exit must vary.
        commands = [COMMAND.format(seconds=f"{chance.uniform(shortest, longest):.2f}") for _ in range(RUNS)]
        pairs = [(to_verdict(crucible, command), to_complete(command)) for command in commands]
        print(f"| {label} | {summary([ours for ours, _ in pairs])} | {summary([plain for _, plain in pairs])} |")


if __name__ == "__main__":
    main()
