"""Whatever is saved gives the same data and states again: in Python, and in C++ without it."""

import json
import pathlib
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import images, media, saved_cases, tars, texts
from support.comparing import plain, through_json, trace

import einkorn as ek
import einkorn.arrays as ts
from einkorn import _core, errors, ops

VERSION_1 = pathlib.Path(__file__).with_name("pipeline_version_1.json")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("saved") / "mes données"
    made.mkdir()
    saved_cases.make_files(made)
    return made


@pytest.fixture(scope="module")
def cases(folder, plugin):
    # Those of saved_cases are also samples of release 0.1, so what is newer is added here.
    records = ek.MapDataset.source(ek.sources.ArrayRecordDataSource(f"{folder}/ar@3"))
    masks = records.apply(
        [ops.ParseExample(["image"]), ops.DecodeMask("image"), ops.Resize(5, "image")]
    )
    newer = {"masks": masks} | text_cases(folder) | picture_cases(folder) | media_cases(folder)
    return saved_cases.make_cases(folder, plugin) | newer


def picture_cases(folder):
    rows = []
    for n in range(4):
        (own := folder / "classes" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(images.photo(20 + n, 30))).save(path := own / f"{n}.png")
        boxes = np.int32([[0, 0, 2, 2], [5, 5, 20, 15]][: 1 + n % 2]).tobytes()
        rows.append({"__key__": str(n), "png": path.read_bytes(), "boxes": boxes})
    (folder / "scenes.tar").write_bytes(tars.shard_of(rows))
    view = [ops.ColorJitter(0.4, hue=0.1), ops.RandomApply(ops.Grayscale()), ops.GaussianBlur()]
    classify = [
        ops.DecodeImage(key="image"),
        ops.Resize((8, 8), "image", interpolation="bicubic"),
        ops.TrivialAugment(key="image"),
        ops.Views({"image": view, "other": [ops.RandAugment(), ops.Solarize()]}, key="image"),
        ops.RandomErasing(1, value="random", key="image"),
    ]
    follow = {"key": "png", "boxes": "boxes"}
    detect = [
        ops.DecodeImage(key="png"),
        ops.DecodeRaw("int32", (-1, 4), key="boxes"),
        ops.ScaleJitter(12, (0.5, 1), **follow),
        ops.RandomRotation(30, **follow),
        ops.PadTo(12, fill=[1, 2, 3], **follow),
        ops.FilterBoxes("boxes"),
    ]
    classes = ek.MapDataset.source(ek.sources.FolderDataSource(folder / "classes")).seed(0)
    shard = ek.MapDataset.source(ek.sources.WebDatasetDataSource(folder / "scenes.tar")).seed(0)
    return {
        "classes": classes.apply(classify).batch(2).random_map(ops.MixBatch(2)),
        "boxes": shard.apply(detect).batch(2, pad="boxes"),
        "tar stream": ek.experimental.WebDatasetIterDataset(folder / "scenes.tar", 1, ["boxes"]),
    }


def media_cases(folder):
    for n in range(1, 5):
        (folder / f"{n}.flac").write_bytes(media.sound_file(media.sound(900 * n), 8000, "FLAC"))
    (folder / "clip.mp4").write_bytes(media.video_file("mp4", "libx264", size=(16, 16)))
    sounds, videos = (
        ek.MapDataset.source(ek.sources.FileDataSource(folder / name)).seed(0)
        for name in ("*.flac", "*.mp4")
    )
    decode = [ops.DecodeAudio(), ops.Resample(8000, 4000)]
    mel = [ops.LogMel(4000, 64, 50, 4), ops.SpecAugment(1, 3, 1, 1), ops.Wrap("mel")]
    features = sounds.apply(decode + mel).to_iter_dataset()
    return {
        "buckets": features.bucket_by_length("mel", [20, 40], [2, 3], axis=1),
        "windows": sounds.apply([ops.DecodeAudio(), ops.RandomSlice(9)]),
        "clips": videos.repeat(3).random_map(ops.RandomClip(2, stride=3)),
        "frames": videos.map(ops.DecodeVideo(frames=2)),
    }


