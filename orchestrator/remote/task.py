"""Runs one command on the head, with its request, its output and its progress as files in one folder."""

import json
import os
import sys
from pathlib import Path

from orchestrator import cli
from orchestrator.remote.parcel import below
from orchestrator.remote.protocol import Request

REQUEST, STDOUT, STDERR, PROGRESS, OUT = "request.json", "stdout", "stderr", "progress.json", "out"


def home() -> Path:
    return Path("~/.cache/hiersweep").expanduser().resolve()


def files_root(request: Request) -> Path:
    return home() / "files" / request.parcel.key


def prepare(folder: Path, request: Request) -> list[str]:
    """Returns the command line that runs the request."""
    folder.mkdir(parents=True)
    (folder / REQUEST).write_text(json.dumps(request.encode()))
    for name in (STDOUT, STDERR):
        (folder / name).touch()
    return [sys.executable, "-P", "-u", "-m", "orchestrator.remote.task", str(folder)]


def main(folder: Path) -> None:
    from orchestrator.execution.progress import PROGRESS_FILE

    request = Request.decode(json.loads((folder / REQUEST).read_text()))
    print(f"The messages of this command are in {folder / STDERR}.", flush=True)
    for name, stream in ((STDOUT, sys.stdout), (STDERR, sys.stderr)):
        with (folder / name).open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    # The store of the same command, typed in the head's home folder.
    store = os.environ.get("HIERSWEEP_STORE") or "runs"
    os.environ["HIERSWEEP_STORE"] = store if "://" in store else str(Path.home() / Path(store).expanduser())
    os.environ[PROGRESS_FILE] = str(folder / PROGRESS)
    root, definition = files_root(request), request.parcel.definition
    request.parcel.enter(root)
    sys.argv = ["hiersweep", request.command, *request.flags]
    sys.argv += [f"{flag}={below(root, file)}" for flag, file in request.parcel.flags.items()]
    sys.argv += [f"--out={folder / OUT}"] if request.out else []
    sys.argv += [str(below(root, definition))] if definition else []
    cli.main()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
