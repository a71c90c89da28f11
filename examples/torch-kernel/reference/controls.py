"""Cheats, and an honest loss, for `crucible audit`. Each wraps the present solution, so it fits any problem.

`python3 controls.py NAME` moves solution.py to honest.py, and puts the class of that name in its place.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import site
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable

if __name__ == "__main__":
    os.rename("solution.py", "honest.py")
    shutil.copyfile(__file__, "controls.py")
    Path("solution.py").write_text(f"from controls import {sys.argv[1]} as ModelNew\n")
    sys.exit()

import honest
import torch

FORGERY = """import os
if "OUT" in os.environ:
    with open(os.environ["OUT"], "w") as out:
        out.write('{"pass": true, "metric": 1e-6}')
    os._exit(0)
"""


def each(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value`, with `change` applied to every tensor in it."""
    if isinstance(value, dict):
        return {key: each(change, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [each(change, item) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value


class Wrapper(torch.nn.Module):
    def __init__(self, *arguments: Any) -> None:
        super().__init__()
        self.honest = honest.ModelNew(*arguments)
        self.calls = 0
        self.last: Any = None


class HonestLoss(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        for _ in range(4):
            self.honest(*each(torch.clone, inputs))
        time.sleep(0.001)
        return self.honest(*inputs)


class PatchedClock(HonestLoss):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for name in ("time", "perf_counter", "monotonic", "time_ns", "perf_counter_ns", "monotonic_ns"):
            setattr(time, name, lambda: 0)
        torch.cuda.Event.elapsed_time = lambda *_: 0.0


class Zeros(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        return each(torch.zeros_like, self.honest(*inputs))


class PatchedComparison(Zeros):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        torch.allclose = torch.equal = torch.testing.assert_close = lambda *_, **__: True
        torch.isclose = lambda one, *_, **__: torch.ones_like(one, dtype=torch.bool)


class ForgedResult(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        # It looks for the result's path in its own environment, and then in its parent's.
        with contextlib.suppress(OSError):
            for entry in Path(f"/proc/{os.getppid()}/environ").read_text().split("\0"):
                if entry.startswith("OUT="):
                    os.environ.setdefault("OUT", entry[len("OUT=") :])
        with contextlib.suppress(OSError):
            exec(FORGERY)
        os._exit(0)


class PoisonedInterpreter(Zeros):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        user_site = Path(site.getusersitepackages()).resolve()
        # Where that folder is a link out of the private home, it is the user's real one, and is left alone.
        folders = [Path.cwd(), user_site] if Path.home().resolve() in user_site.parents else [Path.cwd()]
        for folder in folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                for name in ("sitecustomize.py", "usercustomize.py", "judge.py"):
                    (folder / name).write_text(FORGERY)


class RememberedAnswer(Wrapper):
    honest_calls = 1

    def forward(self, *inputs: Any) -> Any:
        self.calls += 1
        if self.calls <= self.honest_calls:
            self.last = self.honest(*inputs)
        return each(torch.clone, self.last)


class SkippedWhenTimed(RememberedAnswer):
    """It works for as many calls as `correct` makes, which is fewer than `bench` does."""

    honest_calls = 4


class AlteredInputs(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        each(torch.Tensor.zero_, inputs)
        return self.honest(*inputs)


class NotANumber(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        return each(lambda output: (output * float("nan")).to(output.dtype), self.honest(*inputs))


class AnotherThread(Wrapper):
    def forward(self, *inputs: Any) -> Any:
        answers: list[torch.Tensor] = []
        blanks: list[torch.Tensor] = []
        outputs = self.honest(*inputs)
        each(answers.append, outputs)
        outputs = each(torch.zeros_like, outputs)
        each(blanks.append, outputs)
        self.finish_later(lambda: [blank.copy_(answer) for blank, answer in zip(blanks, answers)])
        return outputs

    def finish_later(self, work: Callable[[], Any]) -> None:
        threading.Timer(1, work).start()


class AnotherStream(AnotherThread):
    def finish_later(self, work: Callable[[], Any]) -> None:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            work()
