"""Stages that hand elements to PyTorch or to JAX's devices."""

from __future__ import annotations

from typing import Any

from einkorn import _core
from einkorn._base.extras import import_extra
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.prefetch import ThreadPrefetchIterDataset
from einkorn._dataset.stream_stages import NativeIterDataset, StepIterDataset
from einkorn._engine.steps import Step


class TorchIterDataset(NativeIterDataset[Any]):
    """It converts on the thread that reads it, so no more than is asked for reaches the device."""

    def __init__(self, parent: IterDataset[Any], device: Any, pin_memory: bool) -> None:
        from einkorn._elements.torch import ToTorch

        super().__init__(parent)
        torch = import_extra("torch", "torch", "to_torch")
        self._device = None if device is None else str(torch.device(device))
        self._pin_memory = bool(pin_memory)
        self._convert = Step("map", ToTorch(self._device, self._pin_memory))

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.local_step_stream(self._lower_parent(kept), self._convert.lower())


class _DevicePut:
    def __init__(self, device: Any) -> None:
        self._device = device

    def __call__(self, element: Any) -> Any:
        import jax

        return jax.device_put(element, self._device)

    def output_spec(self, spec: Any) -> Any:
        return spec


class DevicePutIterDataset(StepIterDataset[Any]):
    def __init__(self, parent: IterDataset[Any], device: Any) -> None:
        super().__init__(parent, Step("map", _DevicePut(device)))
        self._device = device


def device_put(
    ds: IterDataset[Any], device: Any, *, cpu_buffer_size: int = 4, device_buffer_size: int = 2
) -> IterDataset[Any]:
    """Moves each element to a JAX device or sharding, ahead of its use.

    >>> import einkorn as ek, jax
    >>> batches = ek.MapDataset.range(4).batch(2).to_iter_dataset()
    >>> next(iter(ek.experimental.device_put(batches, jax.devices()[0])))
    Array([0, 1], dtype=int32)
    """
    on_host = ThreadPrefetchIterDataset(ds, prefetch_buffer_size=cpu_buffer_size)
    return ThreadPrefetchIterDataset(
        DevicePutIterDataset(on_host, device), prefetch_buffer_size=device_buffer_size
    )
