import hashlib
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support.comparing import as_builtins, plain
from support.scripts import run_script
from support.source_checks import assert_is_a_full_source, values

import einkorn as ek
from einkorn.sources import TFDSDataSource


# Imported by the fixtures, so that only the process which runs these tests pays for TensorFlow.
@pytest.fixture(scope="module")
def tfds():
    import tensorflow_datasets

    return tensorflow_datasets


@pytest.fixture(scope="module")
def array_records(tmp_path_factory):
    from support import tfds_builder

    return tfds_builder.prepare(tfds_builder.Grains, tmp_path_factory.mktemp("a"), "array_record")


@pytest.fixture(scope="module")
def tfrecords(tmp_path_factory):
    from support import tfds_builder

    return tfds_builder.prepare(tfds_builder.MoreGrains, tmp_path_factory.mktemp("t"), "tfrecord")


def in_order(tfds, builder, split):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.as_numpy(builder.as_dataset(split=split, read_config=config))


def as_arrays(value):
    if isinstance(value, dict):
        return {key: as_arrays(child) for key, child in value.items()}
    return value if isinstance(value, bytes) else plain(np.asarray(value))


def test_array_records_decode_as_tfds_data_source_does(array_records):
    theirs = array_records.as_data_source("train")
    ours = TFDSDataSource(array_records.data_dir)
    assert len(ours) == len(theirs) == 101
    for i in range(0, 101, 3):
        assert as_builtins(ours[i]) == as_builtins(theirs[i])
    assert type(ours[0]["label"]) is type(theirs[0]["label"])


def test_tfrecords_decode_as_tensorflow_does(tfds, tfrecords):
    ours = TFDSDataSource(tfrecords.data_dir, "train[:40]")
    for mine, theirs in zip(ours, in_order(tfds, tfrecords, "train[:40]"), strict=True):
        assert as_builtins(mine.pop("ragged")) == theirs.pop("ragged").to_list()
        assert list(map(as_arrays, mine.pop("steps"))) == list(map(as_arrays, theirs.pop("steps")))
        # TensorFlow takes a rougher inverse DCT. The test above has Pillow's, which is exact.
        assert mine.pop("photo").shape == theirs.pop("photo").shape
        assert as_arrays(mine) == as_arrays(theirs)


@pytest.mark.parametrize(
    "split",
    [
        "test",
        "all",
        "train[:80%]",
        "train[50%:]",
        "train[-25%:-3%]",
        "train[2.5%:7.5%]",
        "train[10:1_0_0]",
        "train[-5:]",
        "train[90:101]",
        "train[1shard]",
        "train[1shard:]",
        "test[:50%] + train[30:40]+test",
    ],
)
def test_a_split_has_the_records_that_tfds_gives_it(array_records, split):
    theirs = array_records.as_data_source(split).data_source
    expected = [int(ek.ops.ParseExample().map(theirs[i])["id"][0]) for i in range(len(theirs))]
    assert [row["id"] for row in TFDSDataSource(array_records.data_dir, split)] == expected


def test_both_formats_are_full_sources(array_records, tfrecords):
    assert_is_a_full_source(TFDSDataSource(array_records.data_dir, "train[20:50]"), workers=False)
    assert_is_a_full_source(TFDSDataSource(tfrecords.data_dir, "train[20:50]"))
    assert len(TFDSDataSource(tfrecords.data_dir, "train[5:5]")) == 0


def test_an_object_from_tfds_is_a_source(tfds, array_records):
    theirs = tfds.data_source(
        "grains", data_dir=array_records.data_dir_root, split="test", download=False
    )
    ours = TFDSDataSource(array_records.data_dir, "test")
    first, second = (
        ek.MapDataset.source(s).shuffle(0).map(ek.ops.Select("grey", "label")).batch(4)
        for s in (theirs, ours)
    )
    assert values(first) == values(second)


def test_it_imports_neither_tensorflow_nor_tfds(tfrecords):
    script = f"""
        import sys
        print(len(list(ek.sources.TFDSDataSource({tfrecords.data_dir!r}))))
        print([name for name in sys.modules if name.startswith(("tensorflow", "google"))])
    """
    assert run_script(script) == "101\n[]\n"


