"""Published models get from einkorn the input that their own processors give them."""

import pathlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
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


def test_whisper_gets_its_features_and_hears_the_same(tmp_path):
    sentence = "The quick brown fox jumps over the lazy dog."
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "a.wav", sentence], check=True)
    steps = [ops.DecodeAudio(16_000), ops.Pad(30 * 16_000), ops.LogMel.whisper(80)]
    ours = ops.Compose(steps)(data := (tmp_path / "a.wav").read_bytes())
    samples, rate = soundfile.read(tmp_path / "a.wav")
    script = """
name, (ours, sounds) = "openai/whisper-tiny", given
processor = transformers.AutoProcessor.from_pretrained(name)
theirs = processor(sounds, sampling_rate=16_000, return_tensors="pt").input_features
model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
tokens = model.generate(torch.stack([torch.from_numpy(ours), theirs[1]]), language="en")
result = theirs[0].numpy(), processor.batch_decode(tokens, skip_special_tokens=True)
"""
    sounds = [steps[0].map(data), soxr.resample(samples, rate, 16_000)]
    theirs, (our_text, their_text) = with_transformers(script, (ours, sounds), tmp_path)
    assert distance(ours, theirs) < 1e-4
    assert our_text == their_text and "quick brown fox" in our_text.lower()
