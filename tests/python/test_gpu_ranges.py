"""One GPU module for a range of sizes: its answers in the emulator, and the quality of its kernels."""

import re

import numpy as np
import onnx.parser
import pytest

import heddle
from oracle import run_onnxruntime

TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"]
DIMS = {"b": (1, 4), "n": (0, 300, 64), "m": (1, 40)}
SIZES = [
    {"b": 1, "n": 1, "m": 1},
    {"b": 3, "n": 67, "m": 40},
    {"b": 2, "n": 300, "m": 7},
    {"b": 2, "n": 0, "m": 3},
]


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()"


CASES = {
    "broadcast": ("x[b, n, 12], z[b, 1, 12]", "a = Tanh(x) y = Add(a, z)"),
    "transpose": ("x[b, n, m]", "y = Transpose<perm = [0, 2, 1]>(x)"),
    "softmax": ("x[b, m, n]", "y = Softmax(x)"),
    "softmax_across": ("x[b, n, m]", "y = Softmax<axis = 1>(x)"),
    "norm": ("x[b, n, 48], s[48]", "y = LayerNormalization(x, s)"),
    "sum": ("x[b, n, m]", "y = ReduceSum(x)"),
    "column_sum": ("x[b, n, 20]", f"{ints('axes', 0, 1)} y = ReduceSum(x, axes)"),
    "heads": (
        "x[b, n, 24], w[24, 24]",
        f"p = MatMul(x, w) {ints('s', 0, 0, 3, 8)} h = Reshape(p, s) y = Transpose<perm = [0, 2, 1, 3]>(h)",
    ),
    "symbolic_sum": ("x[b, m, n], w[b, n, 9]", "p = MatMul(x, w) y = Relu(p)"),
    "cache": (
        "q[b, m, 8], past[b, n, 8]",
        "k = Concat<axis = 1>(past, q) t = Transpose<perm = [0, 2, 1]>(k) "
        "s = MatMul(q, t) p = Softmax(s) y = MatMul(p, k)",
    ),
    "convolution": (
        "x[b, 3, m, m], w[5, 3, 3, 3]",
        "c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w) y = Relu(c)",
    ),
    "pooling": (
        "x[b, 3, m, m]",
        "y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 1]>(x)",
    ),
}


def parse(inputs, body):
    declared = re.sub(r"(\w+)(\[.*?\])", r"float\2 \1", inputs)
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g ({declared}) => (y) {{ {body} }}'
    )


def compile_for_ranges(model, target):
    named = {dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim}
    return heddle.compile(model, target=target, dims={name: DIMS[name] for name in named & DIMS.keys()})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_every_size_in_the_range_is_right(name, target):
    model = parse(*CASES[name])
    module = compile_for_ranges(model, target)
    random = np.random.default_rng(0)
    for sizes in SIZES:
        inputs = {
            value.name: random.standard_normal(
                [sizes.get(dim.dim_param, dim.dim_value) for dim in value.type.tensor_type.shape.dim],
                np.float32,
            )
            for value in model.graph.input
        }
        actual = module.run(inputs, device="emulator")["y"]
        np.testing.assert_allclose(
            actual, run_onnxruntime(model, inputs)[0], rtol=1e-4, atol=1e-4, strict=True
        )


@pytest.mark.parametrize("name", ["softmax", "norm", "heads", "symbolic_sum", "convolution"])
def test_followers_stay_in_the_kernel_and_indices_in_32_bits(name):
    module = compile_for_ranges(parse(*CASES[name]), "cuda:sm_90")
    assert len(module.report()["kernels"]) == 1
    body = module.source("source").split("__global__")[1].split("{", 1)[1]
    assert "long long" not in body


def test_a_flat_chain_needs_no_division():
    module = compile_for_ranges(parse("x[b, n, m, 4], z[b, n, m, 4]", "y = Add(x, z)"), "nvptx:sm_90")
    assert not re.search(r"\b(div|rem)\.", module.source("asm"))
    assert re.search(r"ld\.global\.nc\.v[24]", module.source("asm"))


def test_indices_widen_where_a_tensor_may_pass_two_billion_elements():
    model = parse("x[n, 4096]", "y = Neg(x)")
    module = heddle.compile(model, target="cuda:sm_90", dims={"n": (1, 2**20)})
    assert "(long long)" in module.source("source").split("__global__")[1]