def test_images_can_be_left_for_the_ops(array_records):
    encoded = TFDSDataSource(array_records.data_dir, decode_images=False)[0]
    decoded = ek.ops.DecodeImage(key="colour").map(encoded)["colour"]
    assert plain(decoded) == plain(TFDSDataSource(array_records.data_dir)[0]["colour"])


def test_a_folder_above_gives_the_default_config_and_latest_version(array_records, tmp_path):
    shutil.copytree(array_records.data_dir, tmp_path / "big" / "1.10.0")
    for other in ("big/1.9.0", "small/2.0.0", ".config"):
        (tmp_path / other).mkdir(parents=True)
    assert len(TFDSDataSource(tmp_path / "big")) == 101
    with pytest.raises(ek.errors.NotFoundError, match=r'dataset_info.json.*"big", "small"'):
        TFDSDataSource(tmp_path)
    (tmp_path / ".config" / "metadata.json").write_text('{"default_config_name": "big"}')
    assert len(TFDSDataSource(tmp_path)) == 101


def test_wrong_splits_are_refused(array_records):
    with pytest.raises(ValueError, match='no split "valid"; the splits are "train", "test"'):
        TFDSDataSource(array_records.data_dir, "valid[:10%]")
    for split in [
        "train[",
        "train[3]",
        "train[:102]",
        "train[:101%]",
        "train[1:2%]",
        "train[a:]",
        "train[9shard]",
        "",
    ]:
        with pytest.raises(ek.errors.InvalidArgumentError, match="split"):
            TFDSDataSource(array_records.data_dir, split)


def tiny(folder, features, records, count=None, **options):
    with ek.records.TFRecordWriter(folder / "tiny-train.tfrecord-00000-of-00001") as writer:
        for record in records:
            writer.write(ek.records.encode_example(record))
    splits = [{"name": "train", "shardLengths": [str(count or len(records))]}]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "tiny", "splits": splits}))
    if features is not None:
        (folder / "features.json").write_text(json.dumps(features))
    return TFDSDataSource(folder, **options)


def one_feature(node):
    return {"featuresDict": {"features": {"x": node}}}


@pytest.mark.parametrize(
    ("record", "cause"),
    [({"x": [1, 2, 3]}, "3 values do not fit"), ({"x": [0.5, 1]}, "has floats"), ({}, "has no")],
)
def test_a_record_that_does_not_fit_names_its_file_and_feature(tmp_path, record, cause):
    pair = one_feature({"tensor": {"dtype": "int32", "shape": {"dimensions": ["2"]}}})
    source = tiny(tmp_path, pair, [{"x": [1, 2]}, record])
    assert plain(source[0]) == {"x": ("int32", (2,), [1, 2])}
    with pytest.raises(ek.errors.CorruptDataError, match=f'record 1 of {tmp_path}.*"x".*{cause}'):
        source[1]


def test_optional_custom_older_and_absent_descriptions(tmp_path):
    optional = one_feature({"tensor": {"dtype": "int64", "optional": True}})
    assert list(tiny(tmp_path, optional, [{"x": 1}, {}])) == [{"x": 1}, {"x": None}]
    unknown = one_feature({"pythonClassName": "my.Tokens", "jsonFeature": {"json": "{}"}})
    with pytest.raises(ek.errors.UnsupportedError, match=r'"x" .* "my.Tokens".*raw_features'):
        tiny(tmp_path, unknown, [{}])
    custom = tiny(tmp_path, unknown, [{"x/a": [1], "y": 2}], raw_features=True)
    assert as_builtins(custom[0]) == {"x": {"a": [1]}}
    tensor = {"type": "a.Tensor", "content": {"shape": [None, 1], "dtype": "uint8"}}
    older = tiny(tmp_path, {"type": "a.FeaturesDict", "content": {"x": tensor}}, [{"x": [1, 2]}])
    assert plain(older[0]) == {"x": ("uint8", (2, 1), [[1], [2]])}
    (tmp_path / "features.json").unlink()
    with pytest.raises(ek.errors.NotFoundError, match=r"features.json.*raw_features"):
        tiny(tmp_path, None, [{}])
    raw = tiny(tmp_path, None, [{"x": 1, "y": b"a"}], raw_features=True)
    assert as_builtins(raw[0]) == {"x": [1], "y": [b"a"]}


