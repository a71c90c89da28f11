"""The task `evaluate`: an evaluator in OpenEvolve's form gives the score, and its artifacts the note.

python3 -ESB run_task.py PROGRAM
"""

from __future__ import annotations

import json
import math
import shlex
import sys

import shell
from harness import NOTE_CHARS, CandidateError, Result, serve

MARK = "\nevaluation: "


def evaluate(program: str) -> Result:
    ran = shell.run(f'python3 -B "$RUNNER" {shlex.quote(program)}', ["python3"], "call_evaluator.py")
    _, mark, rest = ran.output.rpartition(MARK)
    try:
        answer = json.loads(rest.partition("\n")[0] if mark and ran.status == 0 else "")
        metrics, artifacts = dict(answer["metrics"]), dict(answer["artifacts"])
    except (ValueError, TypeError, KeyError):
        raise CandidateError(f"the evaluator gave no result: {ran.ending()}") from None

    score = metrics.pop("combined_score", None)
    # Each artifact gets a share of the note, so that a long one does not crowd out the rest.
    share = NOTE_CHARS // (len(artifacts) + 1)
    lines = [f"{name}: {value}"[:share] for name, value in artifacts.items()]
    lines.append(", ".join(f"{name} = {value}" for name, value in metrics.items()))
    note = "\n".join(lines).strip()
    if not isinstance(score, (int, float)) or not math.isfinite(score):
        raise CandidateError(f"the evaluator gave no finite combined_score\n{note}".strip())
    if score == 0 and "error" in {**metrics, **artifacts}:
        raise CandidateError(note)
    return {"metric": float(score), "note": note}


if __name__ == "__main__":
    serve(lambda: evaluate(sys.argv[1]))
