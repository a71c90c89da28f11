"""Softmax over the rows of a scaled product, in KernelBench's form."""

from __future__ import annotations

import torch
from torch import nn

CASES = ["64", "128"]
FEATURES = 256


class ModelNew(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(features, features))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        product = (x[:, None, :] * self.weight).sum(dim=-1)
        return torch.softmax(product / x.shape[1] ** 0.5, dim=-1)


def get_init_inputs() -> list[int]:
    return [FEATURES]


def get_inputs(case: str) -> list[torch.Tensor]:
    return [torch.randn(int(case), FEATURES)]