def text_cases(folder):
    documents = texts.sequences([5, 0, 9, 2, 30, 1, 8])
    lines = texts.lines_of({"tokens": it.tolist(), "name": "é"} for it in documents)
    (folder / "a.jsonl.gz").write_bytes(texts.in_blocks(lines, "gzip"))
    stored = ts.open(
        {"driver": "zarr3", "kvstore": f"{folder}/lengths/"}, create=True, dtype=ts.uint8, shape=[7]
    ).result()
    stored.write(np.uint8(list(map(len, documents)))).result()
    tokens = ek.MapDataset.source(texts.write_tokens(folder / "tokens", documents, "uint16"))
    parsed = ek.MapDataset.source(ek.sources.JsonLinesDataSource(folder / "a.jsonl.gz", ["tokens"]))
    corpora = {
        "known": tokens.shuffle(0).pack(9, overlap=1),
        "measured": parsed.pack(9, whole=True, too_long="truncate"),
        "given": parsed.with_lengths(ek.sources.ArrayDataSource(stored)).pack(9),
    }
    mix = ek.MapDataset.mix_in_phases(corpora, {0: {"known": 1}, 3: {"measured": 1, "given": 2}})
    return {
        "phases": mix[:16].map(ops.NextTokenTargets()).batch(2),
        "lines": ek.experimental.JsonLinesIterDataset(folder / "a.jsonl.gz", ["name"]),
    }


@pytest.fixture(scope="module")
def run_in_cpp(build_project, plugin_path, tmp_path_factory):
    """Takes (text, state) pairs, and returns what the runner wrote and saved for each."""
    runner = build_project("tests/python/api/runner") / "runner"

    def run(jobs):
        paths = [tmp_path_factory.mktemp("job") / "job" for _ in jobs]
        for path, (text, state) in zip(paths, jobs, strict=True):
            path.write_text(text)
            path.with_suffix(".state").write_text(json.dumps(state))
            path.with_suffix(".again").touch()
        subprocess.run([runner, plugin_path, *paths], check=True)
        return [[path.with_suffix(end).read_text() for end in (".out", ".again")] for path in paths]

    return run


def shown(value):
    """As the runner shows an element."""
    if isinstance(value, dict):
        return {key: shown(child) for key, child in value.items()}
    if isinstance(value, str | bytes):
        return (value.encode() if isinstance(value, str) else value).hex()
    if isinstance(value, list | tuple) or np.asarray(value).dtype.kind in "OU":
        return None if value is None else [shown(child) for child in value]
    array = np.asarray(value)
    return [f"{array.dtype}{array.shape}", array.tobytes().hex()]


def shown_outcomes(iterator):
    while True:
        try:
            yield shown(next(iterator))
        except StopIteration:
            return
        except errors.Error as error:
            yield type(error).__name__


def test_the_cases_have_every_native_stage_source_and_op(cases):
    text = "".join(map(ek.dumps, cases.values()))
    python_only = {"map_with_index", "mp_prefetch", "ray_prefetch"}
    definitions = [it for it in _core.stage_definitions() if it.is_native and not it.is_internal]
    stages = {definition.name for definition in definitions} - python_only
    assert set(re.findall(r'"stage": "(\w+)"', text)) == stages
    assert set(re.findall(r'"op": "(\w+)"', text)) >= set(ops.__all__) - {"Tokenize"}
    assert len(set(re.findall(r'"type": "(\w+)"', text))) == 10
    assert "placeholder" not in text


def test_python_loads_what_it_saved(cases):
    for name, dataset in cases.items():
        text = ek.dumps(dataset)
        loaded = ek.loads(text)
        assert str(loaded) == str(dataset) or name in ("range", "slices"), name
        assert ek.dumps(loaded) == text, name
        assert trace(loaded) == trace(dataset), name
        assert trace(pickle.loads(pickle.dumps(loaded))) == trace(dataset), name


