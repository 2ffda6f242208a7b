"""Documents, tokenizers and files of text for the tests."""

import gzip
import json
import struct

import numpy as np
import pyarrow as pa

import einkorn as ek

TEXTS = [
    "",
    "the cat's 1212 hats,\r\n\n   and   the  rest ",
    "cafe\u0301 \u732b \U0001f408\0\u2028",
    "a page that quotes </s> and <s> and <tool>",
    " the" * 3000,
]
CODECS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def in_blocks(data, codec, count=3):
    """The blocks end in the middle of lines."""
    parts = (data[len(data) * i // count : len(data) * (i + 1) // count] for i in range(count))
    return b"".join(map(CODECS[codec], parts))


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def sequences(lengths, first=1):
    """No token comes twice."""
    tokens = np.arange(first, first + sum(lengths), dtype=np.int32)
    return np.split(tokens, np.cumsum(lengths)[:-1]) if len(lengths) else []


def numbered(lengths, first=1, grain=ek):
    return grain.MapDataset.source([{"tokens": part} for part in sequences(lengths, first)])


def write_tokens(path, documents, dtype="int32"):
    with ek.records.TokenFileWriter(path, dtype) as writer:
        for document in documents:
            writer.write(document)
    return ek.sources.TokenFileDataSource(path)


def megatron_index(lengths, dtype, bounds=None):
    code = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "uint16": 8}
    bounds = range(len(lengths) + 1) if bounds is None else bounds
    offsets = (np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code[dtype], len(lengths), len(bounds))
    arrays = np.array(lengths, "<i4"), np.array(offsets, "<i8"), np.array(bounds, "<i8")
    return head + b"".join(array.tobytes() for array in arrays)


def write_tokenizer(folder, family="gpt2", more_words=0):
    """A tiny BPE. It asks for truncation, padding and a first token, none of which may happen."""
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    level["use_regex"] = True
    space, letters = "\u0120", list(map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]))
    if family == "mistral":
        level = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "first"}
        level["split"] = False
        space, letters = "\u2581", [*(f"<0x{b:02X}>" for b in range(256)), *"\u2581thecas12"]
    merges = [["t", "h"], ["th", "e"], [space, "the"], [space, space], ["1", "2"], ["a", "t"]]
    special = ["<unk>", "<s>", "</s>"]
    words = [*special, *letters, *map("".join, merges), *(f"w{i}" for i in range(more_words))]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": i, "content": it, "special": True, **flags} for i, it in enumerate(special)]
    added.append({"id": len(words), "content": "<tool>", "special": False, **flags})
    text, start = (
        {"Sequence": {"id": "A", "type_id": 0}},
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
    )
    tree = {
        "version": "1.0",
        "added_tokens": added,
        "truncation": {
            "max_length": 8,
            "direction": "Right",
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": {"Fixed": 8},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "<unk>",
        },
        "normalizer": None,
        "pre_tokenizer": level,
        "decoder": None,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "model": {
            "type": "BPE",
            "vocab": {word: number for number, word in enumerate(words)},
            "merges": merges,
            "unk_token": "<unk>" if family == "mistral" else None,
            "byte_fallback": family == "mistral",
            "fuse_unk": family == "mistral",
        },
    }
    (path := folder / "tokenizer.json").write_text(json.dumps(tree))
    return str(path)


def oracle(path, special_tokens=False):
    import tokenizers

    compiled = tokenizers.Tokenizer.from_file(path).compile()
    options = {"add_special_tokens": False, "padding": None, "truncation": None}
    return lambda text: (
        compiled.encode(text, encode_special_tokens=not special_tokens, **options).ids
    )
