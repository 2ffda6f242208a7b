"""Python's sources are saved as placeholders, and its transforms by the names that they have."""

import dataclasses
import functools
import json
import sys

import numpy as np
import pytest
from support.comparing import plain, trace

import einkorn as ek
from einkorn import errors, ops
from einkorn import experimental as x

NUMBERS = ek.MapDataset.range(9)


@ek.register_transform("tests.jitter")
@dataclasses.dataclass
class Jitter(ek.transforms.RandomMap):
    amount: float
    extra: object = None

    def random_map(self, element, rng):
        return element + self.amount * rng.random()


@ek.register_transform("tests.multiple")
class IsMultiple(ek.transforms.Filter):
    def __init__(self, of):
        self._of = of

    def filter(self, element):
        return element % self._of == 0


@ek.register_transform("tests.twice")
class Twice(ek.transforms.FlatMap):
    max_fan_out = 2

    def __init__(self, **options):
        self.sign = -1 if options["negates"] else 1

    def get_config(self):
        return {"negates": self.sign < 0}

    def flat_map(self, element):
        return [element, self.sign * element]


@ek.register_transform("tests.backwards")
class Backwards(ek.transforms.DatasetSelectionMap):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return index % 2, 5 - index


@ek.register_transform("tests.add")
def add(a, b=0):
    return a + b


@ek.register_transform("tests.count")
def count_to(n):
    return ek.MapDataset.range(n)


def test_registered_transforms_come_back_with_their_parameters():
    mixed = ops.Compose([IsMultiple(2), ops.Cast("float32"), functools.partial(add, b=0.5)])
    pad = functools.partial(x.batch_and_pad, batch_size=4, pad_value=-1)
    for dataset in [
        NUMBERS.seed(1).apply([IsMultiple(3), Twice(negates=True), Jitter(0.1)]),
        NUMBERS.map_with_index(add).to_iter_dataset().map_with_index(add).batch(4, batch_fn=pad),
        NUMBERS.map(mixed),
        ek.MapDataset.select_from_datasets([NUMBERS, NUMBERS[::-1]], Backwards()),
        x.InterleaveIterDataset(NUMBERS[:4].map(count_to), cycle_length=2),
    ]:
        assert trace(ek.loads(ek.dumps(dataset))) == trace(dataset)
    assert ek.loads(ek.dumps(mixed))(4) == 4.5


def test_workers_are_saved_but_no_environment_of_theirs():
    stream = NUMBERS.map(functools.partial(add, b=1)).to_iter_dataset()
    local = stream.mp_prefetch(ek.MultiprocessingOptions(num_workers=1), worker_init_fn=add)
    with iter(loaded := ek.loads(ek.dumps(local))) as iterator:
        assert list(iterator) == list(range(1, 10)) and str(loaded) == str(local)

    text = ek.dumps(stream.ray_prefetch(3, num_cpus=2, resources={"disk": 0.5}))
    loaded = ek.loads(text)
    assert ek.dumps(loaded) == text and str(loaded) == "RayPrefetchIterDataset(num_workers=3)"
    assert (loaded._arguments["num_cpus"], loaded._arguments["resources"]) == (2, {"disk": 0.5})
    with pytest.raises(errors.InvalidArgumentError, match='no parameter "runtime_env"'):
        ek.loads(text.replace('"resources"', '"runtime_env"'))
    with pytest.raises(errors.InvalidArgumentError, match=r"ray_prefetch: .*runtime_env"):
        ek.dumps(stream.ray_prefetch(1, runtime_env={"pip": ["x"]}))


class Reversed:
    def __len__(self):
        return 9

    def __getitem__(self, index):
        return ek.RecordMetadata(index, 8 - index, np.random.default_rng(index))


@pytest.mark.parametrize(
    "sampler",
    [
        ek.samplers.IndexSampler(9, ek.sharding.ShardOptions(1, 2), True, 3, seed=5),
        ek.samplers.SequentialSampler(9, seed=2**70),
        Reversed(),
    ],
)
def test_a_data_loader_comes_back_with_its_data_and_states(sampler):
    loader = ek.DataLoader(
        data_source=ek.sources.RangeDataSource(0, 18, 2),
        sampler=sampler,
        operations=[IsMultiple(4), Jitter(0.5), ops.Cast("float32"), ek.transforms.Batch(2)],
        read_options=ek.ReadOptions(2, 3),
    )
    text = ek.dumps(loader)
    loaded = ek.loads(text, {"sampler": sampler} if isinstance(sampler, Reversed) else {})
    assert trace(loaded) == trace(loader) and len(trace(loader)[0]) > 1
    assert ek.dumps(loaded) == text and '"num_threads": 2' in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"IndexSampler"', '"Sampler"', "the sampler must be"),
        ('"worker_count"', '"workers"', "workers"),
        ('"batch_size": 2', '"batch_size": "2"', "integer"),
        ('"Cast"', '"Cats"', r"data_loader\.operations\[0\]\.transform: .*Cats"),
    ],
)
def test_a_wrong_data_loader_is_refused(old, new, message):
    text = ek.dumps(ek.load([1, 2], transformations=[ops.Cast("int8")], batch_size=2))
    with pytest.raises(errors.InvalidArgumentError, match=message):
        ek.loads(text.replace(old, new), {"source": [1, 2]})


