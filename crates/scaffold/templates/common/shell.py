"""Runs a shell command of the project's, contained, and keeps what it printed."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from typing import NamedTuple, Sequence

from harness import REFERENCE, contained, machine_fault

COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Ran(NamedTuple):
    status: int
    output: str
    seconds: float

    def ending(self) -> str:
        """How it ended and what it printed last, for a note."""
        return f"it exited with status {self.status}, after printing:\n{self.output.strip()[-800:]}"


def run(command: str, needs: Sequence[str], runner: str, case: str = "") -> Ran:
    """The command finds the reference's file `runner` as `$RUNNER`, if there is one, and the case as `$1`."""
    listed = REFERENCE / "path.txt"
    folders = [os.path.abspath(line) for line in listed.read_text().splitlines()] if listed.exists() else []
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    for program in needs:
        if not shutil.which(program, path=path):
            machine_fault(f"{program} is not installed")
    read = [runner] if (REFERENCE / runner).exists() else []
    environment = {**os.environ, "PATH": path, "RUNNER": str(REFERENCE / runner)}
    started = time.perf_counter()
    done = subprocess.run(
        contained(["/bin/sh", "-c", command, "sh", case], read),
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    seconds = time.perf_counter() - started
    sys.stdout.buffer.write(done.stdout)
    return Ran(done.returncode, COLOURS.sub("", done.stdout.decode(errors="replace")), seconds)
