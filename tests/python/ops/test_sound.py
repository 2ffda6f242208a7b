import io
import struct

import av
import numpy as np
import pytest
import soundfile
import soxr
from support.draws import Draws, rng
from support.images import distance
from support.media import sound, sound_file, track_file, video_file

import einkorn as ek
from einkorn import errors, ops

SOUND = sound()
EXACT = {
    **{
        f"wav-{it}": sound_file(SOUND, 44_100, "WAV", it)
        for it in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM")
    },
    **{it.lower(): sound_file(SOUND, 22_050, it) for it in ("FLAC", "AIFF", "AU", "NIST", "RF64")},
    "flac-24": sound_file(sound(channels=1), 16_000, "FLAC", "PCM_24"),
    "wav-5.1": sound_file(sound(channels=6), 48_000, "WAVEX"),
}
FILES = EXACT | {
    "vorbis": sound_file(sound(90_000), 44_100, "OGG"),
    "opus": sound_file(sound(150_000), 48_000, "OGG", "OPUS"),
    "mp3": sound_file(SOUND, 44_100, "MP3"),
}
TRACKS = {
    "m4a": track_file("ipod", "aac", SOUND),
    "alac": track_file("ipod", "alac", SOUND),
    "aac": track_file("adts", "aac", SOUND),
    "webm": track_file("webm", "libopus", SOUND),
    "video": video_file("mp4", "mpeg4", has_sound=True),
    "bare mp3": track_file("mp3", "libmp3lame", SOUND, write_xing="0"),
}
WHOLE = ops.DecodeAudio(mono=False)


@pytest.mark.parametrize("name", FILES)
def test_samples_are_soundfiles(name):
    expected, _ = soundfile.read(io.BytesIO(FILES[name]), dtype="float32", always_2d=True)
    samples = WHOLE.map(FILES[name])
    assert samples.dtype == np.float32 and distance(samples, expected) <= (
        0 if name in EXACT else 1e-4
    )
    assert (
        distance(ops.DecodeAudio().map({"bytes": FILES[name], "path": None}), samples.mean(1))
        < 1e-7
    )


@pytest.mark.parametrize("name", TRACKS)
def test_tracks_are_pyavs(name):
    with av.open(io.BytesIO(TRACKS[name])) as container:
        expected = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)]).T
    expected = expected / 2**31 if expected.dtype == np.int32 else expected
    # Only some versions of PyAV drop the padding. These two state no delay, which is 1,024.
    length = {"m4a": 31_024, "video": 91_024}.get(name)
    assert distance(WHOLE.map(TRACKS[name]), expected[:length]) < 1e-4


@pytest.mark.parametrize(
    ("format", "codec", "rate"),
    [
        ("ipod", "aac", 44_100),
        ("ipod", "alac", 44_100),
        ("mov", "pcm_s16le", 44_100),
        ("mp4", "libmp3lame", 44_100),
        ("mp4", "libopus", 48_000),
        ("matroska", "libmp3lame", 48_000),
        ("webm", "libopus", 48_000),
    ],
)
def test_a_track_has_the_samples_that_were_encoded(format, codec, rate):
    for count in 3000, 8192, 8193, 8195, 29_500, 30_000:
        samples = WHOLE.map(track_file(format, codec, SOUND[:count], rate, first=0))
        # This one's last packet has one sample, which an edit list in milliseconds leaves out.
        lost = rate // 1000 if (format, codec, count) == ("mp4", "libmp3lame", 30_000) else 0
        assert count - lost <= len(samples) <= count
        assert np.abs(samples - SOUND[: len(samples)]).mean() < 0.02


def test_an_edit_list_may_cut_both_ends():
    data = track_file("ipod", "aac", SOUND, first=0)
    at, size = data.index(b"mvhd") + 16, data.index(b"elst") + 12
    ticks = struct.unpack_from(">I", data, at)[0] // 4
    cut = data[:size] + struct.pack(">II", ticks, 1024 + 5000) + data[size + 8 :]
    assert distance(WHOLE.map(cut), WHOLE.map(data)[5000:17_000]) < 0.02


