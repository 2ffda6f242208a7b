"""Damaged metadata and chunks give einkorn's own errors, or data, and never a crash."""

import contextlib
import json
import random

import numpy as np
import pytest

import einkorn.arrays as ts
from einkorn import errors

SHARDED = ts.ChunkLayout(read_chunk_shape=[2, 2, 2, 1], write_chunk_shape=[4, 4, 4, 1])
SEGMENTS = {"scale_metadata": {"encoding": "compressed_segmentation"}}
ARRAYS = [
    ({"driver": "zarr3"}, "zarr.json", SHARDED),
    ({"driver": "zarr"}, ".zarray", None),
    ({"driver": "n5"}, "attributes.json", None),
    ({"driver": "neuroglancer_precomputed", **SEGMENTS}, "info", None),
    ({"driver": "neuroglancer_precomputed"}, "info", SHARDED),
]
ODD_VALUES = [None, 0, -1, 3, 2**61, 2**64 - 1, 1.5, "", "x", [], [0], {}, True, [[]]]


def changed(json, rng):
    if not isinstance(json, dict | list) or not json or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(json) if isinstance(json, dict) else range(len(json)))
    json[key] = changed(json[key], rng)
    return json


@pytest.mark.parametrize(("spec", "metadata_key", "layout"), ARRAYS)
def test_random_damage(spec, metadata_key, layout):
    rng = random.Random(0)
    store = ts.KvStore.open("memory://").result()
    options = {"dtype": ts.uint32, "shape": [8, 8, 8, 1], "chunk_layout": layout}
    data = np.arange(512, dtype=np.uint32).reshape(8, 8, 8, 1)
    ts.open(spec, kvstore=store, create=True, **options).result().write(data).result()
    good = {key: store[key] for key in store}
    refused = 0
    for _ in range(400):
        if rng.random() < 0.6:
            store[metadata_key] = json.dumps(changed(json.loads(store[metadata_key]), rng))
        else:
            key = rng.choice(list(good))
            value = bytearray(good[key])
            value[rng.randrange(min(len(value), 100))] = rng.randrange(256)
            store[key] = value
        refused += 1
        with contextlib.suppress(errors.Error):
            array = ts.open({"driver": spec["driver"]}, kvstore=store).result()
            corner = array.translate_to[0][ts.d[:][:1]]
            corner.write(corner.read().result()).result()
            refused -= 1
        for key, value in good.items():
            store[key] = value
    assert refused > 100
