"""On random trees the index equals a serial oracle, for any options and number of walkers."""

import fnmatch
import os
import random
import sys
import warnings

import pytest

import parallel_fs_dataset as pfs
from tests.support.programs import run, script
from tests.support.trees import Link

NAMES = [b"a", b"a-b", b"a.b", b"a0", b"B", b"x.jpg", b"y.JPG", b"z.tar.gz", b"jpg", b".h", b".jpg"]
NAMES += [b"__MACOSX", b"new\nline", b"\xff\xfe.jpg", "é.jpg".encode(), b" ", b"[a]"]


def oracle(path, options, above=(), parts=()):
    entries = sorted(os.scandir(path), key=lambda entry: (entry.is_dir(), entry.name))
    above = (*above, os.path.realpath(path))
    for entry in entries:
        here = (*parts, entry.name)
        if not is_wanted(here, entry, options):
            continue
        if entry.is_file():
            yield os.fsdecode(b"/".join(here))
        elif entry.is_dir() and not (entry.is_symlink() and os.path.realpath(entry) in above):
            yield from oracle(entry.path, options, above, here)


def is_wanted(parts, entry, options):
    def matches(option):
        patterns = [pattern.encode() for pattern in options[option] or ()]
        return any(fnmatch.fnmatchcase(part, pattern) for part in parts for pattern in patterns)

    suffixes = tuple(b"." + text.lower().encode() for text in options["extensions"] or ())
    return (
        (options["hidden"] or not (entry.name.startswith(b".") or entry.name == b"__MACOSX"))
        and (options["follow_symlinks"] or not entry.is_symlink())
        and len(parts) <= (options["max_depth"] or 1000)
        and not matches("exclude")
        and (entry.is_dir() or not options["include"] or matches("include"))
        and (entry.is_dir() or not suffixes or entry.name.lower().endswith(suffixes))
    )


def make_random_tree(root, rng):
    directories, files = [root], []
    for _ in range(rng.choice([5, 40, 150])):
        path = os.path.join(rng.choice(directories), rng.choice(NAMES))
        if os.path.lexists(path):
            continue
        if rng.random() < 0.3:
            os.mkdir(path)
            directories.append(path)
        elif rng.random() < 0.05:
            os.mkfifo(path)
        else:
            with open(path, "wb") as file:
                file.write(bytes(rng.randrange(9)))
            files.append(path)
    for number in range(rng.choice([0, 3])):
        name = b"link%d%s" % (number, rng.choice([b"", b".jpg"]))
        os.symlink(rng.choice(directories + files), os.path.join(rng.choice(directories), name))


def check_random_tree(folder, seed, view=os.fspath):
    rng = random.Random(seed)
    make_random_tree(os.fsencode(folder), rng)
    options = {
        "extensions": rng.choice([None, None, ["jpg"], ["JPG", "tar.gz"]]),
        "include": rng.choice([None, None, None, ["a*"], ["*.jpg", "B"]]),
        "exclude": rng.choice([None, None, None, ["a"], ["[ax].*", "link*"]]),
        "hidden": rng.random() < 0.5,
        "max_depth": rng.choice([None, None, 1, 2, 3]),
        "follow_symlinks": rng.random() < 0.7,
        "stat": rng.random() < 0.3,
        "walkers": rng.choice([0, 1, 2, 5]),
        "concurrency": rng.choice([None, 1, 3]),
    }

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*loop")
        index = pfs.list_files(view(folder), **options)

    assert index.relpaths() == list(oracle(os.fsencode(folder), options)), (seed, options)
    statuses = [os.stat(path) for path in index]
    recorded = [column is not None and list(column) for column in (index.sizes, index.mtimes)]
    expected = [
        [status.st_size for status in statuses],
        [status.st_mtime_ns for status in statuses],
    ]
    assert recorded == (expected if options["stat"] else [False, False])


def some_seeds(count):
    """Every Python runs the first quarter."""
    return [
        pytest.param(seed, marks=[pytest.mark.once] if seed >= count // 4 else [])
        for seed in range(count)
    ]


@pytest.mark.parametrize("seed", some_seeds(60))
def test_index_equals_the_oracle(tmp_path, seed):
    check_random_tree(tmp_path, seed)


@pytest.mark.parametrize(
    "settings",
    [
        {"PFSD_PURE_PYTHON": "1"},
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    ],
    ids=["pure Python", "C locale"],
)
@pytest.mark.parametrize("seeds", ["100, 108", pytest.param("108, 130", marks=pytest.mark.once)])
def test_index_equals_the_oracle_in_other_settings(tmp_path, settings, seeds):
    source = f"""
    import sys, tempfile
    from tests.listing.test_oracle import check_random_tree
    for seed in range({seeds}):
        check_random_tree(tempfile.mkdtemp(dir=sys.argv[1]), seed)
    """

    done = run([*script(tmp_path, source), tmp_path], env=settings)

    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("seed", some_seeds(8))
def test_index_equals_the_oracle_where_types_are_unknown(tmp_path, slow_mount, seed):
    def view(folder):
        # Absolute links lead out of the mount, so point them back in.
        for directory, subdirectories, files in os.walk(folder):
            for path in (os.path.join(directory, name) for name in subdirectories + files):
                if os.path.islink(path):
                    target = os.path.relpath(os.readlink(path), directory)
                    os.remove(path)
                    os.symlink(target, path)
        return slow_mount(folder, hide_types=True).path

    check_random_tree(tmp_path, seed, view)


@pytest.mark.once
def test_nesting_deeper_than_the_recursion_limit(tmp_path):
    depth = sys.getrecursionlimit() + 100
    paths = [str(tmp_path) + "/d" * level for level in range(1, depth + 1)]
    for path in paths:
        os.mkdir(path)
    os.mknod(paths[-1] + "/f")

    found = [pfs.list_files(tmp_path, stat=stat).relpaths() for stat in (False, True)]

    os.remove(paths[-1] + "/f")
    for path in reversed(paths):  # pytest's own clean-up recurses
        os.rmdir(path)
    assert found == [["d/" * depth + "f"]] * 2


def test_same_names_made_in_opposite_orders_give_the_same_index(tree):
    paths = [f"{folder}/{number}" for folder in ("a", "a/b", "a-b") for number in range(200)]

    forwards, backwards = (pfs.list_files(tree(order)) for order in (paths, paths[::-1]))

    assert forwards.relpaths() == backwards.relpaths()
    assert forwards.fingerprint == backwards.fingerprint


def test_order_is_by_directory_then_name(tree):
    expected = ["z", "a/z", "a/b/1", "a-b/1", "a0/1"]

    assert pfs.list_files(tree(sorted(expected))).relpaths() == expected


def test_every_start_method_gives_the_same_index(tree, start_method):
    root = tree({"a/1": b"", "b/c/2": b"", "l": Link("b")})

    assert pfs.list_files(root, start_method=start_method).relpaths() == ["a/1", "b/c/2", "l/c/2"]
