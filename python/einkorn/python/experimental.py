"""The same as `einkorn.experimental`."""

from einkorn.experimental import *  # noqa: F403
from einkorn.experimental import __all__ as __all__
