"""Keras, PyTorch's checkpoints, and code whose imports cannot be edited."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support.scripts import run_script

import einkorn as ek


def test_keras_trains_on_each_kind_of_dataset():
    script = """
        import sys
        os.environ["KERAS_BACKEND"], sys.modules["tensorflow"] = "jax", None
        import keras

        pairs = ek.MapDataset.range(8).map(lambda n: (np.full(2, n, "f4"), np.zeros(1)))
        pairs = pairs.batch(4)
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.001), "mse")
        for dataset in pairs, pairs.to_iter_dataset():
            model.fit(dataset, epochs=2, verbose=0, shuffle=False)
        print(int(model.optimizer.iterations), model.predict(pairs, verbose=0).shape)
    """
    assert run_script(script) == "8 (8, 1)\n"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_distributed_checkpoint_restores_an_iterator_in_place(tmp_path):
    import torch.distributed.checkpoint as checkpoint

    documents = ek.MapDataset.range(1, 99).map(lambda n: {"a": np.full(n % 7 + 1, n // (n % 5))})
    rows = ek.experimental.FirstFitPackIterDataset(
        documents.to_iter_dataset(), length_struct={"a": 16}, num_packing_bins=3
    ).ignore_errors()
    first, second = iter(rows), iter(rows)
    for _ in range(5):
        next(first)
    checkpoint.save({"data": first}, checkpoint_id=tmp_path, no_dist=True)
    checkpoint.load({"data": second}, checkpoint_id=tmp_path, no_dist=True)
    np.testing.assert_equal(list(second), list(first))


TRAINER = """
    import subprocess, sys
    import grain, grain.python as old, grain.sharding, tensorstore
    from grain._src.python.dataset.sources import tfrecord_dataset as private

    class Reader(private._TFRecordReader):
        def __init__(self, path):
            self._reader = open(path, "rb")

    class Records(private._TFRecordDatasetIterator):
        def __init__(self, path):
            grain.DatasetIterator.__init__(self)
            self._reader = Reader(path)

    class File(grain.experimental.TFRecordIterDataset):
        def __iter__(self):
            return Records(self._path)

    def run():
        dataset = File("a.tfrecord").map(bytes.upper).mp_prefetch(old.MultiprocessingOptions(1))
        first, second = iter(dataset), iter(dataset)
        next(first), second.set_state(first.get_state())
        program = "import grain as g, tensorstore as t; print(g.load.__module__, t.open.__module__)"
        modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
        print(list(second), [name.split(".")[0] for name in modules])
"""


@pytest.mark.parametrize("how", ["call", "path"])
def test_an_unedited_trainer_is_switched(tmp_path, how):
    def python(*arguments, **variables):
        command, env = [sys.executable, *arguments], os.environ | variables
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    (tmp_path / "trainer.py").write_text(textwrap.dedent(TRAINER))
    with ek.records.TFRecordWriter(tmp_path / "a.tfrecord") as writer:
        for record in b"a", b"b", b"c":
            writer.write(record)
    program, folders = "import trainer; trainer.run()", []
    if how == "call":
        program = f"import einkorn as ek; ek.replace_grain(); ek.replace_tensorstore(); {program}"
    else:
        folders = [
            python("-m", "einkorn", "config", it) for it in ("--grain-dir", "--tensorstore-dir")
        ]
    printed = python("-c", program, PYTHONPATH=os.pathsep.join(folders))
    assert printed == "[b'B', b'C'] ['einkorn', 'einkorn']"


def test_nothing_is_replaced_unasked_or_too_late():
    script = """
        import tensorstore
        print("einkorn" in tensorstore.__file__.split("site-packages")[-1])
        ek.replace_grain()
        for attempt in ek.replace_tensorstore, lambda: __import__("grain._src.core.sharding"):
            try:
                attempt()
            except (ek.errors.ConflictError, ImportError) as error:
                print(type(error).__name__)
    """
    assert run_script(script).split() == ["False", "ConflictError", "ModuleNotFoundError"]


def test_a_cached_function_of_the_script_reaches_workers():
    script = """
        import functools

        @functools.cache
        def double(n):
            return 2 * n

        numbers = ek.MapDataset.range(3).map(lambda n: double(n)).to_iter_dataset()
        print(list(numbers.mp_prefetch(ek.MultiprocessingOptions(1))))
    """
    assert run_script(script) == "[0, 2, 4]\n"
