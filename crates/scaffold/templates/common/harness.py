"""What every judge needs: a contained child, and one place that writes the result."""

from __future__ import annotations

import json
import os
import site
import sys
from pathlib import Path
from typing import Any, Callable, Dict, NoReturn, Sequence

Result = Dict[str, Any]

REFERENCE = Path(__file__).resolve().parent
#: The job lists this status in `transport_exit_codes`.
MACHINE_FAULT = 75
#: Crucible cuts a longer note.
NOTE_CHARS = 2000


class CandidateError(Exception):
    """The candidate is wrong. The message becomes the note, so it never holds an expected answer."""


def machine_fault(why: str) -> NoReturn:
    """Blames the machine. No candidate may be able to bring this about."""
    print(f"this machine cannot run the task: {why}", file=sys.stderr)
    sys.exit(MACHINE_FAULT)


def contained(command: Sequence[str], read: Sequence[str] = ()) -> list[str]:
    """The command line that runs `command` apart from the judge, with only the files `read` of the reference."""
    grants = [word for name in read for word in ("--read", str(REFERENCE / name))]
    return [os.environ["CRUCIBLE_CONTAIN"], *grants, *command]


def find_installed_packages() -> None:
    """Does the start-up that `python3 -ES` left out, except that nothing is imported from the candidate.

    PYTHONPATH or an editable install can name the candidate's folder, where a `sitecustomize.py` would run in the
    judge's own process.
    """
    for hook in ("sitecustomize", "usercustomize"):
        sys.modules[hook] = type(sys)(hook)
    site.main()
    sys.path[1:1] = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    installed = {Path(folder).resolve() for folder in site.getsitepackages()}

    def is_the_candidates(folder: Path) -> bool:
        return Path.cwd() in (folder, *folder.parents) and folder not in installed

    sys.path[1:] = [folder for folder in sys.path[1:] if not is_the_candidates(Path(folder).resolve())]


def serve(task: Callable[[], Result]) -> NoReturn:
    """Runs the task, writes its result and exits."""
    try:
        result = task()
    except CandidateError as error:
        result = {"pass": False, "note": str(error)}
    if "note" in result:
        # JSON that holds half of a surrogate pair is not read.
        result["note"] = result["note"][:NOTE_CHARS].encode(errors="replace").decode()
    Path(os.environ["OUT"]).write_text(json.dumps(result))
    sys.stdout.flush()
    # An orderly exit of a large library takes a good part of a second, in every rerun.
    os._exit(0)
