import itertools

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.daos import arrays, library
from tests.support.daos import PYDAOS_READS, REAL


@pytest.fixture(params=["libdfs", "pydaos"])
def driver(request):
    return {"driver": request.param}


@pytest.fixture(params=["libdfs", *["pydaos"] * PYDAOS_READS])
def reading_driver(request):
    return {"driver": request.param}


@pytest.fixture
def unknown_layout(daos, monkeypatch):
    """The stand-in then aborts if an entry is fetched. A real server has only the one layout."""
    if REAL:
        monkeypatch.setattr(arrays, "CHECKED_LAYOUTS", set())
        yield
    else:
        with daos.flag("new_layout"):
            yield


@pytest.fixture(params=["known layout", "unknown layout"])
def any_layout(request):
    if request.param == "unknown layout":
        request.getfixturevalue("unknown_layout")


@pytest.fixture
def before_call(daos, monkeypatch):
    """Run an action once, just before the ``nth`` of the calls to DAOS that have these names."""
    done = []

    def arrange(names, nth, action):
        numbers = itertools.count(1)

        def wrap(call):
            def wrapped(*arguments):
                if next(numbers) == nth:
                    done.append(action())
                return call(*arguments)

            return wrapped

        for name in names:
            monkeypatch.setattr(library.load(), name, wrap(getattr(library.load(), name)))
        return done

    return arrange


def listed(folder, driver=None, below="", **options):
    options.setdefault("walkers", 0)
    return pfs.list_files(folder.url(below), storage_options=driver, **options)