@pytest.mark.parametrize("flags", ["frag_keyframe", "frag_keyframe+delay_moov", "dash", "cmaf"])
def test_every_fragment_of_a_track_is_read(flags):
    data = video_file("mp4", "libx264", "g=12", muxing=f"movflags={flags}", has_sound=True)
    assert len(WHOLE.map(data)) >= 90_000 + 1024


def test_the_delay_before_fragments_is_dropped():
    data = track_file("mp4", "aac", SOUND, first=0, movflags="delay_moov", frag_duration="99000")
    assert np.abs(WHOLE.map(data)[:30_000] - SOUND).mean() < 0.02


@pytest.mark.parametrize(("count", "length"), [(29_000, 29_000), (28_000, 30_000)])
def test_apples_count_of_samples_holds_if_it_adds_up(count, length):
    def box(name, *parts):
        return struct.pack(">I", sum(map(len, parts)) + 8) + name + b"".join(parts)

    data = track_file("ipod", "aac", SOUND, first=0, use_editlist="0")
    text = b" 00000000 00000400 000003E8 %016X" % count
    names = box(b"mean", bytes(4), b"com.apple.iTunes"), box(b"name", bytes(4), b"iTunSMPB")
    tags = box(b"ilst", box(b"----", *names, box(b"data", struct.pack(">II", 1, 0), text)))
    meta = box(b"meta", bytes(4), box(b"hdlr", bytes(8), b"mdirappl", bytes(9)), tags)
    at = data.rindex(b"moov")
    samples = WHOLE.map(data[: at - 4] + box(b"moov", data[at + 4 :], box(b"udta", meta)))
    assert len(samples) == length and np.abs(samples - SOUND[:length]).mean() < 0.02


@pytest.mark.parametrize("name", ["wav-PCM_16", "flac", "vorbis", "mp3", "m4a", "aac", "webm"])
def test_id3_tags_around_a_file_are_passed_over(name):
    data = (FILES | TRACKS)[name]
    before, after = b"ID3\4\0\0\0\0\0\5" + bytes(5), b"TAGHello".ljust(128, b"\0")
    padding = bytes(0 if name == "m4a" else 99)
    for tagged in before + data, before + padding + data, data + after:
        assert distance(WHOLE.map(tagged), WHOLE.map(data)) == 0


def test_mp3_in_a_wav_file_is_read_whole():
    wave = track_file("wav", "libmp3lame", SOUND)
    assert distance(WHOLE.map(wave), WHOLE.map(TRACKS["bare mp3"])) == 0


def test_files_that_state_no_length_are_read_whole(capfd):
    wave = FILES["wav-PCM_16"]
    for size in 0, 0x7FFFF000, 0xFFFFFFFF:
        piped = b"RIFF" + struct.pack("<I", size) + wave[8:40] + struct.pack("<I", size) + wave[44:]
        assert distance(WHOLE.map(piped), WHOLE.map(wave)) == 0
    flac = bytearray(FILES["flac"])
    flac[22:26] = bytes(4)
    assert distance(WHOLE.map(flac), WHOLE.map(FILES["flac"])) == 0
    # Its first frames are large, so a length that is guessed from them is too short.
    varying = sound_file(
        np.concatenate([rng().uniform(-1, 1, 9000), np.zeros(90_000)]),
        44_100,
        "MP3",
        bitrate_mode="VARIABLE",
    )
    bare = varying[varying.index(b"\xff\xfb", 100) :]
    assert b"Xing" not in bare and 99_000 <= len(WHOLE.map(bare)) < 102_000
    tagged = b"ID3\4\0\0\0\0\0\5" + bytes(5) + bare + b"TAG" + bytes(125)
    assert distance(WHOLE.map(tagged), WHOLE.map(bare)) == 0
    assert WHOLE.map(sound_file(np.zeros((0, 2)), 8000, "WAV")).shape == (0, 2)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", FILES | TRACKS)
