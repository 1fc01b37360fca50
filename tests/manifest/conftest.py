import re
import warnings

import pytest

import parallel_fs_dataset as pfs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a manifest, and read it. A warning is an error, unless ``warns``.

    The files may be absent under the two roots that do not exist, or with ``missing``.
    """

    def read(content, root=None, name="list.txt", warns=None, missing=False, **options):
        path = tmp_path / name
        path.write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
        if warns:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                index = pfs.FileIndex.from_manifest(path, root, **options)
            assert re.search(warns, "\n".join(str(each.message) for each in caught))
            return index
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            if missing or root in ("/data", "/not/mounted"):
                warnings.filterwarnings("ignore", ".*sampled files were not found")
            return pfs.FileIndex.from_manifest(path, root, **options)

    return read
