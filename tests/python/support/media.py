"""Sound and video files."""

import fractions
import functools
import io

import av
import numpy as np
import soundfile


def sound(samples=30_000, channels=2):
    """Tones that glide, in a little noise."""
    time = np.arange(samples)[:, None]
    tones = np.sin(time * (0.02 + time * 1e-6) * np.arange(1, channels + 1))
    return 0.4 * tones + np.random.default_rng(0).normal(0, 0.01, tones.shape)


def sound_file(values, rate, format, subtype=None, **options):
    soundfile.write(file := io.BytesIO(), values, rate, subtype, format=format, **options)
    return file.getvalue()


def add_track(container, codec, values, rate=48_000, first=None):
    """Returns its packets. They state the encoder's delay only if `first`, a time, is given."""
    stream = container.add_stream(codec, rate)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(values.T, np.float32), "fltp", "stereo")
    frame.sample_rate, frame.pts, frame.time_base = rate, first, fractions.Fraction(1, rate)
    return [*stream.encode(frame), *stream.encode()]


def track_file(format, codec, values, rate=48_000, first=None, **options):
    with av.open(file := io.BytesIO(), "w", format, options) as container:
        container.mux(add_track(container, codec, values, rate, first))
    return file.getvalue()


@functools.cache
def video_file(
    format,
    codec,
    settings="",
    *,
    count=48,
    size=(48, 64),
    pixels="yuv420p",
    first=0,
    is_uneven=False,
    muxing="",
    turn=None,
    colours=None,
    has_sound=False,
):
    """A pattern that moves. `settings` and `muxing` are like "g=12 bf=2", and `first` is a time."""
    options, muxing = (
        dict(word.split("=", 1) for word in text.split()) for text in (settings, muxing)
    )
    rows, columns = np.indices(size)
    with av.open(file := io.BytesIO(), "w", format, muxing) as container:
        stream = container.add_stream(
            codec, 25, options, height=size[0], width=size[1], pix_fmt=pixels
        )
        stream.codec_context.thread_count = 1
        if turn:
            stream.set_display_rotation(*turn)
        if colours:
            stream.codec_context.colorspace, stream.codec_context.color_range = colours
        packets = add_track(container, "aac", sound(90_000)) if has_sound else []
        for number in range(count):
            waves = [
                np.sin((columns + 2 * number) / 5),
                np.cos((rows - number) / 7),
                rows * 0 + number / count - 0.5,
            ]
            frame = av.VideoFrame.from_ndarray(np.uint8(128 + 100 * np.dstack(waves)), "rgb24")
            frame.pts = first + number + (number // 3 * 2 if is_uneven else 0)
            frame.time_base = fractions.Fraction(1, 25)
            packets += stream.encode(frame)
        container.mux(packets + stream.encode())
    return file.getvalue()


SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}


def to_rgb(frame):
    """In floats, with each chroma value repeated."""
    depth, planes = frame.format.components[0].bits, []
    for plane in frame.planes:
        values = np.frombuffer(plane, "u1" if depth == 8 else "<u2").reshape(plane.height, -1)[
            :, : plane.width
        ]
        for axis, whole in enumerate((frame.height, frame.width)):
            values = values.repeat(1 + (values.shape[axis] < whole), axis)
        planes.append(values[: frame.height, : frame.width] / 2 ** (depth - 8))
    y, u, v = planes[0], planes[1] - 128, planes[2] - 128
    if frame.color_range != 2:
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    red, blue = SHARES.get(frame.colorspace, (0.299, 0.114))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]).clip(0, 255)


@functools.cache
def frames_of(data):
    """What PyAV gives from the start of the file, and the times."""
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(video=0))
    return np.stack(list(map(to_rgb, frames))), np.array([frame.time or 0 for frame in frames])
