"""Each operator alone on each GPU back end: its answer in the emulator, and its use of registers.

By default the cases are dealt out to the targets in turn. HEDDLE_GPU_CASES=all runs every case on every
target, and a number rotates the deal.
"""

import os
import re
import shutil
import subprocess
import sysconfig

import pytest

import heddle
from operator_cases import CASES
from oracle import assert_same

TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"]
OLDER_TARGETS = ["cuda:sm_80", "nvptx:sm_80"]
# By default a target takes one case in this many, and an older target a quarter as many.
STRIDE = 4
# NVIDIA's sine, cosine and tangent reduce huge arguments in a local array, on a path that others skip.
TRIGONOMETRY = "__cudart_i2opi"


def sample(targets, stride):
    choice = os.environ.get("HEDDLE_GPU_CASES", "0")
    stride, rotation = (1, 0) if choice == "all" else (stride, int(choice))
    return [
        pytest.param(case, target, id=f"{case.op}-{number}-{target}")
        for number, case in enumerate(CASES)
        for offset, target in enumerate(targets)
        if (number + offset + rotation) % stride == 0
    ]


@pytest.fixture(scope="module")
def ptxas():
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    toolkits.append(f"{sysconfig.get_path('purelib')}/nvidia/cu13")
    folders = [*(f"{toolkit}/bin" for toolkit in toolkits if toolkit), *os.get_exec_path()]
    found = shutil.which("ptxas", path=os.pathsep.join(folders))
    assert found, "ptxas is missing; run scripts/setup.sh"
    return found


def check_ptx(ptx, architecture, ptxas, folder):
    (folder / "kernels.ptx").write_text(ptx)
    command = [ptxas, "--verbose", "--gpu-name", architecture, "-o", "kernels.cubin", "kernels.ptx"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert log.returncode == 0, log.stderr
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", log.stderr)
    assert len(usage) >= ptx.count(".entry ")
    assert all(stores == loads == "0" for _, stores, loads in usage), log.stderr
    if TRIGONOMETRY not in ptx:
        assert all(stack == "0" for stack, _, _ in usage), log.stderr


def check_gcn(assembly):
    kernels = assembly.count(".amdhsa_kernel ")
    for field in ("private_segment_fixed_size", "vgpr_spill_count", "sgpr_spill_count"):
        assert re.findall(rf" \.{field}: +(\d+)", assembly) == ["0"] * kernels, field


def check_registers(module, target, ptxas, folder):
    backend, architecture = target.split(":")
    if backend == "rocm":
        check_gcn(module.source("asm"))
    else:
        check_ptx(module.source("asm"), architecture, ptxas, folder)


@pytest.mark.parametrize(("case", "target"), sample(TARGETS, STRIDE) + sample(OLDER_TARGETS, 4 * STRIDE))
def test_gives_the_right_answer_without_spilling(case, target, ptxas, tmp_path):
    module = heddle.compile(case.model(), target=target)
    outputs = module.run(case.inputs, device="emulator")
    assert_same([outputs[name] for name in case.outputs], case.expected())
    check_registers(module, target, ptxas, tmp_path)
