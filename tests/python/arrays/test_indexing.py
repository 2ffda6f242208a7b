"""Generated chains of indexing give the domains, data and errors that TensorStore gives."""

import pickle
import random

import numpy as np
import pytest
import tensorstore

import einkorn.arrays as ours


def random_term(rng):
    def bound():
        return rng.choice([None, rng.randint(-1, 6), rng.randint(0, 3)])

    backward = [slice(None, None, -1), slice(rng.randint(2, 6), rng.randint(-1, 2), -2)]
    return rng.choice(
        [
            rng.randint(0, 3),
            rng.choice([slice(bound(), bound(), step) for step in (None, 2, 3)] + backward),
            slice(None),
            slice(1, 4),
            None,
            rng.choice([..., True, [2], [[0], [2]], [True, False, True]]),
            rng.choice([[3, 1], [1, 1], [2, 0, 1], [[True, False], [False, True]]]),
        ]
    )


def random_step(rng, rank):
    terms = tuple(random_term(rng) for _ in range(rng.randint(1, max(rank, 1))))
    terms = repr(terms).replace("Ellipsis", "...")
    dims = rng.sample(range(rank), rng.randint(1, min(rank, 2))) if rank else []
    picked = ",".join(repr(random_term(rng)) for _ in dims) or "()"
    mode = rng.choice(["", "", ".oindex", ".vindex"])
    operation = rng.choice(
        [
            f"{mode}[{picked}]",
            f"{mode}[{picked}].translate_by[2]",
            f".translate_to[{rng.randint(-2, 2)}]",
            f".translate_backward_by[1].stride[{rng.choice([2, -1, -3])}]",
            ".diagonal",
            f".transpose[{rng.choice([0, -1, 1])}].translate_by[1]",
            f".label[{rng.sample('uvwx', len(dims))}]",
            ".mark_bounds_implicit[:True]",
        ]
    )
    return rng.choice(
        [f"{mode}[{terms}]", f"[d[{dims}]{operation}]", f"[d[{dims}]{operation}]", ".T"]
    )


def attempt(function, *arguments):
    """The result, or the error."""
    try:
        return function(*arguments)
    except (IndexError, ValueError) as error:
        return error


def failed(result):
    return isinstance(result, Exception)


def check_same_failure(got, expected, chain):
    assert isinstance(got, type(expected)) if failed(expected) else not failed(got), chain


def crashes_tensorstore(view):
    """TensorStore 0.1.87 dies on an empty new axis beside an index array."""
    if not any(dim.empty and (dim.implicit_lower or dim.implicit_upper) for dim in view.domain):
        return False
    spec = attempt(view.spec)
    return failed(spec) or any(each.index_array is not None for each in spec.transform.output)


def make_array(ts, data):
    layout = ts.ChunkLayout(read_chunk_shape=[2, 2, 3], write_chunk_shape=[4, 2, 6])
    domain = ts.IndexDomain(shape=data.shape, labels=["x", "y", ""])
    array = ts.open(
        "memory://|zarr3:", create=True, dtype=data.dtype, domain=domain, chunk_layout=layout
    ).result()
    array.write(data).result()
    return array


@pytest.mark.parametrize("seed", range(6))
def test_generated_chains(seed):
    rng = random.Random(seed)
    data = np.arange(1, 211, dtype=np.int32).reshape(5, 6, 7)
    roots = [make_array(ts, data) for ts in (ours, tensorstore)]
    compared = 0
    for _ in range(250):
        views, chain = roots, ""
        for _ in range(4):
            step = random_step(rng, views[0].rank)
            after = [
                attempt(eval, "a" + step, {"a": a, "d": ts.d})
                for a, ts in zip(views, (ours, tensorstore), strict=True)
            ]
            check_same_failure(*after, chain + step)
            if not failed(after[1]):
                assert repr(after[0].domain) == repr(after[1].domain), chain + step
                if not crashes_tensorstore(after[1]):
                    views, chain = after, chain + step

        got, expected = (attempt(lambda a: a.read().result(), view) for view in views)
        check_same_failure(got, expected, chain)
        if failed(expected):
            continue
        np.testing.assert_array_equal(got, expected, chain, strict=True)
        transforms = [view.spec().to_json()["transform"] for view in views]
        assert transforms[0] == transforms[1], chain
        # Points that repeat get the same value, so the order of writing does not matter.
        views[0].write(-got).result()
        np.testing.assert_array_equal(roots[0], np.where(np.isin(data, got), -data, data), chain)
        roots[0].write(data).result()
        compared += 1
    assert compared > 150


