"""The tests exercise the C scanner. If its build fails, the package uses Python in silence."""

import importlib
import os
import shutil
import sys
import sysconfig

import pytest

from parallel_fs_dataset import scanner
from tests.support.programs import PFSD, PROJECT, run


def reason_to_use_python():
    if sys.platform != "linux":
        return "the C scanner is built only on Linux"
    if os.environ.get("PFSD_PURE_PYTHON", "0") not in ("", "0"):
        return "PFSD_PURE_PYTHON turns the C scanner off"
    compiler = os.environ.get("CC") or sysconfig.get_config_var("CC")
    if not shutil.which(compiler.split()[0]):
        return "building the C scanner needs a C compiler"
    if not os.path.exists(os.path.join(sysconfig.get_paths()["include"], "Python.h")):
        return "building the C scanner needs Python's headers; on Debian, install python3-dev"
    return None


def test_c_scanner_of_this_checkout_is_under_test():
    if scanner.NAME != "C" and reason_to_use_python():
        pytest.skip(reason_to_use_python())

    # If this import fails, "pip install --verbose --editable ." shows what the compiler said.
    native = importlib.import_module(scanner.__name__ + "._native")

    assert scanner.NAME == "C"
    assert os.path.realpath(native.__file__).startswith(os.path.realpath(PROJECT) + os.sep)
    assert b"(C scanner, " in run([*PFSD, "--version"]).stdout


def test_import_leaves_the_gil_as_it_was():
    """A free-threaded Python turns it on, for the whole program, for a module that may need it."""
    source = """if True:
        import sys
        is_enabled = getattr(sys, "_is_gil_enabled", lambda: True)
        before = is_enabled()
        import parallel_fs_dataset.scanner
        print(is_enabled() == before)
    """

    done = run([sys.executable, "-c", source])

    assert (done.stdout, done.stderr) == (b"True\n", b"")
