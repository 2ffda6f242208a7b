"""What programs for TensorStore rely on. Each test that takes `ts` runs on both libraries."""

import copy
import gc
import pickle
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
import tensorstore
from support.scripts import run_script, wait_for

import einkorn as ek
import einkorn.arrays

MEMORY = {"driver": "zarr3", "kvstore": "memory://"}


@pytest.fixture(params=[einkorn.arrays, tensorstore], ids=["einkorn", "tensorstore"])
def ts(request):
    return request.param


def fill_with_nine(domain, chunk, parameters):
    chunk[...] = 9


def test_a_future_is_made_of_a_value_a_future_or_a_coroutine(ts):
    """TensorStore 0.1.87 uses freed memory when the future of a failed coroutine is collected."""
    printed = run_script(f"""
        import asyncio, gc, {ts.__name__} as ts
        gc.disable()

        async def invert(number):
            return 1 / number

        async def main():
            try:
                await ts.Future(invert(0))
            except ZeroDivisionError:
                return await ts.Future(invert(2))

        ready = ts.Future("rye")
        print(ready.result(), asyncio.run(main()), ts.Future(ready) is ready, flush=True)
        if ts.__name__ == "tensorstore":
            os._exit(0)
        gc.collect()
    """)
    assert printed == "rye 0.5 True\n"


def test_a_promise_runs_the_callbacks_on_its_thread(ts):
    threads = []
    promise, future = ts.Promise.new()
    future.add_done_callback(lambda _: threads.append(threading.get_ident()))
    del future
    promise.set_result(None)
    assert threads == [threading.get_ident()]


def test_the_owner_of_a_virtual_array_is_freed(ts):
    class Tiles:
        def __init__(self):
            self.array = ts.virtual_chunked(self.fill, dtype=ts.uint8, shape=[4])

        def fill(self, domain, chunk, parameters):
            chunk[...] = 1

    tiles = Tiles()
    assert tiles.array.read().result().sum() == 4
    alive = weakref.ref(tiles)
    del tiles
    wait_for(lambda: gc.collect() >= 0 and alive() is None)


@pytest.mark.parametrize("use", ["write", "copy", "transaction", "pipeline"])
def test_a_virtual_array_that_is_dropped_does_its_work(use):
    ts, target, gate = einkorn.arrays, np.zeros(4, "u1"), threading.Event()

    def read(domain, chunk, parameters):
        gate.wait()
        chunk[...] = 9

    def write(domain, chunk, parameters):
        gate.wait()
        target[domain.index_exp] = chunk

    layout = ts.ChunkLayout(chunk_shape=[1])
    array = ts.virtual_chunked(read, write, dtype=ts.uint8, shape=[4], chunk_layout=layout)
    if use == "transaction":
        transaction = ts.Transaction()
        array.with_transaction(transaction).write(9).result()
        finish = transaction.commit_sync
    elif use == "pipeline":
        rows = iter(ek.MapDataset.source(ek.sources.ArrayDataSource(array)).batch(4))
        finish = lambda: np.copyto(target, next(rows))  # noqa: E731
    else:
        finish = (array.write(9) if use == "write" else ts.array(target).write(array)).result
    del array
    gc.collect()
    gate.set()
    finish()
    assert target.tolist() == [9] * 4


def test_the_spec_of_a_virtual_array_opens(ts):
    spec = ts.virtual_chunked(fill_with_nine, dtype=ts.int16, shape=[5]).spec()
    assert ts.open(pickle.loads(pickle.dumps(spec[1:3]))).result().read().result().tolist() == [
        9,
        9,
    ]


def test_a_virtual_array_holds_text_and_passes_a_batch_on(ts):
    batches = []

    def name_cells(domain, chunk, parameters):
        batches.append(type(parameters.batch))
        chunk[...] = [f"cell {n}" for n in domain[0]]

    array = ts.virtual_chunked(name_cells, dtype=ts.ustring, shape=[2])
    with ts.Batch() as batch:
        read = array.read(batch=batch)
    assert read.result().tolist() == array.read().result().tolist() == ["cell 0", "cell 1"]
    assert batches == [ts.Batch, type(None)]


def test_a_list_is_one_element_of_json(ts):
    cells = ts.array([None, None], dtype=ts.json)
    cells[1] = ["a", 2]
    assert cells.read().result().tolist() == [None, ["a", 2]]


def test_the_spec_of_an_empty_matrix_opens(ts):
    assert ts.open(ts.array(np.zeros((0, 3))).spec().to_json()).result().shape == (0, 3)


def test_an_unbound_spec_defines_the_resources_that_it_names(ts):
    spec = ts.KvStore.Spec(
        {"driver": "memory", "memory_key_value_store": "memory_key_value_store#a"}
    )
    other = copy.copy(spec)
    for each in spec, other:
        each.update(context=ts.Context({"memory_key_value_store#a": {}}))
    assert spec != other
    spec.update(unbind_context=True)
    assert ts.KvStore.open(spec.to_json()).result().list().result() == []


def test_handles_that_are_pickled_together_share_their_context(ts):
    context = ts.Context()
    handles = [ts.KvStore.open("memory://", context=it).result() for it in (context, context, None)]
    writer, reader, stranger = pickle.loads(pickle.dumps(handles))
    writer["grain"] = b"spelt"
    assert (reader.list().result(), stranger.list().result()) == ([b"grain"], [])


def test_a_relative_path_is_shown_as_long_as_it_is_true(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": "volume/"}}
    array = einkorn.arrays.open(spec, create=True, dtype="u1", shape=[1], fill_value=5).result()
    assert array.spec().to_json()["kvstore"] == array.kvstore.spec().to_json() == spec["kvstore"]
    pickled = pickle.dumps(array)
    monkeypatch.chdir("/")
    assert array.kvstore.path == f"{tmp_path}/volume/"
    assert pickle.loads(pickled)[0].read().result() == 5


def test_errors_begin_with_their_status(ts):
    context, new = ts.Context(), {"create": True, "shape": [1], "dtype": "uint8"}
    with pytest.raises(ValueError, match=r"^NOT_FOUND: "):
        ts.open(MEMORY, context=context).result()
    ts.open(MEMORY, context=context, **new).result()
    with pytest.raises(ValueError, match=r"^ALREADY_EXISTS: "):
        ts.open(MEMORY, context=context, **new).result()
    with pytest.raises(ValueError, match=r"^FAILED_PRECONDITION: "):
        ts.open(MEMORY, context=context, dtype="int8").result()


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
@pytest.mark.parametrize("name", ["int2", "int4", "float4_e2m1fn"])
def test_small_dtypes_are_stored_as_tensorstore_stores_them(tmp_path, name, driver):
    values = np.array([-2, 0, 1]).astype(getattr(ml_dtypes, name))
    for writer, reader in (einkorn.arrays, tensorstore), (tensorstore, einkorn.arrays):
        spec = {"driver": driver, "kvstore": f"file://{tmp_path}/{writer.__name__}/"}
        array = writer.open(spec, create=True, dtype=name, shape=[4], fill_value=values[0]).result()
        array[:3] = values
        assert reader.open(spec).result().read().result().tolist() == [-2, 0, 1, -2]


def test_a_url_may_end_in_a_cast(ts, tmp_path):
    ts.open(f"file://{tmp_path}/|zarr3:", create=True, dtype=ts.uint8, shape=[2]).result()
    assert ts.open(f"file://{tmp_path}/|zarr3:|cast:float32").result().dtype == ts.float32
