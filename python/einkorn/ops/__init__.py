"""Transforms that run in C++, on every core and without the GIL.

Give them to `map`, `random_map` or `apply`, or call them by hand on one element. `key` names the
value of a dict to work on, or several; without it, an op works on the element itself.

    >>> import numpy as np
    >>> from einkorn import ops
    >>> ops.Normalize(mean=0, std=255, key="image").map({"image": np.uint8([0, 51]), "label": 7})
    {'image': array([0. , 0.2], dtype=float32), 'label': 7}
"""

from einkorn.ops import _classes
from einkorn.ops._classes import *  # noqa: F403
from einkorn.ops._holders import Compose as Compose
from einkorn.ops._holders import RandomApply as RandomApply
from einkorn.ops._holders import Views as Views
from einkorn.ops._log_mel import LogMel as LogMel
from einkorn.ops._tokenize import Tokenize as Tokenize

__all__ = sorted([*_classes.__all__, "Compose", "LogMel", "RandomApply", "Tokenize", "Views"])
