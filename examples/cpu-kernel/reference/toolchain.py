"""Compiles C into the job's private temporary folder."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from task import CONTAIN

REFERENCE = Path(__file__).resolve().parent
SHARED = ("-shared", "-fPIC")


def scratch(name: str) -> Path:
    """A path that does not exist yet. Crucible removes `$TMPDIR` after the job."""
    return Path(tempfile.mkdtemp(), name)


def left_in(path: Path) -> bytes:
    """Reads a file that the candidate could have replaced by a link to the reference."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def cc(name: str, *arguments: str | Path, contained: bool = False) -> Path:
    """A candidate's sources must be `contained`, or they could include a file of the reference."""
    output = scratch(name)
    command = ["cc", "-pthread", "-o", str(output), *map(str, arguments)]
    subprocess.run([CONTAIN, *command] if contained else command, cwd=output.parent, check=True)
    return output
