"""Users' C++ transforms, by the example plug-in."""

import os
import pathlib
import re
import shutil

import numpy as np
import pytest
from support.comparing import plain
from support.scripts import run_script

import einkorn as ek
from einkorn import errors, ops

IMAGES = np.random.default_rng(0).integers(256, size=(10, 4, 5), dtype=np.uint8)
DOCUMENTS = ek.MapDataset.source([{"tokens": np.arange(n)} for n in range(6)])


def test_a_map_runs_natively(plugin):
    images = ek.MapDataset.source(ek.sources.ArrayDataSource({"image": IMAGES}))
    iterator = iter(images.map(plugin.Solarize(key="image", threshold=np.uint8(90))).batch(10))
    np.testing.assert_array_equal(next(iterator)["image"], np.where(IMAGES < 90, IMAGES, ~IMAGES))
    assert {stage.name: stage.kind for stage in iterator.stats().stages}["Solarize"] == "native"


def test_a_random_map_draws_from_the_elements_generator(plugin):
    mask = plugin.MaskTokens(mask=-1, probability=0.5)
    for index, element in enumerate(DOCUMENTS.random_map(mask, seed=7)):
        pool = ek.experimental.RngPool(7)
        expected = np.where(pool.acquire_rng(index).random(index) < 0.5, -1, np.arange(index))
        by_hand = mask.random_map(DOCUMENTS[index], pool.acquire_rng(index))
        assert plain(element) == plain(by_hand) == plain({"tokens": expected})


def test_filters_and_flat_maps_work_everywhere(plugin):
    transforms = [plugin.LongEnough(tokens=4), plugin.Halves()]
    expected = [[0, 1], [2, 3], [0, 1], [2, 3, 4]]
    for results in (
        DOCUMENTS.apply(transforms),
        DOCUMENTS.to_iter_dataset().apply(transforms),
        DOCUMENTS.map(ops.Compose(transforms[:1])).flat_map(transforms[1]),
        ek.load(DOCUMENTS, num_epochs=1, transformations=transforms),
        [half for d in DOCUMENTS if transforms[0].filter(d) for half in transforms[1].flat_map(d)],
    ):
        assert [half["tokens"].tolist() for half in results] == expected


def test_it_runs_in_workers(plugin):
    def mark(element):
        return {"tokens": np.append(element["tokens"], os.getpid())}

    dataset = DOCUMENTS.map(mark).filter(plugin.LongEnough(tokens=5)).to_iter_dataset()
    with iter(dataset.mp_prefetch(ek.MultiprocessingOptions(num_workers=1))) as iterator:
        tokens = [element["tokens"].tolist() for element in iterator]
    assert [len(row) for row in tokens] == [5, 6] and tokens[0][-1] != os.getpid()


def test_mistakes_name_the_op(plugin):
    with pytest.raises(errors.InvalidArgumentError, match=r'Solarize: "threshold" .* 0 to 255'):
        plugin.Solarize(key="image", threshold=256)
    with pytest.raises(errors.InvalidArgumentError, match='Halves: there is no parameter "n"'):
        plugin.Halves(n=1)
    with pytest.raises(
        errors.WrongTypeError, match=r"Solarize: expected an array of uint8.*index 2"
    ):
        DOCUMENTS.map(plugin.Solarize(key="tokens"))[2]


def test_it_is_saved_by_name_and_loads_only_once_the_program_has_it(plugin, plugin_path):
    text = ek.dumps(plugin.MaskTokens(mask=3))
    assert '{"op": "plugin.MaskTokens", "mask": 3, "probability": 0.15}' in text
    assert ek.load_plugin(plugin_path).MaskTokens is type(ek.loads(text))
    script = f"""
        try:
            ek.loads({text!r})
        except ek.errors.InvalidArgumentError as error:
            print(error)
        ek.load_plugin({str(plugin_path)!r})
        print(ek.loads({text!r}))
    """
    refusal, loaded = run_script(script).splitlines()
    assert 'no op "MaskTokens"; if it is a plug-in\'s, load that first' in refusal
    assert loaded == "MaskTokens(mask=3, probability=0.15)"


def test_files_that_are_not_this_versions_plug_ins_are_refused(plugin, plugin_path, tmp_path):
    library, mark = plugin_path.read_bytes(), b"for einkorn " + ek.__version__.encode()
    for name, content, kind, message in [
        (
            "old",
            library.replace(mark, b"for einkorn 0.0.9"),
            errors.UnsupportedError,
            r"built for einkorn 0\.0\.9, and this is",
        ),
        ("cut", library[: len(library) // 2], errors.CorruptDataError, "is cut"),
        ("text", b"hello", errors.InvalidArgumentError, "not a shared library"),
        (
            "other",
            pathlib.Path(shutil.which("env")).read_bytes(),
            errors.InvalidArgumentError,
            "not an einkorn plug-in",
        ),
        ("copy", library, errors.AlreadyExistsError, 'an op named "Solarize" already'),
        ("missing", None, errors.NotFoundError, "no such file"),
    ]:
        path = tmp_path / f"{name}.so"
        if content is not None:
            path.write_bytes(content)
        with pytest.raises(kind, match=f"{re.escape(str(path))}: .*{message}"):
            ek.load_plugin(path)
