"""Fixtures for tests of reading."""

import threading

import pytest

from parallel_fs_dataset import scanner
from parallel_fs_dataset.backends.posix import native_reads
from parallel_fs_dataset.reading import attempts, pending
from tests.support.clock import IdleClock


@pytest.fixture(params=["C", "Python"] if scanner.native else ["Python"])
def each_twin(request, monkeypatch):
    """Read local files in C, and with its Python twin."""
    if request.param == "Python":
        monkeypatch.setattr(native_reads, "_native", None)
    return request.param


@pytest.fixture
def idle_time(monkeypatch):
    """Time reads on a clock that a busy machine cannot advance. Return the clock."""
    clock = IdleClock()
    monkeypatch.setattr(pending, "time", clock)
    monkeypatch.setattr(attempts, "time", clock)
    return clock


@pytest.fixture
def never():
    """An event that is set only when the test has ended."""
    event = threading.Event()
    yield event
    event.set()
