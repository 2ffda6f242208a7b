import io
import subprocess
import sys

import av
import numpy as np
import pytest
from support.draws import Draws, rng
from support.images import distance
from support.media import frames_of, sound, sound_file, video_file

import einkorn as ek
from einkorn import errors, ops

H264 = "libx264", "g=12 bf=3 sc_threshold=0"
OPEN_H264 = "libx264", "x264-params=keyint=10:open-gop=1:b-adapt=0:scenecut=0"
HEVC = "libx265", "x265-params=keyint=10:min-keyint=10:b-adapt=0:log-level=none:pools=none"
VP9 = "libvpx-vp9", "g=20 cpu-used=5"
AV1 = "libsvtav1", "g=16 preset=12"
MPEG4 = "mpeg4", "g=10 bf=2"
KINDS = {
    **{f"h264 {it}": ((it, *H264), {}) for it in ("mp4", "mov", "matroska", "avi")},
    **{f"open h264 {it}": ((it, *OPEN_H264), {}) for it in ("mp4", "matroska", "avi")},
    **{f"hevc {it}": ((it, *HEVC), {}) for it in ("mp4", "matroska")},
    **{f"vp9 {it}": ((it, *VP9), {}) for it in ("mp4", "webm")},
    **{f"av1 {it}": ((it, *AV1), {"size": (64, 64)}) for it in ("mp4", "webm")},
    **{f"mpeg4 {it}": ((it, *MPEG4), {}) for it in ("mp4", "matroska", "avi")},
    "vp8": (("webm", "libvpx", "g=20"), {}),
    "mjpeg": (("avi", "mjpeg"), {"pixels": "yuvj422p"}),
    "gradual refresh": (("mp4", "libx264", "x264-params=keyint=10:intra-refresh=1"), {}),
    "edit list": (("mp4", *H264), {"first": -5}),
    "long edit list": (("mp4", *OPEN_H264), {"first": -18}),
    "uneven mp4": (("mp4", *H264), {"is_uneven": True}),
    "uneven mkv": (("matroska", *H264), {"is_uneven": True}),
    "fragments": (("mp4", *H264), {"muxing": "movflags=frag_keyframe+empty_moov"}),
    "with sound": (("mp4", *H264), {"has_sound": True}),
    "10 bits": (("mp4", *HEVC), {"pixels": "yuv420p10le", "colours": (9, 1)}),
    "4:4:4": (("mp4", *H264), {"pixels": "yuv444p", "size": (37, 51), "colours": (1, 1)}),
    "odd": (("webm", *VP9), {"size": (37, 51), "colours": (1, 2)}),
}


def made(name):
    arguments, options = KINDS[name]
    return video_file(*arguments, **options)


# FFmpeg's releases round MPEG-4's and JPEG's transforms in different ways.
def tolerance(name):
    return 6 if "mpeg4" in name or "jpeg" in name else 0.6


@pytest.mark.parametrize("name", KINDS)
def test_clips_have_pyavs_frames(name, capfd):
    data = made(name)
    frames, _ = frames_of(data)
    capfd.readouterr()
    everything = ops.DecodeVideo().map(data)
    assert distance(everything, frames) < tolerance(name)
    for seed in range(40):
        count, stride = rng(seed).integers(1, 6, 2)
        first = Draws(seed).below(len(frames) - int((count - 1) * stride))
        clip = ops.RandomClip(count, stride).random_map(data, rng(seed))
        np.testing.assert_array_equal(clip, everything[first::stride][:count])
        indices = rng(seed).integers(-len(frames), len(frames), count)
        np.testing.assert_array_equal(ops.DecodeVideo(indices).map(data), everything[indices])
    evenly = np.linspace(0, len(frames) - 1, 7).round().astype(int)
    np.testing.assert_array_equal(ops.DecodeVideo(frames=7).map(data), everything[evenly])
    assert capfd.readouterr().err == ""


def test_colours_are_within_three_of_ffmpegs_own():
    with av.open(io.BytesIO(data := made("h264 mp4"))) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert distance(ops.DecodeVideo().map(data), expected) <= 3