def test_a_cut_file_is_never_a_shorter_sound(name, capfd):
    data = (FILES | TRACKS)[name]
    for size in range(7, len(data) - 200, len(data) // 23):
        # Whole frames of a file that states no length are a sound file.
        size += name == "bare mp3" and data.startswith(b"\xff\xfb", size)
        with pytest.raises(errors.CorruptDataError, match=r"^DecodeAudio: "):
            WHOLE.map(data[:size])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["flac", "vorbis", "opus", "mp3", "bare mp3", "webm"])
def test_a_zeroed_stretch_is_an_error(name):
    data = (FILES | TRACKS)[name]
    middle = len(data) * 2 // 3
    with pytest.raises(errors.CorruptDataError):
        WHOLE.map(data[:middle] + bytes(1500) + data[middle + 1500 :])


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (b"Get free sounds at our site", errors.CorruptDataError, "not a sound"),
        (b"<html>", errors.CorruptDataError, "not a sound"),
        (sound_file(SOUND, 8000, "CAF"), errors.UnsupportedError, "CAF"),
        (FILES["vorbis"] * 2, errors.UnsupportedError, "several streams"),
        (video_file("mp4", "mpeg4"), errors.UnsupportedError, "has no sound"),
        (FILES["flac"][:21] + b"\xff" + FILES["flac"][22:], errors.LimitExceededError, "limit"),
        (sound_file(SOUND, 2_000_000, "WAV"), errors.LimitExceededError, "2000000 Hz"),
    ],
    ids=range(7),
)
def test_other_files_are_refused_for_their_cause(data, kind, message):
    with pytest.raises(kind, match=message):
        WHOLE.map(data)


RATES = [(44_100, 16_000), (48_000, 16_000), (8_000, 16_000), (22_050, 24_000), (16_001, 16_000)]


