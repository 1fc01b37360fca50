import errno
import gc
import multiprocessing
import os
import signal
import weakref

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends import storage_for
from tests.cli.command import error_of
from tests.support.daos import REAL, build_libdfs, needs_stand_in
from tests.support.programs import PFSD, PROJECT, run

from .conftest import listed


@pytest.mark.parametrize(
    "url",
    [
        "daos://",
        "daos://pool",
        "daos://pool/",
        "daos:/pool/cont",
        "daos://pool//cont",
        "daos://po ol/cont",
        "daos://pool/cont?x=1",
        "daos://pool/" + "c" * 128,
        "daos://pool/cont/a/../b",
    ],
)
def test_malformed_url_is_refused_with_a_next_step(url):
    with pytest.raises(ValueError, match=r"^'daos:.*; "):
        pfs.list_files(url)


@pytest.mark.parametrize("options", [{"driver": "dfuse"}, {"drivers": "libdfs"}])
def test_unknown_storage_option_is_refused(options):
    with pytest.raises(ValueError, match="driver"):
        pfs.list_files("daos://pool/cont", storage_options=options)


@pytest.mark.parametrize(
    "url, root",
    [("DAOS://Po:ol/Cont/", "daos://Po:ol/Cont"), ("daos://p/c//a/./b/", "daos://p/c/a/b")],
)
def test_root_has_one_spelling_and_an_index_needs_no_server(url, root, tmp_path):
    pfs.FileIndex.from_paths(["x"], url).save(tmp_path / "index")

    assert list(pfs.FileIndex.load(tmp_path / "index")) == [root + "/x"]


def test_machine_without_a_client_is_told_what_to_install(tmp_path):
    # These hide a client that is installed.
    (tmp_path / "libdfs.so").touch()
    (tmp_path / "pydaos.py").touch()
    env = {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": f"{tmp_path}{os.pathsep}{PROJECT}"}

    line = error_of("list", "daos://pool/cont", env=env)

    assert line.startswith("pfsd: daos://pool/cont: no DAOS client (")
    assert "libdfs.so" in line and "pydaos" in line
    assert "install the daos-client package" in line


@needs_stand_in
def test_client_too_old_to_fork_says_so_instead_of_hanging(daos, tmp_path):
    build_libdfs(tmp_path, "-Ddaos_reinit=missing")
    program = (
        "import parallel_fs_dataset as p; u = %r; print(p.list_files(u).read(0)); p.list_files(u)"
    )
    command = [PFSD[0], "-c", program % daos.folder(["one"]).url()]

    done = run(command, env={"LD_LIBRARY_PATH": str(tmp_path)})

    assert done.stdout == b"b'one'\n"
    assert b"DAOS before 2.6.4 cannot be used in a fork" in done.stderr.splitlines()[-1]


def test_missing_agent_is_named(daos, driver, tmp_path):
    url, env = daos.folder().url(), {**daos.env, "DAOS_AGENT_DRPC_DIR": str(tmp_path)}

    line = error_of("list", url, "--storage-options", f"driver={driver['driver']}", env=env)

    assert line.startswith(f"pfsd: {url}: the DAOS client cannot start (DER_")
    assert "daos_agent" in line


def test_unknown_pool_or_container_is_named(daos, driver):
    for url, name in [("daos://absent/c", "pool"), (f"daos://{daos.pool}/absent", "container")]:
        with pytest.raises(FileNotFoundError, match=f"DAOS has no .*{name} 'absent'") as caught:
            pfs.list_files(url, storage_options=driver, walkers=1, on_list_error="skip")

        assert caught.value.filename == url


@needs_stand_in
@pytest.mark.parametrize(
    "flag, code, said",
    [
        ("tank/other.acl", errno.EPERM, "ACL .* refuses this user"),
        ("tank/other", errno.EINVAL, "must be POSIX"),
        ("unreachable", errno.ETIMEDOUT, "no answer from the DAOS servers"),
    ],
)
def test_refused_connection_says_why(daos, driver, flag, code, said):
    with daos.flag(flag), pytest.raises(OSError, match=said) as caught:
        pfs.list_files("daos://tank/other", storage_options=driver, walkers=0)

    assert (caught.value.errno, caught.value.filename) == (code, "daos://tank/other")


@needs_stand_in
def test_read_access_is_enough(daos, driver):
    folder = daos.new_container(["1"])

    with daos.flag(f"tank/{folder.container}.acl", "r"):
        assert listed(folder, driver).relpaths() == ["1"]


def test_stopped_server_raises_a_stall(daos, driver):
    folder = daos.folder(["1"])

    with daos.stopped(), pytest.raises(pfs.ListingStalledError) as caught:
        listed(folder, driver, walkers=2, stall_timeout=0.3)

    assert caught.value.filename == folder.url()
    assert multiprocessing.active_children() == []
    assert listed(folder, driver).relpaths() == ["1"]


def test_dropping_an_index_does_not_wait_for_a_stopped_server(daos, driver):
    index = listed(daos.folder(["1"]), driver)
    storage = weakref.ref(unwrap(index).storage)

    with daos.stopped():
        del index
        gc.collect()

    assert storage() is None


def test_killed_walker_raises(daos, driver):
    folder = daos.folder([f"{number}/1" for number in range(20)])

    storage = storage_for(folder.url(), driver)
    connect = storage.connector_for_children()
    if connect:
        connect()

    def kill_walkers(stats):
        for walker in multiprocessing.active_children():
            os.kill(walker.pid, signal.SIGKILL)

    with daos.stopped(), pytest.raises(pfs.WorkerDiedError, match="SIGKILL"):
        pfs.list_files(storage, walkers=1, progress=kill_walkers)


@pytest.mark.skipif(not REAL, reason="PFSD_TEST_DAOS names no container on real DAOS")
def test_suite_passes_on_the_stand_ins_as_well_as_on_real_daos():
    command = [PFSD[0], "-m", "pytest", "-q", "-p", "no:cacheprovider", os.path.dirname(__file__)]

    done = run(command, env={"PFSD_TEST_DAOS": "", "LD_LIBRARY_PATH": ""})

    assert done.returncode == 0, done.stdout.decode()
