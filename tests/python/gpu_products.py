"""What the tests of products on a GPU share: models, references, and the costs of a kernel."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import heddle
from foreign_kernels import find_nvcc
from oracle import assert_same

on_every_target = pytest.mark.parametrize("target", ["cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"])


def model_of(body, inputs, weights=None, shapes=None):
    """`shapes` overrides those of the `inputs`, to name their dimensions."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> g () => (y) {{ {body} }}')
    for name, array in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = (shapes or {}).get(name, array.shape)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def normal(dtype, **shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}


def compile_with(target, body, arrays, constants=(), shapes=None, **options):
    """Returns the module, and those of the `arrays` that are its inputs."""
    inputs = {name: array for name, array in arrays.items() if name not in constants}
    weights = {name: arrays[name] for name in constants}
    return heddle.compile(model_of(body, inputs, weights, shapes), target=target, **options), inputs


def assert_computes(module, inputs, arrays, reference):
    actual = module.run(inputs, device="emulator")["y"]
    expected = reference(**{name: np.float64(array) for name, array in arrays.items()})
    assert_same([actual], [expected.astype(actual.dtype)])


def conv(x, w, pad=0, stride=1, groups=1):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)


def spilled_bytes(module, target, tmp_path):
    assembly = module.source("asm")
    if target.startswith("rocm"):
        return int(re.search(r"\.private_segment_fixed_size: (\d+)", assembly)[1])
    ptxas = Path(find_nvcc() or pytest.skip("ptxas is not installed")).with_name("ptxas")
    (tmp_path / "kernel.ptx").write_text(assembly)
    command = [ptxas, "-v", "-arch=sm_80", "-o", tmp_path / "kernel.cubin", tmp_path / "kernel.ptx"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return int(re.search(r"(\d+) bytes stack frame", log)[1])


def counters(module, inputs, tmp_path):
    module.save(tmp_path / "module.heddle")
    command = ["heddle", "bench", tmp_path / "module.heddle", "--device", "emulator", "--json"]
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
        command += ["--input", f"{name}={tmp_path / name}.npy"]
    (kernel,) = json.loads(subprocess.check_output(command))["kernels"]
    return kernel["counters"]


LAYOUTS = {
    "transposed": ("y = Gemm<transA = 1, transB = 1>(a, b)", (40, 24), (56, 40), lambda a, b: a.T @ b.T),
    "batched": ("y = MatMul(a, b)", (2, 3, 20, 24), (3, 24, 18), lambda a, b: a @ b),
    "turned_result": ("c = MatMul(a, b) y = Transpose(c)", (72, 32), (32, 20), lambda a, b: (a @ b).T),
    "vector": ("y = MatMul(a, b)", (48,), (48, 70), lambda a, b: a @ b),
    "producer": ("r = Relu(a) y = MatMul(r, b)", (20, 40), (40, 32), lambda a, b: np.maximum(a, 0) @ b),
    "heads": (
        "c = MatMul(a, b) s = Constant<value_ints = [2, 9, 3, 8]>() h = Reshape(c, s)"
        " y = Transpose<perm = [0, 2, 1, 3]>(h)",
        (2, 9, 16),
        (16, 24),
        lambda a, b: (a @ b).reshape(2, 9, 3, 8).transpose(0, 2, 1, 3),
    ),
}
