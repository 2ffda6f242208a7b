"""Decodes audio and video natively, on threads, on processes or on Ray, with the same results.

It encodes some clips first, with PyAV. Each audio example is the log-mel spectrogram of a random
second of a FLAC file, and each video example is a random run of frames, cropped at random, from an
MPEG-4 file.

    python examples/audio_and_video.py clips
    python examples/audio_and_video.py clips --workers 2
    python examples/audio_and_video.py /shared/clips --workers 16 --ray-address auto

With Ray, every node must see the folder under the same path, and have einkorn and FFmpeg.
"""

import argparse
import hashlib
import io
import pathlib

import av
import numpy as np

import einkorn as ek
from einkorn import ops

CLIPS = 8
SAMPLE_RATE, FRAME_RATE = 16_000, 24
FRAMES, CROP = 8, 48


# Making the clips.


def pitch_of(label: int) -> int:
    return 250 * (label + 1)


def encode_audio(label: int) -> bytes:
    """Two to three seconds of a tone that swells."""
    time = np.arange(2 * SAMPLE_RATE + label * 2000) / SAMPLE_RATE
    samples = 5000 * (1 + time) * np.sin(2 * np.pi * pitch_of(label) * time)
    frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    file = io.BytesIO()
    with av.open(file, "w", "flac") as container:
        stream = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def encode_video(label: int) -> bytes:
    """Two seconds of moving stripes, whose red rises by 4 with each frame."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream(
            "mpeg4", FRAME_RATE, {"qmin": "1", "qmax": "1"}, width=96, height=64, gop_size=12
        )
        for number in range(2 * FRAME_RATE):
            pixels = np.empty((64, 96, 3), np.uint8)
            pixels[...] = 30 + 4 * number, 0, 30 * label
            pixels[..., 1] = 128 + 60 * np.sin((np.arange(96) + 2 * number) / 8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return file.getvalue()


def write_clips(folder: pathlib.Path) -> None:
    for label in range(CLIPS):
        (own := folder / f"class-{label}").mkdir(parents=True, exist_ok=True)
        (own / "clip.flac").write_bytes(encode_audio(label))
        (own / "clip.mp4").write_bytes(encode_video(label))


# The pipelines. Their randomness depends only on the seed and the position.

STEPS = {
    "audio": [
        ops.DecodeAudio(SAMPLE_RATE, key="audio"),
        ops.RandomSlice(SAMPLE_RATE, key="audio"),
        ops.LogMel.whisper(80, key="audio"),
    ],
    "video": [ops.RandomClip(FRAMES, key="video"), ops.RandomCrop(CROP, key="video")],
}


def make_batches(folder: pathlib.Path, kind: str, seed: int = 0) -> ek.IterDataset:
    source = ek.sources.FolderDataSource(
        folder, kind, extensions="flac" if kind == "audio" else "mp4"
    )
    examples = ek.MapDataset.source(source).seed(seed).shuffle().repeat(2).apply(STEPS[kind])
    return examples.batch(4).to_iter_dataset()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=pathlib.Path, help="where to write the clips")
    parser.add_argument("--workers", type=int, default=0, help="default: threads alone")
    parser.add_argument("--ray-address", help="run the workers on this Ray cluster")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    write_clips(folder)
    if arguments.ray_address:
        import ray

        ray.init(arguments.ray_address, ignore_reinit_error=True)
    for kind in STEPS:
        batches = make_batches(folder, kind)
        if arguments.ray_address:
            batches = batches.ray_prefetch(arguments.workers or 1)
        else:
            batches = batches.mp_prefetch(ek.MultiprocessingOptions(arguments.workers))
        values = np.stack([batch[kind] for batch in batches])
        digest = hashlib.sha256(values).hexdigest()[:16]
        print(f"{kind}: {len(values)} batches of {values.shape[1:]}, digest {digest}")


if __name__ == "__main__":
    main()
