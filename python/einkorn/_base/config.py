"""Grain's global settings."""

from typing import Any

from einkorn.errors import InvalidArgumentError

_DEFAULTS: dict[str, Any] = {
    "py_dataset_visualization_output_dir": None,
    "py_debug_mode": False,
    "py_permanently_disable_stats": False,
    "py_relay_sigterm_to_main": False,
    "py_traceback_filtering": "auto",
    "tf_interleaved_shuffle": False,
    "tf_interleaved_shuffle_block_size": 10,
    "tf_interleaved_shuffle_parallel_blocks": 10,
    "tf_lookup_batch_size": 100,
    "tf_lookup_fast_warmup": False,
    "tf_lookup_num_parallel_calls": -1,
    "tf_optimized_sequential_read": False,
    "tf_prefetch_buffer_size": -1,
}


class _UnknownOptionError(InvalidArgumentError, AttributeError):
    pass


class Config:
    """Holds the settings that Grain has. Only `py_debug_mode` has an effect.

    With it, each iterator logs its `stats()` to the `einkorn` logger when it ends or is closed.

    >>> import einkorn as ek
    >>> ek.config.update("py_debug_mode", False)
    >>> ek.config.py_debug_mode
    False
    """

    def update(self, name: str, value: Any) -> None:
        """Sets an option."""
        self.get_or_default(name)
        vars(self)[name] = value

    def get_or_default(self, name: str) -> Any:
        """Returns an option's value."""
        if name not in _DEFAULTS:
            raise _UnknownOptionError(f"Unrecognized config option: {name}")
        return vars(self).get(name, _DEFAULTS[name])

    def __getattr__(self, name: str) -> Any:
        return self.get_or_default(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise InvalidArgumentError("Please use update().")


config = Config()
