import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def conformance():
    """The folder of the authors' data. With the variable set, a missing file fails the test that reads it."""
    folder = os.environ.get("CONFORMANCE_DIR")
    if not folder:
        pytest.skip("CONFORMANCE_DIR is not set; the authors' data has no licence and is not in the project")
    return Path(folder).resolve()
