"""Ordinary programs on text and tokens."""

import gzip
import json
import os
import pathlib

import numpy as np

from benchmarks import inputs
from benchmarks.everyday import (
    Comparisons,
    cached_file,
    command,
    count,
    drain,
    einkorn,
    in_tuned_grain,
    json_rows,
    lines_of,
    padded,
    write_all,
)
from benchmarks.inputs import scratch
from benchmarks.pipelines import each_epoch
from benchmarks.workloads import text

WORKLOADS = Comparisons()


def questions():
    """Short lines, as for classification."""
    words = " ".join(text.prose_and_code()[:400]).split()
    sizes = np.random.default_rng(0).integers(5, 40, 30_000).tolist()
    return [
        {"text": " ".join(words[3 * i : 3 * i + n]), "label": i % 5} for i, n in enumerate(sizes)
    ]


def short_lines():
    return cached_file("questions.jsonl", lambda: lines_of(questions()))


def long_gzip_lines():
    rows = lambda: ({"text": document} for document in text.prose_and_code()[:4000])  # noqa: E731
    return cached_file("documents.jsonl.gz", lambda: gzip.compress(lines_of(rows()), 6))


def compare_lines(name, make_input):
    WORKLOADS.compare(
        name,
        "lines",
        einkorn=lambda: count(einkorn().experimental.JsonLinesIterDataset(make_input())),
        json=lambda: lambda: count(json_rows(make_input()))(),
    )


def classify_natively():
    ek = einkorn()
    source = ek.sources.JsonLinesDataSource(short_lines(), index_dir=scratch())
    examples = ek.MapDataset.source(source).shuffle(0).map(ek.ops.Tokenize(text.gpt2(), "text"))
    return each_epoch(examples.batch(32, pad=["text"]), "label")


def classify_in_grain():
    encode = text.peers_tokenizer("tokenizers")[1]
    lines = pathlib.Path(short_lines()).read_bytes().splitlines()

    def collate(rows):
        labels = np.array([row["label"] for row in rows])
        return {"text": padded(encode([row["text"] for row in rows])), "label": labels}

    examples = in_tuned_grain(lines, lambda line, _: json.loads(line))
    return each_epoch(examples.batch(32, batch_fn=collate), "label")


def short_documents():
    return [np.frombuffer(it, np.int32)[:256] for it in inputs.documents(20_000)]


def write_tokens_natively():
    documents, path = short_documents(), scratch() + "/corpus.bin"
    return lambda: write_all(einkorn().records.TokenFileWriter(path, "uint16"), documents)


def write_tokens_with_numpy():
    """As Megatron's builder does, and then synced."""
    documents, path = short_documents(), scratch() + "/corpus"

    def run():
        with open(path + ".bin", "wb") as tokens, open(path + ".idx", "wb") as index:
            sizes = [tokens.write(np.array(ids, np.uint16).tobytes()) for ids in documents]
            index.write(np.int32(sizes).tobytes() + np.cumsum(sizes).tobytes())
            for file in tokens, index:
                file.flush()
                os.fsync(file.fileno())
        return len(sizes)

    return run


BOUNDARIES = [32, 64, 128, 256]


def buckets_natively():
    examples = einkorn().MapDataset.source([{"ids": ids} for ids in short_documents()]).shuffle(0)
    batches = examples.to_iter_dataset().bucket_by_length("ids", BOUNDARIES, batch_sizes=[32] * 4)
    return each_epoch(batches, "ids")


def buckets_in_tf_data():
    import tensorflow as tf

    documents = short_documents()
    rows = tf.RaggedTensor.from_row_lengths(np.concatenate(documents), list(map(len, documents)))
    examples = tf.data.Dataset.from_tensor_slices(rows).shuffle(len(documents)).map(tf.identity)
    batches = examples.bucket_by_sequence_length(
        tf.size, [it + 1 for it in BOUNDARIES], [32] * 5, pad_to_bucket_boundary=True
    )
    return lambda: drain(batches.as_numpy_iterator())()


def chats():
    rows = questions()
    turns = (
        [{"role": "ab"[i % 2], "content": rows[n + i]["text"]} for i in range(4)]
        for n in range(0, 20_000, 4)
    )
    return cached_file("chats.jsonl", lambda: lines_of({"messages": it} for it in turns))


def render(chat):
    turns = [f"{turn['role']}: {turn['content']}\n" for turn in chat["messages"]]
    return {"tokens": turns, "learn": [turn["role"] == "b" for turn in chat["messages"]]}


def fine_tune_natively():
    """Each pass plans the rows too."""
    ek = einkorn()
    source = ek.sources.JsonLinesDataSource(chats(), index_dir=scratch())
    rendered = ek.MapDataset.source(source).shuffle(0).map(render)
    documents = rendered.map(ek.ops.Tokenize(text.gpt2(), "tokens", mask="learn"))

    def run():
        rows = documents.pack(2049, ["tokens", "learn"], whole=True).shuffle(1)
        return count(rows.map(ek.ops.NextTokenTargets(mask="learn")).batch(8))() and len(source)

    return run


def fine_tune_in_grain():
    import grain

    encode = text.peers_tokenizer("tokenizers")[0]
    lines = pathlib.Path(chats()).read_bytes().splitlines()

    def tokenize(line, _):
        chat = render(json.loads(line))
        turns = list(map(encode, chat["tokens"]))
        learn = np.repeat(chat["learn"], list(map(len, turns)))
        return {"tokens": np.concatenate(turns), "learn": learn}

    rows = grain.experimental.FirstFitPackIterDataset(
        in_tuned_grain(lines, tokenize),
        length_struct={"tokens": 2049, "learn": 2049},
        num_packing_bins=128,
    )
    return lambda: count(rows.batch(8))() and len(lines)


def corpus_megabytes():
    return sum(map(os.path.getsize, text.json_lines())) / 1e6


def tokenize_with_numpy():
    target = scratch() + "/corpus.bin"

    def run():
        encode = text.peers_tokenizer("tokenizers")[1]
        texts = [row["text"] for path in text.json_lines() for row in json_rows(path)]
        np.concatenate(encode(texts)).astype(np.uint16).tofile(target)
        return corpus_megabytes()

    return run


WORKLOADS.compare("fine_tune", "chats", einkorn=fine_tune_natively, grain_tuned=fine_tune_in_grain)
WORKLOADS.compare(
    "convert_text",
    "MB",
    "einkorn is the whole command. The peer's imports are not timed, and it syncs nothing.",
    einkorn=lambda: command(
        corpus_megabytes(),
        "convert",
        *text.json_lines(),
        scratch() + "/a.bin",
        "--overwrite",
        "--tokenizer",
        text.gpt2(),
    ),
    tokenizers=tokenize_with_numpy,
)
compare_lines("short_lines", short_lines)
compare_lines("long_gzip_lines", long_gzip_lines)
WORKLOADS.compare(
    "classify_text", "lines", einkorn=classify_natively, grain_tuned=classify_in_grain
)
WORKLOADS.compare(
    "write_tokens", "documents", einkorn=write_tokens_natively, numpy=write_tokens_with_numpy
)
WORKLOADS.compare("buckets", "documents", einkorn=buckets_natively, tf_data=buckets_in_tf_data)
