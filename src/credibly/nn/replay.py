"""Training steps as CUDA graphs.

Python takes longer to launch a step's thousand kernels than a GPU takes to run them. A graph
records them once, and then launches them all in one call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, final

import torch
from torch import Tensor

MOST_INPUTS = 2**24
"""Steps on more numbers keep a GPU busy anyway, and their graph would only hold its memory."""


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    arguments: list[Any]
    result: Tensor


@final
class Replayed:
    """Calls `step`, which must launch the same kernels whenever its arguments have the same shapes.

    Floats reach it as tensors, so they may change between calls. The first call with new shapes
    runs plainly, which readies the libraries, and the second is recorded. The result is valid until
    the next call.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream = torch.cuda.Stream(device)
        self.memory = torch.cuda.graph_pool_handle()
        self.recordings: dict[tuple[Any, ...], _Recording | None] = {}

    def __call__(self, *arguments: Tensor | float | None) -> Tensor:
        tensors = [
            torch.full((), x, dtype=torch.float32, device=self.device)
            if isinstance(x, int | float)
            else x
            for x in arguments
        ]
        shapes = tuple(x if x is None else x.shape for x in tensors)
        small = sum(x.numel() for x in tensors if x is not None) <= MOST_INPUTS
        if not (small and shapes in self.recordings):
            self.recordings[shapes] = None
            return self.step(*tensors)
        with torch.cuda.device(self.device):
            recording = self.recordings[shapes] = self.recordings[shapes] or self._record(tensors)
            for slot, tensor in zip(recording.arguments, tensors, strict=True):
                if slot is not None:
                    slot.copy_(tensor)
            recording.graph.replay()
        return recording.result

    def _record(self, tensors: list[Any]) -> _Recording:
        graph, slots = torch.cuda.CUDAGraph(), [x if x is None else x.clone() for x in tensors]
        with torch.cuda.graph(graph, self.memory, self.stream, capture_error_mode="thread_local"):
            return _Recording(graph, slots, self.step(*slots))
