"""JPEGs of 500 x 375: decode, random resized crop to 224, flip, normalize, and batch by 64."""

import functools
import importlib
import io
import os
import pathlib

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import next_batches
from benchmarks.workload import Target, Workload

MEAN = np.float32([123.7, 116.3, 103.5])
STD = np.float32([58.4, 57.1, 57.4])
SCALE = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
BATCHES = 32 * inputs.SCALE


def photos_path():
    return inputs.array_record("photos.array_record", inputs.jpegs, "group_size:1,uncompressed")


def read_photos():
    from array_record.python.array_record_module import ArrayRecordReader

    return ArrayRecordReader(photos_path()).read_all()


def endless_photos(grain):
    source = grain.sources.ArrayRecordDataSource(photos_path())
    return grain.MapDataset.source(source).seed(0).shuffle().repeat()


def draw_region(height, width, rng):
    for _ in range(10):
        area = height * width * rng.uniform(*SCALE)
        ratio = np.exp(rng.uniform(np.log(RATIO[0]), np.log(RATIO[1])))
        h, w = round((area / ratio) ** 0.5), round((area * ratio) ** 0.5)
        if h <= height and w <= width:
            return rng.integers(height - h + 1), rng.integers(width - w + 1), h, w
    return 0, 0, height, width


def augment_with_pillow(data, rng):
    from PIL import Image

    image = Image.open(io.BytesIO(data)).convert("RGB")
    y, x, h, w = draw_region(image.height, image.width, rng)
    pixels = np.asarray(image.resize((224, 224), Image.BILINEAR, (x, y, x + w, y + h)))
    return ((pixels[:, ::-1] if rng.random() < 0.5 else pixels).astype(np.float32) - MEAN) / STD


def augment_with_opencv(data, rng):
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    image = simplejpeg.decode_jpeg(data)
    y, x, h, w = draw_region(*image.shape[:2], rng)
    pixels = cv2.resize(image[y : y + h, x : x + w], (224, 224))
    pixels = cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels
    rows = pixels.astype(np.float32).reshape(224, -1)
    rows -= np.tile(MEAN, 224)
    rows *= np.tile(1 / STD, 224)
    return rows.reshape(224, 224, 3)


def in_python(module, augment):
    grain = importlib.import_module(module)
    # Grain is fastest here with a thread for each core.
    options = grain.ReadOptions(os.cpu_count(), 64) if module == "grain" else None
    images = endless_photos(grain).random_map(augment)
    return next_batches(iter(images.to_iter_dataset(options).batch(64)), BATCHES)


def native():
    import einkorn as ek
    from einkorn import ops

    images = endless_photos(ek).apply(
        [ops.DecodeImage(), ops.RandomResizedCrop(224), ops.RandomFlip(), ops.Normalize(MEAN, STD)]
    )
    return next_batches(iter(images.batch(64)), BATCHES)


def dali():
    from nvidia.dali import fn, pipeline_def, types

    def write_files(folder):
        pathlib.Path(folder, "0").mkdir(parents=True)
        for number, data in enumerate(read_photos()):
            pathlib.Path(folder, "0", f"{number}.jpg").write_bytes(data)

    @pipeline_def(batch_size=64, num_threads=os.cpu_count(), device_id=None)
    def graph(folder):
        files, _ = fn.readers.file(file_root=folder, random_shuffle=True)
        crops = fn.decoders.image_random_crop(
            files, device="cpu", random_area=SCALE, random_aspect_ratio=RATIO
        )
        return fn.crop_mirror_normalize(
            fn.resize(crops, size=(224, 224)),
            mean=MEAN.tolist(),
            std=STD.tolist(),
            mirror=fn.random.coin_flip(),
            dtype=types.FLOAT,
            output_layout="HWC",
        )

    pipeline = graph(inputs.cached("photos", write_files))
    pipeline.build()
    return next_batches(iter(pipeline.run, None), BATCHES, lambda outputs: len(outputs[0]))


def tf_data():
    import tensorflow as tf

    def augment(data):
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(data),
            tf.zeros([0, 0, 4]),
            area_range=SCALE,
            aspect_ratio_range=RATIO,
            min_object_covered=0,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(data, tf.concat([corner[:2], size[:2]], 0), channels=3)
        return (tf.image.random_flip_left_right(tf.image.resize(image, (224, 224))) - MEAN) / STD

    photos = tf.data.Dataset.from_tensor_slices(read_photos()).shuffle(2048).repeat()
    batches = photos.map(augment, tf.data.AUTOTUNE).batch(64).prefetch(2)
    return next_batches(batches.as_numpy_iterator(), BATCHES)


class AugmentedPhotos:
    def __init__(self):
        self.photos = read_photos()

    def __len__(self):
        return 1000 * len(self.photos)

    def __getitem__(self, index):
        data = self.photos[index % len(self.photos)]
        return augment_with_pillow(data, np.random.default_rng(index))


def pytorch():
    from torch.utils.data import DataLoader

    loader = DataLoader(AugmentedPhotos(), 64, shuffle=True, num_workers=os.cpu_count())
    return next_batches(iter(loader), BATCHES)


WORKLOADS = [
    Workload(
        "images",
        "images",
        {
            "einkorn-native": native,
            "dali": dali,
            "grain-opencv": functools.partial(in_python, "grain", augment_with_opencv),
            "einkorn-opencv": functools.partial(in_python, "einkorn", augment_with_opencv),
            "grain-pillow": functools.partial(in_python, "grain", augment_with_pillow),
            "einkorn-pillow": functools.partial(in_python, "einkorn", augment_with_pillow),
            "tf.data": tf_data,
            "pytorch-pillow": pytorch,
        },
        [Target("einkorn-native", 3.5, ["dali"]), Target("einkorn-native", 2.4, ["grain-opencv"])],
        "OpenCV and tf.data do not antialias. DALI runs on the CPU.",
        grows=True,
    )
]
