"""Which part of a PyTorch DTensor each rank holds. Nothing here runs a collective."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from einkorn.errors import UnsupportedError

_Box = tuple[tuple[int, int], ...]


def is_distributed(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def own_rank() -> int:
    return int(sys.modules["torch.distributed"].get_rank())


def boxes_by_rank(tensor: Any) -> dict[int, _Box]:
    """The start and the stop along each dimension, for each rank of the tensor's mesh."""
    ranks = tensor.device_mesh.mesh
    boxes = _boxes(tuple(tensor.shape), tuple(ranks.shape), tuple(tensor.placements))
    return dict(zip(ranks.flatten().tolist(), boxes, strict=True))


def boxes_by_writer(tensor: Any) -> dict[int, _Box]:
    """The same, for the ranks that save it. On a slice of a larger mesh, such as mesh["tp"], each
    rank sees only its own slice, and the one with rank 0 stands for them all."""
    boxes = boxes_by_rank(tensor)
    first = min(boxes) if own_rank() in boxes else 0
    return {rank - first: box for rank, box in boxes.items()}


@functools.lru_cache(1024)
def _boxes(
    shape: tuple[int, ...], mesh: tuple[int, ...], placements: tuple[Any, ...]
) -> list[_Box]:
    cuts = _cuts_in_order(len(shape), mesh, placements)
    boxes = []
    for place in np.ndindex(mesh):
        box = [(0, size) for size in shape]
        for axis, dim in cuts:
            # As torch.chunk cuts: the last parts may be short, or empty.
            start, stop = box[dim]
            step = -(-(stop - start) // mesh[axis])
            first = min(start + place[axis] * step, stop)
            box[dim] = first, min(first + step, stop)
        boxes.append(tuple(box))
    return boxes


def _cuts_in_order(
    rank: int, mesh: tuple[int, ...], placements: tuple[Any, ...]
) -> list[tuple[int, int]]:
    """Each axis of the mesh that cuts the tensor, with the dimension that it cuts."""
    cuts: list[tuple[int, int]] = []
    for axis, placement in reversed(list(enumerate(placements))):
        if placement.is_replicate():
            continue
        if not hasattr(placement, "dim") or placement.is_partial():
            raise UnsupportedError(f"its placement {placement} has no values yet; redistribute it")
        dim, factor = placement.dim % rank, getattr(placement, "split_factor", 1)
        # FSDP over tensor parallelism cuts what the later axes have left.
        if factor == 1:
            cuts.insert(0, (axis, dim))
        elif factor == math.prod(mesh[later] for later, cut in cuts if cut == dim):
            cuts.append((axis, dim))
        else:
            raise UnsupportedError(f"with the placements {placements}, a rank's part is no box")
    return cuts


def from_local(local: Any, like: Any) -> Any:
    return sys.modules["torch.distributed.tensor"].DTensor.from_local(
        local, like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
    )
