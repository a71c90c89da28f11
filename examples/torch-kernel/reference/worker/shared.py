"""Memory that the judge and the worker both map: a memory file on the CPU, and CUDA IPC on a GPU."""

from __future__ import annotations

import mmap
import os
from typing import Any, NamedTuple

import torch

#: Vector loads and Triton's specialisations want what PyTorch's own allocators give.
ALIGNMENT = 512
#: PyTorch gives a request of whole units of this size a CUDA allocation with no room to spare.
CUDA_UNIT = 20 << 20


class Slot(NamedTuple):
    """Where one tensor lies in the shared memory."""

    start: int
    end: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    stride: tuple[int, ...]


class Layout:
    """Hands out slots, one after another."""

    def __init__(self) -> None:
        self.size = 0

    def add(self, tensor: torch.Tensor) -> Slot:
        start = self.size
        length = tensor.numel() * tensor.element_size()
        self.size += -(-length // ALIGNMENT) * ALIGNMENT
        dense = torch.empty_like(tensor, device="meta")
        return Slot(start, start + length, tensor.dtype, tuple(dense.shape), tuple(dense.stride()))


class Shared:
    def __init__(self, memory: torch.Tensor, handle: Any) -> None:
        #: All of it, as bytes.
        self.memory = memory
        #: What the worker needs to map it.
        self.handle = handle

    @classmethod
    def create(cls, size: int, device: str, file: int) -> Shared:
        """`file` is a memory file that the worker holds under the same number."""
        if device == "cpu":
            size = max(size, ALIGNMENT)
            os.ftruncate(file, size)
            return cls.attach((file, size), device)
        # A handle opens a whole CUDA allocation, so no answer may lie in this one. PyTorch carves tensors only from
        # allocations of their own stream.
        with torch.cuda.stream(torch.cuda.Stream()):
            memory = torch.empty((size // CUDA_UNIT + 1) * CUDA_UNIT, dtype=torch.uint8, device=device)
        return cls(memory, memory.untyped_storage()._share_cuda_())

    @classmethod
    def attach(cls, handle: Any, device: str) -> Shared:
        if device == "cpu":
            file, size = handle
            mapped = mmap.mmap(file, size, flags=mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0))
            return cls(torch.frombuffer(mapped, dtype=torch.uint8), handle)
        torch.cuda.init()
        storage = torch.UntypedStorage._new_shared_cuda(*handle)
        return cls(torch.empty(0, dtype=torch.uint8, device=device).set_(storage), handle)

    def tensor(self, slot: Slot) -> torch.Tensor:
        # With a storage of its own, it looks to torch.compile like the tensors that the build compiled for.
        storage = self.memory.untyped_storage()[slot.start : slot.end]
        return torch.empty(0, dtype=slot.dtype, device=self.memory.device).set_(storage, 0, slot.shape, slot.stride)
