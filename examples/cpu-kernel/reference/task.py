"""Runs a task and says whose fault a failure was. Nothing here knows what is being measured."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Dict, Union

#: Goes before every command that builds or runs candidate code. Such a command writes only to its working folder.
CONTAIN = os.environ["CRUCIBLE_CONTAIN"]
#: Listed in the manifest's `transport_exit_codes`.
SUBSTRATE_FAILED = 75

#: An object for a metrics job, or the bytes of a trace.
Result = Union[Dict[str, object], bytes]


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


def describe_exit(status: int) -> str:
    return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"


def serve(tasks: Mapping[str, Callable[[], Result]], traces: Container[str] = ()) -> int:
    """Runs the task that `$CRUCIBLE_TASK` names, writes `$OUT`, and returns the exit status.

    `traces` names the tasks of trace jobs, which can only fail by their exit status.
    """
    name, out = os.environ["CRUCIBLE_TASK"], Path(os.environ["OUT"])
    try:
        result = tasks[name]()
    except SubstrateError as error:
        print(f"this machine cannot run the task: {error}", file=sys.stderr)
        return SUBSTRATE_FAILED
    except CandidateError as error:
        print(error, file=sys.stderr)
        if name in traces:
            return 1
        result = {"pass": False, "note": str(error)}
    out.write_bytes(result if isinstance(result, bytes) else json.dumps(result, allow_nan=False).encode())
    return 0
