"""Where a store keeps its values, so that a job knows its source in its target."""

import os
from typing import Any

# The schemes that einkorn's own stores have for the same places.
_SCHEMES = {"gcs": "gs", "s3a": "s3", "GCSStore": "gs", "S3Store": "s3", "AzureStore": "az"}


def _in_filesystem(fs: Any, root: str) -> str:
    fs = getattr(fs, "sync_fs", fs)
    scheme = fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0]
    if scheme == "file":
        return os.path.abspath(root)
    scheme = _SCHEMES.get(scheme, scheme)
    # Other filesystems have a host or an archive that their paths do not name.
    return f"{scheme}://{root}" if scheme in ("gs", "s3") else f"<{fs._fs_token}>{root}"


def location_of(store: Any) -> str:
    """A path, a URL or another name. It is empty for a kind of store that is not known."""
    for package, kind in (
        (it.__module__.partition(".")[0], it.__name__) for it in type(store).__mro__
    ):
        match package, kind:
            case "fsspec", "FSMap":
                return _in_filesystem(store.fs, store.root)
            case "zarr", "FsspecStore":
                return _in_filesystem(store.fs, store.path)
            case "zarr", "LocalStore":
                return os.path.abspath(str(store.root))
            case "zarr", "MemoryStore":
                return f"<{id(store._store_dict):#x}>"
            case "zarr", "WrapperStore":
                return location_of(store._store)
            case "zarr", "ObjectStore":
                return location_of(store.store)
            case "obstore", "LocalStore":
                return os.path.abspath(store.prefix or "/")
            case "obstore", "GCSStore" | "S3Store" | "AzureStore":
                bucket = store.config.get("bucket") or store.config.get("container_name")
                return f"{_SCHEMES[kind]}://{bucket}/{store.prefix or ''}"
    return ""
