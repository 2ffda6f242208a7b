"""The tokenizer's file, and the packages that encode with it. The rest of the op is in C++."""

from __future__ import annotations

import itertools
import json
import os
import secrets
import threading
from typing import Any

import numpy as np

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._base.paths import shown
from einkorn.ops._classes import TokenizeBase

# The ids of all the texts, and where each text's end.
Encoded = tuple[np.ndarray, np.ndarray]

_LARGEST_FILE = 256 << 20
_BYTES_PER_INSTANCE = 512 << 20


class Tokenize(TokenizeBase):
    def _define(self, definition: str, /, **arguments: Any) -> None:
        self._contents: bytes | None = None
        super()._define(definition, **arguments)

    def _make_op(self) -> _core.Op:
        if self._contents is None:
            self._contents = _read_file(self._arguments["tokenizer"])
        name = shown(os.fsdecode(self._arguments["tokenizer"]))
        try:
            tree = json.loads(self._contents)
            ids = _vocabulary(tree)
            self._largest_id = max(ids.values())
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise errors.CorruptDataError(
                f"Tokenize: {name} is not a tokenizer.json ({type(error).__name__}: {error})"
            ) from None
        bos, eos = (_find_id(ids, end, self._arguments[end], name) for end in ("bos", "eos"))
        tree |= {"truncation": None, "padding": None, "post_processor": None}
        if tree["model"].get("dropout"):
            tree["model"]["dropout"] = None
        engine = self._arguments["engine"]
        package = import_extra(engine, "text" if engine == "tokenizers" else engine, "Tokenize")
        try:
            if not self._arguments["special_tokens"]:
                _hide_special_words(tree)
            encode = _ENGINES[engine](package, tree, self._arguments["special_tokens"])
        except Exception as error:  # The packages raise no narrower class.
            raise errors.UnsupportedError(
                f"Tokenize: {engine} cannot read {name}: {error}"
            ) from None
        return _core.tokenize_op(self._arguments, encode, engine == "gigatoken", bos, eos)


def _read_file(path: str | bytes) -> bytes:
    try:
        files = _core.find_stored_files(os.fsencode(path))
        if len(files) != 1:
            raise errors.InvalidArgumentError(f"the tokenizer's path names {len(files)} files")
        if (size := files[0].size()) > _LARGEST_FILE:
            raise errors.LimitExceededError(f"{os.fsdecode(files[0].name())} is over 256 MiB")
        return bytes(files[0].read([(0, size)])[0])
    except errors.Error as error:
        raise type(error)(f"Tokenize: {error}") from None


def _vocabulary(tree: dict[str, Any]) -> dict[str, int]:
    own = tree["model"]["vocab"]
    ids = dict(own) if isinstance(own, dict) else {it[0]: i for i, it in enumerate(own)}
    ids |= {token["content"]: token["id"] for token in tree.get("added_tokens") or ()}
    if not all(type(number) is int and 0 <= number < 2**31 for number in ids.values()):
        raise ValueError("its ids must be integers from 0 to 2^31 - 1")
    return ids


def _find_id(ids: dict[str, int], end: str, token: int | str | None, name: str) -> int | None:
    if token is not None and token not in (ids if isinstance(token, str) else ids.values()):
        raise errors.InvalidArgumentError(f"Tokenize: {end}={token!r} is no token of {name}")
    return ids[token] if isinstance(token, str) else token


def _hide_special_words(tree: dict[str, Any]) -> None:
    """A model that has a special token among its own words, as T5's has, would find it in text.

    They get names that no text has, and keep their ids. BPE makes a word only by its merges. A
    lone character has no other spelling, and the unknown token stands for plain text.
    """
    model = tree["model"]
    words, is_unigram = model["vocab"], isinstance(model["vocab"], list)
    if "merges" in model:
        return
    unknown = (
        words[model["unk_id"]][0] if model.get("unk_id") is not None else model.get("unk_token")
    )
    names = {}
    for token in tree.get("added_tokens") or ():
        if token["special"] and len(word := token["content"]) > 1 and word != unknown:
            token["content"] = names[word] = secrets.token_hex(16)
    pairs = [(names.get(word, word), it) for word, it in (words if is_unigram else words.items())]
    model["vocab"] = pairs if is_unigram else dict(pairs)


def _ends_of(parts: list[Any]) -> np.ndarray:
    return np.fromiter(itertools.accumulate(map(len, parts)), np.int64, len(parts))


class _Tokenizers:
    """Version 1 compiles a tokenizer, and takes in each call what earlier ones keep in it."""

    def __init__(self, package: Any, tree: dict[str, Any], special_tokens: bool) -> None:
        tokenizer = package.Tokenizer.from_str(json.dumps(tree))
        self._special_tokens, self._is_compiled = special_tokens, hasattr(tokenizer, "compile")
        if self._is_compiled:
            tokenizer = tokenizer.compile()
        else:
            tokenizer.encode_special_tokens = not special_tokens
        self._tokenizer = tokenizer

    def __call__(self, texts: list[str]) -> Encoded:
        if not self._is_compiled:
            lists = [
                it.ids for it in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            ]
            return np.fromiter(itertools.chain(*lists), np.uint32), _ends_of(lists)
        encodings = self._tokenizer.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=not self._special_tokens
        )
        arrays = [np.from_dlpack(it.ids_dlpack) for it in encodings]
        return np.concatenate(arrays), _ends_of(arrays)


class _Gigatoken:
    """An instance remembers every word that it has met, so it is replaced from time to time."""

    def __init__(self, package: Any, tree: dict[str, Any], special_tokens: bool) -> None:
        added = [it for it in tree.get("added_tokens") or () if special_tokens or not it["special"]]
        self._package, self._json = package, json.dumps(tree | {"added_tokens": added})
        self._tokenizer, self._bytes = self._make(), 0
        self._replacing = threading.Lock()

    def _make(self) -> Any:
        tokenizer = self._package.Tokenizer.from_json(self._json)
        # Its first call is not safe beside another thread's.
        tokenizer.encode_batch(["a"])
        return tokenizer

    def __call__(self, texts: list[bytes]) -> Encoded:
        self._bytes += sum(map(len, texts))
        if self._bytes > _BYTES_PER_INSTANCE and self._replacing.acquire(blocking=False):
            try:
                self._tokenizer, self._bytes = self._make(), 0
            finally:
                self._replacing.release()
        # With `parallel=False`, calls on several threads would wait for each other.
        rows = self._tokenizer.encode_batch(texts).layout.to_ListOffsetArray64(True)
        return rows.content.data, rows.offsets.data[1:]


_ENGINES = {"tokenizers": _Tokenizers, "gigatoken": _Gigatoken}
