"""Calls `evaluate` of evaluator.py inside the containment, and prints what it returned as one line of JSON.

python3 call_evaluator.py PROGRAM
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from types import ModuleType
from typing import Any


class EvaluationResult:
    """Stands in for OpenEvolve's class where that package is not installed."""

    def __init__(self, metrics: dict[str, Any], artifacts: dict[str, Any] | None = None) -> None:
        self.metrics = metrics
        self.artifacts = artifacts or {}

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> EvaluationResult:
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics


def provide_result_class() -> None:
    if importlib.util.find_spec("openevolve"):
        return
    package, module = ModuleType("openevolve"), ModuleType("openevolve.evaluation_result")
    vars(module).update(EvaluationResult=EvaluationResult)
    vars(package).update(evaluation_result=module, __path__=[])
    sys.modules.update({package.__name__: package, module.__name__: module})


def plain(value: Any) -> Any:
    """What JSON cannot hold: bytes, and the numbers and arrays of NumPy and its like."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def main() -> None:
    sys.path[0] = os.getcwd()
    provide_result_class()
    result = importlib.import_module("evaluator").evaluate(os.path.abspath(sys.argv[1]))
    if isinstance(result, dict):
        result = EvaluationResult(result)
    line = json.dumps({"metrics": result.metrics, "artifacts": result.artifacts}, default=plain)
    print(f"\nevaluation: {line}", file=sys.__stdout__, flush=True)
    # An evaluator that timed a program out may have left a thread that never ends.
    os._exit(0)


if __name__ == "__main__":
    main()
