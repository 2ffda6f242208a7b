"""Convert arrays or checkpoints to another format or store, or records to ArrayRecord.

The records may be TFRecord, ArrayRecord, Parquet, JSON Lines, or a folder of images with a folder
for each class. With --tokenizer, the texts of JSON Lines or Parquet become Megatron's token files.
After a kill, run the same command again and it goes on from where it was. A checkpoint goes between
einkorn's format, safetensors and Orbax's, and begins again after a kill.
"""

import argparse
import re
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli.convert.formats import CHECKPOINT_FORMATS, FORMATS, PRECOMPUTED
from einkorn._cli.terminal import (
    UsageError,
    add_json_option,
    byte_count,
    positive_integer,
    say,
    say_json,
)
from einkorn.arrays._facts import array_facts
from einkorn.arrays._kvstore import open_folder

EXAMPLES = """\
examples:
  einkorn convert volume.n5 gs://bucket/volume.zarr --chunks 64,64,64 --shards 512,512,512
  einkorn convert volume.zarr small.zarr --codec blosc-lz4:5 --memory 100M
  einkorn convert 'z*.tif' cells.ome.zarr --levels auto --chunks 64 --shards 256
  einkorn convert orbax_run/ model/ --item params --format safetensors
  einkorn convert 'train-*.parquet' train.array_record@16
  einkorn convert photos/ train.array_record --shards 16
  einkorn convert 'crawl/*.jsonl.zst' web.bin --tokenizer tokenizer.json --eos '<|endoftext|>'
"""


def _sizes(text: str) -> list[int]:
    return [positive_integer(word.strip()) for word in text.replace("x", ",").split(",")]


def _codec(text: str) -> str:
    if not re.fullmatch(r"[^:]*(:-?[0-9]*)?", text):
        raise argparse.ArgumentTypeError(f"the level in {text} is not an integer")
    return text


def _token(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdigit() else text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="SOURCE", help="a path, URL, glob or name@N")
    parser.add_argument("target", metavar="TARGET", help="a path or URL; for records also name@N")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the array, group or files that are there"
    )
    parser.add_argument(
        "--shards", type=_sizes, help="an array's shard shape, or the number of record files"
    )
    parser.add_argument(
        "--codec",
        type=_codec,
        metavar="NAME[:LEVEL]",
        help="none, zstd, gzip, blosc-lz4... (default: zstd, or an array's own in its own format)",
    )
    arrays = parser.add_argument_group("for arrays, and those of a group")
    arrays.add_argument(
        "--format",
        choices=[*FORMATS, *CHECKPOINT_FORMATS],
        help="default: by the target's URL or extension, or else the source's",
    )
    arrays.add_argument(
        "--allow-loss", action="store_true", help="go without what the target's format cannot hold"
    )
    arrays.add_argument("--chunks", type=_sizes, help="the chunk shape, such as 64,64,64")
    arrays.add_argument(
        "--memory",
        type=byte_count,
        metavar="SIZE",
        help="the most to hold (default: 128M, or more if the chunks and codec need it)",
    )
    arrays.add_argument(
        "--levels",
        type=lambda text: text if text == "auto" else positive_integer(text),
        metavar="N",
        help="make a multiscale image of so many levels; with auto, until one fits a chunk",
    )
    arrays.add_argument(
        "--method",
        choices=("mean", "median", "min", "max", "mode", "stride"),
        help="how a level is made from the one before (default: mean, which is mode for labels, "
        "and stride for data with a mask value)",
    )
    checkpoints = parser.add_argument_group(
        "for checkpoints, which also take --format, --allow-loss and --memory"
    )
    checkpoints.add_argument("--item", metavar="KEYS", help="only this part, such as state.params")
    checkpoints.add_argument(
        "--max-shard-bytes",
        type=byte_count,
        metavar="SIZE",
        help="the most in one file of a safetensors folder (default: 5000000000)",
    )
    records = parser.add_argument_group("for records")
    records.add_argument(
        "--round-floats",
        action="store_true",
        help="store floats as float32 though that loses digits",
    )
    records.add_argument(
        "--top-level-classes",
        action="store_true",
        help="take the outermost folders of images for the classes, though they look like splits",
    )
    text = parser.add_argument_group("for text")
    text.add_argument("--tokenizer", metavar="FILE", help="a tokenizer.json")
    text.add_argument("--column", help="the field that has the text (default: text)")
    for end, place in ("bos", "before"), ("eos", "after"):
        text.add_argument(
            f"--{end}", type=_token, metavar="TOKEN", help=f"the id or text to put {place} each"
        )
    text.add_argument("--engine", choices=("tokenizers", "gigatoken"), help="default: tokenizers")
    add_json_option(parser)


