"""The workloads' data. Files are written once, by the peers' writers, under $EINKORN_INPUTS."""

import atexit
import gzip
import io
import os
import pathlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator

import numpy as np

# How many times its usual size a workload is, if it can grow.
SCALE = int(os.environ.get("EINKORN_SCALE", "1"))
ROOT = pathlib.Path(
    os.environ.get("EINKORN_INPUTS", pathlib.Path(tempfile.gettempdir(), "einkorn-benchmarks")),
    f"x{SCALE}",
)
FASHION_MNIST = pathlib.Path("/usr/share/datasets/fashion-mnist")


def cached(name: str, make: Callable[[str], None]) -> str:
    """Returns the path of a file or folder, which `make` writes if it is not there yet."""
    path = ROOT / name
    if not path.exists():
        ROOT.mkdir(parents=True, exist_ok=True)
        staging = pathlib.Path(tempfile.mkdtemp(dir=ROOT))
        try:
            make(str(staging / name))
            (staging / name).rename(path)
        finally:
            shutil.rmtree(staging)
    return str(path)


def scratch() -> str:
    """An empty folder, which is removed at exit."""
    ROOT.mkdir(parents=True, exist_ok=True)
    atexit.register(shutil.rmtree, path := tempfile.mkdtemp(dir=ROOT), ignore_errors=True)
    return path


def folder(name: str, files: Callable[[], Iterable[tuple[str, bytes]]]) -> str:
    def make(path: str) -> None:
        for relative, data in files():
            (file := pathlib.Path(path, relative)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)

    return cached(name, make)


def listing(root: str) -> list[str]:
    return sorted(str(path) for path in pathlib.Path(root).rglob("*") if path.is_file())


def array_record(name: str, records: Callable[[], Iterable[bytes]], options: str) -> str:
    def make(path: str) -> None:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(path, options)
        for record in records():
            writer.write(record)
        writer.close()

    return cached(name, make)


def tfrecord(name: str, records: Callable[[], Iterable[bytes]]) -> str:
    def make(path: str) -> None:
        import tensorflow as tf

        with tf.io.TFRecordWriter(path) as writer:
            for record in records():
                writer.write(record)

    return cached(name, make)


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        data = gzip.decompress((FASHION_MNIST / name).read_bytes())
        return np.frombuffer(data[header:] * SCALE, np.uint8)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images, read("train-labels-idx1-ubyte.gz", 8).astype(np.int64)


def fashion_mnist_examples() -> Iterator[bytes]:
    from tensorflow.core.example import example_pb2

    for image, label in zip(*fashion_mnist(), strict=True):
        example = example_pb2.Example()
        example.features.feature["image"].bytes_list.value.append(image.tobytes())
        example.features.feature["label"].int64_list.value.append(int(label))
        yield example.SerializeToString()


def photographs() -> list[np.ndarray]:
    from skimage import data

    photos = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    return [*photos, data.immunohistochemistry(), data.stereo_motorcycle()[0]]


def jpegs(count: int = 2048) -> Iterator[bytes]:
    """ImageNet-sized JPEGs (500 x 375, quality 90), each a mosaic of four crops of photographs."""
    from PIL import Image

    photos = photographs()
    rng = np.random.default_rng(0)

    def tile() -> np.ndarray:
        photo = photos[rng.integers(len(photos))]
        y, x = rng.integers(photo.shape[0] - 188), rng.integers(photo.shape[1] - 250)
        return photo[y : y + 188, x : x + 250]

    for _ in range(count):
        mosaic = np.vstack([np.hstack([tile(), tile()]) for _ in range(2)])[:375]
        Image.fromarray(mosaic).save(file := io.BytesIO(), "JPEG", quality=90)
        yield from [file.getvalue()] * SCALE


def documents(count: int = 40_000 * SCALE) -> Iterator[bytes]:
    """Tokens as int32, in lengths like those of web text."""
    rng = np.random.default_rng(0)
    for length in np.clip(rng.lognormal(5.5, 1.0, count), 8, 2048).astype(int):
        yield rng.integers(1, 50_000, length, dtype=np.int32).tobytes()