def test_cpp_gives_the_same_data_and_states_and_takes_pythons(cases, run_in_cpp):
    workers = ek.MultiprocessingOptions(num_workers=1)
    cases = cases | {"workers": cases["stream order"].mp_prefetch(workers).shuffle(3)}
    states = {name: through_json(trace(dataset)[1]) for name, dataset in cases.items()}
    jobs = [(ek.dumps(cases[name]), states[name][len(states[name]) // 2]) for name in cases]
    for name, (text, _), (output, again) in zip(cases, jobs, run_in_cpp(jobs), strict=True):
        assert output.startswith("["), (name, output)
        outcomes, their_states, resumed = json.loads(output)
        assert outcomes == list(shown_outcomes(iter(cases[name]))), name
        assert their_states == states[name], name
        assert resumed == outcomes[len(their_states) // 2 :], name
        assert again == text, name
        assert outcomes or name == "empty"


def test_a_file_without_seeds_derives_them_as_python_does(cases, run_in_cpp):
    for name in ("derived seeds", "augmented", "threads", "plug-in on a stream"):
        tree = json.loads(text := ek.dumps(cases[name]))
        derived = [s.pop("seed") for s in tree["dataset"] if "seed" in s and s["stage"] != "seed"]
        assert derived
        assert ek.dumps(ek.loads(json.dumps(tree))) == text
        assert json.loads(run_in_cpp([(json.dumps(tree), {})])[0][1]) == json.loads(text)


def test_stages_that_are_added_after_loading_derive_the_same_seeds(cases):
    original = cases["derived seeds"]
    assert list(ek.loads(ek.dumps(original)).shuffle()) == list(original.shuffle())


def test_cpp_says_what_only_python_loads(tmp_path, run_in_cpp):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for i in range(3):
        pq.write_table(pa.table({"a": [i, 9], "b": ["x", "y"]}), tmp_path / f"{i}.parquet")
    pattern = tmp_path / "*.parquet"
    rows = ek.MapDataset.source(ek.sources.ParquetDataSource(pattern, ["a"]))
    stream = ek.experimental.ParquetIterDataset(pattern, columns=["a"], pre_buffer=False)
    stream = stream.shard(ek.sharding.ShardOptions(0, 2))
    named = ek.MapDataset.range(3).map(ek.register_transform("tests.abs", abs))
    for dataset in (rows, stream, named):
        assert trace(ek.loads(ek.dumps(dataset))) == trace(dataset)
    jobs = [(ek.dumps(ds), {}) for ds in (rows, stream, named, ek.MapDataset.source([1]))]
    *refusals, unbound = [output for output, _ in run_in_cpp(jobs)]
    for refusal, what in zip(
        refusals, ["ParquetDataSource", "parquet", '"tests.abs"'], strict=True
    ):
        assert re.match(rf"UnsupportedError: line \d+, .*{what} loads only under Python", refusal)
    assert 'the placeholder "source" needs a source' in unbound


@pytest.mark.parametrize("name", ["part of a file", "tfds", "rows", "patches", "files"])
def test_paths_are_rebound(cases, folder, tmp_path, name):
    text = ek.dumps(cases[name])
    expected = list(map(plain, cases[name]))
    shutil.move(folder, moved := tmp_path / "100% déplacé")
    try:
        with pytest.raises(errors.NotFoundError, match="mes donn"):
            list(ek.loads(text))
        for old, new in [(folder, moved), (f"{folder}/", moved), (folder, f"{moved}/")]:
            assert list(map(plain, ek.loads(text, paths={old: new}))) == expected
        with pytest.raises(errors.InvalidArgumentError, match="no path in the file begins with"):
            ek.loads(text, paths={str(folder)[:-1]: moved})
    finally:
        shutil.move(moved, folder)


def test_a_shard_follows_the_length_of_what_is_bound():
    shard = ek.sharding.ShardOptions(1, 2, drop_remainder=True)
    text = ek.dumps(ek.MapDataset.source([0] * 4).shard(shard)[1:])
    assert list(ek.loads(text, sources={"source": range(9)})) == [3, 5, 7]


def test_a_path_need_not_be_unicode(tmp_path):
    with ek.records.ArrayRecordWriter(path := f"{tmp_path}/caf\udce9") as writer:
        writer.write(b"x")
    text = ek.dumps(ek.MapDataset.source(ek.sources.ArrayRecordDataSource(path)))
    assert list(ek.loads(text)) == [b"x"]


def test_an_array_in_memory_or_in_a_cast_is_a_placeholder(folder):
    arrays = {
        "stored": ts.open(str(folder / "a.zarr")).result(),
        "cast": ts.open(str(folder / "b.n5")).result().astype(ts.int32),
        "held": ts.open("memory://|zarr3:", create=True, dtype=ts.int8, shape=[12, 10]).result(),
        "numpy": np.arange(120).reshape(12, 10),
    }
    dataset = ek.patches(arrays, shape=(2, 2), count=5, seed=0, cache_bytes=1 << 20)
    del arrays["stored"]
    assert trace(ek.loads(ek.dumps(dataset), sources=arrays)) == trace(dataset)


def test_a_version_1_file_still_loads():
    dataset = ek.loads(VERSION_1.read_bytes(), sources={"labels": [2, 0, 1]})
    hot = np.eye(3, dtype=np.uint8)
    assert plain(list(dataset)) == plain([{"y": hot[[0, 1]]}, {"y": hot[[2, 2]]}])
