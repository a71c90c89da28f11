"""Keeps candidate code away from the result. Nothing here knows what is being measured.

The candidate only ever runs in a child process, which is not told where the result goes. The result is written after
the last descendant has ended, so whatever the candidate left there is replaced.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Dict, Union

#: Listed in the manifest's `transport_exit_codes`.
SUBSTRATE_FAILED = 75

#: An object for a metrics job, or the bytes of a trace.
Result = Union[Dict[str, object], bytes]

LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_WAIT_FOR_CLONES_TOO = 0x40000000
_SECRETS = ("OUT", "CRUCIBLE_TASK", "REFERENCE_DIR")


class CandidateError(Exception):
    """The candidate is at fault. The message becomes the task's note."""


class SubstrateError(Exception):
    """The machine is at fault. Raise it only before any candidate code has run, so that none can provoke it."""


@contextmanager
def trusted(doing: str) -> Iterator[None]:
    """Wraps work that involves no candidate code, and whose failure is therefore the machine's."""
    try:
        yield
    except (OSError, subprocess.CalledProcessError, CandidateError) as error:
        raise SubstrateError(f"{doing}: {error}") from error


def child_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SECRETS}


def describe_exit(status: int) -> str:
    return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"


def end_descendants() -> None:
    """Returns once the kernel says that no child is left. Orphans become our children, however they detached."""
    while True:
        try:
            reaped, _ = os.waitpid(-1, os.WNOHANG | _WAIT_FOR_CLONES_TOO)
        except ChildProcessError:
            return
        if not reaped:
            for child in _children():
                os.kill(child, signal.SIGKILL)
            time.sleep(0.001)


def serve(tasks: Mapping[str, Callable[[], Result]], traces: Container[str] = ()) -> int:
    """Runs the task that `$CRUCIBLE_TASK` names, writes `$OUT`, and returns the exit status.

    `traces` names the tasks of trace jobs, which can only fail by their exit status.
    """
    name, out = os.environ["CRUCIBLE_TASK"], Path(os.environ["OUT"])
    try:
        _take_charge()
        result = tasks[name]()
    except SubstrateError as error:
        print(f"this machine cannot run the task: {error}", file=sys.stderr)
        return SUBSTRATE_FAILED
    except CandidateError as error:
        print(error, file=sys.stderr)
        if name in traces:
            return 1
        result = {"pass": False, "note": str(error)}
    finally:
        end_descendants()
    out.unlink(missing_ok=True)  # It may be a link that the candidate planted.
    out.write_bytes(result if isinstance(result, bytes) else json.dumps(result, allow_nan=False).encode())
    return 0


def _take_charge() -> None:
    """Adopts orphans, and closes this process's memory and environment to others of the same user."""
    with trusted("prctl"):
        for option, value in ((_PR_SET_CHILD_SUBREAPER, 1), (_PR_SET_DUMPABLE, 0)):
            if LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            # The name before these fields is the process's own choice, brackets included.
            fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
            if fields[1:2] == [b"%d" % os.getpid()]:
                found.append(int(pid))
    return found
