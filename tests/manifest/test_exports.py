"""Whatever ``pfsd list`` writes reads back exactly."""

import pytest

import parallel_fs_dataset as pfs
from tests.support.programs import PFSD, run

ODD = [
    *(
        b"=1+1.jpg",
        b"-x",
        b"007",
        b"TRUE",
        b"#1",
        b"Total",
        b"path",
        b" lead",
        b"trail ",
        b"a.jpg 3",
    ),
    *(b"a,b;c|d", b'"quoted"', b"tab\there", b"back\\slash", b"cr\r", b"```", b"sep=;", b"C:/x"),
    *(b"caf\xe9", b"\xff\xfe", b"caf\xc3\xa9/e\xcc\x81", b"{a}/[b]", b"\x1b[0m", b"s3:/x"),
]
LINE_FEEDS = [b"new\nline", b"end\n"]
FORMS = [
    pytest.param([], id="lines"),
    pytest.param(["-0"], id="nul"),
    pytest.param(["--format", "csv"], id="csv"),
    pytest.param(["--format", "jsonl"], id="jsonl"),
    pytest.param(["--format", "parquet"], id="parquet", marks=pytest.mark.needs("pyarrow")),
]


def exported(root, *flags):
    listing = run([*PFSD, "list", root, "-j", "0", *flags])
    assert listing.returncode == 0, listing.stderr
    return listing.stdout


@pytest.mark.parametrize("form", FORMS)
def test_full_paths(read, tree, form):
    root = tree(ODD + LINE_FEEDS)

    assert read(exported(root, *form), name="export") == pfs.list_files(root, walkers=0)


@pytest.mark.parametrize("form", FORMS)
def test_relative_paths_with_sizes_and_times(read, tree, form):
    root = tree(ODD + LINE_FEEDS)
    listed = pfs.list_files(root, walkers=0, stat=True)

    index = read(exported(root, "--relative", "-l", *form), root, "export")

    precision = 1 if "--format" in form else 10**9
    assert (index, index.sizes.tolist()) == (listed, listed.sizes.tolist())
    assert index.mtimes.tolist() == (listed.mtimes // precision * precision).tolist()


@pytest.mark.parametrize("form", FORMS[:3])
def test_bare_relative_paths(read, tree, form):
    root = tree(ODD)

    assert read(exported(root, "--relative", *form), root) == pfs.list_files(root, walkers=0)
