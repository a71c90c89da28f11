"""Draws inputs and says how wrong an answer is. Matrices are the bytes of row-major floats."""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple

from task import trusted
from toolchain import REFERENCE, SHARED, cc


class Problem(NamedTuple):
    n: int
    a: bytes
    b: bytes


class Oracle:
    """Make it before the candidate starts."""

    def __init__(self) -> None:
        with trusted("building the oracle"):
            path = cc("oracle.so", "-O3", *SHARED, REFERENCE / "oracle.c", "-lm")
            self._library = ctypes.CDLL(str(path))
            path.unlink()  # Or the candidate could read it.
        self._library.relative_error.restype = ctypes.c_double

    def draw(self, n: int) -> Problem:
        """Inputs that no earlier call or attempt has seen."""
        return Problem(n, self._matrix(n), self._matrix(n))

    def error(self, problem: Problem, c: bytes) -> float:
        """The expected answer exists only during this call, one row at a time."""
        if len(c) != len(problem.a):
            return float("inf")
        return float(self._library.relative_error(problem.n, problem.a, problem.b, c))

    def _matrix(self, n: int) -> bytes:
        values = (ctypes.c_float * (n * n))()
        self._library.uniform(n * n, os.urandom(4 * n * n), values)
        return bytes(values)
