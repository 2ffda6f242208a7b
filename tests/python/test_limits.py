"""Input past a limit of docs/limits.md is refused, in a process that has little memory."""

# ruff: noqa: E501

import json
import re

import pytest
from support.scripts import run_script

PRELUDE = """
import functools, io, json, resource, struct, tarfile, zlib, google_crc32c, soundfile
import einkorn.arrays as ts
from einkorn import ops
from PIL import Image

def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value

def file(name, data=b"", size=None):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as out:
        out.write(data.encode() if isinstance(data, str) else data)
        out.truncate(size)  # The rest is a hole.
    return name

def tfrecord_header(length):
    crc = google_crc32c.value(header := struct.pack("<Q", length))
    return header + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\\x89PNG\\r\\n\\x1a\\n" + header + chunk(b"IDAT" + bytes(99)) + chunk(b"IEND")

def jpeg(scans):
    Image.new("L", (8, 8)).save(out := io.BytesIO(), "JPEG")
    head, marker, scan = out.getvalue()[:-2].partition(b"\\xff\\xda")
    return head + (marker + scan) * scans + b"\\xff\\xd9"

def array(driver, shape, dtype="uint8", spec={}, **layout):
    options = {"shape": shape, "dtype": dtype, "chunk_layout": ts.ChunkLayout(**layout)}
    spec = {"driver": driver, "kvstore": "memory://", **spec}
    return ts.open(spec, create=True, **options).result()

def zipped(directory_bytes):
    with open(file("a.zip", size=directory_bytes), "ab") as out:
        out.write(b"PK\\5\\6" + struct.pack("<8xIIH", directory_bytes, 0, 0))
    return ts.KvStore.open({"driver": "zip", "base": "a.zip"}).result()

def zip_entry(size):
    entry = b"PK\\1\\2" + struct.pack("<6xH8xIIHH14x", 8, 1, 2**32 - 1, 1, 12) + b"a"
    entry += struct.pack("<HHQ", 1, 8, size)
    file("e.zip", bytes(99) + entry + b"PK\\5\\6" + struct.pack("<4xHHIIH", 1, 1, len(entry), 99, 0))
    return ts.KvStore.open({"driver": "zip", "base": "e.zip"}).result()

def tar(sizes, kind=tarfile.REGTYPE):
    with open("a.tar", "wb") as out:
        for number, size in enumerate(sizes):
            member = tarfile.TarInfo(f"a.{number}")
            member.size, member.type = size, kind
            out.write(member.tobuf(tarfile.GNU_FORMAT))
            out.seek(-size % 512 + size, 1)
        out.write(bytes(1024))
    return ek.sources.WebDatasetDataSource("a.tar")

def zstd(start, mebibytes):
    "One frame, in which a block of 4 bytes stands for 128 KiB of spaces."
    raw = struct.pack("<I", len(start) << 3)[:3] + start
    return bytes.fromhex("28b52ffd0038") + raw + b"\\2\\0\\x10 " * 8 * mebibytes + b"\\1\\0\\0"

def wav(samples=9, rate=8000, channels=1):
    form = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    head = b"RIFF" + struct.pack("<I", samples + 36) + b"WAVEfmt " + form
    name = file("a.wav", head + b"data" + struct.pack("<I", samples), 44 + samples)
    return ek.MapDataset.source(ek.sources.FileDataSource(name))

def ogg(samples):
    soundfile.write(out := io.BytesIO(), np.sin(np.arange(99_999) ** 2), 8000, format="OGG")
    data, mark, last = out.getvalue().rpartition(b"OggS")
    page = bytearray(mark + last)
    page[6:14], page[22:26] = struct.pack("<Q", samples), bytes(4)
    mirror = lambda data: bytes(int(f"{byte:08b}"[::-1], 2) for byte in data)
    page[22:26] = mirror(struct.pack(">I", zlib.crc32(mirror(page), 2**32 - 1) ^ 2**32 - 1))
    return data + page

def mp3(frames):
    soundfile.write(out := io.BytesIO(), np.zeros(9999), 44_100, format="MP3")
    head, mark, rest = out.getvalue().partition(b"Xing")
    return head + mark + rest[:4] + struct.pack(">I", frames) + rest[8:]

def mp4(frames=1, side=16):
    def box(name, *parts):
        return struct.pack(">I", sum(map(len, parts)) + 8) + name + b"".join(parts)
    def table(name, *numbers):
        return box(name, struct.pack(f">4x{len(numbers)}I", *numbers))
    kind = box(b"stsd", struct.pack(">4xI", 1), box(b"avc1", struct.pack(">24xHH50x", side, side)))
    tables = table(b"stts", 1, frames, 1), table(b"stsc", 1, 1, frames, 1), table(b"stsz", 1, frames)
    samples = box(b"minf", box(b"stbl", kind, *tables, table(b"stco", 1, 0)))
    media = table(b"mdhd", 0, 0, 25, frames, 0), box(b"hdlr", bytes(8), b"vide", bytes(13)), samples
    return box(b"moov", box(b"trak", box(b"mdia", *media))) + box(b"mdat", bytes(frames))

def tokenize(text):
    model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
    return ops.Tokenize(file("tokenizer.json", json.dumps({"version": "1.0", "model": model}))).map(text)

def chain(step, count):
    return functools.reduce(lambda dataset, _: step(dataset), range(count), numbers)

def orbax(depth):
    leaf = {"key_metadata": [{"key": "a", "key_type": 2}] * depth, "value_metadata": {"value_type": "None"}}
    return os.path.dirname(file("x/_METADATA", json.dumps({"tree_metadata": {"a": leaf}})))

def checkpoint(chunks, **more):
    leaf = {"chunk_shape": [1], "dtype": "int8", "leaf": "tree", "name": "w", "shape": [chunks], **more}
    tree = {"number": 0, "origin": "numpy", "type": "array"}
    contents = {"arrays": [leaf], "data": "data-" + "0" * 16, "hosts": 1, "tree": tree}
    crc = google_crc32c.value(json.dumps(contents, separators=",:", sort_keys=True).encode())
    index = {"format": "einkorn.checkpoint", "version": 1, "crc32c": crc, "contents": contents}
    return os.path.dirname(file("c/checkpoint.json", json.dumps(index)))

def tensors(header):
    text = json.dumps(header).encode()
    return file("a.safetensors", struct.pack("<Q", len(text)) + text + bytes(1))

def ocdbt(body, size=None, is_zstd=False):
    frame = bytes.fromhex("0cdb3a2a") + struct.pack("<Qx?", len(body) + 18, is_zstd) + body
    file("o/manifest.ocdbt", frame + struct.pack("<I", google_crc32c.value(frame)), size)
    return ts.KvStore.open({"driver": "ocdbt", "base": "o/"}).result()

def stages(count):
    steps = [{"stage": "range", "stop": 3}] + [{"stage": "ignore_errors"}] * count
    return json.dumps({"einkorn": 1, "dataset": steps})

numbers, line = ek.MapDataset.range(9), np.arange(2**11)
segments = {"encoding": "compressed_segmentation", "compressed_segmentation_block_size": [512] * 3}
"""

