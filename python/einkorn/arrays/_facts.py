"""What `einkorn info` and a notebook say about an array. It comes from the metadata alone."""

import html
import math
from typing import Any

from einkorn._base.html import html_table


def size_text(count: float) -> str:
    """A number of bytes, as "1.5 GiB"."""
    units = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = next((n for n in range(len(units)) if count < 1024 ** (n + 1)), len(units) - 1)
    return f"{count / 1024**power:,.{1 if power else 0}f} {units[power]}"


def _codec_names(codecs: Any) -> list[str]:
    """Flattens any format's description of its codecs."""
    if isinstance(codecs, list):
        return [name for codec in codecs for name in _codec_names(codec)]
    if not isinstance(codecs, dict):
        return [codecs] if isinstance(codecs, str) else []
    if name := codecs.get("name") or codecs.get("id") or codecs.get("type"):
        settings = codecs.get("configuration", codecs)
        inner = [settings["cname"]] if "cname" in settings else _codec_names(settings.get("codecs"))
        return [f"{name}({', '.join(inner)})" if inner else name]
    keys = "codecs", "filters", "compressor", "compression", "encoding"
    return _codec_names([codecs.get(key) for key in keys])


def array_facts(array: Any) -> dict[str, Any]:
    """Plain data. What a view does not have is left out."""
    schema, layout = array.schema.to_json(), array.chunk_layout
    is_bounded = all(dimension.finite for dimension in array.domain)
    facts: dict[str, Any] = {}
    if array.kvstore is not None:
        facts["format"] = array.spec(minimal_spec=True)._json["driver"]
    facts["shape"] = [dimension.size if dimension.finite else None for dimension in array.domain]
    if is_bounded and any(array.origin):
        facts["origin"] = list(array.origin)
    if any(array.domain.labels):
        facts["labels"] = list(array.domain.labels)
    facts["dtype"] = array.dtype.name
    chunks, shards = layout.read_chunk.shape, layout.write_chunk.shape
    if chunks and any(chunks):
        facts["chunks"] = list(chunks)
        if shards != chunks:
            facts["shards"] = list(shards)
    if "codec" in schema:
        facts["codecs"] = _codec_names(schema["codec"])
    if "fill_value" in schema:
        facts["fill_value"] = schema["fill_value"]
    if is_bounded and not array.dtype.numpy_dtype.hasobject:
        facts["bytes"] = math.prod(array.shape) * array.dtype.numpy_dtype.itemsize
    return facts


def fact_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """The facts for people to read."""

    def row(name: str, value: Any) -> tuple[str, str]:
        if name == "bytes":
            return "size", size_text(value)
        if name in ("shape", "chunks", "shards"):
            return name, " x ".join("?" if n is None else f"{n:,}" for n in value) or "scalar"
        if isinstance(value, list):
            return name, ", ".join(map(str, value)) or "none"
        return name.replace("_", " "), f"{value:,}" if type(value) is int else str(value)

    return [row(name, value) for name, value in facts.items()]


def array_html(array: Any) -> str:
    rows = [(name, html.escape(text)) for name, text in fact_rows(array_facts(array))]
    return html_table("einkorn array", rows)
