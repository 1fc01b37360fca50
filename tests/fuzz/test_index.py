import re
import sys

import pytest

from tests.support import programs


@pytest.mark.once
def test_altered_index_file_is_refused_or_works_within_caps_on_memory_and_time():
    done = programs.run([sys.executable, "-m", "tests.fuzz.index", "--seeded", 700])

    assert done.returncode == 0, done.stderr.decode()
    loaded, refused = map(int, re.findall(rb"\d+", done.stdout))
    assert min(loaded, refused) > 50
