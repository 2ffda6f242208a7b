"""Published models get from einkorn the input that their own processors give them."""

import pathlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.images import distance, encode, photo

from einkorn import ops

PYTHON = pathlib.Path(sys.prefix) / "transformers/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="./dev setup installs transformers")


def with_transformers(script, given, folder):
    """The script reads `given`, and sets `result`."""
    whole = f"""
import io, pickle, sys, torch, transformers
given = pickle.load(sys.stdin.buffer)
{script}
pickle.dump(result, open({str(folder / "result")!r}, "wb"))
"""
    run = subprocess.run(
        [PYTHON, "-c", whole], input=pickle.dumps(given), capture_output=True, check=False
    )
    assert run.returncode == 0, run.stderr.decode()
    return pickle.loads((folder / "result").read_bytes())


def test_resnet_gets_its_pixels(tmp_path):
    from PIL import Image
    from skimage import data

    files = [
        encode(image, "JPEG")
        for image in (Image.fromarray(data.chelsea()), photo(400, 301), photo(90, 70))
    ]
    mean, std = np.array([0.485, 0.456, 0.406]) * 255, np.array([0.229, 0.224, 0.225]) * 255
    prepare = ops.Compose(
        [
            ops.DecodeImage(),
            ops.Resize(256, interpolation="bicubic"),
            ops.CenterCrop(224, rounding="down"),
            ops.Normalize(mean, std, layout="CHW"),
        ]
    )
    ours = np.stack(list(map(prepare, files)))
    script = """
from PIL import Image
name, (files, ours) = "microsoft/resnet-50", given
processor = transformers.ConvNextImageProcessorPil.from_pretrained(name)
images = [Image.open(io.BytesIO(file)) for file in files]
theirs = processor(images, return_tensors="np").pixel_values
model = transformers.AutoModelForImageClassification.from_pretrained(name)
best = [model(torch.from_numpy(pixels[:1])).logits.argmax().item() for pixels in (ours, theirs)]
result = theirs, [model.config.id2label[number] for number in best]
"""
    theirs, (our_class, their_class) = with_transformers(script, (files, ours), tmp_path)
    assert distance(ours * std[:, None, None], theirs * std[:, None, None]) < 1.01
    assert our_class == their_class and "cat" in our_class
