"""The arrays of NumPy, PyTorch and JAX: their shards on the way out, and on the way back."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._checkpoint import distributed_tensors
from einkorn.arrays._dtype import numpy_dtype
from einkorn.errors import InvalidArgumentError, UnsupportedError

# The start and the stop along each dimension.
Box = tuple[tuple[int, int], ...]

# Each of their elements takes a byte in memory, and is stored as that uint8.
_NARROW_DTYPES = ("int2", "uint2", "int4", "uint4", "float4_e2m1fn", "float4_e2m1fn_x2")


def whole(shape: tuple[int, ...]) -> Box:
    return tuple((0, size) for size in shape)


def _box_of(index: tuple[slice, ...], shape: tuple[int, ...]) -> Box:
    """Dimensions past the index, which hold a PRNG key's words, are taken whole."""
    cut = tuple(part.indices(size)[:2] for part, size in zip(index, shape, strict=False))
    return cut + whole(shape[len(cut) :])


def _is_jax(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def _is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_key(value: Any) -> bool:
    jax = sys.modules["jax"]
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def dtype_name(dtype: Any) -> str:
    """As a checkpoint spells it, whichever framework's it is."""
    if not isinstance(dtype, np.dtype):
        return str(dtype).removeprefix("torch.")
    return f"U{dtype.itemsize // 4}" if dtype.kind == "U" else str(dtype.name)


def memory_dtype(name: str) -> np.dtype[Any]:
    """NumPy's dtype for one that a checkpoint names. PyTorch's packed pairs stay bytes."""
    if name not in _NARROW_DTYPES:
        return numpy_dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, np.uint8))


# Saving.


@dataclasses.dataclass
class Source:
    """An array to save."""

    notes: dict[str, Any]  # What a restore must know, beyond the elements.
    dtype: str
    shape: tuple[int, ...]
    shards: _core.ShardList
    # Takes a shard's number. Gives what fetches it, having begun any copy from a device.
    begin_fetch: Callable[[int], Callable[[], np.ndarray]]
    may_change: bool
    # Of a part that is stored from another host, and must be the same here: its digest, by box.
    agreed: dict[Box, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.dtype in _NARROW_DTYPES:
            self.notes["dtype"], self.dtype = self.dtype, "uint8"


def find_source(value: Any, host: int, hosts: int) -> Source | None:
    """None if it is no array."""
    if isinstance(value, np.ndarray | np.generic):
        return _numpy_source(value)
    if _is_torch(value):
        return _torch_source(value, host, hosts)
    return _jax_source(value, host) if _is_jax(value) else None


@functools.lru_cache(1024)
def _own_copy(shape: tuple[int, ...]) -> _core.ShardList:
    return _core.ShardList.of([(whole(shape), [])])


def _numpy_source(value: Any) -> Source:
    array = np.asarray(value)
    is_masked = hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray)
    if is_masked or array.dtype.kind in "OST" or array.dtype.name.startswith("void"):
        raise UnsupportedError(
            f"{'a masked array' if is_masked else f'an array of {array.dtype}'} cannot be stored"
        )
    notes = {"origin": "numpy scalar" if isinstance(value, np.generic) else "numpy"}

    def fetch() -> np.ndarray:
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    shards = _own_copy(array.shape)
    return Source(notes, dtype_name(array.dtype), array.shape, shards, lambda _: fetch, True)


def _check_dense(tensor: Any) -> None:
    if tensor.layout != sys.modules["torch"].strided or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            "a sparse, nested or quantized tensor is not supported; use a dense one"
        )


def _shard_list(holders: dict[Box, set[int]]) -> _core.ShardList:
    """In an order that is the same on every host."""
    return _core.ShardList.of([(box, sorted(holders[box])) for box in sorted(holders)])


def _torch_shards(tensor: Any, host: int, hosts: int) -> _core.ShardList:
    boxes = distributed_tensors.boxes_by_writer(tensor)
    if host != distributed_tensors.own_rank() or max(boxes) >= hosts:
        raise InvalidArgumentError(
            "it spans PyTorch's ranks, so pass hosts=einkorn.sharding.ShardByTorchRank()"
        )
    holders: dict[Box, set[int]] = {}
    for rank, box in boxes.items():
        holders.setdefault(box, set()).add(rank)
    return _shard_list(holders)


