"""A dfuse mount under libpil4dfs: a stand-in for both, and the real ones where they are named."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
import uuid

import pytest

from tests.support.archives import tarred
from tests.support.programs import PFSD, PROJECT, run, script
from tests.support.trees import Link, write_tree

pytestmark = pytest.mark.once

# "other" is a link to another container.
FILES = ["a/1", "a/b/2", "data/other/3", "data/other/c/4", "data/5"]
TREE = {
    **{path: path.encode() for path in FILES},
    "data/other/c/link": Link("4"),
    "shards/other/plain.tar": tarred({"x": b"plain"}),
    "shards/other/packed.tgz": tarred({"y": b"packed"}, mode="w:gz"),
}
LISTED = sorted([*FILES, "data/other/c/link"])
LINKS = ["data/other", "shards/other", "out/other"]


def call(*command):
    subprocess.run([str(part) for part in command], check=True, timeout=120)


@contextlib.contextmanager
def stand_in(folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library, source = folder / "libpil4dfs.so", PROJECT + "/tests/tools/fake_pil4dfs.c"
    call("cc", "-shared", "-fPIC", "-o", library, source)
    root = write_tree(folder / "mount", [link + "/" for link in LINKS])
    yield root, {"LD_PRELOAD": str(library), "FAKE_DFUSE": root}


@contextlib.contextmanager
def real(folder):
    url, library = os.environ.get("PFSD_TEST_DAOS"), os.environ.get("PFSD_TEST_DAOS_PIL4DFS")
    if not (url and library):
        pytest.skip("real DAOS takes PFSD_TEST_DAOS and PFSD_TEST_DAOS_PIL4DFS")
    pool, root = url.split("/")[2], write_tree(folder / "mount", [])
    with contextlib.ExitStack() as cleanup:

        def create(*options):
            label = f"pfsd-{uuid.uuid4().hex}"
            call("daos", "container", "create", "--type=POSIX", *options, pool, label)
            cleanup.callback(call, "daos", "container", "destroy", "--force", pool, label)
            return label

        container = create()
        with contextlib.ExitStack() as mounted:
            call("dfuse", "--thread-count=2", root, pool, container)
            mounted.callback(call, "fusermount3", "-u", root)
            for link in LINKS:
                os.makedirs(os.path.dirname(f"{root}/{link}"))
                create(f"--path={root}/{link}")
            yield root, {"LD_PRELOAD": library}


@pytest.fixture(scope="module", params=[stand_in, real])
def mount(request, tmp_path_factory):
    """The mount point, and the environment that preloads the library."""
    with request.param(tmp_path_factory.mktemp("pil4dfs")) as (root, env):
        yield write_tree(root, TREE), env


@pytest.fixture(params=["0", "1"], ids=["C", "pure Python"])
def python(request, mount, tmp_path):
    """Run a script under the library, with ``root`` and ``LISTED`` defined."""
    root, env = mount

    def run_script(source):
        lead = f"import os, parallel_fs_dataset as pfs; root = {root!r}; LISTED = {LISTED!r}\n"
        command = script(tmp_path, lead + textwrap.dedent(source))
        done = run(command, {**env, "PFSD_PURE_PYTHON": request.param})
        assert (done.returncode, done.stderr) == (0, b""), done.stderr.decode()

    return run_script


def test_library_makes_up_descriptors_and_misses_the_other_container(mount, tmp_path):
    root, env = mount
    source = f"""
        import os
        descriptor = os.open({root!r} + "/a/1", os.O_RDONLY)
        print(descriptor >= 1 << 29, os.read(descriptor, 9), flush=True)
        os.open({root!r} + "/data/other/3", os.O_RDONLY)
    """

    done = run(script(tmp_path, source), env)

    assert done.stdout == b"True b'a/1'\n"
    assert b"FileNotFoundError" in done.stderr


def test_every_file_is_listed_and_read(python):
    python("""
        contents = [path.replace("link", "4").encode() for path in LISTED]
        for walkers in 0, 2:
            for stat in False, True:
                index = pfs.list_files(root, exclude=["shards", "out"], walkers=walkers, stat=stat)
                assert sorted(index.relpaths()) == LISTED
                read = dict(zip(index.relpaths(), index.read_many(range(len(index)))))
                assert [read[path] for path in LISTED] == contents
        assert list(index.sizes) == [len(read[path]) for path in index.relpaths()]

        os.chdir(root + "/data")
        below = pfs.list_files("other/c", walkers=0)
        with below.open(0) as file:
            assert file.read() == below.read(1) == b"data/other/c/4"

        members = pfs.list_files(root + "/shards", archives=True, walkers=0)
        assert list(members.read_many([0, 1])) == [b"packed", b"plain"]
    """)


def test_index_and_cache_files_can_be_on_the_mount(python):
    python("""
        import warnings
        warnings.simplefilter("error")
        name = root + "/out/other/" + os.urandom(8).hex()
        pfs.FileIndex.from_paths(["%0100d" % at for at in range(20_000)], root).save(name + ".idx")
        assert pfs.FileIndex.load(name + ".idx").relpaths()[-1] == "%0100d" % 19_999

        for refresh in "changed", "changed", "never":
            index = pfs.list_files(root + "/a", cache=name + "/cache", refresh=refresh, walkers=0)
            assert index.relpaths() == ["1", "b/2"]
        assert pfs.FileIndex.load(name + "/cache").relpaths() == ["1", "b/2"]
    """)


def test_error_names_the_path_as_it_was_given(mount):
    root, env = mount

    done = run([*PFSD, "list", root + "/data/other/missing"], env)

    assert done.stderr.decode().startswith(f"pfsd: {root}/data/other/missing: No such file")


def test_command_writes_sizes_from_both_containers_to_the_mount(mount):
    root, env = mount

    done = run([*PFSD, "list", "-l", root + "/data", "-o", root + "/out/other/list.txt"], env)

    assert (done.returncode, done.stderr) == (0, b"")
    with open(root + "/out/other/list.txt") as file:
        assert [int(line.split()[0]) for line in file] == [6, 12, 14, 14]


def test_generate_fills_a_new_folder_and_refuses_a_full_one(mount):
    root, env = mount
    command = [*PFSD, "generate", root + "/out/other/made", "--files", "3"]

    first, second = run(command, env), run(command, env)

    assert first.returncode == 0, first.stderr
    assert sum(len(files) for _, _, files in os.walk(root + "/out/other/made")) == 3
    assert b"not empty" in second.stderr


@pytest.mark.needs("torch")
def test_forked_loader_workers_read_and_fill_a_local_cache(mount, tmp_path):
    root, env = mount
    source = f"""
        import os, parallel_fs_dataset as pfs, torch.utils.data
        root = {root!r}
        os.stat(root + "/a")  # the library connects to DAOS before the fork
        dataset = pfs.Dataset(root + "/data", walkers=2, local_cache=root + "/out/copies")
        loader = torch.utils.data.DataLoader(dataset, 2, num_workers=2, collate_fn=list)
        for epoch in range(2):
            print(b" ".join(sample for batch in loader for sample in batch).decode())
    """

    done = run(script(tmp_path, source), env)

    assert done.stdout == b"data/5 data/other/3 data/other/c/4 data/other/c/4\n" * 2, done.stderr
    assert sum(len(files) for _, _, files in os.walk(root + "/out/copies")) > 4


def test_threads_read_a_mount_that_is_no_local_disk(mount, slow_mount):
    source, env = mount
    root = slow_mount(source).path if "FAKE_DFUSE" in env else source
    code = f"import parallel_fs_dataset as p; print(*p.list_files('{root}/data').read_many([0, 1]))"

    done = run([sys.executable, "-c", code], {**env, "FAKE_DFUSE": root})

    assert done.stdout == b"b'data/5' b'data/other/3'\n", done.stderr
