"""A model goes from `transformers` onto eight JAX devices, and back as a sharded folder."""

import pathlib
import shutil
import subprocess
import sys

import jax
import pytest

import einkorn as ek

PYTHON = pathlib.Path(sys.prefix) / "transformers/bin/python"
PROGRAM = """
import sys, torch, transformers

config = transformers.GPT2Config(vocab_size=101, n_positions=16, n_embd=32, n_layer=2, n_head=2)
model = transformers.GPT2LMHeadModel(config).eval()
model.save_pretrained(sys.argv[1])
print("saved", flush=True)
again = transformers.GPT2LMHeadModel.from_pretrained(input(), local_files_only=True)
tokens = torch.arange(10)[None]
print(torch.equal(model(tokens).logits, again(tokens).logits))
"""


@pytest.mark.skipif(not PYTHON.exists(), reason="./dev test makes the environment of transformers")
def test_gpt2_gives_the_same_logits(tmp_path):
    theirs, ours, mesh = tmp_path / "theirs", tmp_path / "ours", jax.make_mesh((8,), ("x",))

    def by_columns(info):
        spec = jax.P(*[None] * (len(info.shape) - 1), "x")
        return jax.ShapeDtypeStruct(info.shape, info.dtype, sharding=jax.NamedSharding(mesh, spec))

    command = [PYTHON, "-I", "-c", PROGRAM, theirs]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout.readline() == "saved\n"
        like = {name: by_columns(info) for name, info in ek.checkpoint.describe(theirs).items()}
        weights = ek.checkpoint.restore(theirs, like)
        assert {len(array.devices()) for array in weights.values()} == {8}
        ek.checkpoint.save(ours, weights, format="safetensors", max_shard_bytes=40_000).result()
        shutil.copy(theirs / "config.json", ours)
        assert child.communicate(f"{ours}\n")[0] == "True\n"
    assert len(list(ours.glob("*.safetensors"))) > 2
