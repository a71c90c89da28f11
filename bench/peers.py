"""The same graph for make and for Snakemake, neither of them isolated."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Sequence

from kit import Task, timed


class Peer:
    def __init__(self, root: Path, command: Sequence[str], name: str, text: str) -> None:
        self.root, self.command = root, command
        (root / "out").mkdir(parents=True)
        (root / name).write_text(text)

    def from_nothing(self) -> float:
        shutil.rmtree(self.root / "out")
        (self.root / "out").mkdir()
        return self.again()

    def again(self) -> float:
        return timed(self.command, self.root).secs


def make(root: Path, tasks: Sequence[Task]) -> Peer:
    rules = ["all: " + " ".join(f"out/{task.name}" for task in tasks)]
    rules += (f"out/{task.name}: {' '.join(f'out/{it}' for it in task.after)}\n\t@echo {{}} > $@" for task in tasks)
    return Peer(root, ["make", "-j2"], "Makefile", "\n".join(rules) + "\n")


def snakemake(program: str, root: Path, tasks: Sequence[Task]) -> Peer:
    # It recurses along a chain.
    rules = ["import sys\nsys.setrecursionlimit(100000)"]
    rules.append(f"rule all:\n    input: {[f'out/{task.name}' for task in tasks]}")
    for task in tasks:
        inputs = [f"out/{name}" for name in task.after]
        rules.append(f"rule {task.name}:\n    input: {inputs}\n    output: 'out/{task.name}'")
        rules.append("    shell: 'echo {{}} > {output}'")
    return Peer(root, [program, "--cores", "2", "--quiet"], "Snakefile", "\n".join(rules) + "\n")
