"""`ignore_errors` drops an element only for a fault of its own."""

import errno
import urllib.error

import pytest

import einkorn as ek
from einkorn import errors


def failing_at(indices, make_error):
    def function(i):
        if i in indices:
            raise make_error()
        return i

    return function


def wrapped_outage():
    error = RuntimeError("the client gave up")
    error.__cause__ = ConnectionResetError()
    return error


FORMS = {
    "map dataset": lambda function, size: ek.MapDataset.range(size).map(function).ignore_errors(),
    "stream": lambda function, size: (
        ek.MapDataset.range(size).to_iter_dataset().map(function).ignore_errors()
    ),
    "workers": lambda function, size: FORMS["stream"](function, size).mp_prefetch(
        ek.MultiprocessingOptions(1)
    ),
}


@pytest.mark.parametrize("form", ["map dataset", "stream"])
@pytest.mark.parametrize(
    "make_error",
    [
        ValueError,
        KeyError,
        lambda: errors.CorruptDataError("cut"),
        lambda: OSError("cannot identify the image"),
        lambda: FileNotFoundError(errno.ENOENT, "no such picture"),
        lambda: urllib.error.HTTPError("url", 404, "gone", {}, None),
    ],
)
def test_an_elements_own_error_is_skipped(form, make_error):
    assert list(FORMS[form](failing_at({2}, make_error), 4)) == [0, 1, 3]


@pytest.mark.parametrize(
    ("form", "make_error"),
    [("workers", MemoryError), ("workers", wrapped_outage)]
    + [
        (form, make_error)
        for form in ("map dataset", "stream")
        for make_error in (
            MemoryError,
            NameError,
            ImportError,
            TimeoutError,
            PermissionError,
            wrapped_outage,
            lambda: OSError(errno.EIO, "the disk failed"),
            lambda: errors.ConflictError("the file has changed"),
            lambda: urllib.error.HTTPError("url", 503, "busy", {}, None),
        )
    ],
)
def test_any_other_error_is_raised(form, make_error):
    with pytest.raises(type(make_error())):
        list(FORMS[form](failing_at({2}, make_error), 4))


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("form", FORMS)
def test_it_gives_up_if_a_whole_epoch_or_a_thousand_in_a_row_fail(form):
    for failing, size in ((range(10), 10), (range(5, 1005), 1010)):
        with pytest.raises(KeyError) as caught:
            list(FORMS[form](failing_at(failing, KeyError), size))
        assert "ignore_errors gave up" in "".join(caught.value.__notes__)
    assert len(list(FORMS[form](failing_at(range(5, 1004), KeyError), 1010))) == 11


def test_an_element_whose_flat_map_fails_is_skipped():
    stream = ek.MapDataset.range(3).to_iter_dataset().flat_map(lambda i: [i, 1 // (i - 1)])
    assert list(stream.ignore_errors()) == [0, -1, 2, 1]


def test_a_cache_does_not_keep_an_outage_for_later_epochs():
    failing, reads = {2}, []
    numbers = ek.MapDataset.range(4).to_iter_dataset().map(lambda i: reads.append(i) or i)
    cached = ek.experimental.CacheIterDataset(numbers.map(failing_at(failing, TimeoutError)))
    iterator = iter(cached.repeat(3))
    assert [next(iterator), next(iterator)] == [0, 1]
    with pytest.raises(TimeoutError):
        next(iterator)
    failing.clear()
    assert list(iterator) == [3, *range(4), *range(4)]
    assert reads == [*range(4), *range(4)]


def test_the_rest_of_a_generator_is_not_dropped_with_its_error():
    def numbers():
        yield from (1, 2)
        raise KeyError("three")

    with pytest.raises(KeyError, match="three"):
        list(ek.IterDataset.source(numbers).ignore_errors())
