"""The build: runs solution.py once, so that the tasks find its kernels compiled.

    python3 precompile.py PROBLEM cpu|cuda

It lies beside the solution because a build cannot read the reference. The judge trusts nothing that it does.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

CACHES = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton", "TORCH_EXTENSIONS_DIR": "extensions"}


def load_solution() -> Any:
    """Imports `ModelNew`, with each compiler's cache in the candidate's folder, which tasks get from the build."""
    for variable, name in CACHES.items():
        os.environ[variable] = str(Path.cwd() / ".compiled" / name)
    # An environment that was never activated has its `ninja` beside the interpreter.
    os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    # The import is slow, so a solution that has no use for it is spared it.
    if any(b"load_inline" in path.read_bytes() for path in Path.cwd().glob("*.py") if path.name != "precompile.py"):
        extensions: Any = importlib.import_module("torch.utils.cpp_extension")
        extensions.load_inline = compiled_once(extensions.load_inline)
    return importlib.import_module("solution").ModelNew


def compiled_once(load_inline: Callable[..., Any]) -> Callable[..., Any]:
    """Files each library under its arguments. Ninja goes by paths and times, and a task's differ from the build's."""

    @functools.wraps(load_inline)
    def load(*args: Any, **options: Any) -> Any:
        arguments = repr((args, options)).replace(os.getcwd(), ".")
        folder = Path(os.environ["TORCH_EXTENSIONS_DIR"], hashlib.sha256(arguments.encode()).hexdigest()[:16])
        library = next(folder.glob("*.so"), None)
        if library is None:
            folder.mkdir(parents=True, exist_ok=True)
            return load_inline(*args, **{**options, "build_directory": str(folder)})
        if not options.get("is_python_module", True):
            importlib.import_module("torch").ops.load_library(str(library))
            return str(library)
        spec = importlib.util.spec_from_file_location(library.stem, library)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


def precompile(problem_file: str, device: str) -> None:
    import torch

    problem = runpy.run_path(problem_file)
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    model = load_solution()(*problem["get_init_inputs"]())
    # A build has no GPU. Extensions were compiled above, and kernels that need the device have to wait for a task.
    if device != "cpu":
        return
    # Dropout is off in the tasks, and torch.compile would compile again if it were on here.
    for module in model.modules():
        if "Dropout" in type(module).__name__ or isinstance(getattr(module, "dropout", None), float):
            module.training = False
    for arguments in [[case] for case in problem.get("CASES", [])] or [[]]:
        # Each task starts with one case, so each case is compiled as if it were the first.
        if "torch._dynamo" in sys.modules:
            sys.modules["torch._dynamo"].reset()
        model(*problem["get_inputs"](*arguments))


if __name__ == "__main__":
    try:
        precompile(*sys.argv[1:])
    except Exception:
        # The task `correct` meets the same error if it is a real one, and puts it in its note.
        traceback.print_exc()
