#!/usr/bin/env python3
"""Times Crucible against floors and peers measured in the same run, and prints the rows of a Markdown table."""

from __future__ import annotations

import argparse
import itertools
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import peers
from kit import REPOSITORY, Project, Task, chain, disk_megabytes, fan, install, medians, release_binary, timed

SCORE = 'direction = "higher"\nexact = true'
FIVE = [*chain(4), Task("score", ["t3"], 'echo "{\\"metric\\": $(cat value)}" > $OUT', SCORE)]
# Every other candidate is kept, and each adds a line to a file of its own.
AGENT = """[agent]
backend = "command"
goal = "Raise the value."
agent_cmd = '''i=$CRUCIBLE_ITER; echo $((i % 2 ? i : -i)) > value; echo "// $i" >> src/m$((i % 20))/p$((i / 20 % 25))/f$i.c'''
"""  # noqa: E501
UNIT = '#include <map>\n#include <string>\nint NAME(std::map<std::string, int> m) { return m[""]; }\n'
MAKEFILE = "all: $(patsubst %.cpp,obj/%.o,$(wildcard *.cpp))\nobj/%.o: %.cpp\n\tmkdir -p obj; c++ -O2 -c $< -o $@\n"


def duration(secs: float) -> str:
    return f"{secs * 1000:.3g} ms" if secs < 0.9995 else f"{secs:.3g} s"


def row(work: str, ours: float, floor: float | None = None, name: str = "", note: str = "") -> None:
    against = f"{name} {duration(floor)} | {ours / floor:.2f}x" if floor else "|"
    print(f"| {work} | {duration(ours)} | {against} | {note} |", flush=True)


def iteration_times(project: Project) -> list[float]:
    ends = [datetime.strptime(it["ts"][:26].rstrip("Z"), "%Y-%m-%dT%H:%M:%S.%f") for it in project.events("row")]
    return [(end - start).total_seconds() for start, end in zip(ends, ends[1:])]


def git_status(project: Project) -> tuple[float, str]:
    return medians(21, project.git_status)[0], "`git status`"


