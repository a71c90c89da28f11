"""Decides whether an output is the reference's."""

from __future__ import annotations

import torch
from harness import CandidateError

#: An entry may be off by this share of its own size plus this share of the output's mean size. Other types are exact.
TOLERANCES = {
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float16: 1e-2,
    torch.bfloat16: 3e-2,
}
#: Outputs are compared in pieces of so many entries, since some fill most of the memory.
PIECE = 1 << 24


def pieces(tensor: torch.Tensor) -> list[torch.Tensor]:
    return list(tensor.reshape(-1).split(PIECE))


def widened(piece: torch.Tensor) -> torch.Tensor:
    return piece.float() if piece.element_size() < 4 else piece


def same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    def bits(tensor: torch.Tensor) -> torch.Tensor:
        flat = tensor.contiguous().view(-1).view(torch.uint8)
        # Words are compared several times faster than bytes.
        return flat.view(torch.int64) if len(flat) % 8 == 0 and flat.storage_offset() % 8 == 0 else flat

    return one.numel() == 0 or bool(torch.equal(bits(one), bits(other)))


class Comparison:
    def __init__(self) -> None:
        # The largest mean size of each output so far. One call is no guide: a single sum can happen to be near zero.
        self._sizes: dict[int, float] = {}

    def learn(self, expected: list[torch.Tensor]) -> None:
        for index, output in enumerate(expected):
            if output.dtype in TOLERANCES and output.numel():
                total = sum(float(widened(piece).abs().nan_to_num(0, 0, 0).sum()) for piece in pieces(output))
                self._sizes[index] = max(self._sizes.get(index, 0.0), total / output.numel())

    def check(self, index: int, actual: torch.Tensor, expected: torch.Tensor) -> None:
        tolerance = TOLERANCES.get(expected.dtype, 0.0)
        floor = tolerance * self._sizes.get(index, 0.0)
        wrong, not_finite, worst = 0, 0, 0.0
        for got, wanted in zip(pieces(actual), pieces(expected)):
            if not tolerance:
                wrong += int((got != wanted).sum())
                continue
            got, wanted = widened(got), widened(wanted)
            off = ~torch.isclose(got, wanted, rtol=tolerance, atol=floor, equal_nan=True)
            if off.any():
                got, wanted = got[off], wanted[off]
                wrong += len(got)
                not_finite += int((~got.isfinite()).sum())
                errors = (got - wanted).abs() / (floor + tolerance * wanted.abs())
                worst = max(worst, float(errors.nan_to_num(0, 0, 0).max()))
        if not wrong:
            return
        note = f"{wrong} of {expected.numel()} entries of output {index} are wrong"
        if not_finite:
            note += f", {not_finite} of them NaN or infinite"
        if worst:
            note += f", by up to {worst:.3g} times the tolerance of {tolerance:g}"
        raise CandidateError(note)
