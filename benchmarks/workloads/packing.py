"""Documents of tokens: shuffle, pack by first fit into rows of 2,048, and batch by 8."""

import numpy as np

from benchmarks import inputs
from benchmarks.pipelines import contenders_for
from benchmarks.workload import Target, Workload


def shuffled_records(grain):
    path = inputs.array_record("tokens.array_record", inputs.documents, "group_size:1,uncompressed")
    return grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path)).shuffle(0)


def pack(grain, documents):
    rows = grain.experimental.FirstFitPackIterDataset(
        documents, length_struct={"tokens": 2048}, num_packing_bins=128
    )
    batches = rows.batch(8)
    return lambda: sum(int(np.count_nonzero(batch["tokens_segment_ids"])) for batch in batches)


def in_python(grain, options):
    documents = shuffled_records(grain).map(lambda data: {"tokens": np.frombuffer(data, np.int32)})
    return pack(grain, documents.to_iter_dataset(options))


def native():
    import einkorn as ek

    documents = shuffled_records(ek).apply([ek.ops.DecodeRaw("int32"), ek.ops.Wrap("tokens")])
    return pack(ek, documents.to_iter_dataset())


WORKLOADS = [
    Workload(
        "packing",
        "tokens",
        {"einkorn-native": native, **contenders_for(in_python, "einkorn", "grain-tuned", "grain")},
        [Target("einkorn-native", 40, ["grain-tuned"]), Target("einkorn", 22, ["grain-tuned"])],
        grows=True,
    )
]
