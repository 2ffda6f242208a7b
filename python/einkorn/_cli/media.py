"""Sound and video among the values of records, and as files of their own."""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import einkorn as ek
from einkorn import _core, errors, ops
from einkorn._cli.records import Records, version_of

MEDIA_NAME = re.compile(
    r"\.(wav|flac|mp3|ogg|opus|m4a|aac|aiff?|au|sph|mp4|m4v|mov|mkv|webm|avi)$", re.I
)
_STRIP_FRAMES = 6


def is_media(value: Any) -> bool:
    return isinstance(value, bytes) and _core.is_media(value)


def _decode_video(data: bytes, *steps: Any) -> np.ndarray | None:
    """None for a file that has only sound."""
    try:
        frames: np.ndarray = ops.Compose(steps)(data, np.random.default_rng(0))
        return frames
    except errors.UnsupportedError as error:
        if "has no video" in str(error) or "one of sound" in str(error):
            return None
        raise


def check_media(data: bytes) -> None:
    """Decodes all of its pictures and all of its sound."""
    has_video = _decode_video(data, ops.DecodeVideo(), ops.CenterCrop(1)) is not None
    with contextlib.suppress(*[errors.UnsupportedError] * has_video):
        ops.DecodeAudio().map(data)


def frame_strip(frames: np.ndarray) -> np.ndarray:
    """Some of them, side by side."""
    chosen = np.unique(np.linspace(0, len(frames) - 1, _STRIP_FRAMES).round().astype(int))
    return np.hstack(list(frames[chosen]))


def spectrogram(samples: np.ndarray) -> np.ndarray:
    """Low frequencies are at the bottom, if the rate is 16 kHz."""
    mel = ops.LogMel(16_000, 512, max(len(samples) // 1024, 128), 128).map(samples)
    levels: np.ndarray = np.maximum(mel, mel.max() - 8)[::-1]
    return levels


def draw_media(data: bytes) -> tuple[np.ndarray, str]:
    """A strip of frames or a spectrogram, and some words for it."""
    try:
        frames = _decode_video(data, ops.DecodeVideo(frames=_STRIP_FRAMES))
    except errors.InvalidArgumentError:
        frames = _decode_video(data, ops.DecodeVideo(0))
    if frames is not None:
        return frame_strip(frames), f"<video {frames.shape[2]} x {frames.shape[1]}>"
    samples = ops.DecodeAudio(16_000).map(data)
    return spectrogram(samples), f"<sound {len(samples) / 16_000:.1f} s>"


class MediaFiles(Records):
    """Each file is a record."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def facts(self) -> dict[str, Any]:
        return {"format": "sound or video files", "files": len(self.paths)}

    def count(self) -> int:
        return len(self.paths)

    def version(self) -> str:
        return version_of(self.paths)

    def check_convertible(self, arguments: argparse.Namespace) -> None:
        raise errors.InvalidArgumentError(
            "the files' names would be lost; FileDataSource and FolderDataSource read them in place"
        )

    def read(self, start: int = 0) -> Iterator[Any]:
        files: ek.MapDataset[Any] = ek.MapDataset.source(ek.sources.FileDataSource(self.paths))
        rest: ek.IterDataset[Any] = files[start:].to_iter_dataset(ek.ReadOptions(2, 2))
        return iter(rest)

    def decoded(self, record: Any) -> Any:
        return record

    def locate(self, number: int) -> str:
        return self.paths[number]
