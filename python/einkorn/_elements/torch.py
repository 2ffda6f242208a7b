"""PyTorch's tensors to and from NumPy's arrays, without a copy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from einkorn._elements.trees import map_leaves
from einkorn.errors import UnsupportedError


def to_numpy(value: Any) -> Any:
    """A tensor as an array. Anything else stays as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    name = str(value.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return value.numpy(force=True)
    import ml_dtypes

    bits = value.detach().view(getattr(torch, f"int{8 * value.itemsize}"))
    return bits.numpy(force=True).view(getattr(ml_dtypes, name))


class ToTorch:
    """Turns the arrays of numbers in an element into tensors, and moves them to a device."""

    def __init__(self, device: str | None, pin_memory: bool) -> None:
        import torch

        self._device = None if device is None else torch.device(device)
        if self._device is not None and self._device.type == "cuda" and self._device.index is None:
            # The current device is that of a thread, and the copies are made on another.
            self._device = torch.device("cuda", torch.cuda.current_device())
        # As in PyTorch's DataLoader, there is nothing to pin for without an accelerator.
        self._pins = pin_memory and torch.cuda.is_available()

    def __call__(self, element: Any) -> Any:
        import torch

        if self._device is None or self._device.type != "cuda":
            return map_leaves(self._convert, element)
        # On a stream of their own, the copies overlap the model's work.
        with torch.cuda.stream(stream := torch.cuda.Stream(self._device)):
            moved = map_leaves(self._convert, element)
        stream.synchronize()
        return moved

    def _convert(self, leaf: Any) -> Any:
        import torch

        if isinstance(leaf, np.ndarray | np.generic):
            leaf = _from_numpy(leaf)
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if self._pins and leaf.device.type == "cpu":
            leaf = leaf.pin_memory()
        if self._device is None:
            return leaf
        leaf = leaf.to(self._device, non_blocking=self._device.type == "cuda")
        if leaf.is_cuda:
            leaf.record_stream(torch.cuda.default_stream(self._device))
        return leaf


def _from_numpy(leaf: np.ndarray | np.generic) -> Any:
    import torch

    is_special = leaf.dtype.type.__module__ == "ml_dtypes"
    if leaf.dtype.kind not in "biufc" and not is_special:
        return leaf
    array = np.asarray(leaf)
    # A tensor can always be written to, so a view of a source's own memory is copied.
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if not is_special:
        return torch.from_numpy(array)
    if not hasattr(torch, array.dtype.name):
        raise UnsupportedError(f"to_torch: PyTorch has no dtype {array.dtype.name}")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
