"""A short, seeded run of the fuzz target, which needs no atheris."""

import pytest

from tests.fuzz import manifest
from tests.fuzz.running import mutations


@pytest.mark.once
def test_damaged_manifest_gives_a_sound_index_or_a_clear_error(tmp_path):
    inputs = mutations(manifest.seeds(), 300, manifest.WORDS)

    outcomes = [manifest.check(data, str(tmp_path)) for data in inputs]

    assert 50 < sum(outcomes) < 280  # it tries both