def test_parameters_keep_their_types():
    extra = [(1, (2.0,)), {"é\n": b"\0\xff"}, -np.inf, True, None, 1e-320, np.float16(0.1)]
    extra += [np.array([[2**64 - 1]], np.uint64), np.array([True]), np.zeros((0, 2), np.float32)]
    text = ek.dumps(Jitter(1, extra))
    json.loads(text, parse_constant=pytest.fail)
    assert repr(plain(ek.loads(text).extra)) == repr(plain(extra))


@ek.register_transform("tests.forgetful")
class Forgetful(ek.transforms.Map):
    def __init__(self, scale, keeps=True):
        self.keeps = keeps
        if keeps:
            self.scale = scale / 255

    def map(self, element):
        return element


class Doubled(ek.MapDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return 2 * index


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (NUMBERS.map(lambda n: n).batch(2), r"stage MapMapDataset.*<lambda> at test_.*register_"),
        (
            ek.MapDataset.mix([NUMBERS, NUMBERS.filter(bool)]),
            r"^dumps: the stage FilterMap.* bool ",
        ),
        (NUMBERS.batch(2, batch_fn=sum), "stage BatchMapDataset.* sum "),
        (NUMBERS.map(ops.Compose([ops.Cast("int8"), np.mean])), "mean is Python code"),
        (Doubled(NUMBERS).shuffle(0), "stage Doubled cannot be saved"),
        (NUMBERS.map(Forgetful(1)), "does not keep its arguments as they were given"),
        (NUMBERS.map(Forgetful(1, False)), "does not keep its argument 'scale'"),
        (Jitter(1, {1: 2}), "parameter 'extra' of 'tests.jitter'"),
        (functools.partial(add, 1), "must bind a function's keywords"),
        ([ops.Wrap("a")], "ops.Compose"),
    ],
)
def test_what_has_no_name_is_refused(dataset, message):
    with pytest.raises(errors.Error, match=message):
        ek.dumps(dataset)


def test_a_name_is_for_one_thing():
    with pytest.raises(errors.AlreadyExistsError, match=r"tests\.add"):
        ek.register_transform("tests.add", abs)
    with pytest.raises(errors.WrongTypeError, match="give a name first"):
        ek.register_transform(add)


def test_loading_imports_nothing_that_a_file_names(tmp_path, monkeypatch):
    (tmp_path / "bystander.py").write_text("def run(element): return element")
    monkeypatch.syspath_prepend(tmp_path)
    for transform in ({"python": "bystander.run"}, {"op": "bystander.run"}, {"op": "_arguments"}):
        with pytest.raises(errors.InvalidArgumentError, match=next(iter(transform.values()))):
            ek.loads(json.dumps({"einkorn": 1, "transform": transform}))
    assert "bystander" not in sys.modules


def test_a_wrong_parameter_of_a_python_transform_has_its_place():
    for transform in (IsMultiple(2), functools.partial(add, b=1)):
        text = ek.dumps(NUMBERS.filter(transform)).replace('"of"', '"c"').replace('"b"', '"c"')
        with pytest.raises(errors.InvalidArgumentError, match=r"line 5, dataset\[1\]: tests.*'c'"):
            ek.loads(text)


def test_placeholders_are_named_and_bound():
    words, rows, own = ["a", "b", "c"], ek.sources.ArrayDataSource(np.arange(3)), Doubled()
    source = ek.MapDataset.source

    def letters():
        yield from "uvwxyz"

    stream = ek.IterDataset.source(letters).shard(ek.sharding.ShardOptions(1, 2))
    dataset = x.ZipIterDataset([source(words), source(rows), source(words)[::-1], own, stream])
    text = ek.dumps(dataset, sources={"rows": rows})
    bound = {"source": words, "rows": rows, "source_2": own, "source_3": letters}
    assert trace(ek.loads(text, sources=bound)) == trace(dataset)

    with pytest.raises(
        errors.MissingKeyError, match=r"datasets\[0\]\[0\]: .*'source' is not bound"
    ):
        ek.loads(text)
    with pytest.raises(errors.InvalidArgumentError, match="has no placeholder 'row'"):
        ek.loads(text, sources=bound | {"row": rows})
    with pytest.raises(errors.WrongTypeError, match=r"'source_2'.* must be a MapDataset"):
        ek.loads(text, sources=bound | {"source_2": words})
    with pytest.raises(errors.InvalidArgumentError, match=r"does not read sources\['other'\]"):
        ek.dumps(dataset, sources={"other": []})
