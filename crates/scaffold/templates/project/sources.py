"""Tells the candidate's tests from its other source files, and fingerprints their text."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Iterator

SOURCE = re.compile(r"\.(py|pyx|rs|go|c|cc|cpp|cxx|cu|h|hpp|[cm]?[jt]sx?|sh)$")
TEST_FOLDERS = {"__tests__", "benches", "benchmarks", "spec", "test", "testdata", "tests"}
TEST_STEM = re.compile(r"test|tests|conftest|test_.*|.*(_test|\.test|\.spec)")
#: A folder with one of these in it was installed or built.
MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
BUILT_FOLDERS = {"node_modules", "build", "dist", "target"}

RUST_TOKEN = re.compile(
    r"""
      (?P<test>\#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*test\b))
    | //[^\n]* | /\*.*?\*/
    | \b[bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
    | [][(){};]
    """,
    re.S | re.X,
)


def source_files() -> Iterator[Path]:
    def is_own(folder: Path) -> bool:
        is_built = folder.name in BUILT_FOLDERS or any((folder / mark).exists() for mark in MARKS)
        return not is_built and not folder.name.startswith(".")

    for folder, inner, names in os.walk("."):
        inner[:] = sorted(name for name in inner if is_own(Path(folder, name)))
        paths = [Path(folder, name) for name in sorted(names) if SOURCE.search(name)]
        # The judge would follow a link to places that the candidate cannot read.
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def is_test(path: Path) -> bool:
    return bool(TEST_FOLDERS.intersection(path.parent.parts) or TEST_STEM.fullmatch(path.stem))


def inline_tests(rust: str) -> list[str]:
    """The text of each item under `#[cfg(test)]` or `#[test]`."""
    items: list[str] = []
    start, depth = None, 0
    for token in RUST_TOKEN.finditer(rust):
        text = token[0]
        if token["test"] and start is None:
            start, depth = token.start(), 0
        if token["test"] or text in ("(", "[", "{"):
            depth += text.count("(") + text.count("[") + text.count("{")
        elif text in (")", "]", "}"):
            depth -= 1
        if start is not None and depth <= 0 and text in ("}", ";"):
            items.append(rust[start : token.end()])
            start = None
    return items if start is None else [*items, rust[start:]]


def fingerprint(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def test_fingerprints() -> list[str]:
    """One line for each file that holds tests, and one for the list of those files."""
    tests = {}
    for path in source_files():
        if is_test(path):
            tests[path] = [path.read_text("latin-1")]
        elif path.suffix == ".rs" and (items := inline_tests(path.read_text("latin-1"))):
            tests[path] = items
    lines = [f"the text of the tests in {str(path)!a} ({fingerprint(*texts)})" for path, texts in tests.items()]
    return [*lines, f"the set of files with tests ({len(tests)} of them, {fingerprint(*map(str, tests))})"]
