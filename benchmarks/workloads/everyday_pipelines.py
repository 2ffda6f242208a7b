"""Ordinary programs that the other workloads pass by. None may be slower than on its peer."""

import gzip
import importlib
import io
import itertools
import json
import os
import pathlib
import subprocess
import sys
import tarfile
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.inputs import scratch
from benchmarks.pipelines import contenders_for, each_epoch
from benchmarks.workload import Target, Workload, repeated
from benchmarks.workloads import cpp_api, sound_and_video, text

WORKLOADS = []


def compare(name, unit, note="", **contenders):
    """Each contender whose name begins with "einkorn" is judged against the fastest other."""
    contenders = {who.replace("_", "-"): start for who, start in contenders.items()}
    peers = [who for who in contenders if not who.startswith("einkorn")]
    targets = [Target(who, 1, peers) for who in contenders if who not in peers]
    WORKLOADS.append(Workload(f"pipelines:{name}", unit, contenders, targets, note))


def unchanged(unit):
    """Registers a Grain program, which runs with only the import changed."""
    return lambda program: compare(
        program.__name__, unit, **contenders_for(program, "einkorn", "grain-tuned")
    )


def einkorn():
    return importlib.import_module("einkorn")


def drain(batches):
    return lambda: sum(map(len, batches))


def count(elements):
    return lambda: sum(1 for _ in elements)


def increment(x):
    return x + 1


def in_tuned_grain(source, function):
    """`function(element, rng)` over a shuffled source."""
    import grain

    examples = grain.MapDataset.source(source).seed(0).shuffle().random_map(function)
    return examples.to_iter_dataset(grain.ReadOptions(0, 0))


def command(items, *words):
    words = [sys.executable, "-m", "einkorn", *words]
    return lambda: subprocess.run(words, check=True, capture_output=True) and items


# Grain's programs


@unchanged("rows")
def own_shuffle_buffer(grain, options):
    """A user's stage whose state has the 200 rows that it holds. Nobody asks for the state."""

    class Shuffling(grain.DatasetIterator):
        def __init__(self, parent):
            super().__init__(parent)
            self.held, self.count = [], 0

        def __next__(self):
            while len(self.held) < 200:
                self.held.append(next(self._parent))
            self.count += 1
            return self.held.pop(self.count * 7 % 200)

        def get_state(self):
            return {"parent": self._parent.get_state(), "held": list(self.held), "n": self.count}

        def set_state(self, state):
            self._parent.set_state(state["parent"])
            self.held, self.count = list(state["held"]), state["n"]

    class Shuffled(grain.IterDataset):
        def __iter__(self):
            return Shuffling(self._parent.__iter__())

    row = np.zeros(128, np.int32)
    rows = grain.MapDataset.range(3000).map(lambda i: row + i).to_iter_dataset(options)
    return drain(Shuffled(rows).map(increment).batch(32))


@unchanged("elements")
def own_file_order(grain, options):
    """A user's reader whose state has the order of its 1,000 files."""

    class Reading(grain.DatasetIterator):
        position, order = 0, tuple(range(1000))

        def __next__(self):
            if self.position == 10_000:
                raise StopIteration
            self.position += 1
            return self.position

        def get_state(self):
            return {"position": self.position, "order": self.order}

        def set_state(self, state):
            self.position, self.order = state["position"], state["order"]

    class Reader(grain.IterDataset):
        def __iter__(self):
            return Reading()

    return drain(Reader().map(increment).batch(32))


@unchanged("subsets")
def subset(grain, options):
    """Picks 500,000 rows by an array of indices, as a fold does, and reads the first."""
    whole, rows = grain.MapDataset.range(10**6), np.random.default_rng(0).permutation(10**6)
    return repeated(10, lambda _: whole.slice(rows[:500_000])[0])