def _convert_arrays(source: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    from einkorn._cli import finding
    from einkorn._cli.convert import convert_array, convert_group, convert_pyramid, convert_volume
    from einkorn._cli.convert.conversion import Conversion

    is_group = isinstance(source, ts.Group)
    form = source._native.driver() if is_group else array_facts(source).get("format", "")
    url, driver = convert_array.choose_format(form, arguments)
    conversion, folder = Conversion(source, driver, arguments), open_folder(url)
    kind: type = ts.Group if is_group and driver != PRECOMPUTED else ts.TensorStore
    if arguments.levels or arguments.method:
        kind = convert_pyramid.plan(conversion, source)
    elif finding.is_whole_volume(arguments.inputs[0], source):
        kind = convert_volume.plan(conversion, source)
    elif not is_group:
        convert_array.plan(conversion, source)
    elif driver == PRECOMPUTED:
        convert_volume.plan_from_image(conversion, source)
    else:
        convert_group.plan(conversion, source)
    report = conversion.run(folder, kind)
    if kind is ts.Group:
        return report | {
            "arrays": [it.removesuffix("/") for copy in conversion.copies for it in copy.paths]
        }
    return report | array_facts(finding.open_node(conversion.metadata))


def run(arguments: argparse.Namespace) -> int:
    from einkorn._cli import finding, records
    from einkorn._cli.checkpoints import Checkpoints
    from einkorn._cli.convert import convert_checkpoint, convert_records, convert_text

    given = {name for name, value in vars(arguments).items() if value is not None}
    if arguments.tokenizer is None and given & {"column", "bos", "eos", "engine"}:
        raise UsageError("--column, --bos, --eos and --engine need --tokenizer")
    found = finding.find(arguments.inputs)
    is_checkpoint = isinstance(found, Checkpoints)
    if not is_checkpoint and (
        given & {"item", "max_shard_bytes"} or arguments.format in CHECKPOINT_FORMATS
    ):
        raise UsageError("--item, --max-shard-bytes and that --format are for checkpoints")
    if given & {"levels", "method"} and not isinstance(found, ts.TensorStore | ts.Group):
        raise UsageError("--levels and --method are for an array")
    if arguments.tokenizer is not None:
        if not isinstance(found, records.Records) or given & {
            "format",
            "chunks",
            "memory",
            "codec",
        }:
            raise UsageError(
                "--tokenizer takes JSON Lines or Parquet, and no option for arrays or --codec"
            )
        report = convert_text.convert(found, arguments)
        summary = "Wrote {tokens:,} tokens of {count:,} documents to {target}".format_map(report)
    elif isinstance(found, ts.TensorStore | ts.Group):
        report = _convert_arrays(found, arguments)
        count = f"{len(report['arrays']):,} arrays to " if "arrays" in report else ""
        summary = f"Wrote {count}{arguments.target} as {report['format']}"
        if "lost" in report:
            summary += f", without {'; '.join(report['lost'])}"
    elif isinstance(found, records.Records):
        if arguments.format or arguments.chunks or arguments.memory is not None:
            raise UsageError("--format, --chunks and --memory are for arrays")
        report = convert_records.convert(found, arguments)
        summary = f"Wrote {report['count']:,} records to {report['target']}"
        if report.get("other_files"):
            summary += (
                f", and left out {report['other_files']:,} files that are not images of a class"
            )
    elif is_checkpoint:
        report = convert_checkpoint.convert(found, arguments)
        summary = convert_checkpoint.summarize(report)
    else:
        raise errors.WrongTypeError(
            f"{arguments.inputs[0]} is no array, group, checkpoint or records"
        )
    if arguments.json:
        say_json(report)
    else:
        say(summary + (", going on from an earlier run." if report["resumed"] else "."))
    return 0
