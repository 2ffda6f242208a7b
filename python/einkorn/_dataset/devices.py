"""The builders of the stages that hand elements to PyTorch or to JAX's devices."""

from __future__ import annotations

from typing import Any

from einkorn._engine.stage import Stage, builds
from einkorn._engine.steps import Step


def _map_after(stage: Stage, function: Any, keep_alive: list[Any], *, is_local: bool) -> Any:
    step = Stage("step", stage._parents, transform=Step("map", function), is_local=is_local)
    keep_alive.append(step)
    return step._lower()


@builds("to_torch")
def _build_to_torch(stage: Stage, keep_alive: list[Any]) -> Any:
    """It converts on the thread that reads it, so no more than is asked for reaches the device."""
    from einkorn._elements.torch import ToTorch

    return _map_after(stage, ToTorch(**stage._arguments), keep_alive, is_local=True)


class _DevicePut:
    def __init__(self, device: Any) -> None:
        self._device = device

    def __call__(self, element: Any) -> Any:
        import jax

        return jax.device_put(element, self._device)


@builds("device_put")
def _build_device_put(stage: Stage, keep_alive: list[Any]) -> Any:
    return _map_after(
        stage, _DevicePut(stage._arguments["placeholder"]), keep_alive, is_local=False
    )
