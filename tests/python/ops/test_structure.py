import pytest

from einkorn import errors, ops


def test_values_pass_through_untouched():
    value = object()
    assert ops.Wrap("a").map(value) == {"a": value}
    assert list(ops.Select("c", "a").map({"a": value, "b": 2, "c": 3}).items()) == [
        ("c", 3),
        ("a", value),
    ]


def test_rename_keeps_the_order_and_can_swap():
    swap = ops.Rename({"a": "b", "b": "a"})
    assert list(swap.map({"a": 1, "c": 2, "b": 3}).items()) == [("b", 1), ("c", 2), ("a", 3)]
    assert list(swap.map({"b": 1, "a": 2}).items()) == [("a", 1), ("b", 2)]


def test_renames_of_one_form_of_dict_do_not_mix():
    for name in "bcdefghi":
        assert ops.Rename({"a": name}).map({"a": 1}) == {name: 1}


@pytest.mark.parametrize(
    ("op", "element", "error", "message"),
    [
        (ops.Select("x"), {"a": 1}, errors.MissingKeyError, 'Select: there is no key "x"'),
        (ops.Select("x"), 3, errors.WrongTypeError, "Select: expected a dict"),
        (ops.Rename({"x": "y"}), {}, errors.MissingKeyError, 'Rename: there is no key "x"'),
        (ops.Rename({"a": "b"}), {"a": 1, "b": 2}, errors.InvalidArgumentError, '"b" exists'),
    ],
)
def test_bad_dicts_get_typed_errors(op, element, error, message):
    with pytest.raises(error, match=message):
        op.map(element)
