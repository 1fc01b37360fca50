"""Drive a fuzz target, with atheris or without.

A target is a module with ``seeds()``, a list of valid inputs, and ``check(data, folder)``, which
raises if the product mistreats the input. ``folder`` is for scratch files.
"""

import os
import random
import sys
import tempfile

CAPS = ["-rss_limit_mb=1024", "-timeout=10", "-max_len=8192", "-max_total_time=60"]


def fuzz(check, seeds, words=(), mutated=None):
    """Run under atheris. libFuzzer's flags on the command line override the caps.

    ``mutated(data, random)`` knows the format, and takes turns with libFuzzer's own mutations.
    """
    import atheris

    for name, module in list(sys.modules.items()):
        if name.startswith(("parallel_fs_dataset.index", "parallel_fs_dataset.manifest")):
            for function in _functions_in(module):
                atheris.instrument_func(function)
    # libFuzzer ends the process itself, so the folder is left for the system to clear.
    folder = tempfile.mkdtemp(prefix="pfsd-fuzz-")
    corpus, dictionary = os.path.join(folder, "corpus"), os.path.join(folder, "words")
    os.mkdir(corpus)
    for number, seed in enumerate(seeds):
        with open(os.path.join(corpus, str(number)), "wb") as file:
            file.write(seed)
    with open(dictionary, "w") as file:
        file.writelines('"%s"\n' % "".join("\\x%02x" % byte for byte in word) for word in words)
    flags = [*CAPS, f"-artifact_prefix={folder}/", *[f"-dict={dictionary}"] * bool(words)]
    inputs = [] if any(os.path.isfile(argument) for argument in sys.argv[1:]) else [corpus]

    def mutate(data, most, seed):
        if mutated is None or seed % 2:
            return atheris.Mutate(data, most)
        return mutated(data, random.Random(seed))[:most]

    arguments = [sys.argv[0], *flags, *sys.argv[1:], *inputs]
    atheris.Setup(arguments, lambda data: check(data, folder), custom_mutator=mutate)
    atheris.Fuzz()


def _functions_in(module):
    """The package is imported before a target runs, too early for ``instrument_imports``."""
    own = [x for x in vars(module).values() if getattr(x, "__module__", "") == module.__name__]
    methods = [x for kind in own if isinstance(kind, type) for x in vars(kind).values()]
    return [x for x in own + methods if hasattr(x, "__code__")]


def mutations(seeds, count, words=()):
    """Yield the seeds, then that many damaged copies: the same ones on every run."""
    chance = random.Random(0)
    yield from seeds
    for _ in range(count):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at, other = chance.randint(0, len(data)), chance.choice(seeds)
            start = chance.randint(0, len(other))
            pieces = [b"", bytes([chance.randrange(256)]), other[start : start + 16]]
            piece = chance.choice([*pieces, chance.choice(words or pieces)])
            data[at : at + chance.choice([0, 1, len(piece), 16])] = piece
        yield bytes(data)
