"""Whole recipes for vision, from class folders and tar shards."""

import functools
import io
import os
import pathlib

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import each_epoch, in_grain, natively, next_batches, on_every_core
from benchmarks.workload import Target, Workload
from benchmarks.workloads.images import MEAN, STD, draw_region

BATCHES = 24 * inputs.SCALE
NORMAL = {"mean": MEAN, "std": STD}
CHANGES = "identity shear_x shear_y translate_x translate_y rotate brightness color contrast"
CHANGES = [*CHANGES.split(), "sharpness", "posterize", "solarize", "autocontrast", "equalize"]


def class_folders():
    return inputs.folder(
        "class-folders",
        lambda: ((f"n{i % 16:02}/{i}.jpg", it) for i, it in enumerate(inputs.jpegs())),
    )


def from_folders(steps, batch_size=64, count=BATCHES):
    import einkorn as ek

    source = ek.sources.FolderDataSource(class_folders())
    return natively(source, steps, batch_size, count, lambda batch: len(batch["label"]))


def decode_with_opencv(path):
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    return simplejpeg.decode_jpeg(pathlib.Path(path).read_bytes())


def crop_and_flip(image, rng):
    import cv2

    y, x, h, w = draw_region(*image.shape[:2], rng)
    image = cv2.resize(image[y : y + h, x : x + w], (224, 224), interpolation=cv2.INTER_CUBIC)
    return cv2.flip(image, 1) if rng.random() < 0.5 else image


@functools.cache
def tiled_moments(width):
    return np.tile(MEAN, width), np.tile(1 / STD, width)


def normalize(pixels):
    mean, scale = tiled_moments(pixels.shape[1])
    rows = pixels.reshape(len(pixels), -1).astype(np.float32)
    rows -= mean
    rows *= scale
    return rows.reshape(pixels.shape)


