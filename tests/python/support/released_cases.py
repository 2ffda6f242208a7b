"""Pipelines whose saved text, middle state and output were stored by release 0.1.

The cases use only what that release had. Running this module with a release's package stores its
samples: `python -m support.released_cases FOLDER PLUGIN`.
"""

import hashlib
import io
import json
import pathlib
import shutil
import sys
import tempfile
import warnings

import numpy as np
from PIL import Image

import einkorn as ek
import einkorn.arrays as ts
from einkorn import experimental as x
from einkorn import ops
from einkorn.sharding import ShardOptions
from support import saved_cases
from support.comparing import plain

# Stands for the folder of the files in a stored text.
FOLDER = "/samples"


def make_files(folder):
    saved_cases.make_files(folder)
    rng = np.random.default_rng(1)
    picture = Image.fromarray(rng.integers(256, size=(40, 24, 3), dtype=np.uint8))

    def encoded(image, kind, orientation=1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        image.save(file := io.BytesIO(), kind, exif=exif)
        return file.getvalue()

    whole = encoded(picture, "JPEG")
    scan = whole.index(b"\xff\xda")
    pictures = [
        encoded(picture, "JPEG", 6),
        encoded(picture, "PNG", 3),
        encoded(picture, "WEBP", 8),
        encoded(Image.fromarray(rng.integers(2**16, size=(9, 7), dtype=np.uint16)), "PNG"),
        whole[: (scan + len(whole)) // 2] + b"\xff\xd9",
    ]
    with ek.records.ArrayRecordWriter(folder / "pictures") as file:
        for data in pictures:
            file.write(data)
    with ek.records.ArrayRecordWriter(folder / "masks") as file:
        for _ in range(4):
            mask = 10 * rng.integers(3, size=64, dtype=np.int32)
            file.write(ek.records.encode_example({"image": rng.bytes(192), "mask": mask.tobytes()}))
    shutil.copytree(folder / "tfds", folder / "odd_tfds")
    odd = {"pythonClassName": "my_project.Tokens", "jsonFeature": {"json": "{}"}}
    features = {"featuresDict": {"features": {"label": {"classLabel": {}}, "tokens": odd}}}
    (folder / "odd_tfds/features.json").write_text(json.dumps(features))
    layout = ts.ChunkLayout(chunk_shape=[8, 8])
    spec = {"driver": "zarr3", "kvstore": f"file://{folder}/wide.zarr/"}
    wide = ts.open(spec, create=True, dtype=ts.uint8, shape=[40, 40], chunk_layout=layout).result()
    wide.write(rng.integers(256, size=(40, 40), dtype=np.uint8)).result()


class Pairs(ek.IterDataset):
    """A user's stage, with a state of its own."""

    def __iter__(self):
        return PairsIterator(iter(self._parent))


class PairsIterator(ek.DatasetIterator):
    def __next__(self):
        return [next(self._parent), next(self._parent)]

    def get_state(self):
        return {"inner": self._parent.get_state()}

    def set_state(self, state):
        self._parent.set_state(state["inner"])


def changed_cases(folder):
    """Those whose data or order a later release changes, unless it is told not to.

    Each is a function of the arguments that bring the old behaviour back.
    """
    numbers, source = ek.MapDataset.range(20), ek.MapDataset.source
    pictures = source(ek.sources.ArrayRecordDataSource(folder / "pictures"))
    masks = source(ek.sources.ArrayRecordDataSource(folder / "masks")).apply(
        [
            ops.ParseExample(),
            ops.DecodeRaw("uint8", (8, 8, 3), key="image"),
            ops.DecodeRaw("int32", (8, 8), key="mask"),
        ]
    )
    flipped = masks.random_map(ops.RandomFlip(["image", "mask"]), seed=1)
    wide = ts.open(str(folder / "wide.zarr")).result()
    both = ["image", "mask"]
    return {
        "pictures": lambda **old: pictures.map(ops.DecodeImage(**old)),
        "pictures as they are": lambda **old: pictures.map(
            ops.Compose([ops.DecodeImage(None, **old), ops.CenterCrop(6)])
        ),
        "resized masks": lambda **old: masks.map(ops.Resize((5, 5), both, **old)),
        "cropped masks": lambda **old: masks.random_map(
            ops.RandomResizedCrop(5, key=both, **old), seed=1
        ),
        "odd features": lambda **old: source(ek.sources.TFDSDataSource(folder / "odd_tfds", **old)),
        "repeated slice": lambda **old: numbers.shuffle(0)[:15].repeat(3, **old),
        "repeated shuffled stream": lambda **old: (
            numbers.to_iter_dataset().shuffle(8, 1).repeat(3, **old)
        ),
        "repeated random stream": lambda **old: flipped.to_iter_dataset().repeat(4, **old),
        "split of a shuffle": lambda **old: (
            flipped.shuffle(2).split([0.75, 0.25], **old)[0].repeat(4)
        ),
        "many patches": lambda **old: ek.patches(
            {"a": wide}, shape=(2, 2), count=3000, seed=3, cache_bytes=600, **old
        ).batch(100),
    }


def loaders(folder):
    source = ek.sources.ArrayRecordDataSource(f"{folder}/ar@3")
    sampler = ek.samplers.IndexSampler(12, ShardOptions(1, 2), True, 3, seed=5)
    prepare = [ops.ParseExample(["image"]), ops.DecodeImage(key="image")]
    augment = [ops.RandomCrop(6, key="image"), ek.transforms.Batch(4)]
    return {
        "loader": ek.DataLoader(data_source=source, sampler=sampler, operations=prepare + augment)
    }


def unsaved_iterators(folder, **old_draws):
    """Functions that open what has a state, and no saved text."""
    numbers = ek.MapDataset.range(24).shuffle(1)
    inputs = x.InterleaveIterDataset([numbers[i::4] for i in range(4)], cycle_length=2)
    drawn = inputs.random_map(lambda n, rng: n + rng.random(), seed=4)

    def odd_keys(records):
        return (record for record in records if record.metadata.record_key % 2)

    return {
        "elastic": lambda: x.ElasticIterator(numbers, 6, ShardOptions(1, 2)),
        "elastic stream": lambda: x.ElasticIterator(inputs, 4, ShardOptions(1, 2)),
        "elastic random stream": lambda: x.ElasticIterator(
            drawn, 4, ShardOptions(1, 2), **old_draws
        ),
        "user's stage": lambda: iter(Pairs(numbers.to_iter_dataset().shuffle(5, 2)).batch(2)),
        "generator": lambda: iter(ek.IterDataset.source(lambda: iter(range(9))).batch(2)),
        "loader's operation": lambda: iter(
            ek.load(range(20), num_epochs=1, transformations=[odd_keys])
        ),
    }


def outcomes_of(iterator):
    """Each element, or the class of its error."""
    while True:
        try:
            yield plain(next(iterator))
        except StopIteration:
            return
        except ek.errors.Error as error:
            yield type(error).__name__


def digest(outcomes):
    return hashlib.sha256(repr(list(outcomes)).encode()).hexdigest()[:16]


def _sample(open_iterator):
    outcomes = list(outcomes_of(open_iterator()))
    iterator, middle = open_iterator(), len(outcomes) // 2
    for _ in zip(range(middle), outcomes_of(iterator), strict=False):
        pass
    state = iterator.get_state()
    return {
        "state": state.decode() if isinstance(state, bytes) else state,
        "all": digest(outcomes),
        "rest": digest(outcomes[middle:]),
    }


def store_samples(target, plugin):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        make_files(folder := pathlib.Path(name))
        shutil.make_archive(target / "files", "zip", folder)
        saved = saved_cases.make_cases(folder, plugin) | loaders(folder)
        saved |= {name: make() for name, make in changed_cases(folder).items()}
        samples = {name: _sample(make) for name, make in unsaved_iterators(folder).items()}
        for name, dataset in saved.items():
            text = ek.dumps(dataset).replace(str(folder), FOLDER)
            samples[name] = {"text": text} | _sample(dataset.__iter__)
    lines = [f"{json.dumps(name)}: {json.dumps(sample)}" for name, sample in samples.items()]
    (target / "pipelines.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    store_samples(pathlib.Path(sys.argv[1]), ek.load_plugin(sys.argv[2]))
