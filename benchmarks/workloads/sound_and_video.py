"""Sound to Whisper's log-mel features, and clips of H.264."""

import functools
import io
import os

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import in_grain, in_pytorch, natively, next_batches, on_every_core
from benchmarks.workload import Target, Workload


def voice(seconds, rate, channels, format, rng):
    """A gliding voiced sound in syllables, over noise. FLAC about halves it."""
    import soundfile

    time = np.arange(10 * rate) / rate
    pitch = rng.uniform(90, 240) * (1 + 0.2 * np.sin(2 * np.pi * rng.uniform(0.3, 2) * time))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    voiced = sum(np.sin(k * phase) / k for k in range(1, 24)) * np.maximum(
        np.sin(2 * np.pi * rng.uniform(2, 5) * time), 0
    )
    sound = np.tile(0.2 * voiced[:, None] * [1, 0.8][:channels], (seconds // 10, 1))
    soundfile.write(
        file := io.BytesIO(),
        sound + rng.normal(0, 0.002, sound.shape),
        rate,
        "PCM_16",
        format=format,
    )
    return file.getvalue()


def sounds(kind):
    count, *form = {
        "flac": (64, 10, 44_100, 2, "FLAC"),
        "wav": (64, 10, 16_000, 1, "WAV"),
        "long": (2, 600, 44_100, 2, "FLAC"),
    }[kind]
    rng = np.random.default_rng(0)
    return inputs.listing(
        inputs.folder(
            f"sounds-{kind}",
            lambda: ((f"{i}.{form[-1].lower()}", voice(*form, rng)) for i in range(count)),
        )
    )


@functools.cache
def mel_filters():
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    return np.float32(
        [
            np.interp(np.arange(201) * 40, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
            for i in range(80)
        ]
    )


def load_sound(path):
    import soundfile
    import soxr

    sound, rate = soundfile.read(path, dtype="float32")
    return (
        sound
        if rate == 16_000
        else soxr.resample((sound[:, 0] + sound[:, 1]) / 2, rate, 16_000, "HQ")
    )


HANN = np.hanning(401)[:-1].astype(np.float32)


def log_mel_with_numpy(path, _):
    import scipy.fft

    frames = np.lib.stride_tricks.sliding_window_view(np.pad(load_sound(path), 200, "reflect"), 400)
    spectrum = scipy.fft.rfft(frames[::160][:-1] * HANN)
    mel = np.log10(np.maximum(mel_filters() @ (spectrum.real**2 + spectrum.imag**2).T, 1e-10))
    return (np.maximum(mel, mel.max() - 8) + 4) / 4


def log_mel_with_pytorch(path, _):
    import torch

    spectrum = torch.stft(
        torch.from_numpy(load_sound(path)),
        400,
        160,
        window=torch.from_numpy(HANN),
        return_complex=True,
    )
    mel = (torch.from_numpy(mel_filters()) @ spectrum[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
    return (torch.maximum(mel, mel.max() - 8) + 4) / 4


def log_mel_in_dali(paths, batches):
    from nvidia.dali import fn, math, pipeline_def, types

    @pipeline_def(batch_size=16, num_threads=os.cpu_count(), device_id=None)
    def graph():
        data = fn.readers.file(files=paths, random_shuffle=True, initial_fill=64)[0]
        sound, _ = fn.decoders.audio(data, sample_rate=16_000, downmix=True, dtype=types.FLOAT)
        # It takes only powers of two.
        power = fn.spectrogram(sound, nfft=512, window_length=400, window_step=160)
        mel = math.log10(math.max(fn.mel_filter_bank(power, nfilter=80, sample_rate=16_000), 1e-10))
        return (math.max(mel, fn.reductions.max(mel) - 8) + 4) / 4

    return next_batches(iter(graph().run, None), batches, lambda outputs: len(outputs[0]))


def from_files(paths, make_steps, batch_size, batches):
    import einkorn as ek

    return natively(ek.sources.FileDataSource(paths), make_steps(ek.ops), batch_size, batches)


def decode_alone(paths):
    import soundfile

    return on_every_core(lambda path: soundfile.read(path, dtype="int16")[1], paths)


def audio(name, kind, factor, batches):
    peers = {
        "grain": lambda: in_grain(log_mel_with_numpy, sounds(kind), 16, batches),
        "grain-processes": lambda: in_grain(
            log_mel_with_numpy, sounds(kind), 16, batches, processes=True
        ),
        "pytorch": lambda: in_pytorch(log_mel_with_pytorch, sounds(kind), 16, batches),
        "dali": lambda: log_mel_in_dali(sounds(kind), batches),
    }
    others = {
        "einkorn-native": lambda: from_files(
            sounds(kind), lambda ops: [ops.DecodeAudio(16_000), ops.LogMel.whisper(80)], 16, batches
        ),
        "decode-only": lambda: decode_alone(sounds(kind) * 4),
    }
    return Workload(name, "clips", others | peers, [Target("einkorn-native", factor, list(peers))])


def videos(keyframes):
    """Like resized Kinetics: 300 frames of 340 x 256 by x264 at its defaults, in two layers."""

    def files():
        import av
        import cv2

        rng, photos = (
            np.random.default_rng(0),
            [cv2.resize(it, (640, 480)) for it in inputs.photographs()],
        )
        grain = rng.integers(0, 12, (512, 680, 1), np.uint8).repeat(3, 2)
        for i in range(12):
            with av.open(file := io.BytesIO(), "w", "mp4") as container:
                options = {"g": str(keyframes), "sc_threshold": "0"}
                stream = container.add_stream(
                    "libx264", 30, options, width=340, height=256, pix_fmt="yuv420p"
                )
                for t in range(300):
                    view = cv2.getRotationMatrix2D(
                        (320, 240), 6 * np.sin(t / 23 + i), 1 + 0.15 * np.sin(t / 31)
                    )
                    view[:, 2] -= 150 + 90 * np.sin(t / 17), 110 + 50 * np.cos(t / 13)
                    frame = cv2.warpAffine(photos[i % 6], view, (340, 256))
                    y, x = int(70 + 60 * np.sin(t / 9)), int(120 + 110 * np.cos(t / 14))
                    frame[y : y + 110, x : x + 100] = photos[(i + 1) % 6][t : t + 110, 250:350]
                    y, x = rng.integers(256), rng.integers(340)
                    frame = cv2.add(frame, grain[y : y + 256, x : x + 340])
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
                container.mux(stream.encode())
            yield f"{i}.mp4", file.getvalue()

    return inputs.listing(inputs.folder(f"videos-{keyframes}", files))


def decode_fewest_frames(path, first):
    """From the keyframe before, without the frames that are neither wanted nor referred to."""
    import av

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count, tick = 1, int(1 / (stream.average_rate * stream.time_base))
        wanted = {stream.start_time + (first + 4 * i) * tick for i in range(16)}
        container.seek(min(wanted), stream=stream)
        for packet in container.demux(stream):
            stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
            if max(wanted) in [frame.pts for frame in packet.decode()]:
                return


def clip_with_decord(path, rng):
    import decord

    first, y, x = map(int, rng.integers([240, 33, 117]))
    frames = decord.VideoReader(path, num_threads=1).get_batch(range(first, first + 64, 4))
    return frames.asnumpy()[:, y : y + 224, x : x + 224].copy()


def video(name, keyframes):
    def decode_only():
        rng = np.random.default_rng(0)
        jobs = [(path, int(rng.integers(240))) for path in videos(keyframes) * 8]
        return on_every_core(lambda job: decode_fewest_frames(*job), jobs)

    contenders = {
        "einkorn-native": lambda: from_files(
            videos(keyframes),
            lambda ops: [ops.RandomClip(16, stride=4), ops.RandomCrop(224)],
            4,
            24,
        ),
        "grain-decord": lambda: in_grain(clip_with_decord, videos(keyframes), 4, 24),
        "decode-only": decode_only,
    }
    targets = [
        Target("einkorn-native", 1.4, ["grain-decord"]),
        Target("einkorn-native", 0.9, ["decode-only"]),
    ]
    return Workload(
        name,
        "clips",
        contenders,
        targets,
        "decode-only is PyAV's libavcodec, and leaves its frames as YUV.",
    )


WORKLOADS = [
    audio("audio:flac", "flac", 1.35, 16),
    audio("audio:wav", "wav", 4, 96),
    Workload(
        "audio:window",
        "clips",
        {
            "einkorn-native": lambda: from_files(
                sounds("long"),
                lambda ops: [ops.DecodeAudio(16_000), ops.RandomSlice(32_000)],
                16,
                32,
            ),
            "decode-only": lambda: decode_alone(sounds("long") * 2),
        },
        [Target("einkorn-native", 50, ["decode-only"])],
        "decode-only decodes the whole of each file, which has ten minutes.",
    ),
    video("video:sparse", 250),
    video("video:dense", 30),
]
