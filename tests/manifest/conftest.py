import warnings

import pytest

import parallel_fs_dataset as pfs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a manifest, and read it. A warning is an error, unless ``warns``."""

    def read(content, root=None, name="list.txt", warns=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
        if warns:
            with pytest.warns(UserWarning, match=warns):
                return pfs.FileIndex.from_manifest(path, root, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            return pfs.FileIndex.from_manifest(path, root, **options)

    return read