@pytest.mark.parametrize(("rate", "target"), RATES)
def test_tones_are_resampled_as_by_soxr(rate, target):
    speeds = np.pi * min(rate, target) * np.array([0.01, 0.3, 0.7, 0.9])
    tones = np.sin(np.arange(rate // 2 + 13)[:, None] / rate * speeds)
    resampled = ops.Resample(rate, target).map(tones)
    assert distance(resampled[500:-500], soxr.resample(tones, rate, target, "HQ")[500:-500]) < 1e-3
    exact = np.sin(np.arange(len(resampled))[:, None] / target * speeds)
    assert distance(resampled[500:-500], exact[500:-500]) < 2e-5
    for count in range(12):
        assert len(ops.Resample(rate, target).map(tones[:count, 0])) == round(
            count * target / rate + 1e-9
        )


@pytest.mark.parametrize(("rate", "target"), RATES[:2])
def test_aliases_are_100_decibels_down(rate, target):
    tones = np.sin(
        2 * np.pi * np.arange(9000)[:, None] / rate * np.geomspace(target / 2, rate / 2, 60)
    )
    assert np.abs(ops.Resample(rate, target).map(tones)[300:-300]).max() < 1e-5


@pytest.mark.parametrize("name", ["wav-PCM_16", "wav-IMA_ADPCM", "flac", "vorbis", "mp3"])
@pytest.mark.parametrize("rate", [None, 16_000])
def test_a_fused_window_has_the_bits_of_the_whole(name, rate, tmp_path):
    (tmp_path / "a").write_bytes(FILES[name])
    files = ek.MapDataset.source(ek.sources.FileDataSource(tmp_path / "a")).repeat(12)
    for mono in True, False:
        decode = ops.DecodeAudio(rate, mono)
        whole = decode.map(FILES[name])
        if rate:
            original = ops.DecodeAudio(None, mono).map(FILES[name])
            np.testing.assert_array_equal(
                whole, ops.Resample(soundfile.info(tmp_path / "a").samplerate, rate).map(original)
            )
        for length in 1, 3000, len(whole), len(whole) + 5:
            window = ops.RandomSlice(length, pad=True)
            expected = ek.MapDataset.source([whole] * 12).random_map(window, seed=length)
            np.testing.assert_array_equal(
                list(files.map(decode).random_map(window, seed=length)), list(expected)
            )


def test_a_slice_is_of_any_axis_and_serves_several_keys():
    element = {"a": rng().normal(size=(3, 20, 2)), "b": np.arange(40).reshape(2, 20)}
    for seed in range(20):
        start, result = (
            Draws(seed).below(16),
            ops.RandomSlice(5, 1, ["a", "b"]).random_map(element, rng(seed)),
        )
        assert all(distance(result[key], element[key][:, start : start + 5]) == 0 for key in "ab")
    for chain in (
        [ops.DecodeAudio(), ops.RandomSlice(40_000)],
        [ops.DecodeAudio(), ops.Cast("f4"), ops.RandomSlice(40_000)],
    ):
        with pytest.raises(
            errors.InvalidArgumentError,
            match=r"^RandomSlice: a slice of 40000 does not fit in 30000",
        ):
            ops.Compose(chain)(FILES["flac"], rng())


def mel_power(samples, rate, n_fft, hop, bins, window=None, is_htk=False):
    if is_htk:
        edges = 700 * ((1 + rate / 1400) ** np.linspace(0, 1, bins + 2) - 1)
    else:
        mels = np.linspace(0, 15 + 27 * np.log(rate / 2000) / np.log(6.4), bins + 2)
        edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    heights = np.ones(bins) if is_htk else 2 / (edges[2:] - edges[:-2])
    filters = [
        np.interp(np.fft.rfftfreq(n_fft, 1 / rate), edges[i : i + 3], [0, heights[i], 0])
        for i in range(bins)
    ]
    spare = n_fft - (window or n_fft)
    hann = np.pad(np.hanning((window or n_fft) + 1)[:-1], (spare // 2, spare - spare // 2))
    frames = np.lib.stride_tricks.sliding_window_view(
        np.pad(np.float64(samples), n_fft // 2, "reflect"), n_fft
    )[::hop]
    return np.maximum(filters @ np.abs(np.fft.rfft(frames * hann)).T ** 2, 1e-10)


@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize("count", [160, 199, 16_000, 40_123])
def test_whispers_features_follow_its_formula(bins, count):
    for samples in (
        np.float32(sound(count, 1)[:, 0]),
        np.pad(np.float32(np.sin(np.arange(count))), (0, 999)),
    ):
        mel = np.log10(mel_power(samples, 16_000, 400, 160, bins)[:, :-1])
        assert (
            distance(
                ops.LogMel.whisper(bins).map(samples), (np.maximum(mel, mel.max() - 8) + 4) / 4
            )
            < 1e-4
        )


@pytest.mark.parametrize(
    ("n_fft", "window"), [(512, 400), (2048, None), (441, None), (662, 101), (2, None), (97, None)]
)
def test_any_length_of_frame_is_transformed(n_fft, window):
    samples = np.float32(rng().normal(size=5000))
    for log, factor, scale in ("log10", 1, "slaney"), ("ln", np.log(10), "htk"), ("db", 10, "htk"):
        features = ops.LogMel(22_050, n_fft, 130, 20, window=window, log=log, scale=scale).map(
            samples
        )
        assert (
            distance(
                features / factor,
                np.log10(mel_power(samples, 22_050, n_fft, 130, 20, window, scale == "htk")),
            )
            < 2e-4
        )


def test_what_is_no_mono_float_sound_is_refused():
    for value, kind in (
        (np.zeros(999, "i2"), TypeError),
        (SOUND, ValueError),
        (SOUND.T, ValueError),
        (np.zeros(0), ValueError),
    ):
        with pytest.raises(kind, match=r"^LogMel: "):
            ops.LogMel.whisper().map(value)
    assert np.isnan(ops.LogMel.whisper().map(np.full(999, np.nan))).all()


def test_spec_augment_masks_the_stated_stripes():
    features = np.float32(rng().normal(size=(20, 50)))
    before = features.copy()
    for seed in range(30):
        draws, expected = Draws(seed), features.copy()
        for view, widest in (expected.T, 50), (expected.T, 50), (expected, 7):
            width = draws.below(widest + 1)
            view[(start := draws.below(len(view) - width + 1)) : start + width] = -1
        assert (
            distance(
                ops.SpecAugment(2, 99, 1, 7, value=-1).random_map(features, rng(seed)), expected
            )
            == 0
        )
    assert distance(features, before) == 0
