"""Two real processes under jax.distributed, with two devices each."""

import json
import subprocess
import textwrap

import numpy as np
import pytest
import safetensors.numpy
from support import scripts
from support.servers.programs import free_port

import einkorn as ek

START = """
import json, pathlib, sys
import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

host, address, folder = int(sys.argv[1]), sys.argv[2], sys.argv[3]
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
# Nothing here needs collectives, which would listen beyond loopback.
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(
    address, 2, host, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("host", "device"))
data = np.arange(512 * 512, dtype=np.float32).reshape(512, 512)
words = np.arange(8, dtype=np.uint32).reshape(4, 2)

def spread(*spec):
    return jax.make_array_from_callback(data.shape, NamedSharding(mesh, P(*spec)), data.__getitem__)

def moved(field):
    counts = dict(line.split(": ") for line in open("/proc/self/io"))
    return int(counts[field])
"""


def start_hosts(script, folder):
    command = scripts.command(START + textwrap.dedent(script))
    address = f"127.0.0.1:{free_port()}"
    return [
        subprocess.Popen([*command, str(host), address, folder], stdout=subprocess.PIPE, text=True)
        for host in range(2)
    ]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Saves and restores a step. In the next, host 1 is killed before it has saved."""
    folder = tmp_path_factory.mktemp("hosts")
    hosts = start_hosts(
        """
        manager = ek.checkpoint.Manager(folder, keep=1)
        records = ek.MapDataset.range(20)[host::2]
        tree = {
            "rows": spread(("host", "device")),
            "copies": [spread(), spread()],
            "pairs": spread(None, "device"),
            "keys": jax.random.wrap_key_data(
                jax.make_array_from_callback(
                    (4, 2), NamedSharding(mesh, P("host")), words.__getitem__
                )
            ),
            "data": iter(records),
        }
        for _ in range(host + 1):
            next(tree["data"])
        report = {"written": -moved("wchar")}
        manager.save(1, tree).result()
        report["written"] += moved("wchar")

        like = {"rows": spread("host", "device"), "data": iter(records)}
        manager.restore(like=like)
        report["read"] = -moved("rchar")
        got = manager.restore(like=like)
        report["read"] += moved("rchar")
        report["next"] = next(got["data"])
        for array in (got["rows"], manager.restore(like={"rows": spread(None, "host")})["rows"]):
            assert not array.is_fully_addressable
            for shard in array.addressable_shards:
                np.testing.assert_array_equal(shard.data, data[shard.index])
        keys = manager.restore(like={"keys": tree["keys"]})["keys"]
        for shard in jax.random.key_data(keys).addressable_shards:
            np.testing.assert_array_equal(shard.data, words[2 * host : 2 * host + 2])

        weights = {name: tree[name] for name in ("rows", "copies", "pairs")}
        on_host_0 = NamedSharding(Mesh(mesh.devices[0], "device"), P())
        weights["first"] = jax.make_array_from_callback(
            data.shape, on_host_0, data.__getitem__, data.dtype
        )
        weights = {"plain": data} | weights
        published = folder + "-published"
        report["published"] = -moved("wchar")
        ek.checkpoint.save(published, weights, format="safetensors", max_shard_bytes=1).result()
        report["published"] += moved("wchar")
        report["loaded"] = -moved("rchar")
        got = ek.checkpoint.restore(published, {"rows": tree["rows"]}, partial=True)["rows"]
        report["loaded"] += moved("rchar")
        for shard in got.addressable_shards:
            np.testing.assert_array_equal(shard.data, data[shard.index])
        print(json.dumps(report), flush=True)

        if host == 0:
            manager.save(2, tree)
        time.sleep(120)
        """,
        folder,
    )
    try:
        reports = [json.loads(host.stdout.readline()) for host in hosts]
        scripts.wait_for(lambda: list(folder.glob("step_2/*/hosts/0.json")))
    finally:
        for host in reversed(hosts):
            host.kill()
            host.communicate()
    return folder, reports


def test_each_host_moves_only_its_half(job):
    for report in job[1]:
        assert report["written"] == pytest.approx(4 * 2**20 / 2, rel=0.02)
        assert report["read"] == pytest.approx(2**20 / 2, rel=0.05)


def test_hosts_publish_a_model_together_and_each_loads_its_half(job):
    folder = job[0].with_name(job[0].name + "-published")
    data = np.arange(512 * 512, dtype=np.float32).reshape(512, 512)
    files = [safetensors.numpy.load_file(file) for file in sorted(folder.glob("*.safetensors"))]
    names = ["plain", "rows", "copies.0", "copies.1", "pairs", "first"]
    np.testing.assert_equal(files, [{name: data} for name in names])
    assert len(list(folder.iterdir())) == 7
    # Each writes three files, and half of "rows" on its way. Host 0 also passes "first" on.
    assert [round(report["published"] / 2**20, 1) for report in job[1]] == [4.5, 3.5]
    assert [round(report["loaded"] / 2**20, 1) for report in job[1]] == [0.5, 0.5]


def test_each_host_gets_its_own_position(job):
    assert [report["next"] for report in job[1]] == [2, 5]


def test_one_process_reads_what_two_saved_and_not_what_one_left(job):
    manager = ek.checkpoint.Manager(job[0])
    assert manager.steps() == [1]
    data = np.arange(512 * 512, dtype=np.float32).reshape(512, 512)
    got = manager.restore(like={"rows": data, "copies": [data, data], "pairs": data})
    for array in (got["rows"], *got["copies"], got["pairs"]):
        np.testing.assert_array_equal(array, data)
    manager.save(3, None).result()
    assert sorted(entry.name for entry in job[0].iterdir()) == ["manager.json", "step_1", "step_3"]
