"""Each optional feature, without its library, gives a pip command that works."""

import ast
import json
import re
import sys
from pathlib import Path

import pytest

from parallel_fs_dataset.system.extras import EXTRAS, how_to_install
from tests.support.programs import PROJECT, run, script

# What a user does to meet each extra. No driver loads, so nothing is contacted.
USES = [
    ("torch", "pfs.Dataset"),
    ("torch", "pfsd('index', '.', '-o', '../out', '--distributed', **TORCHRUN)"),
    ("pandas", "pfs.list_files('.', walkers=0).to_pandas()"),
    ("parquet", "pfs.FileIndex.from_manifest(write('list.parquet', b'PAR1 PAR1'))"),
    ("parquet", "pfsd('list', '.', '--format', 'parquet', '-o', 'out')"),
    ("mpi", "pfs.list_files('.', distributed='mpi')"),
    ("s3", "pfs.list_files('s3://bucket')"),
    ("gcs", "pfs.list_files('gs://bucket')"),
    ("azure", "pfs.list_files('az://container')"),
    ("hf", "pfs.list_files('hf://datasets/owner/name')"),
    ("http", "pfs.list_files('http://127.0.0.1/data')"),
    ("sftp", "pfs.list_files('sftp://127.0.0.1/data')"),
    ("smb", "pfs.list_files('smb://127.0.0.1/share')"),
    ("zstd", r"archive('a.tar.zst', b'\x28\xb5\x2f\xfd')"),
    ("lz4", r"archive('a.tar.lz4', b'\x04\x22\x4d\x18')"),
    ("snappy", r"archive('a.tar.sz', b'\xff\x06\0\0sNaPpY')"),
]
WITHOUT_LIBRARIES = """
    import json, os, subprocess, sys

    hidden = "torch pandas pyarrow mpi4py s3fs gcsfs adlfs huggingface_hub aiohttp paramiko"
    hidden += " smbclient zstandard backports.zstd compression.zstd lz4 snappy"
    sys.modules.update(dict.fromkeys(hidden.split()))
    import parallel_fs_dataset as pfs
    from parallel_fs_dataset.cli import main

    TORCHRUN = dict(RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="1")

    def write(name, contents):
        with open(name, "wb") as file:
            file.write(contents)
        return name

    def archive(name, magic):
        pfs.list_files(write(name, magic + bytes(600)), archives=True, walkers=0)

    def pfsd(*words, **variables):
        command = [sys.executable, __file__, "pfsd", *words]
        done = subprocess.run(command, env={**os.environ, **variables}, stderr=subprocess.PIPE)
        assert done.returncode == 1, done
        raise ImportError(done.stderr.decode())

    if sys.argv[1] == "pfsd":
        del sys.argv[1]
        sys.exit(main())
    said = {}
    for use in sys.argv[1:]:
        try:
            eval(use)
        except (ImportError, OSError) as error:
            said[use] = str(error)
    print(json.dumps(said))
"""


@pytest.fixture(scope="module")
def declared():
    """The extras of setup.py, each with its packages' names."""
    nodes = ast.walk(ast.parse(Path(PROJECT, "setup.py").read_text(encoding="utf-8")))
    (extras,) = [node.value for node in nodes if getattr(node, "arg", "") == "extras_require"]
    return {
        extra: " ".join(re.match(r"[\w.-]+", requirement).group() for requirement in requirements)
        for extra, requirements in ast.literal_eval(extras).items()
    }


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    done = run([*script(folder, WITHOUT_LIBRARIES), *(use for _, use in USES)], cwd=str(folder))
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def assert_tells_how_to_install(message, extra, declared):
    assert f"pip install '.[{extra}]' in the project's clone" in message
    assert f"(elsewhere: pip install {declared[extra]})" in message
    assert "parallel_fs_dataset[" not in message


@pytest.mark.parametrize("extra, use", USES)
def test_missing_library_names_an_extra_of_setup_py(errors, declared, extra, use):
    assert_tells_how_to_install(errors[use], extra, declared)


@pytest.mark.needs("torch")
def test_missing_pillow_names_an_extra_of_setup_py(tree, declared, monkeypatch):
    from parallel_fs_dataset import Dataset

    monkeypatch.setitem(sys.modules, "PIL.Image", None)

    with pytest.raises(ModuleNotFoundError) as caught:
        Dataset(tree(["a.jpg"]), read="image", walkers=0)

    assert_tells_how_to_install(str(caught.value), "image", declared)


def test_every_extra_of_a_feature_is_tried_above(declared):
    tried = {extra for extra, _ in USES} | {"image"}

    assert set(declared) - {"dev", "docs"} == set(EXTRAS) == tried


@pytest.mark.parametrize("python, says_so", [((3, 7, 9), True), ((3, 8, 0), False)])
@pytest.mark.parametrize("extra", ["azure", "hf"])
def test_extra_that_needs_a_newer_python_says_so(monkeypatch, extra, python, says_so):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", python)
        advice = how_to_install(extra)

    assert ("needs Python 3.8 or newer, not 3.7" in advice) == says_so


def test_library_that_is_there_but_broken_is_quoted(tree):
    broken = tree({"torch.py": b"raise ImportError('libcudnn.so.9: cannot open\\nmore')"})
    source = "from parallel_fs_dataset import Dataset"

    said = run([sys.executable, "-c", source], cwd=broken).stderr.decode().splitlines()[-1]

    assert said.startswith("ImportError: a dataset needs torch, which did not load (libcudnn.so.9")


def test_driver_that_has_no_extra_gets_the_advice_of_fsspec():
    source = """if True:
        import fsspec, parallel_fs_dataset as pfs
        fsspec.register_implementation("far", "farfs.FarFileSystem", errtxt="Install farfs")
        pfs.list_files("far://data")
    """

    said = run([sys.executable, "-c", source]).stderr.decode().splitlines()[-1]

    assert said.endswith("far:// did not load (No module named 'farfs'); Install farfs")


def test_help_works_without_torch():
    source = "import sys; sys.modules['torch'] = None; import parallel_fs_dataset as pfs; help(pfs)"

    done = run([sys.executable, "-c", source])

    assert (done.returncode, b"list_files(root" in done.stdout) == (0, True), done.stderr.decode()
