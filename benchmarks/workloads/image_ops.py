"""Each op alone, on one thread, beside OpenCV. Both are called from Python."""

import functools

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload
from benchmarks.workloads.vision import CHANGES, change_with_opencv


def seed_that_draws(name):
    """For TrivialAugment, at a strength of 20."""
    for seed in range(10**6):
        change, strength = map(int, np.random.default_rng(seed).bit_generator.random_raw(2))
        if (CHANGES[change * 14 >> 64], strength * 31 >> 64) == (name, 20):
            return seed


def ours(name, side):
    from einkorn import ops

    op = {
        "bicubic": ops.Resize(side * 3 // 4, interpolation="bicubic"),
        "bicubic_up": ops.Resize(side * 3 // 2, interpolation="bicubic"),
        "pad": ops.PadTo(side + 32),
        "grey": ops.Grayscale(1),
        "blur": ops.GaussianBlur(1.5),
        "solarize": ops.Solarize(),
        "hue": ops.ColorJitter(hue=(0.1, 0.1)),
        "rotate": ops.RandomRotation((30, 30), "bilinear"),
        "rotate_nearest": ops.RandomRotation((30, 30)),
    }.get(name)
    if op is not None:
        return (
            op.map
            if hasattr(op, "map")
            else functools.partial(op.random_map, rng=np.random.default_rng(0))
        )
    op, rng = (
        ops.TrivialAugment(interpolation="bilinear"),
        np.random.default_rng(seed_that_draws(name)),
    )
    start = rng.bit_generator.state

    def change(image):
        rng.bit_generator.state = start
        return op.random_map(image, rng)

    return change


def opencvs(name, side):
    import cv2

    cv2.setNumThreads(0)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), 30, 1)
    inverting = np.uint8([level if level < 128 else 255 - level for level in range(256)])
    return {
        "bicubic": lambda x: cv2.resize(x, (side * 3 // 4,) * 2, interpolation=cv2.INTER_CUBIC),
        "bicubic_up": lambda x: cv2.resize(x, (side * 3 // 2,) * 2, interpolation=cv2.INTER_CUBIC),
        "pad": lambda x: cv2.copyMakeBorder(x, 0, 32, 0, 32, cv2.BORDER_CONSTANT),
        "grey": lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY),
        "blur": lambda x: cv2.GaussianBlur(x, (0, 0), 1.5),
        "solarize": lambda x: cv2.LUT(x, inverting),
        "rotate": lambda x: cv2.warpAffine(x, turn, (side, side)),
        "rotate_nearest": lambda x: cv2.warpAffine(x, turn, (side, side), flags=cv2.INTER_NEAREST),
    }.get(name, lambda x: change_with_opencv(x, name, 2 / 3))


def timed(make, name, side):
    from PIL import Image

    image = np.array(Image.fromarray(inputs.photographs()[0]).resize((side, side)))
    change, count = make(name, side), 20_000_000 // side**2
    return lambda: sum(len(change(image)) > 0 for _ in range(count))


NAMES = [
    "bicubic",
    "bicubic_up",
    "pad",
    "grey",
    "blur",
    "solarize",
    "hue",
    "rotate",
    "rotate_nearest",
]
NAMES += ["shear_x", "contrast", "color", "sharpness", "autocontrast", "equalize"]
WORKLOADS = [
    Workload(
        f"op:{name}:{side}",
        "images",
        {
            who: functools.partial(timed, make, name, side)
            for who, make in [("einkorn", ours), ("opencv", opencvs)]
        },
        [Target("einkorn", 1, ["opencv"])],
    )
    for name in NAMES
    for side in (224, 1024)
]
