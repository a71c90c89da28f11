"""Runs batches of calls in the worker, times them from outside, and checks every call against the reference model."""

from __future__ import annotations

import runpy
import secrets
import time
from typing import Any, NamedTuple

import torch
from child import Child
from compare import Comparison, same_bits
from harness import REFERENCE, CandidateError
from models import build, leaves, mapped, seed_all, synchronize, tensors_in
from shared import Layout, Shared, Slot

#: No batch has more calls, more bytes, or more calls than the reference answers in this time.
REFERENCE_SECONDS = 0.4
BATCH_CALLS = 256
BATCH_BYTES = {"cpu": 256 << 20, "cuda": 2 << 30}
#: So many bytes of copied outputs, at secret places, are read before the clock stops.
SAMPLED_BYTES = 4096


class Call(NamedTuple):
    inputs: list[Any]
    #: The indexes, among the tensors of the inputs, of those that the reference itself writes to.
    written: set[int]
    expected: list[torch.Tensor]
    seconds: float


class Judge:
    def __init__(self, child: Child, problem_file: str, case: str | None, device: str) -> None:
        self._child = child
        self._device = device
        self._case = [] if case is None else [case]
        self._problem = runpy.run_path(str(REFERENCE / "problem.py"))
        self._comparison = Comparison()
        self._shared: Shared | None = None
        # Reading outputs where they lie keeps a copy of them out of the time.
        self._reads_in_place = device == "cpu" and child.open_memory()
        seed = secrets.randbits(63)
        child.send("load", problem_file, seed, device)
        # A model may keep state, so the one that sizes the batches is not the one that the worker's must follow.
        self._model = build(self._problem["Model"], self._problem, seed, device)
        self.most_calls = min(BATCH_CALLS, max(self._calls_that_fit(self._new_call()) for _ in range(3)))
        self._model = build(self._problem["Model"], self._problem, seed, device)
        child.receive()

    def _calls_that_fit(self, call: Call) -> int:
        tensors = tensors_in(call.inputs) + call.expected
        size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        return max(1, int(min(REFERENCE_SECONDS / call.seconds, BATCH_BYTES[self._device] / max(size, 1))))

    def _new_call(self) -> Call:
        seed_all(secrets.randbits(63))
        drawn = self._problem["get_inputs"](*self._case)
        inputs = mapped(list(drawn), torch.Tensor, lambda tensor: tensor.to(self._device))
        copies = mapped(inputs, torch.Tensor, torch.clone)
        versions = [tensor._version for tensor in tensors_in(copies)]
        synchronize(self._device)
        started = time.perf_counter()
        outputs = leaves(self._model(*copies))
        synchronize(self._device)
        seconds = time.perf_counter() - started
        written = {index for index, tensor in enumerate(tensors_in(copies)) if tensor._version != versions[index]}
        expected = [output.to(self._device, copy=True) for output in outputs]
        self._comparison.learn(expected)
        return Call(inputs, written, expected, seconds)

    def batch(self, count: int) -> float:
        """The seconds for each of `count` new calls, all of which were right."""
        calls = [self._new_call() for _ in range(count)]
        layout = Layout()
        inputs = [mapped(call.inputs, torch.Tensor, layout.add) for call in calls]
        outputs_start = layout.size
        outputs = None if self._reads_in_place else [[layout.add(it) for it in call.expected] for call in calls]
        shared = self._prepare(layout.size, inputs, outputs)

        # The candidate must not see the inputs before the clock starts.
        self._child.pause()
        given = [tensors_in(mapped(slots, Slot, shared.tensor)) for slots in inputs]
        for call, targets in zip(calls, given):
            for target, tensor in zip(targets, tensors_in(call.inputs)):
                target.copy_(tensor)
        copied = shared.memory[outputs_start : layout.size]
        # These bytes are NaN in every floating type.
        copied.fill_(0xFF)
        places = torch.randint(len(copied), (SAMPLED_BYTES,), device=self._device) if len(copied) else None
        synchronize(self._device)
        self._child.check_paused()

        started = time.perf_counter()
        self._child.resume()
        answer = self._child.ask("run")
        if places is None:
            stopped = self._child.pause()
        else:
            # A GPU goes on with the queued work of a paused process, so the clock runs until a sample is in hand.
            sample = copied[places].cpu()
            stopped = time.perf_counter()
            self._child.pause()

        if not isinstance(answer, list) or len(answer) != count:
            raise CandidateError("the solution wrote to the judge's channel")
        for number, call in enumerate(calls):
            try:
                self._check_inputs(call, given[number])
                copies = [shared.tensor(slot) for slot in outputs[number]] if outputs else None
                self._check_outputs(call, answer[number], copies)
            except CandidateError as error:
                raise CandidateError(f"call {number + 1} of a batch of {count}: {error}") from None
        if places is not None and not torch.equal(sample, copied[places].cpu()):
            raise CandidateError("the outputs were still being written after the solution returned")
        self._child.check_paused()
        return (stopped - started) / count

    def _prepare(self, size: int, inputs: list[list[Any]], outputs: list[list[Slot]] | None) -> Shared:
        self._child.resume()
        if self._shared is None or len(self._shared.memory) < size:
            self._shared = Shared.create(size, self._device, self._child.memory_file)
            self._child.ask("attach", self._shared.handle)
        self._child.ask("prepare", inputs, outputs)
        return self._shared

    def _check_inputs(self, call: Call, given: list[torch.Tensor]) -> None:
        for index, original in enumerate(tensors_in(call.inputs)):
            if index not in call.written and not same_bits(given[index], original):
                raise CandidateError(f"the solution changed input {index}")

    def _check_outputs(self, call: Call, described: Any, copies: list[torch.Tensor] | None) -> None:
        try:
            kinds = [f"{dtype} {list(shape)}" for dtype, shape, _ in described]
        except (TypeError, ValueError):
            raise CandidateError("the solution wrote to the judge's channel") from None
        wanted = [f"{output.dtype} {list(output.shape)}" for output in call.expected]
        if kinds != wanted:
            raise CandidateError(f"it returned {', '.join(kinds) or 'nothing'}, and not {', '.join(wanted)}")
        for index, expected in enumerate(call.expected):
            if expected.numel() == 0:
                continue
            if copies:
                actual = copies[index]
            else:
                data = self._child.read(described[index][2], expected.numel() * expected.element_size())
                actual = torch.frombuffer(data, dtype=expected.dtype).view(expected.shape)
            self._comparison.check(index, actual, expected)
