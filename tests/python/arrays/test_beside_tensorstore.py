"""Seeded calls with odd but legal arguments give TensorStore's results, errors and texts."""

import ast
import asyncio
import contextlib
import doctest
import inspect
import io
import random
import re
import typing

import numpy as np
import pytest
import tensorstore

import einkorn.arrays

BUILTIN_ERRORS = IndexError, KeyError, TypeError, ValueError, asyncio.CancelledError


def assert_same(call, what):
    """Where TensorStore raises an error, einkorn raises one that the same clause catches."""
    try:
        expected = call(tensorstore)
    except BUILTIN_ERRORS as error:
        with pytest.raises(type(error)):
            pytest.fail(f"{what} gave {call(einkorn.arrays)}, and not {error!r}")
    else:
        assert call(einkorn.arrays) == expected, what


def dimension_expression(pick):
    number = lambda: pick([None, -1, 0, 1, 2, 5])  # noqa: E731
    numbers = lambda: pick([number(), [number()], [number(), number()]])  # noqa: E731
    return "ts.d[{}]{}".format(
        pick(["0", "'x'", "0,'y'", ":2", "-1,0"]),
        pick(
            [
                f"[{numbers()}:{numbers()}]",
                f"[{numbers()}:{numbers()}:{pick([1, 2, [2, 1]])}]",
                f"[{pick([0, 1, 9])},]",
                f".translate_by[{pick([1, [1], [1, 2]])}]",
                f".stride[{pick([2, [2], [-1, 2]])}]",
                f".label[{pick(['a', ['a', 'b']])!r}]",
            ]
        ),
    )


def expressions(pick):
    size = lambda: pick([None, 0, 2, 4, 6])  # noqa: E731
    layout = (
        f"ts.ChunkLayout(grid_origin={[pick([None, 0, 3]), pick([0, -1])]}, "
        f"write_chunk_shape={[size(), size()]}, read_chunk_shape={[size(), size()]}"
    )
    grid = {"read_chunk_shape": [pick([16, 32, 64])] * 3 + [1]}
    grid["write_chunk_elements"] = pick([None, 10**5, 10**7, 2**28])
    precomputed = (
        "ts.open({'driver': 'neuroglancer_precomputed', 'kvstore': 'memory://'}, create=True, "
        f"dtype='uint8', shape={[pick([100, 1000, 4096])] * 3 + [1]}, "
        f"chunk_layout=ts.ChunkLayout(**{grid})).result()"
    )
    zarr = {"driver": "zarr", "metadata": {"shape": [12, pick([5, 6])], "dtype": "|u1"}}
    transform = "ts.IndexTransform(input_shape=[6, 7, 8], input_labels=list('xyz'))"
    lower, is_implicit = pick([None, -3]), pick([None, True])
    units = {"driver": "n5", "metadata": {"resolution": [8, pick([4, 0.5])], "units": ["nm", "s"]}}
    return [
        dimension_expression(pick),
        f"{transform}[{dimension_expression(pick)}]",
        f"ts.Dim(size={size()}, inclusive_min={lower}, implicit_upper={is_implicit})",
        f"ts.Dim(inclusive_min={size()}, exclusive_max={size()}, label={pick([None, 'x'])!r})",
        f"{layout}).{pick(['read', 'write'])}_chunk_template",
        f"{layout}, finalize=True).read_chunk.shape",
        f"{precomputed}.chunk_layout.write_chunk.shape",
        f"ts.downsample(ts.Spec({zarr}), [3, 2], {pick(['max', 'stride'])!r})[1:3].domain",
        f"ts.Spec({units}).dimension_units",
        f"ts.Unit({pick([1, 0.5, 1e9])}, {pick(['', 'nm'])!r}) / {pick([1, 4])}",
        f"ts.json({pick([(1, 2), 2.0, {'a': [None]}, 'text'])!r})",
    ]


@pytest.mark.parametrize("seed", range(60))
def test_seeded_expressions(seed):
    for text in expressions(random.Random(seed).choice):
        assert_same(lambda ts, text=text: repr(eval(text, {"ts": ts})), text)


def documented(owner, name):
    """The names and docstrings with examples, of a module or class and all in it."""
    if ">>>" in (doc := str(getattr(owner, "__doc__", ""))):
        yield name, doc
    if inspect.isclass(owner) or inspect.ismodule(owner):
        for key, value in vars(owner).items():
            is_nested = inspect.isclass(value) and value.__qualname__.endswith(key)
            if key != "__class__" and (
                is_nested or not (inspect.isclass(value) or inspect.ismodule(value))
            ):
                yield from documented(getattr(value, "__func__", value), f"{name}.{key}")


def without_defaults(value):
    """einkorn prints no options that are defaults."""
    if isinstance(value, dict):
        is_default = re.compile("context|file_io_.*|.*_store|cache_pool|.*_concurrency").fullmatch
        return {key: without_defaults(it) for key, it in value.items() if not is_default(key)}
    return [without_defaults(it) for it in value] if isinstance(value, list) else value


def comparable(printed):
    if found := re.fullmatch(r"([\w.]+)\((\{.*\})\)\n", printed, re.DOTALL):
        return found[1], without_defaults(ast.literal_eval(found[2]))
    return re.sub(r"Generation\(.*?, [\d.]+\)|<.* at 0x\w+>|<Task .*>", "", printed)


async def run_examples(ts, examples):
    names, outputs = {"ts": ts, "np": np, "asyncio": asyncio, "typing": typing}, []
    for example in examples:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                code = compile(example, "example", "single", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(result := eval(code, names)):
                    await result
            except (Exception, asyncio.CancelledError):
                print("an error")
        outputs.append((example, comparable(printed.getvalue())))
    return outputs


# These need a server, or a part that compatibility.md lists as missing or different.
LEFT_OUT = re.compile(r"""gs://|s3://|https?://|['"](gcs|s3|http)['"]|ocdbt|zip|experimental_""")
PRINT_AN_IMPLIED_TRANSFORM = {"ts.Spec.update", "ts.Spec.base"}
EXAMPLES = {
    name: examples
    for name, doc in documented(tensorstore, "ts")
    if (examples := [it.source for it in doctest.DocTestParser().get_examples(doc)])
    and not LEFT_OUT.search("".join(examples))
    and name not in PRINT_AN_IMPLIED_TRANSFORM
}


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_the_examples_in_tensorstores_docstrings(name, tmp_path, monkeypatch):
    def outputs(ts):
        (tmp_path / ts.__name__).mkdir()
        monkeypatch.chdir(tmp_path / ts.__name__)
        return asyncio.run(run_examples(ts, EXAMPLES[name]))

    for ours, theirs in zip(outputs(einkorn.arrays), outputs(tensorstore), strict=True):
        assert ours == theirs
