"""Ordinary programs on sound and video."""

import importlib
import io
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.everyday import (
    Comparisons,
    count,
    drain,
    einkorn,
    in_tuned_grain,
    padded,
)
from benchmarks.pipelines import each_epoch
from benchmarks.workload import repeated
from benchmarks.workloads import sound_and_video

WORKLOADS = Comparisons()


def spoken_words():
    """1,000 WAV files of up to a second."""

    def files():
        import soundfile

        rng = np.random.default_rng(0)
        for i in range(1000):
            sound = rng.normal(0, 0.1, rng.integers(8000, 16_000))
            soundfile.write(file := io.BytesIO(), sound, 16_000, "PCM_16", format="WAV")
            yield f"{i}.wav", file.getvalue()

    return inputs.listing(inputs.folder("spoken-words", files))


def short_sounds_natively():
    ek = einkorn()
    files = ek.MapDataset.source(ek.sources.FileDataSource(spoken_words())).shuffle(0)
    return each_epoch(
        files.apply([ek.ops.DecodeAudio(), ek.ops.Wrap("x")]).batch(32, pad=True), "x"
    )


def short_sounds_in_grain():
    sounds = in_tuned_grain(spoken_words(), lambda path, _: sound_and_video.load_sound(path))
    return drain(sounds.batch(32, batch_fn=padded))


def resample(make):
    sound, function = np.random.default_rng(0).normal(0, 0.1, 441_000).astype(np.float32), make()
    return repeated(20, lambda _: function(sound))


def first_frames_natively():
    ek = einkorn()
    files = ek.MapDataset.source(ek.sources.FileDataSource(sound_and_video.videos(30) * 4))
    return count(files.map(ek.ops.DecodeVideo([0])))


def first_frames_with_pyav():
    import av

    def first_frame(path, _):
        with av.open(path) as video:
            return next(video.decode(video=0)).to_ndarray(format="rgb24")

    return count(in_tuned_grain(sound_and_video.videos(30) * 4, first_frame))


WORKLOADS.compare(
    "short_sounds", "clips", einkorn=short_sounds_natively, grain_tuned=short_sounds_in_grain
)
WORKLOADS.compare(
    "resample",
    "clips",
    einkorn=partial(resample, lambda: einkorn().ops.Resample(44_100, 16_000).map),
    soxr=partial(
        resample,
        lambda: partial(importlib.import_module("soxr").resample, in_rate=44_100, out_rate=16_000),
    ),
)
WORKLOADS.compare(
    "first_frames", "videos", einkorn=first_frames_natively, pyav=first_frames_with_pyav
)
