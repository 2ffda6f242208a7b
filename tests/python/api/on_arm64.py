"""Saved pipelines give the same bits on an emulated arm64 processor as here.

`./dev arm64` builds the library for it, and then runs this file.
"""

import json
import pathlib
import re
import subprocess

import numpy as np
import pytest
from api.test_saved_pipelines import cases, folder, shown_outcomes  # noqa: F401
from support import images, media
from support.comparing import through_json, trace

import einkorn as ek
from einkorn import ops

ROOT = pathlib.Path(__file__).resolve().parents[3]
BUILD = ROOT / "build" / "arm64"
EMULATOR = "qemu-aarch64", "-cpu", "neoverse-n1", "-L", BUILD / "root"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTERPOLATIONS = ["nearest", "bilinear", "bicubic"]


@pytest.fixture(scope="module")
def programs(build_project, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("arm64")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    options = "--toolchain", ROOT / "cmake/arm64.cmake"
    runner = build_project("tests/python/api/runner", prefix, options) / "runner"
    return runner, build_project("examples/plugin", prefix, options) / "libmy_ops.so"


@pytest.fixture
def differing(programs, tmp_path):
    """Returns the names of the pipelines whose elements or states are not the same there."""

    def run(pipelines, compared=lambda outcomes: outcomes):
        paths = {name: tmp_path / str(number) for number, name in enumerate(pipelines)}
        states = {name: through_json(trace(dataset)[1]) for name, dataset in pipelines.items()}
        for name, path in paths.items():
            path.write_text(ek.dumps(pipelines[name]))
            path.with_suffix(".state").write_text(json.dumps(states[name][-1]))
        subprocess.run([*EMULATOR, *programs, *paths.values()], check=True)

        def is_same(name):
            output = paths[name].with_suffix(".out").read_text()
            assert output.startswith("["), (name, output)
            theirs, their_states, _ = json.loads(output)
            ours = list(shown_outcomes(iter(pipelines[name])))
            return (compared(theirs), their_states) == (compared(ours), states[name])

        return [name for name in pipelines if not is_same(name)]

    return run


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    def store(records):
        path = tmp_path_factory.mktemp("records") / "records"
        with ek.records.ArrayRecordWriter(path) as writer:
            for record in records:
                writer.write(record)
        return ek.MapDataset.source(ek.sources.ArrayRecordDataSource(path)).seed(1)

    return store


def without_errors(pipelines):
    """Two processors that refuse a pipeline alike would show nothing."""
    assert all(list(dataset) for dataset in pipelines.values())
    return pipelines


def raw(stored, values):
    return stored([values.tobytes()]).map(ops.DecodeRaw(values.dtype, values.shape))


def geometry():
    steps = [
        ops.CenterCrop((40, 99)),
        ops.RandomCrop(37, padding=5),
        ops.RandomFlip(probability=0.8),
        ops.RandomFlip(axes=(0, 1), probability=0.8),
        ops.PadTo(multiple=32, fill=7),
    ]
    for way in INTERPOLATIONS:
        steps += [ops.Resize(size, interpolation=way) for size in (9, 43, (101, 150))]
        steps.append(ops.RandomResizedCrop(35, interpolation=way))
        steps.append(ops.ScaleJitter(50, interpolation=way))
    return steps


def test_every_stage_source_and_op(cases, differing):  # noqa: F811
    assert differing(cases) == []


def test_pictures_that_are_wider_than_a_vector(stored, differing):
    changes = [
        *(ops.RandomRotation(180, way) for way in INTERPOLATIONS[:2]),
        *(ops.Normalize(117.3, 58.1, dtype, "CHW") for dtype in FLOATS),
        ops.RandomErasing(1, value="random"),
    ]
    colours = [
        *(ops.TrivialAugment(interpolation=way) for way in INTERPOLATIONS[:2]),
        ops.RandAugment(4),
        ops.ColorJitter(0.8, 0.8, 0.8, 0.4),
        ops.GaussianBlur((0.1, 4)),
        ops.Grayscale(),
        ops.Solarize(),
    ]
    pipelines = {}
    for mode in ("L", "RGB", "RGBA"):
        pictures = images.noise(mode, 67, 83), images.photo(71, 131).convert(mode)
        decoded = stored(images.encode(it, "PNG") for it in pictures).map(ops.DecodeImage(None))
        for step in geometry() + changes:
            pipelines[f"{mode} {step}"] = decoded.repeat(2).apply(step)
        for step in colours if mode != "RGBA" else ():
            pipelines[f"{mode} {step}"] = decoded.repeat(16).apply(step)
    assert differing(without_errors(pipelines)) == []


def test_pictures_of_other_types(stored, differing):
    values = np.random.default_rng(0).uniform(0, 127, (67, 83, 3))
    steps = [*geometry(), ops.Normalize([1.1, 2, 3], [7.7, 0.3, 9]), ops.RandomRotation(45)]
    pipelines = {}
    for dtype in ("int8", "uint16", "int32", *FLOATS):
        picture = raw(stored, values).map(ops.Cast(dtype))
        pipelines |= {f"{dtype} {step}": picture.apply(step) for step in steps}
    assert differing(without_errors(pipelines)) == []


def test_lossless_files(stored, differing):
    files = {name: images.FILES[name] for name in (*images.PNGS, "webp-lossless")}
    files |= {kind: images.encode(images.noise("RGB"), kind) for kind in ("BMP", "GIF", "TIFF")}
    pipelines = {
        f"{name} {step}": stored([file]).map(step)
        for name, file in files.items()
        for step in (ops.DecodeImage(), ops.DecodeImage(1), ops.DecodeImage(None))
    }
    for format, subtype in [("FLAC", "PCM_24"), ("WAV", "PCM_U8"), ("WAV", "PCM_16")]:
        file = stored([media.sound_file(media.sound(5000), 44_100, format, subtype)])
        for step in (ops.DecodeAudio(mono=False), ops.DecodeAudio(16_000)):
            pipelines[f"{format} {subtype} {step}"] = file.map(step)
    for pixels in ("yuv420p", "yuv444p", "yuv420p10le"):
        file = stored([media.video_file("matroska", "ffv1", count=3, size=(34, 70), pixels=pixels)])
        pipelines[pixels] = file.map(ops.DecodeVideo())
    assert differing(without_errors(pipelines)) == []


def test_sound(stored, differing):
    sound = raw(stored, np.float32(media.sound(9001, 1)[:, 0]))
    steps = [
        *(ops.Resample(*rates) for rates in [(44_100, 16_000), (8000, 22_050), (48_000, 16_000)]),
        *(ops.LogMel(16_000, size, 160, 80) for size in (400, 512, 1023)),
        ops.LogMel(22_050, 2048, 512, 128, window=1500, scale="htk"),
        ops.LogMel(16_000, 400, 160, 80, log="whisper"),
    ]
    assert differing(without_errors({str(step): sound.map(step) for step in steps})) == []


def test_mixed_batches(stored, differing):
    rng = np.random.default_rng(0)
    examples = stored(
        ek.records.encode_example({"image": rng.bytes(19 * 23 * 3), "label": i % 5})
        for i in range(64)
    ).apply(
        [
            ops.ParseExample({"image": bytes, "label": ("int64", ())}),
            ops.DecodeRaw("uint8", (19, 23, 3), "image"),
        ]
    )
    pipelines = {
        dtype: examples.map(ops.Cast(dtype, "image"))
        .batch(2)
        .random_map(ops.MixBatch(5, smoothing=0.1))
        for dtype in ("uint8", "int16", *FLOATS)
    }
    assert differing(without_errors(pipelines)) == []


def test_casts_of_any_bits(stored, differing):
    """The processors' own conversions disagree about what is out of range, and about NaN."""
    powers = 2.0 ** np.arange(-30, 70)
    edges = np.concatenate([powers, powers - 0.5, powers + 1, [0, np.inf, np.nan, 65520]])
    edges, noise = np.concatenate([edges, -edges]), np.random.default_rng(0).bytes(4000)
    pipelines = {}
    for source in INTEGERS + FLOATS:
        values = stored([noise, np.float32(edges).tobytes(), edges.tobytes()])
        for target in ("bool", *INTEGERS, *FLOATS):
            steps = [ops.DecodeRaw(source), ops.Cast(target)]
            pipelines[f"{source} to {target}"] = values.apply(steps)
    assert differing(without_errors(pipelines)) == []


def with_one_nan(outcomes):
    """A NaN that arithmetic makes is negative on x86 and positive on arm64."""
    canonical = []
    for kind, text in outcomes:
        values = np.frombuffer(bytes.fromhex(text), re.match(r"\w+", kind)[0])
        canonical.append((kind, np.where(np.isnan(values), np.nan, values).tobytes()))
    return canonical


def test_values_that_are_not_finite(stored, differing):
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (40, 50, 3)).astype(np.float32)
    values.flat[rng.integers(3000, size=12)] = [np.nan, np.inf, -np.inf, 3e38, 1e-42, -0.0] * 2
    steps = [*geometry(), ops.Normalize(0.5, 0.25), ops.Normalize(0.5, 1e-5, "float16")]
    pipelines = {str(step): raw(stored, values).apply(step) for step in steps}
    for step in (ops.Resample(3, 2), ops.LogMel(8000, 64, 32, 8, log="whisper")):
        pipelines[str(step)] = raw(stored, values.ravel()).map(step)
    assert differing(without_errors(pipelines), with_one_nan) == []
