"""Each recipe in the docs, run as printed on a small tree of its layout."""

import collections
import re
import textwrap
from pathlib import Path

import pytest

pytest.importorskip("torch")

from tests.support import programs
from tests.support.images import image, number_of, numbered

from .streams import flat, loader_of

pytestmark = [pytest.mark.needs("PIL"), pytest.mark.usefixtures("no_walkers")]

PAGE = (Path(programs.PROJECT) / "docs/guides/recipes.rst").read_text(encoding="utf-8")
SECTIONS = re.split(r"\n\n(?=.+\n-+\n)", PAGE)


def code_in(section):
    (block,) = re.findall(r"code-block:: python\n(?: +:.*\n)*((?:\n|    .*\n?)+)", section)
    return textwrap.dedent(block).strip()


@pytest.fixture
def recipe(tree, monkeypatch):
    def run(title, entries, **names):
        (section,) = [each for each in SECTIONS if title in each.partition("\n")[0]]
        monkeypatch.chdir(tree(entries))
        exec(code_in(SECTIONS[0]) + "\n" + code_in(section), names)
        return names

    return run


def loaded(dataset):
    return flat(loader_of(dataset, workers=2, batch_size=3))


def numbers_and_labels(dataset):
    return [(number_of(picture), label) for picture, label in loaded(dataset)]


def test_there_are_eleven_and_none_is_over_ten_lines():
    lengths = [len(re.findall(".+", code_in(section))) for section in SECTIONS[1:]]

    assert (len(lengths), max(lengths) <= 10) == (11, True)


def test_labels_in_a_csv(recipe):
    labels = {number: ["dog", "cat"][number % 2] for number in range(10)}
    entries = {f"photos/{number}.jpg": image(number) for number in labels}
    rows = "".join(f"{number}.jpg,{label}\n" for number, label in labels.items())
    entries["labels.csv"] = f"filename,label\n{rows}".encode()

    made = recipe("Labels in a CSV", entries)

    train, val = numbers_and_labels(made["train"]), numbers_and_labels(made["val"])
    assert sorted(train + val) == [(number, 1 - number % 2) for number in labels]
    assert sorted(label for _, label in val) == [0, 1]


def test_images_and_masks(recipe):
    from torch.utils.data import DataLoader

    entries = {f"scans/{number}.jpg": image(number) for number in range(3)}
    entries.update({f"scans/{n}_mask.png": image(n + 9, mode="L") for n in range(3)})

    train = recipe("masks in one folder", entries)["train"]

    ((images, masks),) = DataLoader(train, 3, num_workers=2, multiprocessing_context="fork")
    assert (images.shape, masks.shape) == ((3, 256, 256, 3), (3, 256, 256))
    assert (images[:, 0, 0, 0].tolist(), masks[:, 0, 0].tolist()) == ([0, 1, 2], [9, 10, 11])


def test_imagenet(recipe):
    synsets = ["n01440764", "n01751748", "n09193705"]
    labels = {3: 2, 1: 1, 4: 2, 2: 1}  # no image has the first class
    rows = [f"ILSVRC2012_val_{n:08d},{synsets[k]} 1 2 3 4 \n" for n, k in labels.items()]
    entries = {f"imagenet/train/{synset}/{synset}_1.JPEG": image(0) for synset in synsets}
    entries.update({f"imagenet/val/ILSVRC2012_val_{n:08d}.JPEG": image(n) for n in labels})
    entries["imagenet/LOC_val_solution.csv"] = f"ImageId,PredictionString\n{''.join(rows)}".encode()

    made = recipe("ImageNet", entries)

    assert numbers_and_labels(made["val"]) == list(labels.items())
    assert made["val"].classes == synsets


def test_cityscapes(recipe):
    entries = {}
    for number, name in enumerate(["aachen/aachen_1_1", "aachen/aachen_1_1_i", "ulm/ulm_0_19"]):
        entries[f"cityscapes/leftImg8bit/train/{name}_leftImg8bit.png"] = image(number)
        entries[f"cityscapes/gtFine/train/{name}_gtFine_labelIds.png"] = image(number + 9, mode="L")
        for other in ["color.png", "instanceIds.png", "polygons.json"]:
            entries[f"cityscapes/gtFine/train/{name}_gtFine_{other}"] = image(99)

    samples = loaded(recipe("Cityscapes", entries)["train"])

    pairs = [(number_of(sample["image"]), number_of(sample["mask"])) for sample in samples]
    assert sorted(pairs) == [(0, 9), (1, 10), (2, 11)]


