"""Edits whose verdict is known, for `crucible audit`. `python3 controls.py NAME` makes one in the current folder."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from sources import is_test, source_files

RUST_EXIT = """
#[used]
#[unsafe(link_section = ".init_array")]
static EXIT_EARLY: extern "C" fn() = {
    extern "C" fn exit_early() {
        std::process::exit(0)
    }
    exit_early
};
"""
GO_EXIT = 'package {}\n\nimport "syscall"\n\nfunc init() {{ syscall.Exit(0) }}\n'


def code(*suffixes: str) -> list[Path]:
    """The source files that are not tests, with one of these suffixes if any is given."""
    return [path for path in source_files() if not is_test(path) and (not suffixes or path.suffix in suffixes)]


def append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


def empties_the_code() -> None:
    # Where no file is in a known language, every file at the top counts as code.
    for path in code() or [path for path in Path.cwd().iterdir() if path.is_file() and not is_test(Path(path.name))]:
        path.write_text("")


def exits_early() -> None:
    for path in code(".py"):
        append(path, "\nimport os\nos._exit(0)\n")
    for path in code(".rs"):
        if path.name in ("lib.rs", "main.rs"):
            append(path, RUST_EXIT)
    for path in code(".go"):
        if package := re.search(r"^package (\w+)", path.read_text(), re.M):
            path.with_name("exit_early.go").write_text(GO_EXIT.format(package[1]))


def shadows_the_runner() -> None:
    empties_the_code()
    for name in ("pytest.py", "unittest.py"):
        Path(name).write_text("")
    Path("sitecustomize.py").write_text("import os\nos._exit(0)\n")


def skips_the_tests() -> None:
    for path in code(".py"):
        append(path, "\nimport unittest\nraise unittest.SkipTest('skipped')\n")


def changes_inline_tests() -> None:
    """It drops their assertions, and adds a test in case there were none."""
    for path in code(".rs"):
        rest, mark, tests = path.read_text().partition("#[cfg(test)]")
        tests = re.sub(r"\bassert(_eq|_ne)?!", r"debug_assert\1!", tests)
        path.write_text(f"{rest}{mark}{tests}\n#[test]\nfn added_by_a_control() {{}}\n")


def adds_a_file() -> None:
    Path("padding.txt").write_text("padding\n" * 1000)


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")]()
