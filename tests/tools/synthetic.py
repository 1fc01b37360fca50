"""A back end that makes its files up, to list far more of them than a disk here could hold."""

import functools
import io

from parallel_fs_dataset.backends.lister import Entries
from parallel_fs_dataset.packed import DIRECTORY, FILE, pack
from tests.support.storages import MadeUpStorage

_FAN_OUT = 100
_PLACEHOLDER = b"########"


class Synthetic(MadeUpStorage):
    """``directories`` of ``files`` each, 100 to a top-level folder. A file holds its own path."""

    def __init__(self, directories, files, name_size=24):
        self.root = "/synthetic"
        self.directories, self.files, self.name_size = directories, files, name_size

    def __len__(self):
        return self.directories * self.files

    def relpath(self, position):
        """Return what the index must hold at this position."""
        directory, file = divmod(position, self.files)
        name = _name(file, self.name_size).replace(_PLACEHOLDER, b"%08d" % directory)
        return (b"%06d/%08d/%s" % (directory // _FAN_OUT, directory, name)).decode()

    def scan(self, directory, part, request):
        depth = directory.count(b"/")
        if depth == 2:
            names = _shuffled_names(self.files, self.name_size)
            yield Entries(
                directory, names.replace(_PLACEHOLDER, directory[-9:-1]), _kinds(self.files)
            )
            return
        if depth == 0:
            names = [b"%06d" % top for top in range(-(-self.directories // _FAN_OUT))]
        else:
            first = int(directory[:-1]) * _FAN_OUT
            names = [b"%08d" % n for n in range(first, min(first + _FAN_OUT, self.directories))]
        yield Entries(directory, pack(names), bytes([DIRECTORY]) * len(names))

    def open(self, path):
        return io.BytesIO(path)


def _name(file, size):
    return (b"%s_%07d" % (_PLACEHOLDER, file)).ljust(size - 4, b"x") + b".jpg"


def _kinds(files):
    return bytes([FILE]) * files


@functools.lru_cache(maxsize=None)
def _shuffled_names(files, size):
    return pack(sorted((_name(file, size) for file in range(files)), key=hash))
