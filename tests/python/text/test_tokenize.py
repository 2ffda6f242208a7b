import json
import os
import pathlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.comparing import outcomes
from support.source_checks import assert_same_with_workers
from support.texts import TEXTS, oracle, write_tokenizer

import einkorn as ek
from einkorn import errors, ops
from einkorn.ops import _tokenize

ENGINES = ["tokenizers", "gigatoken"]


@pytest.fixture
def path(tmp_path):
    return write_tokenizer(tmp_path)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("family", ["gpt2", "mistral"])
@pytest.mark.parametrize("special_tokens", [False, True])
def test_the_ids_are_the_packages_with_only_bos_and_eos_added(
    tmp_path, family, engine, special_tokens
):
    path = write_tokenizer(tmp_path, family)
    op = ops.Tokenize(path, bos=1, eos="</s>", special_tokens=special_tokens, engine=engine)
    wanted = [[1, *oracle(path, special_tokens)(text), 2] for text in TEXTS] * 40
    for texts in TEXTS, [text.encode() for text in TEXTS]:
        found = list(ek.MapDataset.source(texts * 40).map(op))
        assert [ids.tolist() for ids in found] == wanted and found[0].dtype == np.int32
    assert (2 in wanted[3][:-1]) == special_tokens


def test_the_older_package_gives_the_same(path):
    folder = pathlib.Path(sys.prefix, "old-tokenizers")
    if not folder.is_dir():
        pytest.skip("tokenizers 0.23 is not installed; ./dev test installs it")
    script = f"""if True:
        import json, tokenizers, einkorn as ek
        assert tokenizers.__version__.startswith("0.")
        ops = [ek.ops.Tokenize({path!r}, special_tokens=special) for special in (False, True)]
        texts = ek.MapDataset.source({TEXTS!a})
        print(json.dumps([[ids.tolist() for ids in texts.map(op)] for op in ops]))
    """
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(folder)}
    )
    assert json.loads(printed) == [list(map(oracle(path, it), TEXTS)) for it in (False, True)]


def test_it_keeps_the_files_contents_and_is_saved_by_its_path(path):
    dataset = ek.MapDataset.source([{"text": it} for it in TEXTS]).map(ops.Tokenize(path, "text"))
    wanted = list(outcomes(iter(dataset)))
    loaded = ek.loads(ek.dumps(dataset), {"source": [{"text": it} for it in TEXTS]})
    os.remove(path)
    assert list(outcomes(iter(pickle.loads(pickle.dumps(loaded))))) == wanted
    assert_same_with_workers(dataset.to_iter_dataset())


@pytest.mark.parametrize("engine", ENGINES)
def test_a_chats_turns_are_joined_and_masked(path, engine):
    op, encode = (
        ops.Tokenize(path, "turns", bos=1, eos=2, mask="learn", engine=engine),
        oracle(path),
    )
    turns = ["the t", "", "he cat"]
    chat = op.map({"turns": turns, "learn": [False, False, True], "id": 3})
    first, last = encode(turns[0]), encode(turns[2])
    assert chat["turns"].tolist() == [1, *first, *last, 2] and chat["id"] == 3
    assert chat["learn"].tolist() == [False] * (1 + len(first)) + [True] * (len(last) + 1)
    assert op.map({"turns": "a", "learn": True})["learn"].tolist() == [False, True, True]
    assert op.map({"turns": [], "learn": []})["learn"].tolist() == [False, False]
    with pytest.raises(ValueError, match="a bool for each of 3 parts"):
        op.map({"turns": turns, "learn": [True]})


