"""Input past a limit of docs/limits.md is refused, in a process that has little memory."""

# ruff: noqa: E501

import json
import re

import pytest
from support.scripts import run_script

PRELUDE = """
import io, json, resource, struct, zlib, google_crc32c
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

def checkpoint(chunks):
    leaf = {"chunk_shape": [1], "dtype": "int8", "leaf": "tree", "name": "w", "shape": [chunks]}
    tree = {"number": 0, "origin": "numpy", "type": "array"}
    contents = {"arrays": [leaf], "data": "data-" + "0" * 16, "hosts": 1, "tree": tree}
    crc = google_crc32c.value(json.dumps(contents, separators=",:").encode())
    index = {"format": "einkorn.checkpoint", "version": 1, "crc32c": crc, "contents": contents}
    return os.path.dirname(file("c/checkpoint.json", json.dumps(index)))

def tensors(header):
    text = json.dumps(header).encode()
    return file("a.safetensors", struct.pack("<Q", len(text)) + text + bytes(1))

def ocdbt(body, size=None):
    frame = bytes.fromhex("0cdb3a2a") + struct.pack("<Q", len(body) + 18) + bytes(2) + body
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
    "op rank": ("ops.Cast('int8').map(np.zeros([1] * 9))", "8|rank|dimension"),
    "mix weights": ("ek.MapDataset.mix([numbers, numbers], [1, 1e30])", "weight"),
    "blocks": ("ek.MapDataset.range(2**40).block_shuffle(0, block_size=1)[0]", "blocks"),
    "packed row": (
        "next(iter(ek.experimental.FirstFitPackIterDataset(numbers.map(lambda i: {'x': line}).to_iter_dataset(), length_struct={'x': 2**31}, num_packing_bins=9)))",
        "2147483647",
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
    "example": ("ek.records.encode_example({'x': [bytes(2**20)] * 2049})", "2 GiB"),
    "description": (
        "file('t/features.json', '{}'); ek.sources.TFDSDataSource(os.path.dirname(file('t/dataset_info.json', size=2**29)))",
        "256 MiB",
    ),
    "pixels": ("ops.DecodeImage().map(png(2**14 + 1))", "pixels"),
    "JPEG scans": ("ops.DecodeImage().map(jpeg(257))", "256 scans"),
    "resize": ("ops.Resize((2**15, 2**15)).map(np.zeros([2, 2], np.uint8))", "pixels"),
    "result": ("ops.OneHot(2**20 + 1).map(line)", "limit|GiB"),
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
    "checkpoint": ("ek.checkpoint.restore(checkpoint(2**24 + 1))", "chunks"),
    "safetensors rank": (
        "ek.checkpoint.restore(tensors({'a': {'dtype': 'U8', 'shape': [1] * 33, 'data_offsets': [0, 1]}}))",
        "32 dimensions",
    ),
    "ocdbt node": ("ocdbt(b'', size=2**28 + 1)['a']", "limit of 268435456"),
    "ocdbt entries": (
        "ocdbt(bytes(19) + b'\\4\\0\\x81\\x80\\x40' + bytes(2**21))['a']",
        "limit is 1048576",
    ),
    "key": ("ts.KvStore.open('gs://bucket/').result()['k' * 1025]", "1,?024"),
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    script = f"""
os.chdir({str(tmp_path_factory.mktemp("limits"))!r})
{PRELUDE}
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (768 << 20),) * 2)
errors = {{}}
for name, (program, _) in {CASES!r}.items():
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
