"""``ImageFolder`` with an index as its root, with ``classes=`` and with ``on_sample_error=``."""

import inspect
import pickle

import pytest

torch = pytest.importorskip("torch")

import parallel_fs_dataset as pfs  # noqa: E402
from tests.datasets.streams import flat, loader_of  # noqa: E402
from tests.support.images import number_of, numbered  # noqa: E402

pytestmark = [
    pytest.mark.needs("PIL"),
    pytest.mark.usefixtures("no_walkers"),
    pytest.mark.filterwarnings("error::UserWarning"),
]

PETS = ["cat/1.png", "cat/young/2.PNG", "dog/3.png", "eel/4.png"]


@pytest.fixture
def root(tree):
    return tree({**numbered(PETS), "cat/notes.txt": b"", "logo.png": b""})


def test_index_gives_what_its_root_gives(root):
    ours, theirs = pfs.ImageFolder(pfs.list_files(root)), pfs.ImageFolder(root)

    for name in ["root", "classes", "class_to_idx", "samples", "imgs", "targets", "index"]:
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_sub_index_keeps_its_order_and_its_parents_numbers(root, scheme):
    index = pfs.list_files(scheme + root, extensions="png")[[4, 1, 4, 2]]

    dataset = pickle.loads(pickle.dumps(pfs.ImageFolder(index, number_of)))

    assert flat(loader_of(dataset, workers=1, batch_size=3)) == [(3, 2), (0, 0), (3, 2), (1, 0)]
    assert (dataset.classes, dataset.targets) == (["cat", "dog", "eel"], [2, 0, 2, 0])


@pytest.mark.needs("s3fs")
def test_index_brings_its_own_storage_options(s3_bucket):
    bucket = s3_bucket(numbered(PETS))
    index = pfs.list_files(bucket.url, storage_options=bucket.options)

    assert pfs.ImageFolder(index[2:], number_of)[0] == (2, 1)


def test_files_are_chosen_and_empty_classes_refused_as_for_a_root(root):
    index = pfs.list_files(root)

    texts = pfs.DatasetFolder(index, str, (".txt",), allow_empty=True)
    chosen = pfs.ImageFolder(index, is_valid_file=lambda path: path.endswith(".png"))

    assert list(texts) == [(root + "/cat/notes.txt", 0)]
    assert chosen.index.relpaths() == [PETS[0], *PETS[2:]]
    with pytest.raises(FileNotFoundError, match="no valid file for the classes dog, eel"):
        pfs.ImageFolder(index, extensions="txt")
    with pytest.raises(TypeError, match="exclude cannot apply to an index"):
        pfs.ImageFolder(index, exclude="cat")
    with pytest.raises(TypeError, match=r"pfs\.Dataset"):
        pfs.ImageFolder(index.group())


def test_subclass_chooses_the_classes_of_an_index(root):
    class Young(pfs.ImageFolder):
        def find_classes(self, directory):
            assert super().find_classes(directory)[0] == ["cat", "dog", "eel"]
            return ["cat/young", "eel"], {"cat/young": 5, "eel": 6}

    assert list(Young(pfs.list_files(root)[::-1], number_of)) == [(3, 6), (1, 5)]


@pytest.mark.parametrize("source", [str, pfs.list_files], ids=["root", "index"])
def test_classes_fix_the_numbers(tree, source):
    root = source(tree(numbered(["cafe\u0301/1.png", "cat/2.png", "dog/3.png"])))

    with pytest.warns(UserWarning, match="'ant'.*'cat'"):
        dataset = pfs.ImageFolder(root, number_of, classes=["dog", "ant", "caf\xe9"])

    assert list(dataset) == [(0, 2), (2, 0)]
    assert dataset.class_to_idx == {"dog": 0, "ant": 1, "caf\xe9": 2}
    assert pfs.ImageFolder(root, classes="auto").targets == [0, 1, 2]
    with pytest.raises(FileNotFoundError, match=r"'Cat'"):
        pfs.ImageFolder(root, classes=["Cat"])


def test_bad_image_is_replaced_by_the_next(tree):
    root = tree({**numbered(PETS), PETS[1]: b"cut short"})
    dataset = pfs.ImageFolder(root, number_of, on_sample_error="replace")

    with pytest.warns(UserWarning, match=r"2\.PNG"):
        assert (
            flat(loader_of(dataset, batch_size=4))
            == list(dataset)
            == [(0, 0), (2, 1), (2, 1), (3, 2)]
        )

    with pytest.warns(UserWarning), pytest.raises(ValueError, match=r"4 sample\(s\) in a row"):
        pfs.ImageFolder(root, loader=int, on_sample_error="replace")[0]
    with pytest.raises(ValueError, match="'replace'"):
        pfs.ImageFolder(root, on_sample_error="skip")


def test_targets_load_from_a_checkpoint_as_a_plain_list(root, tmp_path):
    torch.save({"targets": pfs.ImageFolder(root).targets}, tmp_path / "checkpoint")

    strict = {"weights_only": True} if "weights_only" in str(inspect.signature(torch.load)) else {}
    targets = torch.load(tmp_path / "checkpoint", **strict)["targets"]

    assert (type(targets), targets) == (list, [0, 0, 1, 2])


def test_workers_get_the_list_of_targets_only_if_it_was_edited(root):
    dataset = pfs.ImageFolder(root)
    untouched = pickle.dumps(dataset)

    assert (dataset.targets[0], len(pickle.dumps(dataset))) == (0, len(untouched))
    dataset.targets[0] = 9
    assert pickle.loads(pickle.dumps(dataset)).targets == [9, 0, 1, 2]