def _torch_source(tensor: Any, host: int, hosts: int) -> Source:
    _check_dense(tensor)
    if tensor.is_meta:
        raise InvalidArgumentError("a tensor on the meta device has no values")
    torch, shape = sys.modules["torch"], tuple(tensor.shape)
    shards, boxes = _own_copy(shape), {}
    if distributed_tensors.is_distributed(tensor):
        shards, boxes = (
            _torch_shards(tensor, host, hosts),
            distributed_tensors.boxes_by_rank(tensor),
        )
        tensor = tensor.detach().to_local()

    def fetch() -> np.ndarray:
        on_host = tensor.detach().cpu().resolve_conj().resolve_neg()
        # NumPy lacks some dtypes, and only the bytes matter.
        same_size = {1: torch.uint8, 2: torch.int16}.get(on_host.element_size(), on_host.dtype)
        array: np.ndarray = on_host.view(same_size).numpy()
        return array

    dtype, is_shared = dtype_name(tensor.dtype), tensor.device.type == "cpu"
    source = Source({"origin": "torch"}, dtype, shape, shards, lambda _: fetch, is_shared)
    if host in boxes and len(boxes) < hosts:
        source.agreed[boxes[host]] = _core.content_digest(fetch().tobytes())
    return source


@functools.lru_cache(1024)
def _jax_shards(
    sharding: Any, shape: tuple[int, ...], is_local: bool
) -> tuple[list[Box], _core.ShardList]:
    """The distinct shards."""
    holders: dict[Box, set[int]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        hosts = holders.setdefault(_box_of(index, shape), set())
        if not is_local:
            hosts.add(device.process_index)
    return sorted(holders), _shard_list(holders)


def _jax_source(array: Any, host: int) -> Source:
    jax = sys.modules["jax"]
    if isinstance(array, jax.core.Tracer) or array.is_deleted():
        raise InvalidArgumentError("it has been deleted or donated, or is being traced")
    notes: dict[str, Any] = {"origin": "jax"}
    if _is_key(array):
        impl = str(jax.random.key_impl(array))
        notes["key"] = {"impl": impl, "dtype": str(array.dtype), "rank": array.ndim}
        array = jax.random.key_data(array)
    elif array.weak_type:
        notes["weak"] = True
    is_local = array.is_fully_addressable
    if not is_local and host != jax.process_index():
        raise InvalidArgumentError("it spans JAX's processes, so `hosts` must be those")
    boxes, shards = _jax_shards(array.sharding, array.shape, is_local)

    @functools.cache
    def at_hand() -> dict[Box, Any]:
        return {_box_of(part.index, array.shape): part.data for part in array.addressable_shards}

    def begin_fetch(number: int) -> Callable[[], np.ndarray]:
        data = at_hand()[boxes[number]]
        data.copy_to_host_async()
        # On a CPU this is a view, which JAX neither frees nor gives to a computation to overwrite.
        return lambda: np.asarray(data)

    return Source(notes, dtype_name(array.dtype), array.shape, shards, begin_fetch, False)


# Restoring.


@dataclasses.dataclass
class Target:
    """The parts of an array to read, and what makes the leaf of them."""

    boxes: list[Box]
    build: Callable[[list[np.ndarray]], Any]


def is_array_like(like: Any) -> bool:
    return hasattr(like, "shape") and hasattr(like, "dtype")


def find_target(notes: dict[str, Any], dtype: str, shape: tuple[int, ...], like: Any) -> Target:
    """`like` has the array's shape and dtype. If it is None, the array comes back as it was."""
    origin = notes.get("origin", "numpy") if like is None else _origin_of(like)
    if like is None and origin in ("jax", "torch") and importlib.util.find_spec(origin) is None:
        origin = "numpy"
    if origin == "torch":
        return Target([_torch_box(shape, like)], lambda parts: _to_torch(parts[0], dtype, like))
    if origin == "jax" and _jax_has(dtype):
        return _jax_target(notes, shape, like)
    if origin == "jax" and like is not None:
        raise InvalidArgumentError(f"JAX would not keep it as {dtype}; set jax_enable_x64")
    return Target([whole(shape)], lambda parts: parts[0][() if origin == "numpy scalar" else ...])


def _origin_of(like: Any) -> str:
    if _is_torch(like):
        _check_dense(like)
        return "torch"
    jax = sys.modules.get("jax")
    if jax is not None and isinstance(like, jax.Array | jax.ShapeDtypeStruct):
        return "jax"
    return "numpy scalar" if isinstance(like, np.generic) else "numpy"


def _torch_box(shape: tuple[int, ...], like: Any) -> Box:
    if not distributed_tensors.is_distributed(like):
        return whole(shape)
    box = distributed_tensors.boxes_by_rank(like).get(distributed_tensors.own_rank())
    if box is None:
        raise InvalidArgumentError("this rank is not in its mesh in `like`; leave it out here")
    return box


def _to_torch(array: np.ndarray, dtype: str, like: Any) -> Any:
    import torch

    same_size = {1: np.uint8, 2: np.int16}.get(array.itemsize, array.dtype)
    tensor = torch.from_numpy(array.view(same_size)).view(getattr(torch, dtype))
    if like is None:
        return tensor
    tensor = tensor if like.is_meta else tensor.to(like.device)
    if distributed_tensors.is_distributed(like):
        tensor = distributed_tensors.from_local(tensor, like)
    if isinstance(like, torch.nn.Parameter):
        return torch.nn.Parameter(tensor, like.requires_grad)
    return tensor.requires_grad_(like.requires_grad)


def _jax_has(dtype: str) -> bool:
    import jax

    return bool(jax.dtypes.canonicalize_dtype(dtype) == dtype)


def _jax_target(notes: dict[str, Any], shape: tuple[int, ...], like: Any) -> Target:
    import jax

    key = notes.get("key")
    outer = shape[: key["rank"]] if key else shape

    def put(part: np.ndarray, where: Any) -> Any:
        array = jax.device_put(part, where)
        return jax.random.wrap_key_data(array, impl=key["impl"]) if key else array

    def finish(array: Any) -> Any:
        return _weakly_typed(array) if notes.get("weak") else array

    # An array that was on no device in particular must stay free to join any mesh.
    sharding = like.sharding if like is not None and getattr(like, "committed", True) else None
    if sharding is None:
        return Target([whole(shape)], lambda parts: finish(put(parts[0], None)))
    sharding = _on_devices(sharding)
    indices = sharding.addressable_devices_indices_map(outer)
    places = {device: _box_of(index, shape) for device, index in indices.items()}
    boxes = list(dict.fromkeys(places.values()))

    def build(parts: list[np.ndarray]) -> Any:
        by_box, memory = dict(zip(boxes, parts, strict=True)), sharding.memory_kind
        # Newer versions of JAX warn about the class, and older ones lack the function.
        on = getattr(jax.sharding, "make_single_device_sharding", None)
        on = on or jax.sharding.SingleDeviceSharding
        arrays = [
            put(by_box[box], on(device, memory_kind=memory)) for device, box in places.items()
        ]
        return finish(jax.make_array_from_single_device_arrays(outer, sharding, arrays))

    return Target(boxes, build)


def _on_devices(sharding: Any) -> Any:
    """`jax.eval_shape` gives shardings on an abstract mesh, which stands for the current one."""
    import jax

    if isinstance(getattr(sharding, "mesh", None), jax.sharding.Mesh | None):
        return sharding
    mesh = getattr(jax.sharding, "get_mesh", lambda: None)()
    if mesh is None or mesh.empty or mesh.shape != sharding.mesh.shape:
        raise InvalidArgumentError(
            "its sharding in `like` is on an abstract mesh; restore within `jax.set_mesh`"
        )
    return jax.sharding.NamedSharding(mesh, sharding.spec)


def _weakly_typed(array: Any) -> Any:
    """A weak type decides the dtypes of later results. JAX has no public way to set it."""
    shards = [shard.data for shard in array.addressable_shards]
    return type(array)(array.aval.update(weak_type=True), array.sharding, shards, array.committed)


def holds_in_pairs(like: Any, dtype: str, shape: tuple[int, ...]) -> bool:
    """Whether it is PyTorch's tensor for such an array, with two elements to a byte."""
    if dtype != "float4_e2m1fn" or dtype_name(like.dtype) != dtype + "_x2" or not like.shape:
        return False
    return (*like.shape[:-1], 2 * like.shape[-1]) == shape


def paired_target(like: Any) -> Target:
    pairs = find_target({}, dtype_name(like.dtype), tuple(like.shape), like)

    def pack(part: np.ndarray) -> np.ndarray:
        halves = part.view(np.uint8)
        packed: np.ndarray = halves[..., ::2] & 15 | halves[..., 1::2] << 4
        return packed

    boxes = [(*box[:-1], (2 * box[-1][0], 2 * box[-1][1])) for box in pairs.boxes]
    return Target(boxes, lambda parts: pairs.build([pack(part) for part in parts]))
