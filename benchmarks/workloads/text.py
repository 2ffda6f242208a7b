"""Input for language models: JSON Lines that are tokenized on the way, and token files."""

import functools
import glob
import json
import os
import pathlib
import shutil
import struct
import tempfile

import numpy as np

from benchmarks import inputs
from benchmarks.workload import Target, Workload

EOS, LENGTH, BATCH = 50256, 2048, 8
# It starts a tokenizer's threads and tables, and teaches it nothing.
ONE_WORD = [" a" * 2000] * 2000
# About 30 MB, by their Debian packages.
TEXTS = {
    "python3-doc": "/usr/share/doc/python3.*/html/_sources/**/*.txt",
    "perl-doc": "/usr/share/perl/5.*.*/**/*.pod",
    "python3": "/usr/lib/python3.*/**/*.py",
}


def prose_and_code():
    """Manuals and code, cut at blank lines into documents of about a web page's size."""
    rng, documents = np.random.default_rng(0), []
    for package, pattern in TEXTS.items():
        paths = sorted(set(map(os.path.realpath, glob.glob(pattern, recursive=True))))
        assert paths, f"install {package}"
        for path in paths:
            text, start = pathlib.Path(path).read_text("utf-8", "replace"), 0
            while start < len(text):
                end = text.find("\n\n", start + int(rng.lognormal(7.8, 1.0)))
                end = len(text) if end < 0 else end + 2
                documents.append(text[start:end])
                start = end
    return [documents[i] for i in rng.permutation(len(documents))] * inputs.SCALE


def json_lines(shards=16):
    def make(folder):
        os.mkdir(folder)
        lines = [
            json.dumps({"id": number, "text": text}, ensure_ascii=False) + "\n"
            for number, text in enumerate(prose_and_code())
        ]
        for shard in range(shards):
            pathlib.Path(folder, f"{shard:02}.jsonl").write_text(
                "".join(lines[shard::shards]), "utf-8"
            )

    return sorted(glob.glob(inputs.cached("text", make) + "/*.jsonl"))


def gpt2():
    def make(path):
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download("openai-community/gpt2", "tokenizer.json"), path)

    return inputs.cached("gpt2-tokenizer.json", make)


class WithNewTokenizer:
    """Tokenizers remember the words that they have seen, so each pass gets a new one."""

    def __init__(self, make, run):
        self._make, self._run = make, run
        self.prepare()

    def prepare(self):
        self._tokenizer = self._make()

    def __call__(self):
        return self._run(self._tokenizer)


def peers_tokenizer(engine):
    """Its fastest calls for one text and for many."""
    if engine == "gigatoken":
        import awkward
        import gigatoken

        tokenizer = gigatoken.Tokenizer(gpt2())
        tokenizer.encode("a"), tokenizer.encode_batch(ONE_WORD)

        def encode_many(texts):
            rows = awkward.to_packed(tokenizer.encode_batch(texts)).layout
            return np.split(rows.content.data, rows.offsets.data[1:-1])

        return tokenizer.encode, encode_many
    import tokenizers

    compiled = tokenizers.Tokenizer.from_file(gpt2()).compile()
    compiled.encode_batch(ONE_WORD)
    return (
        lambda text: np.from_dlpack(compiled.encode(text).ids_dlpack),
        lambda texts: [np.from_dlpack(it.ids_dlpack) for it in compiled.encode_batch(texts)],
    )


def with_eos(ids):
    out = np.empty(len(ids) + 1, np.int32)
    out[:-1], out[-1] = ids, EOS
    return out


def count_packed(grain, documents):
    rows = grain.experimental.ConcatThenSplitIterDataset(
        documents, length_struct={"tokens": LENGTH}
    )
    return sum(batch["tokens"].size for batch in rows.batch(BATCH, drop_remainder=True))