@unchanged("iterators")
def first_batch(grain, options):
    image = np.zeros((256, 256), np.float32)
    images = grain.MapDataset.range(10**6).map(lambda _: np.sin(image))
    batches = images.to_iter_dataset(options).batch(4)
    return repeated(100, lambda _: next(iter(batches)))


@unchanged("seeks")
def seek(grain, options):
    numbers = grain.MapDataset.range(10**6).shuffle(0).map(increment)
    iterator = iter(numbers.to_iter_dataset(options).batch(8))
    state = iterator.get_state()
    return repeated(1000, lambda _: (iterator.set_state(state), next(iterator)))


@unchanged("elements")
def mix_streams(grain, options):
    numbers = [grain.MapDataset.range(10**6).map(increment) for _ in range(20)]
    mixed = grain.IterDataset.mix([it.to_iter_dataset(options) for it in numbers], [*range(1, 21)])
    return drain(grain.experimental.LimitIterDataset(mixed, 5000).batch(32))


@unchanged("images")
def pillow_images(grain, options):
    from PIL import Image

    images = grain.MapDataset.source([Image.new("RGB", (64, 64)) for _ in range(3000)])
    return drain(images.to_iter_dataset(options).batch(32))


@unchanged("elements")
def by_index(grain, options):
    """As a PyTorch sampler or a notebook reads a dataset."""
    rows = grain.MapDataset.source(list(range(10**5))).shuffle(0).map(increment)
    return repeated(10_000, rows.__getitem__)


@unchanged("batches")
def state_each_step(grain, options):
    numbers = [grain.MapDataset.range(10**5).shuffle(i).map(increment) for i in range(4)]
    mixed = grain.IterDataset.mix([it.repeat().to_iter_dataset(options) for it in numbers])
    iterator = iter(mixed.batch(8))
    return repeated(2000, lambda _: (next(iterator), json.dumps(iterator.get_state())))


@unchanged("elements")
def stream_steps(grain, options):
    """A window shuffle, a filter and a random map, all on a stream."""
    numbers = grain.MapDataset.range(20_000).to_iter_dataset(options)
    shuffled = grain.experimental.WindowShuffleIterDataset(numbers, window_size=1000, seed=0)
    odd = shuffled.filter(lambda i: i % 2).random_map(lambda i, rng: i + rng.random(), seed=0)
    return drain(odd.batch(32))


@unchanged("datasets")
def short_datasets(grain, options):
    """Builds a small pipeline and reads all of it, as for each task of an evaluation."""
    rows = [{"x": np.zeros(8, np.float32), "y": i} for i in range(20)]

    def evaluate(seed):
        examples = grain.MapDataset.source(rows).shuffle(seed).map(dict)
        return list(examples.to_iter_dataset(options).batch(8))

    return repeated(300, evaluate)


@unchanged("records")
def interleave_files(grain, options):
    """200 TFRecord files of 50 records each, eight at a time."""

    def make(folder):
        import tensorflow as tf

        os.mkdir(folder)
        for shard in range(200):
            with tf.io.TFRecordWriter(f"{folder}/{shard}") as writer:
                for i in range(50):
                    writer.write(bytes([i]) * 500)

    files = grain.MapDataset.source(inputs.listing(inputs.cached("small-tfrecords", make)))
    streams = files.map(grain.experimental.TFRecordIterDataset)
    return drain(
        grain.experimental.InterleaveIterDataset(streams, cycle_length=8).map(len).batch(32)
    )


@unchanged("restarts")
def elastic_restart(grain, options):
    """A host of eight makes its iterator, restores a position and takes one batch."""
    rows = grain.MapDataset.range(10**6).shuffle(0).repeat().map(increment)
    host, given = grain.sharding.ShardOptions(3, 8), {"read_options": options} if options else {}
    start = partial(grain.experimental.ElasticIterator, rows, 256, host, **given)
    next(first := start())
    state = first.get_state()
    return repeated(100, lambda _: ((it := start()).set_state(state), next(it)))


