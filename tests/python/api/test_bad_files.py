"""A saved pipeline that is wrong is refused with the place, and an untidy one is read."""

import json
import random

import pytest

import einkorn as ek
from einkorn import errors, ops

DATASET = (
    ek.MapDataset.mix([ek.MapDataset.range(5), ek.MapDataset.range(2, 9).shuffle(1)])
    .map(ops.OneHot(9))
    .batch(2)
)
TEXT = ek.dumps(DATASET)


def test_a_cut_file_is_refused_wherever_it_is_cut():
    for size in range(len(TEXT.rstrip())):
        lines = TEXT[:size].count("\n") + 1
        with pytest.raises(errors.CorruptDataError, match=rf"^loads: line {lines}, column \d+: "):
            ek.loads(TEXT[:size])


@pytest.mark.parametrize(
    ("old", "new", "kind", "message"),
    [
        ('"einkorn": 2', '"einkorn": 3', errors.UnsupportedError, "version 3.*upgrade"),
        ('"einkorn": 2,', "", errors.InvalidArgumentError, "not a saved pipeline"),
        (
            "OneHot",
            "TwoHot",
            errors.InvalidArgumentError,
            r'dataset\[1\].transform: .*no op "TwoHot"',
        ),
        ('"depth": 9', '"depth": "9"', errors.InvalidArgumentError, '"depth" must be an integer'),
        ('"depth": 9', '"depth": 0', errors.InvalidArgumentError, "OneHot: the depth must be"),
        (
            '"depth": 9',
            '"dept": 9',
            errors.InvalidArgumentError,
            '"depth" is missing; it has "dept"',
        ),
        ('"depth": 9', '"depth": 9, "k": 1', errors.InvalidArgumentError, 'no parameter "k"'),
        ('"depth": 9', '"depth": 9, "depth": 8', errors.InvalidArgumentError, "comes twice"),
        ('"shuffle"', '"shufle"', errors.InvalidArgumentError, r"datasets\[1\]\[1\]: .*no stage"),
        (
            '"seed": 1',
            '"seed": -1',
            errors.InvalidArgumentError,
            '"seed" must be an integer from 0',
        ),
        (', "seed": 1', "", errors.InvalidArgumentError, "shuffle: it needs a seed"),
        ('"map"', '"filter"', errors.WrongTypeError, "OneHot is a transform for `map`"),
        ('"batch"', '"range"', errors.InvalidArgumentError, "must be the first stage"),
        ('"batch_size": 2', '"batch_size": 0', errors.InvalidArgumentError, "batch_size"),
        ('"batch_size": 2', f'"batch_size": {2**63}', errors.LimitExceededError, "below 2"),
        ('"batch_size": 2', '"batch_size": 2,', errors.CorruptDataError, "not JSON"),
        ('"depth": 9', '"depth": ' + "[" * 10**6, errors.LimitExceededError, "more than 100 deep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_refused_with_its_line(old, new, kind, message):
    line = 1 if "einkorn" in old else TEXT[: TEXT.index(old)].count("\n") + 1
    with pytest.raises(kind, match=rf"^loads: line {line}\b.*{message}"):
        ek.loads(TEXT.replace(old, new))


def test_a_value_that_only_the_data_shows_to_be_wrong_has_its_line():
    text = ek.dumps(ek.MapDataset.range(5)[::2]).replace('"step": 2', '"step": 0')
    with pytest.raises(errors.InvalidArgumentError, match=r"^loads: line 5, dataset\[1\]: .*zero"):
        ek.loads(text)


def test_files_past_the_limits_are_refused():
    stages = [{"stage": "range", "stop": 3}] + [{"stage": "seed", "seed": 1}] * 500
    for text in (
        json.dumps({"einkorn": 1, "dataset": stages}),
        TEXT + " " * (64 << 20),
        "[" + "0," * (1 << 22) + "0]",
    ):
        with pytest.raises(errors.LimitExceededError):
            ek.loads(text)
    assert list(ek.loads(json.dumps({"einkorn": 1, "dataset": stages[:500]}))) == [0, 1, 2]


def test_a_file_from_another_editor_is_read():
    untidy = "\ufeff\r\n" + TEXT.replace("\n", "\r\n\r\n")
    assert ek.dumps(ek.loads(untidy)) == ek.dumps(ek.loads(untidy.encode())) == TEXT
    with pytest.raises(errors.CorruptDataError, match="must be UTF-8"):
        ek.loads(TEXT.encode("utf-16"))


def test_any_value_in_any_place_is_loaded_or_refused_with_a_typed_error():
    packed = ek.experimental.FirstFitPackIterDataset(
        DATASET.map(ops.Compose([ops.Wrap("x"), ops.Resize(3, "x")])).split([0.5, 0.5])[0][1:],
        length_struct={"x": 4},
        num_packing_bins=2,
    )
    repeated = packed.batch(2).repeat(2, reseed_each_epoch=True)
    streams = ek.IterDataset.mix({"a": packed.shuffle(2, 3), "b": repeated})
    text = ek.dumps(ek.experimental.InterleaveIterDataset([streams], cycle_length=1))
    values = [
        None,
        True,
        -1,
        0,
        2**62,
        0.5,
        "",
        "\x1b",
        [],
        [[]],
        [0],
        {},
        {"op": 1},
        {"$bytes": "f"},
    ]

    def places(tree):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            if isinstance(tree[key], dict | list):
                yield from places(tree[key])

    rng, refused = random.Random(0), 0
    for _ in range(1500):
        tree = json.loads(text)
        parent, key = rng.choice(list(places(tree)))
        parent[key] = rng.choice(values)
        try:
            ek.loads(json.dumps(tree))
        except errors.Error as error:
            assert str(error).startswith("loads: line 1") and "\x1b" not in str(error)
            refused += 1
    assert 1000 < refused < 1500