def change_with_opencv(x, name, amount):
    """`amount` is from -1 to 1."""
    import cv2

    size, levels, factor = x.shape[1::-1], np.arange(256, dtype=np.uint8), 1 + 0.99 * amount
    if name.startswith(("shear", "translate")):
        matrix = np.eye(2, 3)
        row = int(name.endswith("y"))
        matrix[row, 1 - row if name.startswith("shear") else 2] = (
            0.99 * amount if name.startswith("shear") else -int(32 * amount)
        )
        return cv2.warpAffine(x, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    if name == "rotate":
        return cv2.warpAffine(
            x, cv2.getRotationMatrix2D(np.subtract(size, 1) / 2, 135 * amount, 1), size
        )
    if name in ("brightness", "contrast"):
        base = cv2.mean(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY))[0] if name == "contrast" else 0.0
        return cv2.LUT(x, np.clip(base + factor * (levels - base), 0, 255).astype(np.uint8))
    if name == "color":
        grey = cv2.cvtColor(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return cv2.addWeighted(x, factor, grey, 1 - factor, 0)
    if name == "sharpness":
        smooth = cv2.filter2D(x, -1, np.float32([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13)
        return cv2.addWeighted(x, factor, smooth, 1 - factor, 0)
    if name == "hue":
        table = np.stack([levels + np.uint8(int(amount * 25) % 256), levels, levels], 1)[None]
        return cv2.cvtColor(
            cv2.LUT(cv2.cvtColor(x, cv2.COLOR_RGB2HSV_FULL), table), cv2.COLOR_HSV2RGB_FULL
        )
    if name == "posterize":
        return x & np.uint8(256 - (1 << round(6 * abs(amount))))
    if name == "solarize":
        return cv2.LUT(x, np.where(levels < 255 * (1 - abs(amount)), levels, ~levels))
    if name == "autocontrast":
        return cv2.merge([cv2.normalize(it, None, 0, 255, cv2.NORM_MINMAX) for it in cv2.split(x)])
    return cv2.merge(list(map(cv2.equalizeHist, cv2.split(x)))) if name == "equalize" else x


def erase(x, rng):
    for _ in range(10 if rng.random() < 0.25 else 0):
        area, ratio = (
            224 * 224 * rng.uniform(0.02, 0.33),
            np.exp(rng.uniform(np.log(0.3), np.log(3.3))),
        )
        h, w = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        if h < 224 and w < 224:
            top, left = rng.integers(225 - h), rng.integers(225 - w)
            x[top : top + h, left : left + w] = 0
            break
    return x


def recipe_with_opencv(path, rng):
    image = crop_and_flip(decode_with_opencv(path), rng)
    image = change_with_opencv(image, CHANGES[rng.integers(14)], rng.integers(-30, 31) / 30)
    return erase(normalize(image), rng)


def native_recipe():
    from einkorn import ops

    on = {"key": "image"}
    steps = [
        ops.DecodeImage(**on),
        ops.RandomResizedCrop(224, interpolation="bicubic", **on),
        ops.RandomFlip(**on),
    ]
    steps += [ops.TrivialAugment(interpolation="bilinear", **on), ops.Normalize(**NORMAL, **on)]
    return from_folders([*steps, ops.RandomErasing(0.25, **on)])


def recipe_in_dali():
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import trivial_augment

    @pipeline_def(
        batch_size=64, num_threads=os.cpu_count(), device_id=None, enable_conditionals=True
    )
    def graph():
        data = fn.readers.file(file_root=class_folders(), random_shuffle=True)[0]
        image = fn.decoders.image_random_crop(
            data, device="cpu", random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        image = fn.resize(image, size=(224, 224), interp_type=types.INTERP_CUBIC)
        image = fn.flip(image, horizontal=fn.random.coin_flip())
        image = trivial_augment.trivial_augment_wide(
            image, fill_value=0, interp_type=types.INTERP_LINEAR
        )
        image = fn.crop_mirror_normalize(
            image, mean=list(MEAN), std=list(STD), dtype=types.FLOAT, output_layout="HWC"
        )
        if fn.random.coin_flip(probability=0.25):
            anchor, shape = (
                fn.random.uniform(range=it, shape=2) for it in ((0, 0.43), (0.14, 0.57))
            )
            image = fn.erase(image, anchor=anchor, shape=shape, axis_names="HW", normalized=True)
        return image

    return next_batches(iter(graph().run, None), BATCHES, lambda outputs: len(outputs[0]))


def views_with_opencv(path, rng):
    import cv2

    def view(image):
        image = crop_and_flip(image, rng)
        if rng.random() < 0.8:
            for name in rng.permutation(["brightness", "contrast", "color", "hue"]):
                image = change_with_opencv(
                    image, name, rng.uniform(-1, 1) * (1 if name == "hue" else 0.4)
                )
        if rng.random() < 0.2:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return normalize(
            cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 2)) if rng.random() < 0.5 else image
        )

    image = decode_with_opencv(path)
    return {"a": view(image), "b": view(image)}


def native_views():
    from einkorn import ops

    view = [
        ops.RandomResizedCrop(224, interpolation="bicubic"),
        ops.RandomFlip(),
        ops.RandomApply(ops.ColorJitter(0.4, 0.4, 0.4, 0.1), 0.8),
    ]
    view += [
        ops.RandomApply(ops.Grayscale(), 0.2),
        ops.RandomApply(ops.GaussianBlur()),
        ops.Normalize(**NORMAL),
    ]
    return from_folders(
        [ops.DecodeImage(key="image"), ops.Views({"a": view, "b": view}, "image")], 32
    )


BOXES = np.float32([[20 * i, 15 * i, 20 * i + 90, 15 * i + 60] for i in range(16)])


def detection_with_opencv(path, rng):
    import cv2

    image = decode_with_opencv(path)
    scale = 640 / max(image.shape[:2]) * rng.uniform(0.1, 2)
    image, boxes = cv2.resize(image, None, fx=scale, fy=scale), BOXES * scale
    top, left = (rng.integers(max(side - 640, 0) + 1) for side in image.shape[:2])
    image = image[top : top + 640, left : left + 640]
    image = cv2.copyMakeBorder(
        image, 0, 640 - len(image), 0, 640 - image.shape[1], cv2.BORDER_CONSTANT
    )
    boxes = np.clip(boxes - [left, top, left, top], 0, 640)
    if rng.random() < 0.5:
        image, boxes = cv2.flip(image, 1), np.abs([640, 0, 640, 0] - boxes[:, [2, 1, 0, 3]])
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= 1).all(1)]
    return {"image": normalize(image), "boxes": np.pad(boxes, [(0, 16 - len(boxes)), (0, 0)])}


def native_detection():
    import einkorn as ek
    from einkorn import ops

    on = {"key": "image", "boxes": "boxes"}
    steps = [
        lambda row: row | {"boxes": BOXES},
        ops.DecodeImage(key="image"),
        ops.ScaleJitter(640, **on),
    ]
    steps += [
        ops.RandomCrop(640, pad_if_needed=True, **on),
        ops.RandomFlip(**on),
        ops.Normalize(**NORMAL, key="image"),
    ]
    source = ek.MapDataset.source(ek.sources.FolderDataSource(class_folders())).map(steps[0])
    return natively(
        source,
        [*steps[1:], ops.FilterBoxes("boxes"), ops.Pad(16, key="boxes")],
        16,
        BATCHES,
        lambda batch: len(batch["label"]),
    )


def with_opencv(function, batch_size, key=None):
    size = len if key is None else lambda batch: len(batch[key])
    paths = inputs.listing(class_folders())
    return in_grain(function, paths, batch_size, BATCHES, size=size)