def save_position(who):
    """Saves an iterator's state with a step, and restores it."""
    grain, folder = importlib.import_module(who), scratch()
    iterator = iter(grain.MapDataset.range(10**6).shuffle(0).to_iter_dataset().batch(8))
    if who == "einkorn":
        manager, saved = grain.checkpoint.Manager(folder), {"data": iterator}
        save, restore = partial(manager.save, tree=saved), partial(manager.restore, like=saved)
    else:
        import orbax.checkpoint as ocp

        manager = ocp.CheckpointManager(folder, options=ocp.CheckpointManagerOptions(max_to_keep=3))
        save = partial(manager.save, args=grain.checkpoint.CheckpointSave(iterator))
        restore = partial(manager.restore, args=grain.checkpoint.CheckpointRestore(iterator))
    wait, steps = getattr(manager, "wait", None) or manager.wait_until_finished, itertools.count()
    return repeated(
        10, lambda _: (next(iterator), save(step := next(steps)), wait(), restore(step))
    )


compare(
    "save_position",
    "saves",
    einkorn=partial(save_position, "einkorn"),
    grain_orbax=partial(save_position, "grain"),
)


# Writing records


def array_record_writer(who):
    module = "einkorn.records" if who == "einkorn" else "array_record.python.array_record_module"
    return partial(importlib.import_module(module).ArrayRecordWriter, scratch() + "/records")


def write_all(writer, records):
    written = len([writer.write(record) for record in records])
    writer.close()
    return written


def write_records(who):
    rows = np.random.default_rng(0).integers(16, size=(10_000, 1000), dtype=np.uint8)
    records, make = list(map(bytes, rows)), array_record_writer(who)
    return lambda: write_all(make("group_size:1,zstd:3"), records)


def protobuf_encoder():
    from tensorflow.core.example.example_pb2 import Example

    def encode(row):
        features = (example := Example()).features.feature
        for name, value in row.items():
            if isinstance(value, str | bytes):
                data = value.encode() if isinstance(value, str) else value
                features[name].bytes_list.value.append(data)
            else:
                features[name].int64_list.value.extend([value] if isinstance(value, int) else value)
        return example.SerializeToString()

    return encode


def token_rows():
    tokens = np.random.default_rng(0).integers(50_000, size=(20_000, 128)).tolist()
    return [{"id": i, "text": "spelt " * 30, "tokens": row} for i, row in enumerate(tokens)]


def encode_examples(make_encoder):
    rows, encode = token_rows()[:5000], make_encoder()
    return lambda: len(list(map(encode, rows)))


