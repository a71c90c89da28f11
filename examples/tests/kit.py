"""Builds a copy of an example's candidate and runs its harness the way a job would, without Crucible."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import tomllib

TESTS = Path(__file__).resolve().parent
EXAMPLES = TESTS.parent
CPU, CUDA = EXAMPLES / "cpu-kernel", EXAMPLES / "cuda-kernel"
#: Set it to try the harnesses on another Python, such as the oldest that they support.
PYTHON = os.environ.get("HARNESS_PYTHON", sys.executable)


def manifest(path):
    return tomllib.loads(path.read_text())


def module(path):
    """Loads by path, since the examples' modules share names."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def replace(path, old, new):
    text = path.read_text()
    assert old in text, f"{path} lacks {old!r}"
    path.write_text(text.replace(old, new))


def named(name):
    """How many live processes have this name."""
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            text = stat.read_text(errors="replace")
        except OSError:
            continue
        count += f"({name}) " in text and f"({name}) Z" not in text
    return count


class Case(unittest.TestCase):
    maxDiff = None

    def folder(self):
        path = Path(tempfile.mkdtemp(prefix="crucible-examples-"))
        self.addCleanup(shutil.rmtree, path)
        return path


class Candidate:
    def __init__(self, example, folder, **env):
        self.example, self.folder, self.out = example, folder, folder / "out"
        self.tree = shutil.copytree(example / "kernel", folder / "tree")
        self.env = {**os.environ, "TMPDIR": str(folder), "REFERENCE_DIR": str(example / "reference"), **env}

    def sh(self, command, **env):
        subprocess.run(command, shell=True, cwd=self.tree, env={**self.env, **env}, check=True, capture_output=True)
        return self

    def build(self):
        return self.sh(manifest(self.example / "crucible.toml")["measure"]["build"]["install_cmd"])

    def attempt(self, task, **env):
        self.out.unlink(missing_ok=True)
        env = {**self.env, "CRUCIBLE_TASK": task, **({"CRUCIBLE_CASE": "256"} if task == "bench" else {}), "OUT": str(self.out), **env}
        command = [PYTHON, "-B", self.example / "reference/run_task.py"]
        return subprocess.run(command, cwd=self.tree, env=env, capture_output=True, text=True, timeout=300)

    def result(self, task, **env):
        done = self.attempt(task, **env)
        assert done.returncode == 0, done.stderr
        return json.loads(self.out.read_text())

    def fault(self, task, **env):
        """What the harness says as it blames the machine."""
        done = self.attempt(task, **env)
        assert done.returncode == 75 and not self.out.exists(), (done.returncode, done.stderr)
        return done.stderr

    def path_with(self, tool, script):
        """A `PATH` on which a shell script stands in for a tool."""
        path = Path(tempfile.mkdtemp(dir=self.folder), tool)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return f"{path.parent}:{self.env['PATH']}"
