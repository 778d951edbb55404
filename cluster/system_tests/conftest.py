import os

import pytest

from .aws import account, cloud, head  # noqa: F401
from .machines import QUIET, WORK, run


@pytest.fixture(scope="session", autouse=True)
def network():
    os.environ.update(QUIET)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", WORK / "host_key")
    (WORK / "hosts").write_text(f"127.0.0.1 localhost\n10.77.0.1 {run('hostname')}")
    run("mount", "--bind", WORK / "hosts", "/etc/hosts")