def lines_of(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def cached_file(name, contents):
    return inputs.cached(name, lambda path: pathlib.Path(path).write_bytes(contents()))


def rows_as_json():
    return cached_file("rows.jsonl", lambda: lines_of(token_rows()))


def rows_as_parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    return inputs.cached(
        "rows.parquet", lambda path: pq.write_table(pa.Table.from_pylist(token_rows()), path)
    )


def json_rows(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def parquet_rows(path):
    import pyarrow.parquet as pq

    return pq.read_table(path).to_pylist()


def convert_with_protobuf(read, make_input):
    path, encode, make = make_input(), protobuf_encoder(), array_record_writer("array_record")
    return lambda: write_all(make("group_size:1,zstd:3"), map(encode, read(path)))


def compare_conversion(name, read, make_input):
    compare(
        name,
        "rows",
        "einkorn is the whole command, and the peer's imports are not timed.",
        einkorn=lambda: command(20_000, "convert", make_input(), scratch() + "/a", "--overwrite"),
        protobuf=partial(convert_with_protobuf, read, make_input),
    )


compare(
    "write_records",
    "records",
    "Only einkorn syncs the file.",
    einkorn=partial(write_records, "einkorn"),
    array_record=partial(write_records, "array_record"),
)
compare(
    "encode_examples",
    "examples",
    einkorn=partial(encode_examples, lambda: einkorn().records.encode_example),
    protobuf=partial(encode_examples, protobuf_encoder),
)
compare_conversion("convert_json_lines", json_rows, rows_as_json)
compare_conversion("convert_parquet", parquet_rows, rows_as_parquet)


# Text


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
    compare(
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


def padded(rows):
    batch = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(batch, rows, strict=True):
        place[: len(row)] = row
    return batch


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


compare("fine_tune", "chats", einkorn=fine_tune_natively, grain_tuned=fine_tune_in_grain)
compare(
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
compare("classify_text", "lines", einkorn=classify_natively, grain_tuned=classify_in_grain)
compare("write_tokens", "documents", einkorn=write_tokens_natively, numpy=write_tokens_with_numpy)
compare("buckets", "documents", einkorn=buckets_natively, tf_data=buckets_in_tf_data)


# Vision


def thumbnails():
    """3,000 JPEGs of 64 x 64 in 100 class folders."""

    def files():
        from PIL import Image

        photo = inputs.photographs()[0]
        for i, (y, x) in enumerate(np.random.default_rng(0).integers(448, size=(3000, 2))):
            Image.fromarray(photo[y : y + 64, x : x + 64]).save(file := io.BytesIO(), "JPEG")
            yield f"n{i % 100:02}/{i}.jpg", file.getvalue()

    return inputs.folder("thumbnails", files)


def small_pictures():
    ek, on = einkorn(), {"key": "image"}
    steps = [ek.ops.DecodeImage(**on), ek.ops.RandomCrop(64, 4, **on), ek.ops.RandomFlip(**on)]
    examples = ek.MapDataset.source(ek.sources.FolderDataSource(thumbnails())).seed(0).shuffle()
    return examples.apply([*steps, ek.ops.Normalize(127.5, 64, **on)]).to_iter_dataset().batch(128)


def small_pictures_in_grain():
    import simplejpeg

    def load(path, rng):
        canvas, (y, x) = np.zeros((72, 72, 3), np.uint8), rng.integers(9, size=2)
        canvas[4:68, 4:68] = simplejpeg.decode_jpeg(pathlib.Path(path).read_bytes())
        image = canvas[y : y + 64, x : x + 64][:, :: 1 if rng.random() < 0.5 else -1]
        return {"image": (image - np.float32(127.5)) / np.float32(64), "label": 0}

    return each_epoch(in_tuned_grain(inputs.listing(thumbnails()), load).batch(128), "label")


def list_with_python():
    """As torchvision's ImageFolder does."""
    root = thumbnails()
    return lambda: len(
        [
            (os.path.join(folder, name), label)
            for label, kind in enumerate(sorted(os.listdir(root)))
            for folder, _, names in sorted(os.walk(os.path.join(root, kind)))
            for name in sorted(names)
            if name.lower().endswith((".jpg", ".png"))
        ]
    )


def serve_natively():
    ops, photos = einkorn().ops, list(inputs.jpegs(50))
    steps = [ops.DecodeImage(), ops.Resize(256), ops.CenterCrop(224), ops.Normalize(127.5, 64)]
    prepare = ops.Compose(steps)
    return repeated(len(photos), lambda i: prepare(photos[i]))


def serve_with_opencv():
    import cv2
    import simplejpeg

    def prepare(photo):
        image = cv2.resize(simplejpeg.decode_jpeg(photo), (341, 256))[16:240, 58:282]
        return (image - np.float32(127.5)) / np.float32(64)

    photos = list(inputs.jpegs(50))
    return repeated(len(photos), lambda i: prepare(photos[i]))


def mix_batches(make):
    images = np.random.default_rng(0).random((32, 3, 224, 224), np.float32)
    batch, mix = {"image": images, "label": np.arange(32)}, make()
    return repeated(20, lambda i: mix(batch, np.random.default_rng(i)))


def mixup_with_numpy(batch, rng):
    share, labels = np.float32(rng.beta(0.8, 0.8)), np.eye(1000, dtype=np.float32)[batch["label"]]
    return [share * it + (1 - share) * np.roll(it, 1, 0) for it in (batch["image"], labels)]


def gzip_tar():
    def make(path):
        with tarfile.open(path, "w:gz", compresslevel=6) as tar:
            for i, name in enumerate(inputs.listing(thumbnails())):
                tar.add(name, f"{i}.jpg")

    return inputs.cached("thumbnails.tar.gz", make)


compare(
    "small_pictures",
    "images",
    einkorn=lambda: each_epoch(small_pictures(), "label"),
    einkorn_cpp=lambda: cpp_api.from_cpp(einkorn().dumps(small_pictures())),
    grain_tuned=small_pictures_in_grain,
)
compare(
    "list_folders",
    "files",
    einkorn=lambda: lambda: len(einkorn().sources.FolderDataSource(thumbnails())),
    python=list_with_python,
)
compare("serve_picture", "images", einkorn=serve_natively, opencv=serve_with_opencv)
compare(
    "mixup",
    "batches",
    einkorn=partial(mix_batches, lambda: einkorn().ops.MixBatch(1000, cutmix=0).random_map),
    numpy=partial(mix_batches, lambda: mixup_with_numpy),
)
compare(
    "gzip_tar",
    "samples",
    einkorn=lambda: count(einkorn().experimental.WebDatasetIterDataset(gzip_tar())),
    webdataset=lambda: count(
        importlib.import_module("webdataset").WebDataset(gzip_tar(), shardshuffle=False)
    ),
)


# Sound and video


def spoken_words():
    """1,000 WAV files of up to a second."""

    def files():
        import soundfile

        rng = np.random.default_rng(0)
        for i in range(1000):
            sound = rng.normal(0, 0.1, rng.integers(8000, 16_000))
            soundfile.write(file := io.BytesIO(), sound, 16_000, "PCM_16", format="WAV")
            yield f"{i}.wav", file.getvalue()

    return inputs.listing(inputs.folder("spoken-words", files))


def short_sounds_natively():
    ek = einkorn()
    files = ek.MapDataset.source(ek.sources.FileDataSource(spoken_words())).shuffle(0)
    return each_epoch(
        files.apply([ek.ops.DecodeAudio(), ek.ops.Wrap("x")]).batch(32, pad=True), "x"
    )


def short_sounds_in_grain():
    sounds = in_tuned_grain(spoken_words(), lambda path, _: sound_and_video.load_sound(path))
    return drain(sounds.batch(32, batch_fn=padded))


def resample(make):
    sound, function = np.random.default_rng(0).normal(0, 0.1, 441_000).astype(np.float32), make()
    return repeated(20, lambda _: function(sound))


def first_frames_natively():
    ek = einkorn()
    files = ek.MapDataset.source(ek.sources.FileDataSource(sound_and_video.videos(30) * 4))
    return count(files.map(ek.ops.DecodeVideo([0])))


def first_frames_with_pyav():
    import av

    def first_frame(path, _):
        with av.open(path) as video:
            return next(video.decode(video=0)).to_ndarray(format="rgb24")

    return count(in_tuned_grain(sound_and_video.videos(30) * 4, first_frame))


compare("short_sounds", "clips", einkorn=short_sounds_natively, grain_tuned=short_sounds_in_grain)
compare(
    "resample",
    "clips",
    einkorn=partial(resample, lambda: einkorn().ops.Resample(44_100, 16_000).map),
    soxr=partial(
        resample,
        lambda: partial(importlib.import_module("soxr").resample, in_rate=44_100, out_rate=16_000),
    ),
)
compare("first_frames", "videos", einkorn=first_frames_natively, pyav=first_frames_with_pyav)
