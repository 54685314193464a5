"""Compiles the kernels of tests/emulator with nvcc or Clang, and runs them in the emulator."""

import functools
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest

import heddle
from heddle.emulator import launch

SOURCES = Path(__file__).parents[1] / "emulator"


def find_nvcc():
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    packaged = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13"
    return shutil.which(f"{toolkit}/bin/nvcc") or shutil.which(packaged / "bin/nvcc") or shutil.which("nvcc")


@functools.cache
def compiled(file, architecture):
    if architecture.startswith("sm_"):
        compiler = find_nvcc() or pytest.skip("nvcc is not installed")
        command = [compiler, "-ptx", f"-arch={architecture}", "-lineinfo"]
    else:
        command = ["clang-22", "-x", "hip", "--offload-device-only", f"--offload-arch={architecture}"]
        command += ["-nogpuinc", "-nogpulib", "-O2", "-S", "-emit-llvm"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "code"
        subprocess.run([*command, "-o", output, SOURCES / file], check=True)
        return output.read_text()


def launcher(file, architecture):
    def run(kernel, grid, block, *args, shared_bytes=0):
        args = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
        return launch(compiled(file, architecture), kernel, grid, block, args, shared_bytes)

    return run


def finding(pattern):
    return pytest.raises(heddle.Error, match=pattern)
