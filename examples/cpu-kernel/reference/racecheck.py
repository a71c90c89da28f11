"""Runs a kernel under ThreadSanitizer, after proving that ThreadSanitizer works here."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tsan_report
from kernel import LIBC, Kernel, build_driver
from oracle import Problem
from task import CandidateError, SubstrateError, trusted
from toolchain import REFERENCE, SHARED, cc, left_in, scratch

_FLAGS = ("-fsanitize=thread", "-O1", "-g")
_REPORTED = 66
# By default a second race on one address goes unreported, which would leave the findings to chance.
_OPTIONS = f"exitcode={_REPORTED} suppress_equal_addresses=0 atexit_sleep_ms=0 handle_segv=0 allow_addr2line=1"
_ADDR_NO_RANDOMIZE = 0x0040000
_STARTS = 300


def races(folder: Path, calls: Sequence[tuple[Problem, int]]) -> list[str]:
    """The findings in the C files of `folder`, over calls given as a problem and a thread count."""
    # Older runtimes cannot start when addresses have more than about 28 random bits, as on Ubuntu 24.04.
    LIBC.personality(ctypes.c_ulong(_ADDR_NO_RANDOMIZE))
    driver = build_driver(*_FLAGS, "-no-pie")

    with trusted("trying ThreadSanitizer on a known race"):
        canary = REFERENCE / "canary.c"
        found, _ = _run(driver, cc("canary.so", *_FLAGS, *SHARED, canary), [canary], calls[:1])
    if not any("shared++" in finding for finding in found):
        raise SubstrateError(f"ThreadSanitizer did not locate a known race; it found {found}")

    try:
        library = cc("matmul.so", *_FLAGS, *SHARED, *sorted(folder.resolve().glob("*.c")), "-lm", contained=True)
    except subprocess.CalledProcessError:
        raise CandidateError("the kernel does not compile with -fsanitize=thread") from None
    found, log = _run(driver, library, sorted(folder.rglob("*.[ch]")), calls)
    print(log, file=sys.stderr)
    return found


def _run(
    driver: Path, library: Path, files: Sequence[Path], calls: Sequence[tuple[Problem, int]]
) -> tuple[list[str], str]:
    sources = {file.name: left_in(file).decode(errors="replace").split("\n") for file in files}
    kernel, logs = _start(driver, library)
    for problem, threads in calls:
        kernel.call(problem, threads)
    status = kernel.finish(allowed=(0, _REPORTED))
    log = "".join(left_in(file).decode(errors="replace") for file in sorted(logs.iterdir()))
    found = tsan_report.findings(log, sources)
    if status == _REPORTED and not found:
        raise CandidateError("ThreadSanitizer objected, but left no report")
    return found, log


def _start(driver: Path, library: Path) -> tuple[Kernel, Path]:
    """Where a container forbids `personality`, about one address layout in ten will do, so draw until one does."""
    log = scratch("tsan")
    for _ in range(_STARTS):
        with suppress(SubstrateError):
            return Kernel([driver], library, log.parent, {"TSAN_OPTIONS": f"{_OPTIONS} log_path='{log}'"}), log.parent
        for stale in log.parent.iterdir():
            stale.unlink()
    raise SubstrateError(f"ThreadSanitizer did not start in {_STARTS} tries")
