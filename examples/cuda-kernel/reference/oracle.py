"""Draws inputs and says how wrong an answer is. Inputs are the bytes of row-major halves, answers those of floats."""

from __future__ import annotations

import ctypes
import os
import secrets
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from task import trusted

# Keeps a half's sign and mantissa, and confines its exponent, so that its magnitude is in [1/8, 2).
_TAME_HIGH_BYTE = bytes(byte & 0x8F | 0x30 for byte in range(256))


class Problem(NamedTuple):
    n: int
    a: bytes
    b: bytes


def draw(n: int) -> Problem:
    """Inputs that no earlier call or attempt has seen."""
    halves = bytearray(os.urandom(4 * n * n))
    halves[1::2] = halves[1::2].translate(_TAME_HIGH_BYTE)
    return Problem(n, bytes(halves[: 2 * n * n]), bytes(halves[2 * n * n :]))


class Oracle:
    """Make it before the candidate starts."""

    def __init__(self) -> None:
        with trusted("building the oracle"), tempfile.TemporaryDirectory() as folder:
            source, path = Path(__file__).with_name("oracle.c"), f"{folder}/oracle.so"
            subprocess.run(["cc", "-O3", "-shared", "-fPIC", "-o", path, str(source)], check=True)
            self._relative_error = ctypes.CDLL(path).relative_error
        self._relative_error.restype = ctypes.c_double

    def error(self, problem: Problem, c: bytes, stride: int = 1) -> float:
        """Looks at one row in every `stride`, starting from one that is only chosen now."""
        return float(self._relative_error(problem.n, problem.a, problem.b, c, secrets.randbelow(stride), stride))