@pytest.mark.parametrize(
    "expression",
    [
        "t[[1, 2], 1:5:2]",
        "t[[1, 2], 3].output, t.domain[0], t.domain['y', 'x'], t.domain.index_exp, t([1, 2, 3])",
        "t[(1, 2):(3, 4)].domain, t[ts.d[0, -1][None]].domain, t.transpose([2, 'x', 1]).to_json()",
        "t[ts.IndexDomain(shape=[2], labels=['y'])].domain, t[ts.IndexTransform(3)]",
        "t.domain.hull(t.translate_by[2].domain), t.domain.intersect(t.translate_by[2].domain)",
        "ts.IndexDomain(2), ts.IndexDomain(inclusive_min=[1]).to_json()",
        "ts.IndexTransform(2)[None, 3]",
        "ts.Dim(), ts.Dim(3, 'x'), ts.Dim(1, 4, implicit_lower=True), str(ts.Dim(inclusive_min=3))",
        "ts.d['x', 1:3][1, 2:3:4, None, ...].translate_by[1, None].label['a', 'b'].diagonal",
        "ts.Unit('4nm'), str(ts.Unit(1, 'nm')), ts.Unit(3.5).to_json(), ts.int32, ts.dtype(str)",
        "ts.ChunkLayout(chunk_shape=[1, 0], chunk_elements_soft_constraint=5)",
        "ts.ChunkLayout(chunk_aspect_ratio=[1, 2], inner_order=[1, 0])",
        "ts.Schema(dtype=ts.uint8, shape=[4, 6], dimension_units=['4nm', None], fill_value=3)[::2]",
    ],
)
def test_printed_forms(expression):
    def show(ts):
        t = ts.IndexTransform(
            input_shape=[4, 5, 6], input_labels=["x", "y", ""], implicit_upper_bounds=[1, 0, 0]
        )
        return repr(
            pickle.loads(pickle.dumps(eval(expression, {"ts": ts, "t": t})))
            if ts is ours
            else eval(expression, {"ts": ts, "t": t})
        )

    assert show(ours) == show(tensorstore)


def test_a_backward_slice_of_a_resizable_dimension_begins_at_its_start():
    # TensorStore 0.1.87 ignores the 2, and begins at the array's end.
    data = np.arange(210).reshape(5, 6, 7)
    np.testing.assert_array_equal(make_array(ours, data)[2::-1, :3:-1], data[2::-1, :3:-1])


@pytest.mark.parametrize(
    "chain",
    ["[::3][2::3][d[0].stride[-3]]", "[::-2][:-2][::-1]", "[-2:-2].mark_bounds_implicit[True:]"],
)
def test_an_implicit_bound_that_crosses_the_other_leaves_an_empty_view(chain):
    def outcome(ts):
        array = ts.open("memory://|zarr3:", create=True, dtype="int32", shape=[5]).result()
        view = eval("a" + chain, {"a": array, "d": ts.d})
        return repr(view.domain), repr(view.resolve().result().domain), view.read().result().shape

    assert outcome(ours) == outcome(tensorstore)


def test_an_empty_new_axis_keeps_the_index_arrays_beside_it():
    view = ours.array([5, 6, 7])[[2, 0], None].translate_by[0, 1][ours.d[1].stride[2]]
    assert view.shape == (2, 0) and np.array(view[:, 0]).tolist() == [7, 5]


def test_the_numpy_view_follows_numpy():
    rng = random.Random(0)
    data = np.arange(210).reshape(5, 6, 7)
    view = ours.array(data).translate_to[3].np
    extras = [-1, slice(-3, None), slice(2, 99), [-1, 0], 9, np.arange(5) % 2 == 0]
    for _ in range(1500):
        key = tuple(
            rng.choice([random_term(rng), rng.choice(extras)]) for _ in range(rng.randint(1, 3))
        )
        got, expected = attempt(view.__getitem__, key), attempt(data.__getitem__, key)
        check_same_failure(got, expected, key)
        if not failed(expected):
            np.testing.assert_array_equal(got, expected, str(key), strict=True)
