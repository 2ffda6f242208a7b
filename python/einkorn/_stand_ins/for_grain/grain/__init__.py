"""einkorn under Grain's name. This is imported only if its folder has been put on the path."""

from einkorn._base.replacing import stand_in

_PUBLIC = """
    checkpoint constants experimental multiprocessing python python.experimental samplers sharding
    sources transforms
""".split()  # noqa: SIM905

stand_in(
    __name__,
    "einkorn",
    {name: f"einkorn.{name}" for name in _PUBLIC}
    | {"_src.python.dataset.sources.tfrecord_dataset": "einkorn._dataset.tfrecord_reader"},
)
