"""The judge's hold on the worker: it asks, pauses all of its processes, and reads its memory."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from harness import REFERENCE, CandidateError, contained

LONGEST_ANSWER = 16 << 20
PAUSE_ATTEMPTS = 50_000
#: Freed memory stays with the process, as it does on a GPU. Otherwise page faults would be most of a short kernel.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


class Child:
    def __init__(self) -> None:
        # Conda's Python has no `os.memfd_create`, and a container's /dev/shm is too small for a batch.
        self.memory_file: int = ctypes.CDLL(None).memfd_create(b"tensors", 0)
        self._channel, theirs = socket.socketpair()
        self._answers = self._channel.makefile("rb")
        command = [sys.executable, "-B", str(REFERENCE / "worker/main.py"), str(theirs.fileno())]
        self._process = subprocess.Popen(
            contained(command, read=["worker"]),
            pass_fds=(theirs.fileno(), self.memory_file),
            env={**ALLOCATOR, **os.environ},
        )
        theirs.close()
        self._pids: list[int] = []
        self._paused: dict[str, str] = {}
        self._memory: int | None = None

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._channel.sendall(pickle.dumps((method, arguments)))
        except OSError:
            raise self._ended() from None

    def receive(self) -> Any:
        try:
            line = self._answers.readline(LONGEST_ANSWER)
        except OSError:
            line = b""
        if not line:
            raise self._ended()
        try:
            answer = json.loads(line)
            if "error" in answer:
                raise CandidateError(str(answer["error"]))
            return answer["value"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise CandidateError("the solution wrote to the judge's channel") from None

    def ask(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def _ended(self) -> CandidateError:
        try:
            status = self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            return CandidateError("the solution closed the judge's channel")
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return CandidateError(f"the solution's process ended with {how} before it answered")

    def open_memory(self) -> bool:
        """Whether the kernel lets the judge read the worker's memory. Call it before the solution is loaded."""
        token = secrets.token_bytes(16)
        address = self.ask("probe", token)
        self._look()
        for pid in self._pids:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                if os.pread(memory.fileno(), len(token), address) == token:
                    self._memory = os.dup(memory.fileno())
        return self._memory is not None

    def read(self, address: int, length: int) -> bytearray:
        assert self._memory is not None
        data = bytearray(length)
        done = 0
        try:
            while done < length:
                count = os.preadv(self._memory, [memoryview(data)[done:]], address + done)
                if count == 0:
                    raise self._ended()
                done += count
        except (OSError, OverflowError, TypeError):
            raise CandidateError("an output is not in the memory of the solution's process") from None
        return data

    def pause(self) -> float:
        """Stops every thread of every process of the candidate. Returns the time from which none has run."""
        for attempt in range(1, PAUSE_ATTEMPTS):
            # A process that is starting another cannot stop until that one has run a little.
            if attempt % 100 == 0:
                self.resume()
                time.sleep(0.01)
            self._signal(signal.SIGSTOP)
            # A thread needs a core in order to stop.
            time.sleep(50e-6 + 3e-6 * len(self._paused))
            now = time.perf_counter()
            self._paused = self._look()
            is_stopped = all(status.startswith(("T", "Z", "X")) for status in self._paused.values())
            # A thread is marked as stopped a moment before its last switch is counted.
            if is_stopped and self._look() == self._paused:
                return now
        raise CandidateError("the solution's processes would not pause")

    def check_paused(self) -> None:
        # A timer can send SIGCONT, so a stop is not believed until the kernel's counts confirm it.
        if self._look().items() - self._paused.items():
            raise CandidateError("the solution ran while it was paused")

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for pid in self._pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _look(self) -> dict[str, str]:
        """Finds the processes under the containing program, and gives each thread's state and counts of switches."""
        threads = {}
        pids = [self._process.pid]
        for pid in pids:
            for thread in Path(f"/proc/{pid}/task").glob("*"):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    pids += map(int, (thread / "children").read_text().split())
                    lines = (thread / "status").read_text(errors="replace").split("\n")
                    kept = [line for line in lines if line.startswith(("State:", "voluntary", "nonvoluntary"))]
                    threads[thread.name] = " ".join(line.split()[1] for line in kept)
        self._pids = pids
        return threads

    def end(self) -> None:
        # The containing program is first in the list. It returns once the rest are gone.
        self._look()
        for pid in self._pids[1:]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.resume()
        self._process.wait()
