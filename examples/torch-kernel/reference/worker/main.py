"""The contained side: holds `ModelNew`, and calls it when the judge says so.

The candidate can read and replace all of this, so the judge believes nothing that it says. Requests are pickled, and
answers are lines of JSON.
"""

from __future__ import annotations

import ctypes
import json
import os
import pickle
import runpy
import socket
import sys
import traceback
from typing import Any

import torch
from models import build, leaves, mapped, synchronize
from shared import Shared, Slot


class Worker:
    def probe(self, token: bytes) -> int:
        """Leaves the token in memory, for the judge to learn whether it can read there."""
        self.token = ctypes.create_string_buffer(token)
        return ctypes.addressof(self.token)

    def load(self, problem_file: str, seed: int, device: str) -> None:
        sys.path.insert(0, os.getcwd())
        problem = runpy.run_path(problem_file)
        model_class = runpy.run_path("precompile.py")["load_solution"]()
        self.device = device
        self.model = build(model_class, problem, seed, device)

    def attach(self, handle: Any) -> None:
        self.shared = Shared.attach(handle, self.device)

    def prepare(self, inputs: list[list[Any]], outputs: list[list[Slot]] | None) -> None:
        """Makes the tensors of the next batch, whose values are not there yet."""
        self.inputs = mapped(inputs, Slot, self.shared.tensor)
        self.targets = mapped(outputs, Slot, self.shared.tensor)
        self.held: list[torch.Tensor] = []
        synchronize(self.device)

    def run(self) -> list[list[Any]]:
        """The timed part. Answers with the type, shape and address of each output of each call."""
        answer = []
        for call, inputs in enumerate(self.inputs):
            outputs = leaves(self.model(*inputs))
            if self.targets:
                for target, output in zip(self.targets[call], outputs):
                    if target.shape == output.shape:
                        target.copy_(output)
            else:
                outputs = [output.resolve_conj().resolve_neg().contiguous() for output in outputs]
                self.held += outputs
            answer.append([(str(output.dtype), output.shape, output.data_ptr()) for output in outputs])
        synchronize(self.device)
        return answer


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(os.getcwd() + os.sep)]
    place = f" at {os.path.relpath(own[-1].filename)}:{own[-1].lineno}" if own else ""
    lines = str(error).splitlines()
    # A compiler's complaints come after its command line, which would fill the note.
    complaints = [line for line in lines if "error:" in line]
    return f"{type(error).__name__}{place}: " + "\n".join(complaints or lines)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    requests = channel.makefile("rb")
    worker = Worker()
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        try:
            answer = {"value": getattr(worker, method)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": describe(error)}
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
