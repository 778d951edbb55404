"""The `data` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import command as flags
from orchestrator.console import result


def data() -> None:
    pass