# Each program, and what its error must say.
CASES = {
    "length": ("len(ek.MapDataset.range(2**64))", "length|long|63|64"),
    "random index": ("numbers.repeat().random_map(max, seed=0)[2**64]", "2\\^64"),
    "element nesting": ("ek.MapDataset.source([nested(10**4)] * 2).batch(2)[0]", "nest|deep"),
    "stage depth": (
        "chain(lambda d: ek.MapDataset.concatenate([d, numbers]), 4001)[0]",
        "4000 stages",
    ),
    "stage count": ("chain(lambda d: ek.MapDataset.concatenate([d, d]), 23)[0]", "4194304 stages"),
    "failures": (
        "list(numbers.repeat().map(ops.DecodeImage()).to_iter_dataset().ignore_errors())",
        "1000 elements in a row",
    ),
    "op rank": ("ops.Cast('int8').map(np.zeros([1] * 9))", "8|rank|dimension"),
    "mix weights": ("ek.MapDataset.mix([numbers, numbers], [1, 1e30])", "weight"),
    "blocks": ("ek.MapDataset.range(2**40).block_shuffle(0, block_size=1)[0]", "blocks"),
    "packed row": (
        "next(iter(ek.experimental.FirstFitPackIterDataset(numbers.map(lambda i: {'x': line}).to_iter_dataset(), length_struct={'x': 2**31}, num_packing_bins=9)))",
        "2147483647",
    ),
    "documents": ("ek.MapDataset.range(2**35 + 1).pack(8)[0]", "2\\^35"),
    "document tokens": ("numbers.with_lengths([2**48 + 1] * 9).pack(8)[0]", "2\\^48"),
    "tokens": (
        "ek.MapDataset.range(2**14 + 1).with_lengths([2**48] * (2**14 + 1)).pack(8)[0]",
        "2\\^62",
    ),
    "saved bytes": ("ek.loads(' ' * (2**26 + 1))", "MiB|bytes"),
    "saved values": ("ek.loads('[' + '0,' * 2**22 + '0]')", "values"),
    "saved nesting": ("ek.loads('[' * 10**6)", "nest|deep"),
    "saved stages": ("ek.loads(stages(5000))", "500"),
    "record": (
        "ek.sources.TFRecordDataSource(file('r', tfrecord_header(2**32), 2**33))[0]",
        "limit|4 GiB",
    ),
    "shards": ("ek.sources.ArrayRecordDataSource('x@1000001')", "shards"),
    "braces": ("ek.sources.WebDatasetDataSource('x{0..1000000}.tar')", "1000000"),
    "whole file": ("ek.sources.FileDataSource(file('f', size=2**32 + 1))[0]", "4 GiB"),
    "tar member": ("tar([2**32 + 1])[0]", "4 GiB"),
    "tar sample": ("tar([2**31 + 1] * 2)[0]", "4 GiB"),
    "tar members": ("tar([1] * 4097)[0]", "4096 members"),
    "tar name": ("tar([2**31], tarfile.GNUTYPE_LONGNAME)[0]", "1 MiB"),
    "example": ("ek.records.encode_example({'x': [bytes(2**20)] * 2049})", "2 GiB"),
    "line": (
        "ek.sources.JsonLinesDataSource(file('a.jsonl', '{\"a\": \"' + 'a' * 2**20, 2**28 + 1))[0]",
        "256 MiB",
    ),
    "line nesting": (
        "ek.sources.JsonLinesDataSource(file('b.jsonl', '{\"a\":' * 1025 + '0' + '}' * 1025))[0]",
        "1,024 deep",
    ),
    "frame of lines": (
        "ek.sources.JsonLinesDataSource(file('c.jsonl.zst', zstd(b'{}', 4097)))",
        "4 GiB",
    ),
    "token record": (
        "ek.sources.TokenFileDataSource(file('t.bin', size=2**32 + 2), dtype='uint16')[0]",
        "4 GiB",
    ),
    "token document": (
        "with ek.records.TokenFileWriter('w.bin', 'uint16') as writer: writer.write(np.memmap(file('ids', size=2**32), np.uint16, 'r'))",
        "2\\^31",
    ),
    "strided token document": (
        "with ek.records.TokenFileWriter('w.bin', 'uint16') as writer: writer.write(np.broadcast_to(7, 2**31))",
        "2\\^31",
    ),
    "text": ("tokenize(bytes(2**28 + 1))", "256 MiB"),
    "tokenizer": ("ops.Tokenize(file('large.json', size=2**28 + 1))", "256 MiB"),
    "description": (
        "file('t/features.json', '{}'); ek.sources.TFDSDataSource(os.path.dirname(file('t/dataset_info.json', size=2**29)))",
        "256 MiB",
    ),
    "pixels": ("ops.DecodeImage().map(png(2**14 + 1))", "pixels"),
    "JPEG scans": ("ops.DecodeImage().map(jpeg(257))", "256 scans"),
    "resize": ("ops.Resize((2**15, 2**15)).map(np.zeros([2, 2], np.uint8))", "pixels"),
    "result": ("ops.OneHot(2**20 + 1).map(line)", "limit|GiB"),
    "samples": ("wav(2**30 + 1).map(ops.DecodeAudio())[0]", "limit is 1073741824"),
    "resampled samples": (
        "wav(2**20, rate=100).map(ops.DecodeAudio(200_000))[0]",
        "limit is 1073741824",
    ),
    "samples of Ogg": ("ops.DecodeAudio().map(ogg(2**30 + 1))", "limit is 1073741824"),
    "samples of MP3": ("ops.DecodeAudio().map(mp3(frames=2**21))", "limit is 1073741824"),
    "channels": ("wav(channels=1025).map(ops.DecodeAudio())[0]", "limits? .*1024"),
    "sample rate": ("wav(rate=768_001).map(ops.DecodeAudio())[0]", "limits? .*768000"),
    "filter": ("ops.Resample(767_999, 768_000)", "16777216 weights"),
    "frames": ("ops.DecodeVideo(0).map(mp4(frames=2**22 + 1))", "4194304 frames"),
    "many more frames": ("ops.DecodeVideo(0).map(mp4(frames=2**25))", "4194304 frames"),
    "frame pixels": ("ops.DecodeVideo().map(mp4(side=2**13 + 1))", "limit is 67108864"),
    "zip entry": ("zip_entry(2**32 + 1)['a']", "4294967296"),
    "zip directory": ("zipped(2**30 + 1)['a']", "limit"),
    "levels": ("ts.write_multiscale(ts.array([[1]]), 'memory://', levels=49).result()", "48"),
    "rank": ("array('zarr3', [1] * 33)", "32"),
    "coordinate": ("ts.IndexDomain(shape=[2**62 + 1])", "interval|range|bound"),
    "chunk": ("array('zarr3', [2**40], chunk_shape=[2**32 + 1])", "limit|GiB"),
    "shard index": (
        "array('zarr3', [2**40], read_chunk_shape=[1], write_chunk_shape=[2**29])",
        "limit|GiB",
    ),
    "N5 block": ("array('n5', [2**40], chunk_shape=[2**31 + 1])", "2 GiB"),
    "segmentation": (
        "array('neuroglancer_precomputed', [9, 9, 9, 1], 'uint32', {'scale_metadata': segments})",
        "24",
    ),
    "read": ("array('zarr3', [2**25, 2**25]).read().result()", "machine"),
    "points": (
        "ts.array(np.zeros([2, 2]))[[[0, 1], [1, 0]], [[0, 1], [1, 0]]].oindex[np.zeros(2**16, int), np.zeros(2**16, int)]",
        "limit",
    ),
    "metadata": (
        "ts.open(os.path.dirname(file('m/zarr.json', size=2**30 + 1))).result()",
        "limit|GiB",
    ),
    "metadata nesting": (
        "ts.open(os.path.dirname(file('n/zarr.json', '{\"a\":' * 10**6))).result()",
        "nest|deep",
    ),
    "journal": (
        "file('j/.einkorn.__lock/pending.__lock', size=2**32 + 1); ts.KvStore.open('j/').result()['x']",
        "pending",
    ),
    "checkpoint": ("ek.checkpoint.restore(checkpoint(2**24 + 1))", "LimitExceeded.*16777216"),
    "pieces": ("ek.checkpoint.restore(checkpoint(1, pieces=[{}] * 4097))", "4096 pieces"),
    "tree": ("ek.checkpoint.save('deep', nested(61))", "60 levels"),
    "Orbax tree": ("ek.checkpoint.restore(orbax(61))", "60 levels"),
    "safetensors header": (
        "ek.checkpoint.restore(file('b.safetensors', struct.pack('<Q', 2**30) + b'{', 2**31))",
        "100,?000,?000",
    ),
    "safetensors rank": (
        "ek.checkpoint.restore(tensors({'a': {'dtype': 'U8', 'shape': [1] * 33, 'data_offsets': [0, 1]}}))",
        "32 dimensions",
    ),
    "ocdbt node": ("ocdbt(b'', size=2**28 + 1)['a']", "limit of 268435456"),
    "ocdbt entries": (
        "ocdbt(bytes(19) + b'\\4\\0\\x81\\x80\\x40' + bytes(2**21))['a']",
        "limit is 1048576",
    ),
    "ocdbt decoded node": ("ocdbt(zstd(b'', 2048), is_zstd=True)['a']", "limit of 268435456"),
    "ocdbt keys": (
        "ocdbt(bytes(19) + b'\\4\\0\\x80\\x80\\1' + b'\\xff\\xff\\3' * (2**15 - 1) + bytes(2**17))['a']",
        "limit of 268435456",
    ),
    "ocdbt path": ("ocdbt(bytes(19) + b'\\4\\0\\1\\x80\\x80\\4' + bytes(2**17))['a']", "65535"),
    "key": ("ts.KvStore.open('gs://bucket/').result()['k' * 1025]", "1,?024"),
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    script = f"""
os.chdir({str(tmp_path_factory.mktemp("limits"))!r})
{PRELUDE}
errors = {{}}
for name, (program, _) in {CASES!r}.items():
    # Buffers that an earlier case has used stay in a pool.
    used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + (768 << 20), resource.RLIM_INFINITY))
    try:
        exec(program)
        errors[name] = False, "nothing was raised"
    except Exception as error:
        errors[name] = isinstance(error, ek.errors.Error), f"{{type(error).__name__}}: {{error}}"
print(json.dumps(errors))
"""
    return json.loads(run_script(script))


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused(errors, name):
    is_ours, message = errors[name]
    assert is_ours and re.search(CASES[name][1], message), message