def native_text(engine):
    import einkorn as ek

    source = ek.sources.JsonLinesDataSource(
        json_lines(), ["text"], index_dir=inputs.ROOT / "indices"
    )

    def make():
        op = ek.ops.Tokenize(gpt2(), "text", eos=EOS, engine=engine)
        list(ek.MapDataset.source([{"text": text} for text in ONE_WORD]).map(op))
        return op

    def run(op):
        documents = ek.MapDataset.source(source).shuffle(0).map(op)
        return count_packed(ek, documents.map(ek.ops.Rename({"text": "tokens"})).to_iter_dataset())

    return WithNewTokenizer(make, run)


class Lines:
    """What a Grain user has to write."""

    def __init__(self, paths):
        self._places = []
        for path in paths:
            start, descriptor = 0, os.open(path, os.O_RDONLY)
            for line in pathlib.Path(path).read_bytes().splitlines(keepends=True):
                self._places.append((descriptor, len(line), start))
                start += len(line)

    def __len__(self):
        return len(self._places)

    def __getitem__(self, index):
        return json.loads(os.pread(*self._places[index]))["text"]


def grain_text(engine):
    import grain

    texts = grain.MapDataset.source(Lines(json_lines())).shuffle(0)

    def run(calls):
        documents = texts.map(lambda text: {"tokens": with_eos(calls[0](text))})
        return count_packed(grain, documents.to_iter_dataset(grain.ReadOptions(0, 0)))

    return WithNewTokenizer(functools.partial(peers_tokenizer, engine), run)


