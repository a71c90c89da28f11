"""Counts the keeps among candidates of the CPU example that change only a comment. A benchmark: it takes minutes.

    CRUCIBLE=target/release/crucible python3 examples/tests/comment_only.py [CANDIDATES]

It removes the example's `min_gain`, so that only the statistics stand between noise and a keep. Run it on a busy
machine. The exit status is 1 if more than 2 in 100 are kept.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from project import Project

candidates = int(sys.argv[1]) if len(sys.argv) > 1 else 100
with tempfile.TemporaryDirectory() as folder:
    project = Project(Path(folder))
    example = project.example("cpu-kernel")
    (example / "propose.py").write_text('#!/bin/sh\necho "/* $CRUCIBLE_ITER */" >> rows.c\n')
    manifest = example / "crucible.toml"
    manifest.write_text(re.sub(r"min_gain.*", "", manifest.read_text()))
    project.commit()
    started = time.monotonic()
    project.crucible("run", "--iterations", str(candidates), timeout=None)
    rows = project.rows()[1:]
    attempts = (project.state / "session.jsonl").read_text().count('"kind":"task_started"')

decisions, scores = Counter(row["decision"] for row in rows), [row["score"] for row in rows if row["score"]]
print(f"{dict(decisions)} in {time.monotonic() - started:.0f} s and {attempts} attempts")
print(f"scores: {min(scores):.1f} to {max(scores):.1f} ms, median {statistics.median(scores):.1f}")
print(f"load over the last 15 minutes: {os.getloadavg()[2]:.1f} on {os.cpu_count()} cores")
sys.exit(len(scores) != candidates or decisions["keep"] > 0.02 * candidates)
