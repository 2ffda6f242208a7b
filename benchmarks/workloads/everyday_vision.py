"""Ordinary programs on pictures."""

import importlib
import io
import os
import pathlib
import tarfile
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.everyday import (
    Comparisons,
    count,
    einkorn,
    in_tuned_grain,
)
from benchmarks.pipelines import each_epoch
from benchmarks.workload import repeated
from benchmarks.workloads import cpp_api

WORKLOADS = Comparisons()


def thumbnails():
    """3,000 JPEGs of 64 x 64 in 100 class folders."""

    def files():
        from PIL import Image

        photo = inputs.photographs()[0]
        for i, (y, x) in enumerate(np.random.default_rng(0).integers(448, size=(3000, 2))):
            Image.fromarray(photo[y : y + 64, x : x + 64]).save(file := io.BytesIO(), "JPEG")
            yield f"n{i % 100:02}/{i}.jpg", file.getvalue()

    return inputs.folder("thumbnails", files)


def small_pictures():
    ek, on = einkorn(), {"key": "image"}
    steps = [ek.ops.DecodeImage(**on), ek.ops.RandomCrop(64, 4, **on), ek.ops.RandomFlip(**on)]
    examples = ek.MapDataset.source(ek.sources.FolderDataSource(thumbnails())).seed(0).shuffle()
    return examples.apply([*steps, ek.ops.Normalize(127.5, 64, **on)]).to_iter_dataset().batch(128)


def small_pictures_in_grain():
    import simplejpeg

    def load(path, rng):
        canvas, (y, x) = np.zeros((72, 72, 3), np.uint8), rng.integers(9, size=2)
        canvas[4:68, 4:68] = simplejpeg.decode_jpeg(pathlib.Path(path).read_bytes())
        image = canvas[y : y + 64, x : x + 64][:, :: 1 if rng.random() < 0.5 else -1]
        return {"image": (image - np.float32(127.5)) / np.float32(64), "label": 0}

    return each_epoch(in_tuned_grain(inputs.listing(thumbnails()), load).batch(128), "label")


def list_with_python():
    """As torchvision's ImageFolder does."""
    root = thumbnails()
    return lambda: len(
        [
            (os.path.join(folder, name), label)
            for label, kind in enumerate(sorted(os.listdir(root)))
            for folder, _, names in sorted(os.walk(os.path.join(root, kind)))
            for name in sorted(names)
            if name.lower().endswith((".jpg", ".png"))
        ]
    )


def serve_natively():
    ops, photos = einkorn().ops, list(inputs.jpegs(50))
    steps = [ops.DecodeImage(), ops.Resize(256), ops.CenterCrop(224), ops.Normalize(127.5, 64)]
    prepare = ops.Compose(steps)
    return repeated(len(photos), lambda i: prepare(photos[i]))


def serve_with_opencv():
    import cv2
    import simplejpeg

    def prepare(photo):
        image = cv2.resize(simplejpeg.decode_jpeg(photo), (341, 256))[16:240, 58:282]
        return (image - np.float32(127.5)) / np.float32(64)

    photos = list(inputs.jpegs(50))
    return repeated(len(photos), lambda i: prepare(photos[i]))


def mix_batches(make):
    images = np.random.default_rng(0).random((32, 3, 224, 224), np.float32)
    batch, mix = {"image": images, "label": np.arange(32)}, make()
    return repeated(20, lambda i: mix(batch, np.random.default_rng(i)))


def mixup_with_numpy(batch, rng):
    share, labels = np.float32(rng.beta(0.8, 0.8)), np.eye(1000, dtype=np.float32)[batch["label"]]
    return [share * it + (1 - share) * np.roll(it, 1, 0) for it in (batch["image"], labels)]


def gzip_tar():
    def make(path):
        with tarfile.open(path, "w:gz", compresslevel=6) as tar:
            for i, name in enumerate(inputs.listing(thumbnails())):
                tar.add(name, f"{i}.jpg")

    return inputs.cached("thumbnails.tar.gz", make)


WORKLOADS.compare(
    "small_pictures",
    "images",
    einkorn=lambda: each_epoch(small_pictures(), "label"),
    einkorn_cpp=lambda: cpp_api.from_cpp(einkorn().dumps(small_pictures())),
    grain_tuned=small_pictures_in_grain,
)
WORKLOADS.compare(
    "list_folders",
    "files",
    einkorn=lambda: lambda: len(einkorn().sources.FolderDataSource(thumbnails())),
    python=list_with_python,
)
WORKLOADS.compare("serve_picture", "images", einkorn=serve_natively, opencv=serve_with_opencv)
WORKLOADS.compare(
    "mixup",
    "batches",
    einkorn=partial(mix_batches, lambda: einkorn().ops.MixBatch(1000, cutmix=0).random_map),
    numpy=partial(mix_batches, lambda: mixup_with_numpy),
)
WORKLOADS.compare(
    "gzip_tar",
    "samples",
    einkorn=lambda: count(einkorn().experimental.WebDatasetIterDataset(gzip_tar())),
    webdataset=lambda: count(
        importlib.import_module("webdataset").WebDataset(gzip_tar(), shardshuffle=False)
    ),
)