def large_photos():
    def files():
        from PIL import Image

        rng = np.random.default_rng(0)
        for number, photo in enumerate(inputs.photographs()):
            large = np.asarray(Image.fromarray(photo).resize((4000, 3000), Image.BICUBIC))
            grainy = np.clip(large + rng.integers(-5, 6, (3000, 4000, 1)), 0, 255).astype(np.uint8)
            Image.fromarray(grainy).save(file := io.BytesIO(), "JPEG", quality=90)
            yield f"{number}.jpg", file.getvalue()

    return inputs.listing(inputs.folder("large-photos", files))


def draft_with_pillow(path):
    from PIL import Image

    image = Image.open(path)
    image.draft("RGB", (341, 256))
    return np.asarray(image.resize((341, 256), Image.BILINEAR).crop((58, 16, 282, 240)))


def native_draft():
    import einkorn as ek
    from einkorn import ops

    steps = [ops.DecodeImage(draft=True), ops.Resize(256), ops.CenterCrop(224)]
    return natively(ek.sources.FileDataSource(large_photos()), steps, 6, 8)


def tar_shards():
    """Fashion-MNIST by webdataset's own writer: a PNG of about 500 bytes, a class and a caption."""

    def make(path):
        import webdataset
        from PIL import Image

        os.makedirs(path)
        with webdataset.ShardWriter(path + "/train-%04d.tar", maxcount=5000, verbose=0) as writer:
            for i, (pixels, label) in enumerate(zip(*inputs.fashion_mnist(), strict=True)):
                Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
                writer.write(
                    {
                        "__key__": f"{i:08}",
                        "png": png.getvalue(),
                        "cls": int(label),
                        "txt": f"a photo of item {i}",
                    }
                )

    return inputs.listing(inputs.cached("tar-shards", make))


def native_shards():
    import einkorn as ek

    return each_epoch(
        ek.MapDataset.source(ek.sources.WebDatasetDataSource(tar_shards())).shuffle(0).batch(256),
        "cls",
    )


def streamed_shards():
    import einkorn as ek

    stream = ek.experimental.WebDatasetIterDataset(tar_shards(), shuffle_seed=0)
    return each_epoch(stream.shuffle(1000, seed=0).batch(256), "cls")


def shards_in_dali():
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=256, num_threads=os.cpu_count(), device_id=None)
    def graph():
        return tuple(
            fn.readers.webdataset(
                paths=tar_shards(),
                ext=["png", "cls", "txt"],
                random_shuffle=True,
                initial_fill=1000,
            )
        )

    return next_batches(iter(graph().run, None), 234, lambda outputs: len(outputs[0]))


def shards_in_webdataset():
    import webdataset

    samples = (
        webdataset.WebDataset(tar_shards(), shardshuffle=12)
        .shuffle(1000)
        .to_tuple("png", "cls", "txt")
    )
    loader = webdataset.WebLoader(
        samples.batched(256), batch_size=None, num_workers=os.cpu_count(), persistent_workers=True
    )
    return each_epoch(loader, 0)


def beside_opencv(name, native, peer, factor, note=""):
    return Workload(
        name,
        "images",
        {"einkorn-native": native, "grain-opencv": peer},
        [Target("einkorn-native", factor, ["grain-opencv"])],
        note,
    )


WORKLOADS = [
    Workload(
        "recipe",
        "images",
        {
            "einkorn-native": native_recipe,
            "grain-opencv": lambda: with_opencv(recipe_with_opencv, 64),
            "dali": recipe_in_dali,
        },
        [Target("einkorn-native", 2, ["grain-opencv"]), Target("einkorn-native", 5, ["dali"])],
        "OpenCV does not antialias. DALI runs on the CPU.",
        grows=True,
    ),
    beside_opencv("views", native_views, lambda: with_opencv(views_with_opencv, 32, "a"), 2),
    beside_opencv(
        "detection",
        native_detection,
        lambda: with_opencv(detection_with_opencv, 16, "image"),
        2,
        "einkorn gets its boxes from a Python map.",
    ),
    Workload(
        "draft",
        "images",
        {
            "einkorn-native": native_draft,
            "pillow": lambda: on_every_core(draft_with_pillow, large_photos() * 8),
        },
        [Target("einkorn-native", 1.3, ["pillow"])],
    ),
    Workload(
        "shards",
        "samples",
        {
            "einkorn-native": native_shards,
            "einkorn-stream": streamed_shards,
            "dali": shards_in_dali,
            "webdataset": shards_in_webdataset,
        },
        [Target("einkorn-native", 4, ["dali"]), Target("einkorn-stream", 2, ["dali"])],
        "The source shuffles all samples, and the streams only shards and a window of 1,000.",
    ),
]
