"""Input for a language model: a weighted mix of corpora, tokenized, packed and sharded by host.

    python examples/language_model_input.py --host 0 --hosts 2

It needs `tokenizers` 1.0 or later, and no download. Its corpora are the prose and the code of
Python's standard library, and it makes a small tokenizer from them unless given --tokenizer.
"""

import argparse
import collections
import itertools
import pathlib
import pydoc_data.topics
import re
import sysconfig

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import einkorn as ek

END_OF_TEXT = "<|endoftext|>"
WEIGHTS = {"prose": 0.7, "code": 0.3}


def read_corpora():
    """Lists of documents. An `ArrayRecordDataSource` would do as well for a large corpus."""
    modules = sorted(pathlib.Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))
    texts = {
        "prose": pydoc_data.topics.topics.values(),
        "code": [path.read_text(encoding="utf-8") for path in modules],
    }
    return {
        name: [part for text in corpus for part in text.split("\n\n") if len(part) > 80]
        for name, corpus in texts.items()
    }


def make_tokenizer(corpora):
    """A small WordPiece tokenizer, of the commonest words and of every character."""
    text = " ".join(itertools.chain(*corpora.values()))
    words = [word for word, _ in collections.Counter(re.findall(r"\w+", text)).most_common(2000)]
    characters = sorted(set(text))
    pieces = dict.fromkeys(["[UNK]", *characters, *(f"##{c}" for c in characters), *words])
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens([END_OF_TEXT])
    return tokenizer


class Tokenize(ek.transforms.Map):
    """Turns a text into inputs and the targets that follow them, cut to `length`."""

    def __init__(self, tokenizer, length):
        self._tokenizer, self._length = tokenizer.compile(), length
        self._end = self._tokenizer.token_to_id(END_OF_TEXT)
        if self._end is None:
            raise ValueError(f"the tokenizer has no {END_OF_TEXT} token")

    def map(self, text):
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        tokens = np.array([self._end, *ids, self._end][: self._length + 1], np.int32)
        return {"inputs": tokens[:-1], "targets": tokens[1:]}


def make_batches(corpora, tokenizer, *, host, hosts, length, batch_size, workers, seed=0):
    """This host's endless stream of batches, which is the same with any number of workers."""
    # Each corpus is sharded before the mix. Taking every other element of a mix, whose schedule is
    # periodic, could give a host one corpus only. Each repeats at its own pace, in a new order.
    shards = [
        ek.MapDataset.source(corpora[name])[host::hosts].shuffle(seed + 1000 * number).repeat()
        for number, name in enumerate(WEIGHTS)
    ]
    documents = ek.MapDataset.mix(shards, list(WEIGHTS.values())).map(Tokenize(tokenizer, length))
    # Segment ids tell the documents of a row apart, for the attention mask; 0 marks padding.
    rows = ek.experimental.FirstFitPackIterDataset(
        documents.to_iter_dataset(),
        length_struct={"inputs": length, "targets": length},
        num_packing_bins=32,
        seed=seed,
    )
    # The tokenizer runs in the workers, and the packer in C++ in this process.
    return rows.batch(batch_size).mp_prefetch(ek.MultiprocessingOptions(num_workers=workers))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--host", type=int, default=0, help="as from jax.process_index()")
    parser.add_argument("--hosts", type=int, default=1, help="as from jax.process_count()")
    parser.add_argument("--tokenizer", help=f"a tokenizer.json that has {END_OF_TEXT}")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    corpora = read_corpora()
    path = arguments.tokenizer
    dataset = make_batches(
        corpora,
        Tokenizer.from_file(path) if path else make_tokenizer(corpora),
        host=arguments.host,
        hosts=arguments.hosts,
        length=512,
        batch_size=8,
        workers=arguments.workers,
    )
    with iter(dataset) as batches:
        shares = [
            np.mean(batch["inputs_segment_ids"] > 0)
            for batch in itertools.islice(batches, arguments.steps)
        ]
        # A training job would save this beside its model.
        state = batches.get_state()
        expected = next(batches)
        print(f"A batch: {', '.join(f'{name} {x.shape}' for name, x in expected.items())}")
        print(f"Tokens that are not padding: {np.mean(shares):.1%}")
        print(batches.stats())
        batches.set_state(state)
        np.testing.assert_equal(next(batches), expected)
        print(f"Restored at step {arguments.steps}: the next batch is the same")


if __name__ == "__main__":
    main()
