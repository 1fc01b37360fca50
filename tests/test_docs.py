"""The README and the pages under docs/: valid, linked, and with examples that run."""

import sys
from pathlib import Path

import pytest

from tests.support import programs

core = pytest.importorskip("docutils.core")
nodes = pytest.importorskip("docutils.nodes")

PROJECT = Path(programs.PROJECT)
README = PROJECT / "README.rst"
PAGES = [README, PROJECT / "CONTRIBUTING.rst", *sorted(PROJECT.glob("docs/**/*.rst"))]

# Forking after one import of torch spares each page its own.
RUN_EACH = """
import multiprocessing, os, runpy, sys, torch

def run(folder):
    os.chdir(folder)
    runpy.run_path("page.py", run_name="__main__")

for folder in sys.argv[1:]:
    page = multiprocessing.get_context("fork").Process(target=run, args=[folder])
    page.start()
    page.join()
    if page.exitcode:
        sys.exit("the examples of " + os.path.basename(folder) + " failed")
"""


def found_in(page, kind):
    settings = {"halt_level": 2, "syntax_highlight": "none"}  # a warning raises
    tree = core.publish_doctree(page.read_text(encoding="utf-8"), settings_overrides=settings)
    return list(tree.findall(kind))


def linked_files(page):
    targets = [node.get("refuri", "") for node in found_in(page, nodes.reference)]
    targets += [node["uri"] for node in found_in(page, nodes.image)]
    local = [target.partition("#")[0] for target in targets if "://" not in target]
    return {(page.parent / target).resolve() for target in local if target}


def examples(page):
    blocks = found_in(page, nodes.literal_block)
    python = [block for block in blocks if "python" in block["classes"]]
    return [block.astext() for block in python if "not-run" not in block["classes"]]


def make_data(folder):
    from PIL import Image

    for relpath in [f"{animal}/{number}" for animal in ("cat", "dog") for number in range(5)]:
        for part in ("train", "val", "captions"):
            (folder / "data" / part / relpath).parent.mkdir(parents=True, exist_ok=True)
        for part in ("train", "val"):
            Image.new("RGB", (32, 32)).save(str(folder / "data" / part / f"{relpath}.jpg"))
        (folder / "data/captions" / f"{relpath}.txt").write_text(f"a {relpath}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_is_valid_and_its_links_lead_somewhere(page):
    assert [path for path in linked_files(page) if not path.exists()] == []


def test_readme_links_to_every_page():
    assert set(PAGES) - linked_files(README) == {README}


@pytest.mark.needs("torch", "PIL")
def test_every_pages_examples_run(tmp_path):
    sources = {tmp_path / page.stem: "\n\n".join(examples(page)) for page in PAGES}
    for folder, source in sources.items():
        make_data(folder)
        programs.script(str(folder), source, "page.py")

    done = programs.run(
        [sys.executable, "-c", RUN_EACH, *sources], env={"XDG_CACHE_HOME": str(tmp_path)}
    )

    assert done.returncode == 0, done.stderr.decode()
    assert "pfs.Dataset(" in sources[tmp_path / "README"]


@pytest.mark.needs("torch", "PIL")
@pytest.mark.once
def test_quickstart_makes_a_folder_and_runs_an_epoch():
    done = programs.run([sys.executable, PROJECT / "examples/quickstart.py"])

    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert b"Trained on 300 images" in done.stdout