class Bench:
    def __init__(self, binary: str, snakemake: str | None, scratch: Path) -> None:
        self.binary, self.snakemake = binary, snakemake
        self.folders: Iterator[Path] = (scratch / str(number) for number in itertools.count())

    def project(self, tasks: Sequence[Task], **options: Any) -> Project:
        return Project(self.binary, next(self.folders), tasks, **options)

    def order(self) -> None:
        """Real jobs that sleep. The simulation over many graphs is the `orders` example of crucible-walk."""
        rng = random.Random(1)
        secs = [round(0.02 * 15 ** rng.random(), 3) for _ in range(8)]
        rates = [0.7 * rng.random() ** 2 for _ in secs]
        command = "sleep {}; ! grep -qw $CRUCIBLE_TASK value && echo {{}} > $OUT"
        project = self.project([Task(f"t{at}", (), command.format(it)) for at, it in enumerate(secs)], slots=1)
        stream = [{task for task, rate in enumerate(rates) if rng.random() < rate} for _ in range(100)]
        for number, failing in enumerate(stream):
            (project.root / "value").write_text(f"{number} {' '.join(f't{task}' for task in failing)}\n")
            project.crucible("measure", exits=(0, 1))

        def cost(order: Sequence[int]) -> float:
            ends = (next((at for at, task in enumerate(order) if task in failing), 7) for failing in stream)
            totals = list(itertools.accumulate(secs[task] for task in order))
            return sum(totals[end] for end in ends)

        best = min(map(cost, itertools.permutations(range(8))))
        spent = sum(secs[int(it["task"][1:])] for it in project.events("task_started"))
        note = f"as written {cost(range(8)) / best:.2f}x"
        row("task-seconds of 100 mostly failing candidates", spent, best, "best fixed order in hindsight", note)

        branches = [("a", (), 1), ("b", (), 1), ("c", (), 1), ("d", (), 1), ("e", ["d"], 2), ("z", "abce", 0)]
        project = self.project([Task(n, after, f"sleep {s}; echo {{}} > $OUT") for n, after, s in branches])
        first = project.measure()
        row(
            "parallel branches, two slots", medians(3, project.measure_edit)[0], 3, "best", f"at first {first / 3:.2f}x"
        )

    def tasks(self) -> None:
        for shape in (chain, fan):
            tasks = shape(1000)
            project, make = self.project(tasks), peers.make(next(self.folders), tasks)
            ours, floor = medians(7, project.measure_edit, make.from_nothing)
            cached, nothing = medians(21, project.measure, make.again)
            notes = ["", ""]
            if self.snakemake:
                peer = peers.snakemake(self.snakemake, next(self.folders), tasks)
                notes = [f"Snakemake {peer.from_nothing() / floor:.0f}x", f"Snakemake {peer.again() / nothing:.0f}x"]
            row(f"1,000 trivial tasks, a {shape.__name__}", ours, floor, "`make -j2`", notes[0])
            row("the same, all cached", cached, nothing, "`make`", notes[1])
            larger = self.project(shape(10_000))
            row("10,000 of them", medians(3, larger.measure_edit)[0], ours, "1,000:")
            row("the same, all cached", medians(5, larger.measure)[0], cached, "1,000:")

    def files(self) -> None:
        small, large = (self.project(FIVE, files=count, top=AGENT) for count in (2000, 20_000))
        first = [project.measure() for project in (small, large)][1]
        few, many, floor = medians(21, small.measure_edit, large.measure_edit, large.git_status)
        row("one edit, then 5 tasks, in 20,000 files", many, floor, "`git status`", f"the first {duration(first)}")
        row("the same", many, few, "2,000 files:")

        subprocess.run(["git", "checkout", "-q", "."], cwd=large.root, check=True)
        size = disk_megabytes(large.root / "src")
        large.crucible("run", "--iterations", "1000")
        spans = iteration_times(large)
        row("one iteration with 5 tasks, in 20,000 files", statistics.mean(spans[1:]), *git_status(large))
        note = f"state {disk_megabytes(large.root / '.crucible') / size:.2f}x the {size:.0f} MB of sources"
        row("1,000 iterations", sum(spans[1:]), sum(spans[1:101]), "100:", note)
        for command in ("check", "status", "diff", "logs", "gc"):
            row(f"`{command}` after them", large.crucible(command).secs)

    def keys(self) -> None:
        """What `files` times, with the keys that change how a candidate is laid out."""
        folder = next(self.folders)
        folder.mkdir()
        for index in range(1000):
            (folder / str(index)).touch()
        opened = f'writable = ["{folder}"]\nreadable = ["{REPOSITORY / "docs"}"]\n'
        built = '[measure.build]\ninstall_cmd = "mkdir -p obj; cp value obj"\ncache = ["obj"]\n'
        parts = ["[]", '["src/m1"]', '["src"]', '["src/m2", "value"]', '["value", "src"]']
        narrow = [replace(task, keys=f"{task.keys}\ninputs = {inputs}") for task, inputs in zip(FIVE, parts)]
        mixes = [
            ("`writable` and `readable`", FIVE, ""),
            ("those and a build with `cache`", FIVE, built),
            ("those and `inputs`", narrow, ""),
        ]
        for name, tasks, top in mixes:
            project = self.project(tasks, files=20_000, top=AGENT + top, local=opened)
            project.measure()
            for when in ("", ", after 1,000 iterations"):
                if when:
                    subprocess.run(["git", "checkout", "-q", "."], cwd=project.root, check=True)
                    project.crucible("run", "--iterations", "1000")
                    last = iteration_times(project)[-200:]
                    row(f"one of the last iterations, with {name}", statistics.mean(last), *git_status(project))
                ours, floor = medians(11, project.measure_edit, project.git_status)
                row(f"one edit in 20,000 files, with {name}{when}", ours, floor, "`git status`")

    def log(self) -> None:
        costs = []
        for count in (100_000, 1_000_000):
            project = self.project(FIVE)
            project.measure()
            lines = project.log.read_text().splitlines(keepends=True)
            digest = project.events("verdict")[0]["digest"]
            with project.log.open("a") as log:
                for _ in range(count // len(lines)):
                    log.write("".join(lines).replace(digest, f"sha256:{os.urandom(32).hex()}"))
            indexing = project.crucible("measure")
            costs.append(sorted((project.crucible("measure") for _ in range(7)), key=lambda it: it.secs)[3])
        note = f"{costs[1].megabytes:.0f} MB; without its index {duration(indexing.secs)}, {indexing.megabytes:.0f} MB"
        row("a cached reading with a million events", costs[1].secs, costs[0].secs, "100,000:", note)

    def wide(self) -> None:
        tasks = chain(1000)
        floor = medians(5, peers.make(next(self.folders), tasks).from_nothing)[0]
        confined = self.project(tasks, isolation="landlock")
        row("the chain under `landlock`", medians(3, confined.measure_edit)[0], floor, "`make -j2`")
        with Served(self.project(tasks)) as project:
            row("the chain through a served broker", medians(3, project.measure_edit)[0], floor, "`make -j2`")
        project = self.project(FIVE, files=20_000, isolation="landlock")
        project.measure()
        ours, floor = medians(11, project.measure_edit, project.git_status)
        row("one edit, then 5 tasks, in 20,000 files, under `landlock`", ours, floor, "`git status`")

        flood = "head -c 1000000000 /dev/zero"
        cost = self.project([Task("flood", (), f"{flood}; echo {{}} > $OUT")]).crucible("measure")
        began = time.perf_counter()
        subprocess.run(f"{flood} | cat > /dev/null", shell=True, check=True)
        row("a job that prints 1 GB", cost.secs, time.perf_counter() - began, "a pipe", f"{cost.megabytes:.0f} MB")

        project = self.project(FIVE)
        for name in "ab":
            subprocess.run(f"head -c 1000000000 /dev/urandom > {name}", shell=True, check=True, cwd=project.root)
        os.sync()
        began = time.perf_counter()
        subprocess.run("cat a b > ../copy && sync ../copy && rm ../copy", shell=True, check=True, cwd=project.root)
        floor, cost = time.perf_counter() - began, project.crucible("measure")
        note = f"{cost.megabytes:.0f} MB; after an edit elsewhere {duration(medians(5, project.measure_edit)[0])}"
        row("two new files of 1 GB", cost.secs, floor, "a synced copy", note)

    def real(self) -> None:
        project = self.project(FIVE)
        subprocess.run(["cargo", "vendor", "--quiet", "--locked", project.root / "vendor"], cwd=REPOSITORY, check=True)
        project.commit()
        count = sum(len(names) for _, _, names in os.walk(project.root / "vendor"))
        first = project.measure()
        ours, floor = medians(11, project.measure_edit, project.git_status)
        work = f"one edit, then 5 tasks, in our dependencies' {count:,} files"
        row(work, ours, floor, "`git status`", f"the first {duration(first)}")

        def edit_and(build: Callable[[], float], root: Path) -> float:
            with (root / "u0.cpp").open("a") as source:
                source.write(f"int f{time.monotonic_ns()}() {{ return 0; }}\n")
            return build()

        recipe = '[measure.build]\ninstall_cmd = "make -j2"\ncache = ["obj"]\n'
        cached, bare = self.project(FIVE, top=recipe), self.project(FIVE)
        for root in (cached.root, bare.root):
            for unit in range(20):
                (root / f"u{unit}.cpp").write_text(UNIT.replace("NAME", f"u{unit}"))
            (root / "Makefile").write_text(MAKEFILE)

        def make() -> float:
            return timed(["make", "-j2"], bare.root).secs

        cold, _ = cached.measure(), make()
        ours, floor = medians(5, lambda: edit_and(cached.measure, cached.root), lambda: edit_and(make, bare.root))
        row(
            "one edit of 20 C++ files, built with `cache`",
            ours,
            floor,
            "`make` in place",
            f"the first {duration(cold)}",
        )


class Served:
    """A project whose jobs run on a broker of its own process."""

    def __init__(self, project: Project) -> None:
        self.project = project

    def __enter__(self) -> Project:
        project = self.project
        project.env["CRUCIBLE_BROKER_TOKEN"] = os.urandom(16).hex()
        command = [project.binary, "broker", "--listen", "127.0.0.1:0", "--state-dir", f"{project.root}-broker"]
        self.broker = subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE, text=True)
        assert self.broker.stdout
        project.env["CRUCIBLE_BROKER_URL"] = self.broker.stdout.readline().split()[-1]
        return project

    def __exit__(self, *_: object) -> None:
        self.broker.terminate()
        self.broker.wait()


def main() -> None:
    groups = ["order", "tasks", "files", "keys", "log", "wide", "real"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=groups, action="append", help="run just this group")
    parser.add_argument("--binary", type=Path, help="time this build, in place of a new release build")
    parser.add_argument("--no-snakemake", action="store_true", help="neither install nor run it")
    args = parser.parse_args()
    binary = release_binary(args.binary)
    snakemake = None if args.no_snakemake else install("snakemake", "snakemake")

    print("| work | Crucible | floor | ratio | beside it |\n| --- | --- | --- | --- | --- |")
    for group in args.only or groups:
        # Not /tmp, which is often in memory, where a sync costs nothing.
        scratch = Path(tempfile.mkdtemp(prefix="crucible-bench-", dir="/var/tmp"))
        try:
            getattr(Bench(binary, snakemake, scratch), group)()
        finally:
            subprocess.run(["chmod", "-R", "u+rwX", scratch], check=False)
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