@pytest.mark.parametrize("name", ["uneven mp4", "uneven mkv", "h264 mp4"])
def test_a_rate_takes_the_nearest_frames(name):
    everything, times = ops.DecodeVideo().map(made(name)), frames_of(made(name))[1]
    for seed in range(20):
        first = Draws(seed).below(int(np.sum(times + 4 / 7 <= times[-1])))
        nearest = np.abs(times - (times[first] + np.arange(5)[:, None] / 7)).argmin(1)
        np.testing.assert_array_equal(
            ops.RandomClip(5, fps=7).random_map(made(name), rng(seed)), everything[nearest]
        )


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_phones_video_comes_out_upright_also_in_a_fused_crop(degrees, is_mirrored):
    data = video_file("mp4", *H264, count=6, turn=(degrees, is_mirrored))
    upright = np.rot90(ops.DecodeVideo(orient=False).map(data), degrees // 90, (1, 2))
    upright = upright[:, :, ::-1] if is_mirrored else upright
    np.testing.assert_array_equal(ops.DecodeVideo().map(data), upright)
    for seed in range(8):
        rest = [
            ops.RandomCrop((21, 33)),
            ops.RandomFlip(),
            ops.Resize(15 + seed % 2 * 6),
            ops.ColorJitter(1, 1),
        ]
        fused = ops.Compose([ops.DecodeVideo(), *rest])(data, rng(seed))
        np.testing.assert_array_equal(fused, ops.Compose(rest)(upright, rng(seed)))


def test_a_short_video_is_an_error_that_names_it_or_is_padded(tmp_path):
    (tmp_path / "short.mp4").write_bytes(data := made("h264 mp4"))
    files = ek.MapDataset.source(ek.sources.FileDataSource(tmp_path / "*")).seed(0)
    with pytest.raises(errors.InvalidArgumentError, match=r"too short.*48 frames.*short\.mp4"):
        files.random_map(ops.RandomClip(4, 16))[0]
    padded = files.random_map(ops.RandomClip(5, 16, pad=True))[0]
    np.testing.assert_array_equal(padded, ops.DecodeVideo([0, 16, 32, 47, 47]).map(data))
    with pytest.raises(errors.OutOfRangeError, match="no frame 48"):
        ops.DecodeVideo(48).map(data)


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_video_is_an_error(name, capfd):
    data = made(name)
    capfd.readouterr()
    for size in range(13, len(data) - 200, len(data) // 17):
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeVideo: "):
            ops.DecodeVideo(0).map(data[:size])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "name",
    [
        "h264 mp4",
        "h264 matroska",
        "h264 avi",
        "hevc mp4",
        "mpeg4 mp4",
        "mpeg4 avi",
        "vp9 webm",
        "av1 mp4",
    ],
)
def test_a_hole_is_an_error_and_never_a_patched_frame(name):
    data = made(name)
    with av.open(io.BytesIO(data)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
    for number in 0, 13, 30:
        begin, end = packets[number][0] + packets[number][1] // 2, sum(packets[number + 2])
        with pytest.raises(errors.CorruptDataError):
            ops.DecodeVideo().map(data[:begin] + bytes(end - begin) + data[end:])


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (
            lambda: b"ffconcat version 1.0\nfile 'other.mp4'\n",
            errors.CorruptDataError,
            "not a video",
        ),
        (lambda: b"#EXTM3U\n#EXTINF:1\nother.mp4\n", errors.CorruptDataError, "not a video"),
        (lambda: video_file("mpegts", *H264), errors.UnsupportedError, "MPEG-TS"),
        (lambda: video_file("mov", "png", pixels="rgb24"), errors.UnsupportedError, "rgb24"),
        (lambda: sound_file(sound(), 8000, "WAV"), errors.UnsupportedError, "of sound"),
        (
            lambda: made("h264 mp4").replace(b"\0\x40\0\x30\0\x48", b"\x7f\0\x7f\0\0\x48"),
            errors.LimitExceededError,
            "32512 x 32512",
        ),
    ],
)
def test_other_files_are_refused_for_their_cause(make, kind, message):
    with pytest.raises(kind, match=message):
        ops.DecodeVideo().map(make())


@pytest.mark.parametrize("order", ["ours(); others(); ours()", "others(); ours(); others()"])
def test_it_lives_beside_other_copies_of_ffmpeg(order, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(made("h264 mp4"))
    script = f"""
import sys
def ours():
    from einkorn import ops
    assert len(ops.DecodeVideo().map(open(sys.argv[1], "rb").read())) == 48
def others():
    import av, cv2, torch
    assert len(list(av.open(sys.argv[1]).decode(video=0))) == 48
    assert cv2.VideoCapture(sys.argv[1]).read()[0] and torch.ones(999, 999).sum() == 999**2
{order}
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
