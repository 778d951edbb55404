"""Compiles the optional AVX2 kernels when hiersweep is built. Without them it trains more slowly."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE, LIBRARY = "models/native/module.c", "models/_native.abi3.so"


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sysconfig.get_platform() != "linux-x86_64":
            return
        Path(self.root, LIBRARY).unlink(missing_ok=True)  # an earlier build's may not match the source
        compiler = shlex.split(os.environ.get("CC") or "cc")
        flags = ["-O3", "-shared", "-fPIC", "-I", sysconfig.get_path("include")]
        try:
            subprocess.run([*compiler, *flags, SOURCE, "-o", LIBRARY], cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"{SOURCE} was not compiled, so training may be slower: {error}")
        else:
            build_data["artifacts"].append(f"/{LIBRARY}")
            build_data.update(pure_python=False, tag="cp311-abi3-linux_x86_64")