def test_an_image_is_not_turned_since_its_boxes_are_on_the_stored_pixels(tmp_path):
    image, exif = Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])), Image.Exif()
    exif[274] = 6
    image.save(file := io.BytesIO(), "PNG", exif=exif)
    grey = one_feature({"image": {"dtype": "uint8", "shape": {"dimensions": [-1, -1, 1]}}})
    pixels = tiny(tmp_path, grey, [{"x": file.getvalue()}])[0]["x"]
    np.testing.assert_array_equal(pixels[..., 0], image)


def test_an_image_that_cannot_be_decoded_is_not_silently_a_file(tmp_path):
    planes = one_feature({"image": {"dtype": "uint8", "shape": {"dimensions": [2, 2, 9]}}})
    with pytest.raises(ek.errors.UnsupportedError, match=r'"x" .*raw_features'):
        tiny(tmp_path, planes, [{"x": b"file"}])
    assert tiny(tmp_path, planes, [{"x": b"file"}], decode_images=False)[0] == {"x": b"file"}


@pytest.mark.parametrize("count", [1, 7, 40, 150])
def test_a_percentage_from_the_end_is_that_share(tmp_path, count):
    tiny(tmp_path, one_feature({"classLabel": {}}), [{"x": i} for i in range(count)])
    for percent in (0.1, 1, 3, 25, 100):
        parts = [f"train[:-{percent}%]", f"train[-{percent}%:]"]
        rest, last = ([row["x"] for row in TFDSDataSource(tmp_path, part)] for part in parts)
        assert rest + last == list(range(count)) and len(last) == round(count * percent / 100)


def test_damaged_folders_are_named(tmp_path):
    with pytest.raises(ek.errors.CorruptDataError, match="after 1 records, and should have 2"):
        tiny(tmp_path, None, [{"x": 1}], count=2, raw_features=True)[0]
    for text in ["{", "[]", '{"splits": [{"shardLengths": ["-1"]}]}', '{"splits": 3}']:
        (tmp_path / "dataset_info.json").write_text(text)
        with pytest.raises(ValueError, match=str(tmp_path)):
            TFDSDataSource(tmp_path)


def test_real_episodes_decode_as_in_tfds(tfds, public_data):
    folder = public_data / "octo" / "bridge_dataset" / "1.0.0"
    records = ek.sources.TFRecordDataSource(folder / "*.tfrecord-*")
    assert hashlib.sha256(b"".join(records)).hexdigest()[:16] == "bf969d5af3fc4f9b"
    [theirs] = in_order(tfds, tfds.builder_from_directory(folder), "train[:1]")
    ours = TFDSDataSource(folder.parent)[0]
    assert as_arrays(ours["episode_metadata"]) == as_arrays(theirs["episode_metadata"])
    files = TFDSDataSource(folder, decode_images=False)[0]["steps"]
    for mine, step, encoded in zip(ours["steps"], theirs["steps"], files, strict=True):
        for name in [name for name in step["observation"] if name.startswith("image")]:
            # As TFDS decodes a JPEG without TensorFlow.
            step["observation"][name] = np.asarray(
                Image.open(io.BytesIO(encoded["observation"][name]))
            )
        assert as_arrays(mine) == as_arrays(step)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecord_files_pass_to_and_from_tensorflow(tmp_path, compression):
    import tensorflow as tf

    records = [np.random.default_rng(size).bytes(size) for size in (0, 1, 300, 700_000)]
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), compression) as writer:
        for record in records:
            writer.write(record)
    assert list(ek.experimental.TFRecordIterDataset(tmp_path / "theirs")) == records
    with ek.records.TFRecordWriter(tmp_path / "ours", compression) as writer:
        for record in records:
            writer.write(record)
    read = tf.data.TFRecordDataset(str(tmp_path / "ours"), compression)
    assert list(read.as_numpy_iterator()) == records


def test_a_split_may_be_an_object(tfds, array_records):
    parts = tfds.even_splits("train[10:]", 3)
    ends = tfds.core.ReadInstruction("train", from_=-7, unit="abs")
    for split in *parts, *tfds.even_splits("train", 4, drop_remainder=True), ends, parts[0] + ends:
        theirs, ours = (
            array_records.as_data_source(split),
            TFDSDataSource(array_records.data_dir, split),
        )
        assert len(ours) == len(theirs)
        for i in 0, len(ours) - 1:
            assert as_builtins(ours[i]) == as_builtins(theirs[i])