def datasets_text(engine):
    import datasets

    stream = datasets.IterableDataset.from_json(json_lines()).shuffle(seed=0, buffer_size=1000)

    def run(calls):
        def pack(batch):
            tokens = np.concatenate(list(map(with_eos, calls[1](batch["text"]))))
            return {"tokens": tokens[: len(tokens) // LENGTH * LENGTH].reshape(-1, LENGTH)}

        rows = stream.map(pack, batched=True, remove_columns=["id", "text"])
        return sum(np.stack(batch["tokens"]).size for batch in rows.iter(BATCH))

    return WithNewTokenizer(functools.partial(peers_tokenizer, engine), run)


def encoding_only(engine):
    texts = list(Lines(json_lines()))
    return WithNewTokenizer(
        functools.partial(peers_tokenizer, engine),
        lambda calls: sum(len(ids) + 1 for ids in calls[1](texts)),
    )


def megatron_files(count=100_000 * inputs.SCALE):
    """About 400 uint16 tokens a document. Returns the common start of the two names."""

    def make(folder):
        os.mkdir(folder)
        rng = np.random.default_rng(0)
        lengths = np.clip(rng.lognormal(5.5, 1.0, count), 8, 50_000).astype("<i4")
        rng.integers(EOS, size=lengths.sum(), dtype="<u2").tofile(folder + "/corpus.bin")
        offsets = 2 * (np.cumsum(lengths, dtype="<i8") - lengths)
        parts = [b"MMIDIDX\0\0", struct.pack("<QBQQ", 1, 8, count, count + 1), lengths, offsets]
        parts.append(np.arange(count + 1, dtype="<i8"))
        pathlib.Path(folder, "corpus.idx").write_bytes(b"".join(parts))

    return inputs.cached("token-files", make) + "/corpus"


def native_token_files():
    import einkorn as ek

    documents = ek.MapDataset.source(ek.sources.TokenFileDataSource(megatron_files())).shuffle(0)
    rows = documents.pack(LENGTH + 1, overlap=1, drop_remainder=True).shuffle(1)
    batches = rows.map(ek.ops.NextTokenTargets()).batch(BATCH, drop_remainder=True)
    return lambda: sum(batch["inputs"].size for batch in batches)


def numpy_token_files():
    """Megatron's scheme: tables of the shuffled documents, of the rows' starts, and of the rows."""
    prefix, rng = megatron_files(), np.random.default_rng(0)
    index = pathlib.Path(prefix + ".idx").read_bytes()
    tokens = np.asarray(np.memmap(prefix + ".bin", "<u2", "r"))
    (count,) = struct.unpack_from("<Q", index, 18)
    order, steps = rng.permutation(count), np.arange(LENGTH + 1, dtype=np.int32)
    lengths = np.frombuffer(index, "<i4", count, 34)[order]
    offsets = np.frombuffer(index, "<i8", count, 34 + 4 * count)[order] // 2
    totals = np.cumsum(lengths)
    places = np.arange(0, totals[-1], LENGTH)
    firsts = np.searchsorted(totals, places, "right")
    cuts = list(zip(firsts.tolist(), (places - (totals - lengths)[firsts]).tolist(), strict=True))
    starts, ends = offsets.tolist(), (offsets + lengths).tolist()
    rows = rng.permutation(len(cuts) - 1).tolist()

    def read_row(row):
        (first, skip), (last, stop) = cuts[row : row + 2]
        parts = [
            tokens[
                starts[d] + (skip if d == first else 0) : starts[d] + stop + 1
                if d == last
                else ends[d]
            ]
            for d in range(first, last + 1)
        ]
        sizes = [len(part) for part in parts]
        segments = np.repeat(steps[1 : len(sizes) + 1], sizes)
        return np.concatenate(parts), segments, np.concatenate([steps[:n] for n in sizes])

    def read_batch(first):
        ids, segments, positions = map(
            np.stack, zip(*map(read_row, rows[first : first + BATCH]), strict=True)
        )
        counted = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        ids = ids.astype(np.int32)
        targets = np.where(counted, ids[:, 1:], -100)
        return ids[:, :-1], targets, counted, segments[:, :-1], positions[:, :-1]

    return lambda: sum(read_batch(at)[0].size for at in range(0, len(rows) - BATCH + 1, BATCH))


class Planning:
    """A billion shuffled documents, whose lengths are int32 in memory."""

    def __init__(self, is_cached):
        import einkorn as ek

        lengths = np.clip(np.random.default_rng(0).lognormal(5.5, 1.0, 10**6), 8, 50_000)
        lengths = np.tile(lengths.astype(np.int32), 1000)
        self._documents = ek.MapDataset.range(len(lengths)).with_lengths(lengths).shuffle(0)
        self._is_cached, self._cache = is_cached, tempfile.TemporaryDirectory()
        os.environ["EINKORN_CACHE_DIR"] = self._cache.name

    def prepare(self):
        if not self._is_cached:
            shutil.rmtree(pathlib.Path(self._cache.name, "plans"))

    def __call__(self):
        self._documents.pack(LENGTH + 1, overlap=1)
        return len(self._documents)


def text_workload(name, engine, factor):
    contenders = {
        "einkorn-native": native_text,
        "datasets": datasets_text,
        "grain-tuned": grain_text,
        "encode-only": encoding_only,
    }
    return Workload(
        name,
        "tokens",
        {who: functools.partial(start, engine) for who, start in contenders.items()},
        [Target("einkorn-native", factor, ["datasets"])],
        "datasets shuffles only files and a window, gives no positions, and drops some tokens.",
        grows=True,
    )


def plan_workload(name, is_cached, seconds):
    contenders = {"einkorn-native": functools.partial(Planning, is_cached)}
    return Workload(name, "documents", contenders, [Target("einkorn-native", 1e9 / seconds)])


WORKLOADS = [
    text_workload("text", "tokenizers", 1.5),
    text_workload("text:gigatoken", "gigatoken", 2),
    Workload(
        "token_files",
        "tokens",
        {"einkorn-native": native_token_files, "numpy": numpy_token_files},
        [Target("einkorn-native", 4, ["numpy"])],
        grows=True,
    ),
    plan_workload("plan", False, 30),
    plan_workload("plan:cached", True, 1),
]
