"""Compiles C into the job's private temporary folder."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from containment import child_environment

REFERENCE = Path(__file__).resolve().parent
SHARED = ("-shared", "-fPIC")


def scratch(name: str) -> Path:
    """A path that does not exist yet. Crucible removes `$TMPDIR` after the job."""
    return Path(tempfile.mkdtemp(), name)


def cc(name: str, *arguments: str | Path) -> Path:
    output = scratch(name)
    subprocess.run(["cc", "-pthread", "-o", str(output), *map(str, arguments)], env=child_environment(), check=True)
    return output
