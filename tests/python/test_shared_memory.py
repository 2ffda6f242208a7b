import gc
import pickle
import subprocess
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import einkorn as ek
from einkorn.multiprocessing import SharedMemoryArray
from einkorn.sources import SharedMemoryDataSource


@pytest.fixture
def array():
    made = SharedMemoryArray((2, 3), np.int16)
    made[:] = [[1, 2, 3], [4, 5, 6]]
    yield made
    made.metadata.close_and_unlink_shm()


def test_an_array_is_shared_by_its_metadata_its_memory_and_its_pickle(array):
    SharedMemoryArray.from_metadata(array.metadata)[0, 0] = 7
    SharedMemoryArray.from_shared_memory(array.shm, (6,), np.int16)[1] = 8
    pickle.loads(pickle.dumps(array))[0, 2] = 9
    assert array.tolist() == [[7, 8, 9], [4, 5, 6]]
    assert (array.metadata.shape, array.metadata.dtype) == ((2, 3), np.int16)


def test_views_and_results_pickle_as_their_own_values(array):
    for derived in (array[1], array.T, array + 1, array.copy()):
        assert pickle.loads(pickle.dumps(derived)).tolist() == derived.tolist()
    assert array.sum() == 21


def test_the_name_goes_with_the_array_and_views_stay_readable():
    array = SharedMemoryArray((1000,))
    array[:] = 2.5
    array.unlink_on_del()
    name, view = array.metadata.name, np.asarray(array)[::2]
    array.shm.close()
    assert view.sum() == 1250
    del array, view
    gc.collect()
    with pytest.raises(FileNotFoundError):
        SharedMemory(name)


def test_an_array_outlives_a_process_that_opened_it(array):
    program = "import pickle, sys; pickle.load(sys.stdin.buffer)[1] = 0"
    result = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(array), capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert SharedMemoryArray.from_metadata(array.metadata).tolist() == [[1, 2, 3], [0, 0, 0]]


def test_an_empty_array_can_be_made():
    array = SharedMemoryArray((0, 3))
    array.unlink_on_del()
    assert array.shape == (0, 3)


def test_a_source_is_opened_by_name_and_outlives_the_workers_that_read_it():
    elements = [1, 2.5, "three", b"four", None, True]
    source = SharedMemoryDataSource(elements)
    name = source.shm.name
    try:
        for _ in range(2):
            with iter(ek.load(source, num_epochs=1, worker_count=1)) as iterator:
                assert list(iterator) == elements
        other = SharedMemoryDataSource(name=name)
        assert list(other) == elements
        other.close()
    finally:
        source.close()
        source.unlink()
    with pytest.raises(FileNotFoundError):
        SharedMemoryDataSource(name=name)


def test_a_source_needs_elements_or_a_name():
    with pytest.raises(ValueError, match="Elements or name"):
        SharedMemoryDataSource()
