"""What `einkorn.xarray` is made of."""
