"""xarray's data sets in Zarr, read and written by einkorn.

>>> import xarray as xr
>>> from einkorn.xarray import to_zarr
>>> to_zarr(xr.Dataset({"heat": ("day", [281.5, 283.0])}), "weather.zarr")
>>> to_zarr(xr.Dataset({"heat": ("day", [279.0])}), "weather.zarr", append_dim="day")
>>> xr.open_dataset("weather.zarr", engine="einkorn").heat.values
array([281.5, 283. , 279. ])
"""

from einkorn._xarray.reading import EinkornBackendEntrypoint
from einkorn._xarray.writing import to_zarr

__all__ = ["EinkornBackendEntrypoint", "to_zarr"]
