"""The formats that arrays are converted to, by the names of their drivers."""

from einkorn.arrays._images import ome

PRECOMPUTED = ome.PRECOMPUTED
# The driver for each value of --format.
FORMATS = {"zarr3": "zarr3", "zarr2": "zarr", "n5": "n5", "precomputed": PRECOMPUTED}
# The files of metadata in each format. An array is made with the first.
OWN_FILES = {
    "zarr": (".zarray", ".zattrs", ".zgroup", ".zmetadata"),
    "zarr3": ("zarr.json",),
    "n5": ("attributes.json",),
    PRECOMPUTED: ("info",),
}
CHECKPOINT_FORMATS = ("zarr", "safetensors", "orbax")
