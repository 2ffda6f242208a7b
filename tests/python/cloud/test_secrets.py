"""The secrets of a source's URL are used, and reach nothing that is shown or stored."""

import json
import pathlib
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.scripts import run_script

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors, sources
from einkorn import experimental as x
from einkorn._cli import main

SECRET = "hunter2"
KINDS = {
    "ar[0:2]": sources.ArrayRecordDataSource,
    "t-train.tfrecord@1": sources.TFRecordDataSource,
    "t-train.tfrecord-00000-of-00001": x.TFRecordIterDataset,
    "pq-00000-of-00002": sources.ParquetDataSource,
    "pq@2": x.ParquetIterDataset,
    "": sources.TFDSDataSource,
    "zarr/": lambda url: sources.ArrayDataSource(ts.open(url).result()),
}


@pytest.fixture
def site(http, http_folder):
    folder, records = http_folder.path, [ek.records.encode_example({"n": n}) for n in range(2)]
    names = {"ar": ek.records.ArrayRecordWriter}
    for name, kind in (
        names | {"t-train.tfrecord-00000-of-00001": ek.records.TFRecordWriter}
    ).items():
        with kind(folder / name) as writer:
            for record in records:
                writer.write(record)
    pq.write_table(pa.table({"n": [0, 1]}), folder / "pq-00000-of-00002")
    pq.write_table(pa.table({"n": [0]})[:0], folder / "pq-00001-of-00002")
    info = {"name": "t", "splits": [{"name": "train", "shardLengths": [2]}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    features = {"featuresDict": {"features": {"n": {"classLabel": {}}}}}
    (folder / "features.json").write_text(json.dumps(features))
    ts.open(
        {"driver": "zarr3", "kvstore": f"{folder}/zarr/"}, create=True, dtype=ts.uint8, shape=[2]
    ).result()
    return http


def signed(site, name, secret=SECRET):
    name, bracket, cut = name.partition("[")
    url = site.url.replace("//", f"//me:{secret}@")
    return f"{url}{name}?v=1&X-Amz-Signature={secret}{bracket}{cut}"


def dataset_of(source):
    return source if isinstance(source, ek.IterDataset) else ek.MapDataset.source(source)


def assert_all_were_signed(site, secret):
    assert site.proxy.requests
    for request in site.proxy.requests:
        assert request.target.endswith(f"Signature={secret}") and "authorization" in request.headers
    site.proxy.clear()


@pytest.mark.parametrize("name", KINDS)
def test_a_secret_is_in_no_text_or_state(site, name):
    dataset = dataset_of(source := KINDS[name](signed(site, name)))
    iterator = iter(dataset if isinstance(dataset, ek.IterDataset) else dataset.to_iter_dataset())
    assert len(list(iterator)) == 2
    texts = [source, dataset, iterator.get_state(), str(iterator.stats()), ek.dumps(dataset)]
    if dataset is not source:
        loader = ek.load(source, num_epochs=1)
        texts += [loader, iter(loader).get_state(), ek.dumps(loader)]
    with pytest.raises(errors.Error) as missing:
        list(KINDS[name](signed(site, f"no/{name}")))
    assert SECRET not in repr([*texts, missing.value, missing.value.__cause__])
    assert len(list(ek.loads(ek.dumps(dataset)))) == 2
    assert_all_were_signed(site, SECRET)


def test_another_process_needs_the_secrets_from_paths_or_a_pickle(site, tmp_path):
    datasets = {name: dataset_of(kind(signed(site, name))) for name, kind in KINDS.items()}
    texts = {name: ek.dumps(dataset) for name, dataset in datasets.items()}
    site.proxy.clear()
    script = f"""
        for name, text in {texts}.items():
            try:
                ek.loads(text)
            except ek.errors.InvalidArgumentError as error:
                assert "without its secrets" in str(error)
            else:
                raise AssertionError(name)
        for name, text in {texts}.items():
            dataset = ek.loads(text, paths={{{site.url!r}: {signed(site, "", "renewed")!r}}})
            assert len(list(dataset)) == 2 and ek.dumps(dataset) == text, name
        """
    run_script(script)
    assert_all_were_signed(site, "renewed")
    (tmp_path / "pickle").write_bytes(pickle.dumps(list(datasets.values())))
    load = f"pickle.load(open({str(tmp_path / 'pickle')!r}, 'rb'))"
    assert run_script(f"import pickle; print(sum(len(list(d)) for d in {load}))") == "14\n"
    assert_all_were_signed(site, SECRET)


@pytest.mark.parametrize("secret", [SECRET, "hidden", "older"])
def test_a_key_of_paths_may_spell_the_url_with_any_secret(site, http_folder, secret):
    text = ek.dumps(dataset_of(sources.ArrayRecordDataSource(signed(site, "ar[1:2]"))))
    moved = ek.loads(text, paths={signed(site, "ar", secret): http_folder.path / "ar"})
    assert moved._source.paths == [str(http_folder.path / "ar")] and len(moved) == 1
    with pytest.raises(errors.InvalidArgumentError, match="no path") as unused:
        ek.loads(text, paths={signed(site, "other"): "x"})
    assert SECRET not in str(unused.value)


def test_an_index_is_found_again_under_another_signature(site, tmp_path):
    for secret in (SECRET, "renewed"):
        sources.TFRecordDataSource(signed(site, "t-train.tfrecord@1", secret), index_dir=tmp_path)
    [index] = tmp_path.iterdir()
    assert SECRET.encode() not in index.read_bytes()


def test_the_command_shows_no_secret(site, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("saved").write_text(ek.dumps(ek.MapDataset.range(2)))
    urls = [signed(site, name) for name in ("ar", "pq@2", "zarr/", "no", "no/", "features.json")]
    urls += [f"{scheme}://me:{SECRET}@127.0.0.1:1/a" for scheme in ("s3", "gs", "ftp")]
    urls += [f"{urls[2]}|zarr3:", json.dumps({"driver": "zarr3", "kvstore": urls[4]})]
    codes = set()
    for url in urls:
        calls = [[name, url] for name in ("info", "verify", "show", "run")]
        calls += [["info", url, "--json"], ["info", url, "saved"], ["convert", url, "out@2"]]
        calls += [["convert", urls[0], url], ["run", "saved", f"--path={url}={url}"]]
        calls += [["config", url]] * (url[0] != "{")
        for words in calls:
            try:
                codes.add(main(words))
            except SystemExit as stop:
                codes.add(stop.code)
            assert SECRET not in "".join(capsys.readouterr()), words
    assert codes == {0, 1, 2}
