"""What a test needs, and what happens where that is missing.

A module asks with ``pytest.importorskip("torch")``, one test with ``@pytest.mark.needs("torch")``.
On a laptop either is skipped, saying why. CI names what an environment lacks on purpose with
``--without``, which leaves those tests out, and makes every other skip fail with ``--no-skips``.

CI runs a test that is marked ``once`` on one Python only. Mark those that start a heavy server or
framework, and slow ones whose result cannot depend on the Python.
"""

import importlib.util

import pytest

MAY_SKIP = "real DAOS"


def pytest_addoption(parser):
    parser.addoption("--without", default="", help="leave out tests that need these modules: a,b")
    parser.addoption("--no-skips", action="store_true", help="fail on a skip, except real DAOS")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*modules): the test needs these to be installed")
    config.addinivalue_line("markers", "once: the test is costly, so CI runs it on one Python")


def left_out(config):
    return set(filter(None, config.getoption("--without").split(",")))


def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        needed = {module for mark in item.iter_markers("needs") for module in mark.args}
        (dropped if needed & left_out(config) else kept).append(item)
        for module in needed:
            if importlib.util.find_spec(module) is None:
                item.add_marker(pytest.mark.skip(reason=f"needs {module}"))
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)


def fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips") and MAY_SKIP not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped, under --no-skips: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    report = (yield).get_result()
    reason = str(report.longrepr[-1]) if report.skipped else ""
    if any(f"could not import '{module}" in reason for module in left_out(collector.config)):
        report.outcome, report.longrepr, report.result = "passed", None, []
    fail_if_skipped(report, collector.config)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    fail_if_skipped((yield).get_result(), item.config)
