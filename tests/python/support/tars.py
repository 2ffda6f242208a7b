"""Tar shards."""

import io
import tarfile


def tar_of(members, **options):
    """`members` has pairs of a name and its bytes."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", **options) as tar:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def samples(numbers, folder=""):
    return [
        {"__key__": f"{folder}{i:03}", "seg.png": bytes([i]) * (37 * i), "cls": b"%d" % i}
        for i in numbers
    ]


def shard_of(rows, **options):
    named = ((row["__key__"], row.items()) for row in rows)
    return tar_of(
        (
            (f"{key}.{field}", data)
            for key, items in named
            for field, data in items
            if field != "__key__"
        ),
        **options,
    )