def test_a_wrong_element_fails_alone(path):
    wrong = [{"text": b"\xff"}, {"text": None}, {"text": 5}, {"other": "a"}, {"text": "\ud83d"}]
    elements = [it for bad in wrong for it in (bad, {"text": "the"})]
    found = list(outcomes(iter(ek.MapDataset.source(elements).map(ops.Tokenize(path, "text")))))
    assert found[1::2] == [{"text": ("int32", (1,), oracle(path)("the"))}] * 5
    assert [kind for kind, _ in found[::2]] == [
        "CorruptDataError",
        "WrongTypeError",
        "WrongTypeError",
        "MissingKeyError",
        "CorruptDataError",
    ]
    assert all(message.startswith("Tokenize: ") for _, message in found[::2])
    with pytest.raises(TypeError, match="before `batch`"):
        ek.MapDataset.source(TEXTS).batch(2).map(ops.Tokenize(path))[0]


def test_a_text_that_the_package_refuses_fails_alone(tmp_path):
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"rye": 0}, unk_token="absent"))
    words.save(path := str(tmp_path / "words.json"))
    dataset = ek.MapDataset.source(["rye", "oat"] * 100).map(ops.Tokenize(path)).ignore_errors()
    assert [ids.tolist() for ids in dataset] == [[0]] * 100


@pytest.mark.parametrize(
    "options", [{"eos": "<no>"}, {"bos": 10**6}, {"bos": -1}, {"mask": "m"}, {"engine": "x"}]
)
def test_wrong_arguments_are_refused_at_once(path, options):
    with pytest.raises(ValueError, match=f"Tokenize: .*{next(iter(options))}"):
        ops.Tokenize(path, **options)


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"[]",
        b'{"model": {"vocab": {"a": 1.0}}}',
        b'{"model": {"vocab": {"a": 0}, "type": "New"}}',
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, contents):
    (path := tmp_path / "wrong.json").write_bytes(contents)
    with pytest.raises(errors.Error, match=r"Tokenize: .*wrong\.json"):
        ops.Tokenize(path)


def test_a_file_with_a_byte_order_mark_and_dropout_gives_the_plain_ids(path):
    wanted, tree = oracle(path)(TEXTS[4]), json.loads(pathlib.Path(path).read_text())
    tree["model"]["dropout"] = 0.5
    pathlib.Path(path).write_text(json.dumps(tree), "utf-8-sig")
    assert ops.Tokenize(path).map(TEXTS[4]).tolist() == wanted


def test_gigatoken_is_replaced_without_a_trace(path, monkeypatch):
    made, make = [], _tokenize._Gigatoken._make
    monkeypatch.setattr(_tokenize, "_BYTES_PER_INSTANCE", 50_000)
    monkeypatch.setattr(_tokenize._Gigatoken, "_make", lambda self: made.append(0) or make(self))
    dataset = ek.MapDataset.source(TEXTS * 200).map(ops.Tokenize(path, engine="gigatoken"))
    assert [ids.tolist() for ids in dataset] == list(map(oracle(path), TEXTS)) * 200
    assert len(made) > 2


@pytest.mark.parametrize("kind", ["Unigram", "WordLevel"])
def test_a_special_token_among_the_models_own_words_is_plain_text(path, kind):
    tree = json.loads(pathlib.Path(path).read_text())
    words = ["<unk>", "<s>", "</s>", *"a</s>"]
    tree["added_tokens"][-1]["id"] = len(words)
    tree["pre_tokenizer"] = {"type": "WhitespaceSplit"}
    if kind == "Unigram":
        scores = [[word, -3.0 * (len(word) == 1)] for word in words]
        tree["model"], spelt = {"type": kind, "vocab": scores, "unk_id": 0}, [4, 5, 6, 7]
    else:
        numbers = {word: number for number, word in enumerate(words)}
        tree["model"], spelt = {"type": kind, "vocab": numbers, "unk_token": "<unk>"}, [0]
    pathlib.Path(path).write_text(json.dumps(tree))
    text = "a </s> <tool>"
    assert ops.Tokenize(path, eos="</s>").map(text).tolist() == [3, *spelt, 8, 2]
    assert ops.Tokenize(path, special_tokens=True).map(text).tolist() == [3, 2, 8]
