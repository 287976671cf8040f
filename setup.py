"""Adds one step to the build: compiling the common kernels for this CPU. It needs no C compiler."""

import os
import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # There the sources change, and the kernels would soon be stale.
            command = [sys.executable, "-B", "-m", "nnrun.prebuild"]
            if subprocess.run(command, cwd=self.build_lib, env=os.environ | {"NNRUN_CHECK_BOUNDS": ""}).returncode:
                self.warn("No kernels were compiled, so each will be when it is first needed.")


setup(cmdclass={"build_py": BuildWithKernels})
