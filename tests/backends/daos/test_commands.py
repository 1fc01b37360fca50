import json

import pytest

from parallel_fs_dataset.backends import storage_for
from tests.cli.command import error_of, output_of, pfsd
from tests.support.daos import REAL

from .conftest import listed


def generate(daos, url, *flags):
    done = pfsd("generate", url, "-n", 12, "--directories", 3, "--size", 9, *flags, env=daos.env)
    assert done.returncode == 0, done.stderr.decode()
    return done.stderr.decode()


def test_generate_writes_once_and_the_same_with_either_driver(daos, reading_driver):
    folder, flag = daos.folder(), "--storage-options=driver=" + reading_driver["driver"]

    generate(daos, folder.url("new/place"), flag)

    index = listed(folder, stat=True)
    assert index.sizes.tolist() == [9] * 12 and index.stats.directories == 6
    assert "not empty" in error_of("generate", folder.url("new"), flag, env=daos.env)


def test_generate_gives_directories_their_class_and_says_where_it_cannot(daos):
    folder = daos.folder(directory_class="S1")

    said = generate(daos, folder.url(), "--directory-class", "s2")

    tree = storage_for(folder.url()).driver.tree
    below = listed(folder).relpath(0).partition("/")[0]
    assert tree.entry(f"{folder.path[1:]}/{below}".encode()).shard_count() == 2
    assert "keeps its own object class" in said


@pytest.mark.parametrize(
    "flags, said",
    [(["S0"], "no object class"), (["SX", "--storage-options=driver=pydaos"], "libdfs")],
)
def test_generate_refuses_a_class_that_it_cannot_give(daos, flags, said):
    folder = daos.folder()

    assert said in error_of(
        "generate", folder.url(), "--directory-class", *flags, env=daos.env, code=2
    )


@pytest.mark.needs("torch")
def test_bench_has_upstream_beside_it(daos):
    url = daos.folder(["a/1", "a/2", "b/1"]).url()
    flags = "--json", "--seconds", 0.01, "-j", 1, "--loader-workers=1" if REAL else "--no-read"

    report = json.loads(output_of("bench", url, *flags, env=daos.env))

    assert (report["driver"], report["client"]["layout_version"]) == ("daos.libdfs", 3)
    assert report["client"]["entry_fetches"] and report["client"]["api_version"].startswith("2.")
    assert not any("pydaos" in reason for reason in report["left_out"])
    assert (report["listing"][-1]["name"], report["listing"][-1]["files"]) == ("pydaos.torch", 3)
    assert [row["bytes"] for row in report["reading"][-1:]] == ([9] if REAL else [])
