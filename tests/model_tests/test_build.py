import shutil
import sysconfig
from pathlib import Path

import pytest

from models import kernels

CAN_COMPILE = (
    sysconfig.get_platform() == "linux-x86_64"
    and shutil.which("cc")
    and Path(sysconfig.get_path("include"), "Python.h").exists()
)


@pytest.mark.skipif(not CAN_COMPILE, reason="needs x86-64 Linux, a C compiler and Python's headers")
def test_the_kernels_were_compiled():
    """Installing survives an error in the C source, and the kernels' own tests would then only skip."""
    assert kernels.COMPILED, "Run `pip install -v -e .` to see the compiler's message."
