"""The README and the pages under docs/: valid, linked, and with examples that run."""

import functools
import inspect
import re
import sys
from pathlib import Path

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.cli.main import load_command
from tests.support import programs

core = pytest.importorskip("docutils.core")
nodes = pytest.importorskip("docutils.nodes")
rst = pytest.importorskip("docutils.parsers.rst")

PROJECT = Path(programs.PROJECT)
README = PROJECT / "README.rst"
PAGES = sorted({page.resolve() for page in [README, *PROJECT.glob("docs/**/*.rst")]})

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


class SphinxDirective(rst.Directive):
    """Stands in for what only Sphinx knows. Building the manual checks those directives."""

    has_content = True

    def run(self):
        return []


SPHINX_ONLY = "toctree currentmodule autofunction autoclass autoexception"
for name in [*SPHINX_ONLY.split(), "pfsd-command", "pfsd-listing-flags"]:
    rst.directives.register_directive(name, SphinxDirective)


@functools.lru_cache(maxsize=None)
def parsed(page):
    settings = {"halt_level": 2, "syntax_highlight": "none"}  # a warning raises
    return core.publish_doctree(page.read_text(encoding="utf-8"), settings_overrides=settings)


def found_in(page, kind):
    return list(parsed(page).findall(kind))


def links(page):
    """Return the file and the heading, or "", of each link that stays in the project."""
    targets = [node.get("refuri", "") for node in found_in(page, nodes.reference)]
    targets += [node["uri"] for node in found_in(page, nodes.image)]
    local = [target.partition("#") for target in targets if target and "://" not in target]
    return {((page.parent / (path or page.name)).resolve(), heading) for path, _, heading in local}


def linked_files(page):
    return {path for path, _ in links(page)}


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
    assert [(path, at) for path, at in links(page) if at and at not in parsed(path).ids] == []


def test_readme_links_to_every_page():
    assert set(PAGES) - linked_files(README) == {README}


@pytest.mark.once
@pytest.mark.parametrize("command", ["list", "index", "info", "diff", "generate", "bench"])
def test_synopsis_in_the_manual_has_every_flag(command):
    *own, shared = [
        block.astext()
        for block in found_in(PROJECT / "docs/cli.rst", nodes.literal_block)
        if block.astext().startswith((f"pfsd {command} ", "[--"))
    ]
    flags = set(re.findall(r"--[\w-]+", load_command(command)[1].format_help())) - {"--help"}
    flags -= {"--verbose", "--nproc_per_node"}  # every command's, and torchrun's in an example

    assert flags - set(re.findall(r"--[\w-]+", shared)) <= set(re.findall(r"--[\w-]+", *own))
    assert set(re.findall(r"--[\w-]+", *own)) <= flags


def public_objects():
    from parallel_fs_dataset import daos

    return [getattr(module, name) for module in (pfs, daos) for name in module.__all__]


def public_members(kind):
    """Return the methods and properties that this package gives a class, by name."""
    ours = [base for base in inspect.getmro(kind) if base.__module__.startswith(pfs.__name__)]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = {name: getattr(kind, name) for name in names}
    return {
        name: member
        for name, member in members.items()
        # torch 1.10 puts a method of its own on every subclass.
        if not isinstance(member, str) and "torch." not in getattr(member, "__module__", "")
    }


@pytest.mark.needs("torch")
@pytest.mark.once
def test_every_public_name_has_a_docstring_and_a_place_in_the_reference():
    reference = (PROJECT / "docs/api.rst").read_text(encoding="utf-8")
    entries = set(re.findall(r"\w+", " ".join(re.findall(r"\.\. auto.*(?:\n .*)*", reference))))
    named = [(each.__name__, each) for each in public_objects()]
    for kind in filter(inspect.isclass, public_objects()):
        named += public_members(kind).items()

    # inspect.getdoc would accept a docstring that is inherited from torch.
    assert [name for name, each in named if len((each.__doc__ or "").split()) < 4] == []
    assert {name for name, _ in named} - entries == set()


@pytest.mark.needs("torch")
@pytest.mark.once
@pytest.mark.parametrize("name", ["Dataset", "ImageFolder", "DatasetFolder", "align"])
def test_docstring_describes_every_argument(name):
    public = getattr(pfs, name)
    described = re.findall(r"^ +\**([\w, ]+): ", public.__doc__, re.MULTILINE)

    arguments = inspect.signature(public.__init__ if inspect.isclass(public) else public).parameters

    assert set(arguments) - {"self"} <= set(", ".join(described).split(", "))


@pytest.mark.needs("torch", "PIL")
@pytest.mark.once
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
