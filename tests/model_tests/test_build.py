import shutil

import pytest

from models import backends


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_engine_was_compiled():
    """Installing survives an error in the C source, and the engine's own tests would then only skip."""
    assert backends.library(), "Run `pip install -v -e .` to see the compiler's message."