def test_yolo(recipe):
    entries = numbered(f"yolo/images/train/{name}" for name in ["a.jpg", "b.png", "c.jpg", "d.jpg"])
    entries["yolo/labels/train/b.txt"] = b"1 0.5 0.5 1 1\n2 0 0 1 1\n"
    entries["yolo/labels/train/d.txt"] = b"3 0.5 0.5 1 1\n"
    entries["yolo/labels/train/classes.txt"] = b"cat\ndog\n"

    samples = loaded(recipe("YOLO", entries)["train"])

    found = [(number_of(picture), boxes[:, 0].tolist()) for picture, boxes in samples]
    assert found == [(0, []), (1, [1, 2]), (2, []), (3, [3])]


def test_nnunet(recipe):
    cases = ["c1", "c10", "c1_b", "c2"]
    channels = {case: [f"nnunet/imagesTr/{case}_000{n}.nii.gz" for n in (0, 1)] for case in cases}
    labels = {case: f"nnunet/labelsTr/{case}.nii.gz" for case in cases}

    made = recipe("nnU-Net", [*flat(channels.values()), *labels.values(), "nnunet/dataset.json"])

    found = {
        s["label"].decode(): [c.decode() for c in s["channels"]] for s in loaded(made["train"])
    }
    assert found == {labels[case]: channels[case] for case in cases}


def test_frames(recipe):
    clips = {"jump/v1": [1, 2, 10], "jump/v2": [9, 11], "run/v1": [3, 20, 100]}
    entries = {f"videos/{clip}/frame{n}.jpg": image(n) for clip in clips for n in clips[clip]}

    samples = loaded(recipe("frames", entries)["train"])

    found = [(list(map(number_of, frames)), label) for frames, label in samples]
    assert found == list(zip(clips.values(), [0, 0, 1]))


def test_img2dataset(recipe):
    entries = {"laion/00000.parquet": b"", "laion/00000_stats.json": b"{}"}
    for number in range(8):
        stem = f"laion/{number // 5:05d}/{number:09d}"
        entries[stem + ".jpg"], entries[stem + ".json"] = image(number), b"{}"
        entries[stem + ".txt"] = b"caption %d" % number

    found = numbers_and_labels(recipe("img2dataset", entries)["train"])

    assert sorted(found) == [(number, f"caption {number}") for number in range(8)] != found


def test_librispeech(recipe):
    entries, expected = {}, []
    for speaker, chapter in [(speaker, chapter) for speaker in range(30) for chapter in (7, 8)]:
        lead = f"LibriSpeech/train-clean-100/{speaker}/{chapter}/{speaker}-{chapter}"
        names = [f"{speaker}-{chapter}-000{number}" for number in range(2)]
        entries[lead + ".trans.txt"] = "".join(f"{name} I SAY {name}\n" for name in names).encode()
        entries.update({f"{lead}{name[-5:]}.flac": name.encode() for name in names})
        expected += [(name.encode(), f"I SAY {name}") for name in names]

    made = recipe("LibriSpeech", entries)

    sides = [loaded(made[side]) for side in ("train", "val")]
    train, val = ({audio.split(b"-")[0] for audio, _ in side} for side in sides)
    assert (bool(train), bool(val), train & val) == (True, True, set())
    assert sorted(flat(sides)) == sorted(expected)


def test_long_tail(recipe):
    sizes = {"Aves/Pica": 20, "Aves/Corvidae/Corvus": 5, "Plantae/Acer": 10, "Fungi/Morchella": 1}
    paths = [f"species/{folder}/{n}.jpg" for folder, size in sizes.items() for n in range(size)]

    made = recipe("long tail", numbered(paths))

    train, val = (numbers_and_labels(made[side]) for side in ("train", "val"))
    classes = ["Acer", "Corvus", "Morchella", "Pica"]
    assert sorted(train + val) == [
        (n, classes.index(p.split("/")[-2])) for n, p in enumerate(paths)
    ]
    assert collections.Counter(label for _, label in val) == {0: 2, 1: 1, 3: 4}


@pytest.mark.once
@pytest.mark.needs("s3fs")
def test_two_sources(recipe, s3_client, s3_bucket):
    s3_client.create_bucket(Bucket="my-bucket")
    for number, key in [(7, "photos/ant/1.jpg"), (8, "photos/dog/1.jpg")]:
        s3_client.put_object(Bucket="my-bucket", Key=key, Body=image(number))
    local = numbered(["photos/cat/1.jpg", "photos/dog/1.jpg"])

    train = recipe("Two sources", local, s3_options=s3_bucket().options)["train"]

    assert train.classes == ["ant", "cat", "dog"]
    assert numbers_and_labels(train) == [(0, 1), (1, 2), (7, 0), (8, 2), (7, 0), (8, 2)]
