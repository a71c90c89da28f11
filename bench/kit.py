"""Projects to measure, and clocks to measure them with."""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Sequence

REPOSITORY = Path(__file__).resolve().parent.parent
TRIVIAL = "echo {} > $OUT"
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]


@dataclass
class Task:
    name: str
    after: Sequence[str] = ()
    command: str = TRIVIAL
    keys: str = ""


@dataclass
class Cost:
    secs: float
    megabytes: float


def timed(command: Sequence[str], cwd: Path, env: dict[str, str] | None = None, exits: Sequence[int] = (0,)) -> Cost:
    """Runs a command with its output discarded. An unexpected exit status stops the benchmark."""
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    secs = time.perf_counter() - began
    child.returncode = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -1
    if child.returncode not in exits:
        raise SystemExit(f"{' '.join(command)} exited with {child.returncode} in {cwd}")
    return Cost(secs, usage.ru_maxrss / 1000)


def medians(rounds: int, *trials: Callable[[], float]) -> list[float]:
    """Takes the trials in turn, so that a change in the machine's load touches them all."""
    samples = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples)]


@dataclass
class Project:
    binary: str
    root: Path
    tasks: Sequence[Task]
    top: str = ""
    slots: int = 2
    isolation: str = "namespaces"
    files: int = 0
    #: Lines of the profile under `[measure.local]`.
    local: str = ""
    env: dict[str, str] = field(default_factory=lambda: {name: os.environ[name] for name in ("PATH", "HOME")})
    edits: int = 0

    def __post_init__(self) -> None:
        rng = random.Random(self.files)
        self.root.mkdir()
        for index in range(self.files):
            path = self.source(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = (f"int f{rng.getrandbits(64)}(void);\n" for _ in range(rng.randrange(10, 250)))
            path.write_text("".join(lines))
        jobs = {command: f"j{index}" for index, command in enumerate({task.command: 0 for task in self.tasks})}
        manifest = [self.top]
        manifest += (f"[measure.job.{job}]\ncommand = {json.dumps(command)}\n" for command, job in jobs.items())
        for task in self.tasks:
            manifest.append(f'[[measure.task]]\nname = "{task.name}"\njob = "{jobs[task.command]}"')
            manifest.append(f"depends_on = {json.dumps(list(task.after))}\n{task.keys}")
        (self.root / "crucible.toml").write_text("\n".join(manifest))
        (self.root / "crucible.profile.toml").write_text(
            f'[measure]\ncaps = ["any"]\nmax_inflight = {self.slots}\n[measure.local]\nisolation = "{self.isolation}"\n'
            + self.local
        )
        (self.root / "value").write_text("0\n")
        self.commit(settle=self.files > 0)

    def commit(self, settle: bool = True) -> None:
        for args in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
            timed([*GIT, *args], self.root)
        if settle:
            # Git reads again every file that is as young as its index, which would flatter us.
            time.sleep(2)
            self.git_status()
            os.sync()

    def source(self, index: int) -> Path:
        return self.root / f"src/m{index % 20}/p{index // 20 % 25}/f{index}.c"

    def edit(self) -> None:
        """Makes a new candidate, by adding a line to one file."""
        self.edits += 1
        with (self.source(self.edits * 7919 % self.files) if self.files else self.root / "notes").open("a") as file:
            file.write(f"// {self.edits}\n")

    def crucible(self, *args: str, exits: Sequence[int] = (0,)) -> Cost:
        return timed([self.binary, *args], self.root, self.env, exits)

    def measure(self) -> float:
        return self.crucible("measure").secs

    def measure_edit(self) -> float:
        self.edit()
        return self.measure()

    def git_status(self) -> float:
        return timed(["git", "status", "--porcelain"], self.root).secs

    @property
    def log(self) -> Path:
        return self.root / ".crucible/session.jsonl"

    def events(self, kind: str) -> list[dict[str, Any]]:
        with self.log.open() as lines:
            return [event for event in map(json.loads, lines) if event["kind"] == kind]


def release_binary(given: Path | None) -> str:
    """The binary that was given, or else a new release build."""
    if not given:
        subprocess.run(["cargo", "build", "--release", "--locked", "-p", "crucible"], cwd=REPOSITORY, check=True)
    return str((given or REPOSITORY / "target/release/crucible").resolve())


def install(package: str, program: str) -> str:
    """A peer from PyPI, in an environment of the benchmarks' own."""
    tools = REPOSITORY / "target/bench-tools"
    if not (tools / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
        subprocess.run([tools / "bin/pip", "install", "--quiet", package], check=True)
    return str(tools / "bin" / program)


def chain(count: int) -> list[Task]:
    return [Task(f"t{index}", [f"t{index - 1}"] if index else []) for index in range(count)]


def fan(count: int) -> list[Task]:
    return [Task(f"t{index}") for index in range(count)]


def disk_megabytes(*paths: Path) -> float:
    sizes = subprocess.run(["du", "-skc", *paths], capture_output=True, text=True, check=False).stdout
    return int(sizes.splitlines()[-1].split()[0]) / 1000
