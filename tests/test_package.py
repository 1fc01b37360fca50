"""The package's shape: what it exports, and which way its imports point."""

import ast
import collections
import functools
from pathlib import Path

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.listing import options

PACKAGE = Path(pfs.__file__).parent
LAYERS = [
    {"cli"},
    {"datasets"},
    {"api"},
    {"listing", "manifest", "reading"},
    {"index"},
    {"backends", "pool"},
    {"packed"},
    {"scanner"},
    {"system"},
    {"errors", "version"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
FRONT_DOORS = {"__init__.py", "__main__.py", "daos.py"}
SOURCES = sorted(PACKAGE.rglob("*.py"))

pytestmark = pytest.mark.once


@functools.lru_cache(maxsize=None)
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported_by(path):
    """Yield all that a file imports, inside functions too, as dotted parts."""
    here = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = here[: len(here) + 1 - node.level] if node.level else ()
            module = start + tuple(filter(None, (node.module or "").split(".")))
            yield from ((*module, alias.name) for alias in node.names)


@functools.lru_cache(maxsize=None)
def file_of(parts):
    """Return the source that has a dotted name, or that defines it."""
    place = PACKAGE.parent.joinpath(*parts)
    files = [file for file in (place.with_suffix(".py"), place / "__init__.py") if file.exists()]
    return files[0] if files else file_of(parts[:-1])


@functools.lru_cache(maxsize=None)
def own_imports(path):
    return [parts for parts in imported_by(path) if parts[0] == PACKAGE.name]


def package_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


def is_private(name):
    of_named_tuples = name in ("_asdict", "_fields", "_replace")
    return name.startswith("_") and not name.endswith("__") and not of_named_tuples


def test_imports_go_down_the_layers():
    wrong = [
        (str(path), parts)
        for path in SOURCES
        if str(path.relative_to(PACKAGE)) not in FRONT_DOORS
        for parts in own_imports(path)
        if parts[1] != package_of(path) and DEPTH.get(parts[1], -1) <= DEPTH[package_of(path)]
    ]

    assert wrong == []


def test_imports_form_no_circle():
    needs = {path: set(map(file_of, own_imports(path))) - {path} for path in SOURCES}

    # Peeling off what needs nothing that is left, or is needed by nothing, leaves only circles.
    for _ in SOURCES:
        needed = set().union(*needs.values())
        needs = {path: its for path, its in needs.items() if its & needs.keys() and path in needed}

    assert sorted(map(str, needs)) == []


def test_no_package_imports_an_underscore_name_of_another():
    wrong = [
        (str(path), parts)
        for path in SOURCES
        for parts in own_imports(path)
        if parts[1] != package_of(path) and any(map(is_private, parts))
    ]

    assert wrong == []


def private_attributes(path, own):
    """Return the underscore names that a file defines on its own objects, or uses on others."""
    names = set()
    for node in nodes_of(path):
        if isinstance(node, ast.Attribute):
            if (getattr(node.value, "id", None) in ("self", "cls")) == own:
                names.add(node.attr)
        elif own and isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif own and isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return set(filter(is_private, names))


def test_no_package_uses_an_underscore_attribute_of_another():
    owners = collections.defaultdict(set)
    for path in SOURCES:
        for name in private_attributes(path, own=True):
            owners[name].add(package_of(path))
    owners["_endpoint"].add("backends")  # botocore's client has an attribute of this name too

    wrong = [
        (str(path), name)
        for path in SOURCES
        for name in private_attributes(path, own=False)
        if name in owners and package_of(path) not in owners[name]
    ]

    assert wrong == []


def test_only_datasets_and_one_adapter_import_torch():
    importers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if any(module[0] == "torch" for module in imported_by(path))
    }

    assert {path for path in importers if not path.startswith("datasets/")} == {
        "listing/distributed/transports/gloo.py"
    }


@pytest.mark.parametrize("layer", ["backends", "datasets"])
def test_stop_iteration_from_a_driver_or_a_transform_ends_no_generator(layer):
    """On Python 3.6 it would, in silence, without this import."""
    unguarded = [
        str(path)
        for path in (PACKAGE / layer).rglob("*.py")
        if any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in nodes_of(path))
        and ("__future__", "generator_stop") not in imported_by(path)
    ]

    assert unguarded == []


def test_public_names_are_the_documented_ones():
    reference = (PACKAGE.parent / "docs/api.rst").read_text(encoding="utf-8")

    assert [name for name in pfs.__all__ if f"pfs.{name}" not in reference] == []


def test_every_listing_option_is_typed_for_editors_and_described():
    typed = {
        field.target.id
        for node in nodes_of(Path(options.__file__))
        if isinstance(node, ast.ClassDef) and node.keywords  # the TypedDicts: total=False
        for field in node.body[1:]
    }

    assert typed == set(options.CHECKS)
    assert [name for name in typed if f" {name}" not in pfs.list_files.__doc__] == []
