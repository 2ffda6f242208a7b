"""Files as records, and class folders."""

import os
import pickle

import pytest
from support.source_checks import assert_is_a_full_source

import einkorn as ek
from einkorn import errors
from einkorn.sources import FileDataSource, FolderDataSource


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    for name in names:
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "wb") as file:
            file.write(os.fsencode(name))


def test_a_glob_is_sorted_and_a_list_keeps_its_order():
    write("b.x", "a.x", "d/c.x", ".hidden.x")
    assert list(FileDataSource("**/*.x")) == [b"a.x", b"b.x", b"d/c.x"]
    assert list(FileDataSource(["b.x", "a.x", "b.x"])) == [b"b.x", b"a.x", b"b.x"]
    assert_is_a_full_source(FileDataSource("**/*.x"), workers=False)


def test_a_file_that_has_gone_fails_alone():
    write("a", "b", "c")
    dataset = ek.MapDataset.source(FileDataSource("[abc]"))
    os.remove("b")
    with pytest.raises(errors.NotFoundError, match=r"FileDataSource: cannot read /.*/b: "):
        dataset[1]
    assert (dataset[0], dataset[2]) == (b"a", b"c")
    with pytest.raises(errors.NotFoundError, match="give a glob"):
        FileDataSource(".")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{08..10}", ["08", "09", "10"]),
        ("{8..10}", ["8", "9", "10"]),
        ("{2..1}-{b,a}", ["2-b", "2-a", "1-b", "1-a"]),
        ("{y,x}/*", ["y/0", "y/1", "x/0"]),
        ("a{,.gz}", ["a", "a.gz"]),
        ("{name}}{0..1}{", ["{name}}0{", "{name}}1{"]),
        ("{0..1}", ["{0..1}"]),
    ],
)
def test_braces_are_expanded_unless_the_name_exists(pattern, names):
    write(*names)
    assert list(FileDataSource(pattern)) == list(map(os.fsencode, names))


@pytest.mark.parametrize("pattern", ["{0..99999999999}", "{0..9999}{0..9999}"])
def test_braces_for_too_many_paths_are_refused(pattern):
    with pytest.raises(errors.LimitExceededError, match="braces"):
        FileDataSource(pattern)


def as_torchvision(root):
    """The order that its documentation and its users' labels rest on."""
    classes = sorted(entry.name for entry in os.scandir(root) if entry.is_dir())
    return [
        (os.path.relpath(os.path.join(folder, name), root), label)
        for label, kind in enumerate(classes)
        for folder, _, names in sorted(os.walk(os.path.join(root, kind), followlinks=True))
        for name in sorted(names)
    ]


def test_a_folder_has_the_order_and_the_labels_of_torchvision():
    names = [
        "a/z.jpg",
        "a/b/1.PNG",
        "a/b-c/1.jpg",
        "a/b/c/1.jpg",
        "a/B.jpeg",
        "a-b/1.bmp",
        "Z/é.webp",
        "Z/\udcff.tif",
    ]
    write(*(f"root/{name}" for name in names), "elsewhere/1.jpg")
    os.symlink("../elsewhere", "root/linked")
    expected = as_torchvision("root")
    write(
        "root/.git/1.jpg",
        "root/a/._z.jpg",
        "root/a/notes.txt",
        "root/loose.jpg",
        "root/__MACOSX/a/z.jpg",
    )
    os.symlink("..", "root/a/b/up")
    source = FolderDataSource("root", key="file")
    assert [(row["path"], row["label"]) for row in source] == expected
    assert source.classes == ["Z", "a", "a-b", "linked"]
    assert source[0] == {"file": "root/Z/é.webp".encode(), "label": 0, "path": "Z/é.webp"}
    assert_is_a_full_source(source)
    assert [row["path"] for row in FolderDataSource("root", extensions="TXT")] == ["a/notes.txt"]


def test_classes_fix_the_labels_and_lose_no_folder():
    write("val/cat/1.jpg", "val/dog/1.jpg")
    assert [row["label"] for row in FolderDataSource("val", classes=["dog", "cow", "cat"])] == [
        2,
        0,
    ]
    with pytest.raises(errors.InvalidArgumentError, match='lacks the folder "dog"'):
        FolderDataSource("val", classes=["cat"])
    with pytest.raises(errors.InvalidArgumentError, match="twice"):
        FolderDataSource("val", classes=["cat", "dog", "cat"])


def test_splits_and_empty_roots_are_refused():
    write("data/train/cat/1.jpg", "data/val/cat/1.jpg")
    with pytest.raises(errors.InvalidArgumentError, match=r"such as /.*/data/train, or pass"):
        FolderDataSource("data")
    assert len(FolderDataSource("data", classes=["train", "val"])) == 2
    for root in "data/train/cat", "nowhere":
        with pytest.raises(errors.NotFoundError, match=root):
            FolderDataSource(root)


def test_a_dangling_link_is_a_file_that_is_missing():
    write("d/a/1.jpg", "d/a/3.jpg", "d/a/4.jpg", "d/a/5.jpg")
    os.symlink("gone", "d/a/2.jpg")
    with pytest.raises(errors.NotFoundError, match=r"d/a/2\.jpg"):
        FolderDataSource("d")[1]


def test_a_copy_and_a_state_refuse_a_folder_whose_names_have_changed():
    write(*(f"d/a/{i}.jpg" for i in range(7)))
    source = FolderDataSource("d")
    pickled, state = pickle.dumps(source), iter(ek.MapDataset.source(source)).get_state()
    os.rename("d/a/1.jpg", "d/a/2b.jpg")
    with pytest.raises(errors.ConflictError):
        pickle.loads(pickled)[0]
    with pytest.raises(ValueError):
        iter(ek.MapDataset.source(FolderDataSource("d"))).set_state(state)


def test_classes_need_not_be_unicode():
    odd = os.fsdecode(b"\xe9pi")
    write("root/rye/0.jpg", f"root/{odd}/0.jpg")
    assert FolderDataSource("root").classes == ["rye", odd]
    source = FolderDataSource("root", classes=[odd, "rye"])
    saved = ek.loads(ek.dumps(ek.MapDataset.source(source)))
    assert source.classes == [odd, "rye"]
    for copy in source, pickle.loads(pickle.dumps(source)), saved:
        assert [(copy[i]["path"], copy[i]["label"]) for i in range(2)] == [
            ("rye/0.jpg", 1),
            (f"{odd}/0.jpg", 0),
        ]
