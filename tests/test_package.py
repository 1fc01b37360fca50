"""The package's shape: what it exports, and which way its imports point."""

import ast
from pathlib import Path

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.listing import options

PACKAGE = Path(pfs.__file__).parent
MAY_IMPORT = {
    "backends": set(),
    "pool": set(),
    "index": {"backends"},
    "listing": {"backends", "index", "pool"},
    "datasets": {"backends", "index", "listing"},
    "cli": {"backends", "datasets", "index", "listing", "pool"},
}


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imported_by(path):
    """Yield each module that a file imports, as its dotted parts."""
    here = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(parse(path)):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = here[: len(here) + 1 - node.level] if node.level else ()
            module = start + tuple(filter(None, (node.module or "").split(".")))
            yield from ((*module, alias.name) for alias in node.names)


@pytest.mark.parametrize("layer", sorted(MAY_IMPORT))
def test_imports_point_one_way(layer):
    forbidden = set(MAY_IMPORT) - MAY_IMPORT[layer] - {layer}

    wrong = [
        (str(path), module)
        for path in (PACKAGE / layer).rglob("*.py")
        for module in imported_by(path)
        if module[0] == PACKAGE.name and module[1] in forbidden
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
        if any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(parse(path)))
        and ("__future__", "generator_stop") not in imported_by(path)
    ]

    assert unguarded == []


def test_public_names_are_the_documented_ones():
    reference = (PACKAGE.parent / "docs/api.rst").read_text(encoding="utf-8")

    assert [name for name in pfs.__all__ if f"pfs.{name}" not in reference] == []


def test_every_listing_option_is_typed_for_editors_and_described():
    typed = {
        field.target.id
        for node in ast.walk(parse(Path(options.__file__)))
        if isinstance(node, ast.ClassDef) and node.keywords  # the TypedDicts: total=False
        for field in node.body[1:]
    }

    assert typed == set(options._CHECKS)
    assert [name for name in typed if f" {name}" not in pfs.list_files.__doc__] == []
