"""Fashion-MNIST through a saved pipeline in C++, and through a plug-in's op."""

import atexit
import pathlib
import shutil
import subprocess
import sys
import tempfile

from benchmarks import inputs
from benchmarks.pipelines import each_epoch
from benchmarks.workload import Target, Workload


def build(target):
    """Builds a target of benchmarks/cpp against the package, and returns its folder."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    package = subprocess.check_output(
        [sys.executable, "-m", "einkorn", "config", "--cmake-dir"], text=True
    )
    options = ["-DCMAKE_BUILD_TYPE=Release", f"-Deinkorn_DIR={package.strip()}", "-GNinja"]
    project = pathlib.Path(__file__).parents[1] / "cpp"
    subprocess.run(["cmake", "-S", project, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", target], check=True)
    return pathlib.Path(folder)


def saved_pipeline():
    import einkorn as ek

    path = inputs.array_record(
        "fashion-mnist-saved", inputs.fashion_mnist_examples, "group_size:1,uncompressed"
    )
    transforms = [
        ek.ops.ParseExample(),
        ek.ops.DecodeRaw("uint8", (28, 28), key="image"),
        ek.ops.Normalize(mean=0, std=255, key="image"),
    ]
    records = ek.MapDataset.source(ek.sources.ArrayRecordDataSource(path))
    return ek.dumps(records.shuffle(0).apply(transforms).to_iter_dataset().batch(256))


def from_python():
    import einkorn as ek

    return each_epoch(ek.loads(saved_pipeline()), "label")


def from_cpp(saved):
    folder = build("epochs")
    (folder / "pipeline.json").write_text(saved)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    program = subprocess.Popen([folder / "epochs", folder / "pipeline.json"], **pipes)

    def run():
        program.stdin.write(b"\n")
        return int(program.stdout.readline())

    return run


def widened_by(op):
    import einkorn as ek

    images, labels = inputs.fashion_mnist()
    examples = ek.MapDataset.source(ek.sources.ArrayDataSource({"image": images, "label": labels}))
    return each_epoch(examples.shuffle(0).map(op).to_iter_dataset().batch(256), "label")


def built_in():
    import einkorn as ek

    return widened_by(ek.ops.Cast("float32", key="image"))


def plugged_in():
    import einkorn as ek

    return widened_by(ek.load_plugin(build("widen") / "libwiden.so").Widen())


WORKLOADS = [
    Workload(
        "saved",
        "images",
        {"c++": lambda: from_cpp(saved_pipeline()), "python": from_python},
        [Target("c++", 1, ["python"])],
    ),
    Workload(
        "plugin",
        "images",
        {"plug-in": plugged_in, "built-in": built_in},
        [Target("plug-in", 0.95, ["built-in"])],
    ),
]
