"""Builds a model. The judge and the worker both do it here, which gives their models the same weights."""

from __future__ import annotations

import random
import sys
from typing import Any, Callable

import torch


def seed_all(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed % 2**32)


def build(model_class: Any, problem: dict[str, Any], seed: int, device: str) -> Any:
    torch.set_grad_enabled(False)
    # By default cuDNN rounds float32 to ten bits, and an exact kernel would then disagree with the reference.
    torch.backends.cudnn.allow_tf32 = False
    seed_all(seed)
    arguments = problem["get_init_inputs"]()
    seed_all(seed)
    model = model_class(*arguments).to(device)
    # No two kernels draw the same mask, so dropout is off. The rest stays in the mode that it was built in.
    for module in model.modules():
        if "Dropout" in type(module).__name__ or isinstance(getattr(module, "dropout", None), float):
            module.training = False
    return model


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` applied to each thing of that kind in it, however deep in lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {key: mapped(item, kind, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(item, kind, change) for item in value)
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    mapped(value, torch.Tensor, found.append)
    return found


def leaves(output: Any) -> list[torch.Tensor]:
    """The tensors and numbers in what `forward` returned, in order."""
    if isinstance(output, torch.Tensor):
        return [output]
    if isinstance(output, dict):
        return leaves([output[key] for key in sorted(output)])
    if isinstance(output, (list, tuple)):
        return [leaf for item in output for leaf in leaves(item)]
    return [] if output is None else [torch.as_tensor(output)]


def synchronize(device: str) -> None:
    """Waits for every stream of this process."""
    if device == "cuda":
        torch.cuda.synchronize()
