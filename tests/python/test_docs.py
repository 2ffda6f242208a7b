"""The examples in the docstrings and in the manual run, and print what they show."""

import doctest
import importlib
import pathlib
import re
import runpy
import subprocess
import sys
import types

import pytest

import einkorn

ROOT = pathlib.Path(__file__).resolve().parents[2]
PACKAGE = pathlib.Path(einkorn.__file__).parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)

MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text()
)
PAGES = sorted(
    str(path.relative_to(ROOT))
    for path in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]
    if BLOCK.search(path.read_text())
)
# The examples of release 0.1's manual. Its users' programs must keep working, so never edit these.
RELEASED_PAGES = sorted(
    str(path.relative_to(ROOT)) for path in ROOT.glob("tests/python/released/manual/*.txt")
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_there_are_examples_to_run():
    assert "einkorn" in MODULES and "docs/data_loader.md" in PAGES
    assert "tests/python/released/manual/data_loader.txt" in RELEASED_PAGES


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_print_what_they_show(name):
    module = importlib.import_module(name)
    # With no globals, an example has to import what it uses, as its reader must.
    result = doctest.testmod(module, globs={}, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("page", PAGES + RELEASED_PAGES)
def test_a_pages_examples_run_in_order(page, monkeypatch):
    text = (ROOT / page).read_text()
    # Dataclasses and pickles look a class's module up by name.
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in BLOCK.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(ROOT / page), "exec"), vars(script))


def test_the_reference_is_that_of_the_docstrings():
    subprocess.run([sys.executable, ROOT / "tools/write_reference.py", "--check"], check=True)


def test_the_chart_is_that_of_the_tables():
    draw = runpy.run_path(ROOT / "tools/draw_chart.py")["draw"]
    chart = draw((ROOT / "docs/performance.md").read_text())
    assert "x TensorStore" in chart and chart == (ROOT / "docs/performance.svg").read_text()


def test_links_lead_to_pages_and_headings_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert not anchor or anchor in slugs, (page.name, name, anchor)
