"""Each training example runs on real ranks, and trains on the samples that it should.

All ranks are forked, torchrun's too, as each would otherwise spend seconds on imports.
"""

import contextlib
import functools
import importlib
import io
import os
import re
import sys
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from PIL import Image  # noqa: E402

from tests.support.leaks import wait_until  # noqa: E402
from tests.support.programs import PROJECT  # noqa: E402
from tests.support.servers import free_port  # noqa: E402

from .ranks import become_a_rank, on_ranks  # noqa: E402
from .streams import FORK, flat, order_of, stream  # noqa: E402

EXAMPLES = os.path.join(PROJECT, "examples")
FILES = 12


def png(shade):
    buffer = io.BytesIO()
    Image.new("L", (4, 4), shade).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture
def images(tree, tmp_path, monkeypatch):
    """One image a class, so that a label says which file it is."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return tree({f"{number:02d}/image.png": png(20 * number) for number in range(FILES)})


def heavy(test):
    """Run a test in a fork. What it imports would slow every later fork of the test process."""

    def body(images):
        torch.optim.SGD([torch.zeros(1)], lr=1)  # imports half of torch, once for all ranks
        test(images)

    @functools.wraps(test)
    def forked(images):
        on_ranks(1, lambda _: body(images))

    return forked


def launch(ranks, function):
    """Call a function on each rank, with the environment that torchrun would give."""
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    common.update(ACCELERATE_USE_CPU="true")
    common.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks), OMP_NUM_THREADS="1")

    def enter(rank):
        os.environ.update(common, RANK=str(rank), LOCAL_RANK=str(rank))
        return function()

    return on_ranks(ranks, enter)


def labels_trained_on(example, *arguments):
    sys.argv[1:] = map(str, arguments)
    functional = torch.nn.functional
    with mock.patch.object(functional, "cross_entropy", wraps=functional.cross_entropy) as loss:
        example.main()
    return flat(given[1].tolist() for given, _ in loss.call_args_list)


@heavy
@pytest.mark.once
def test_preempted_ddp_job_resumes_on_other_ranks_to_the_same_weights(images):
    example = importlib.import_module("train_ddp")
    torchrun = importlib.import_module("torch.distributed.run")
    command = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    command += ["--start_method=fork", "--run_path", example.__file__]
    command += [images, "--batch-size=1", "--epochs=100000"]
    job = FORK.Process(target=lambda: become_a_rank() or torchrun.main(command))
    job.start()
    try:
        wait_until(lambda: os.path.exists("checkpoint.pt") or not job.is_alive(), 90)
    finally:
        job.terminate()
        job.join()
    epoch = torch.load("checkpoint.pt")["epoch"]
    same = images, "--batch-size=2", f"--epochs={epoch + 2}"

    (resumed,) = launch(1, lambda: labels_trained_on(example, *same))
    launch(1, lambda: labels_trained_on(example, *same, "--checkpoint=unbroken.pt"))

    assert resumed == order_of(FILES, epoch)[8:] + order_of(FILES, epoch + 1)
    weights = [torch.load(name)["model"]["weight"] for name in ("checkpoint.pt", "unbroken.pt")]
    assert torch.allclose(*weights, atol=1e-4)


@pytest.mark.needs("lightning")
@heavy
def test_lightning_shuffles_shards_and_resumes_in_an_epoch_and_at_its_end(images):
    example = importlib.import_module("train_lightning")
    same = images, "--devices=2", "--batch-size=2", "--save-every=2"

    def runs():
        return [
            labels_trained_on(example, *same, *more)
            for more in [
                ["--epochs=2"],
                ["--epochs=3", "--resume=checkpoints/epoch=1.ckpt"],
                ["--epochs=3", "--resume=checkpoints/step=4.ckpt"],
                ["--epochs=3", "--resume=checkpoints/step=6.ckpt"],
            ]
        ]

    results = launch(2, runs)

    whole = [flat(order_of(FILES, epoch)[rank::2] for epoch in range(3)) for rank in (0, 1)]
    assert results == [[own[:12], own[12:], own[8:], own[12:]] for own in whole]


@pytest.mark.needs("accelerate")
@heavy
def test_accelerate_loses_no_sample_and_a_second_sharding_is_refused(images):
    example = importlib.import_module("train_accelerate")
    from accelerate import Accelerator, DataLoaderConfiguration

    def prepared(dispatch, **options):
        config = DataLoaderConfiguration(dispatch_batches=dispatch)
        loader = torch.utils.data.DataLoader(stream(FILES, **options), batch_size=2)
        return torch.cat(list(Accelerator(dataloader_config=config).prepare(loader))).tolist()

    def runs():
        same = images, "--batch-size=2", "--epochs=2"
        seen = [labels_trained_on(example, *same), labels_trained_on(example, *same, "--stream")]
        for dispatch in (None, False):
            with pytest.raises(RuntimeError, match="a second time"):
                prepared(dispatch)
            seen.append(prepared(dispatch, world_size=1))
        return seen

    mapped, streamed, *unsharded = zip(*launch(2, runs))

    for epoch in (slice(0, 6), slice(6, 12)):
        assert sorted(flat(own[epoch] for own in mapped)) == list(range(FILES))
    assert list(streamed) == [(order_of(FILES, 0) + order_of(FILES, 1))[r::2] for r in (0, 1)]
    assert [sorted(flat(ranks)) for ranks in unsharded] == [list(range(FILES))] * 2


def test_captions_stay_with_their_images(images, tree):
    example = importlib.import_module("captions")
    captions = tree(
        {f"{number:02d}/image.txt": b"is %02d\n" % number for number in range(1, FILES)}
    )

    def output():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            labels_trained_on(example, images, captions)
        return printed.getvalue()

    (printed,) = launch(1, output)

    sides = re.findall(r"(\d+) pairs, such as '(\d\d)/image.png': 'is \2'", printed)
    assert printed.startswith("11 pairs; 1 image(s) have no caption")
    assert (len(sides), sum(int(count) for count, _ in sides)) == (2, 11)
