"""Which nodes share a kernel, and that optimising never changes an answer."""

import os

import numpy as np
import onnx.parser
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from random_graphs import RandomGraph, VariedGraph

# HEDDLE_RANDOM_GRAPHS=5000 runs a long sweep.
GRAPHS = int(os.environ.get("HEDDLE_RANDOM_GRAPHS", "100"))


def parse(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> g {signature} {{ {body} }}')


def kernels(signature, body, weights=None):
    """Checks the answer, then gives the results that each kernel computes."""
    model = parse(signature, body)
    random = np.random.default_rng(0)
    for node in model.graph.node:
        node.name = node.output[0]
    for name, shape in (weights or {}).items():
        array = np.float32(random.uniform(0.1, 0.4, shape))
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    module = heddle.compile(model)
    shapes = {x.name: [dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input}
    inputs = {name: np.float32(random.uniform(-1, 1, shape)) for name, shape in shapes.items()}
    assert_same(list(module.run(inputs).values()), run_onnxruntime(model, inputs))
    return [" ".join(sorted(kernel["nodes"])) for kernel in module.report()["kernels"]]


def test_a_diamond_of_elementwise_nodes_is_one_kernel():
    body = "a = Tanh(x) b = Relu(a) c = Neg(a) y = Mul(b, c)"
    assert kernels("(float[5, 37] x) => (float[5, 37] y)", body) == ["a b c y"]


def test_a_softmax_spelled_out_is_one_kernel():
    body = """axes = Constant<value_ints = [-1]>() a = Neg(x)
        m = ReduceMax(a, axes) d = Sub(a, m) e = Exp(d) s = ReduceSum(e, axes) q = Div(e, s) y = Add(q, x)"""
    assert kernels("(float[3, 5, 37] x) => (float[3, 5, 37] y)", body) == ["a d e m q s y"]


def test_reductions_along_different_rows_stay_apart():
    body = "a = Softmax<axis = 0>(x) y = Softmax<axis = 1>(a)"
    assert kernels("(float[9, 37] x) => (float[9, 37] y)", body) == ["a", "y"]


def test_a_matmul_takes_producers_and_followers_through_reshapes():
    body = """shape = Constant<value_ints = [13, 3, 8]>() a = Relu(x) m = MatMul(a, w) b = Add(m, bias)
        r = Reshape(b, shape) t = Transpose<perm = [1, 0, 2]>(r) y = Gelu(t)"""
    weights = {"w": (7, 24), "bias": (24,)}
    assert kernels("(float[13, 7] x) => (float[3, 13, 8] y)", body, weights) == ["a b m r t y"]


def test_a_residual_block_is_one_kernel_for_each_convolution():
    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w) n = BatchNormalization(a, p, p, p, p) r = Relu(n)
        d = Conv<pads = [1, 1, 1, 1], group = 10>(r, depthwise) s = Add(d, r) y = Relu(s)"""
    weights = {"w": (10, 3, 3, 3), "depthwise": (10, 1, 3, 3), "p": (10,)}
    assert kernels("(float[1, 3, 9, 11] x) => (float[1, 10, 9, 11] y)", body, weights) == ["a n r", "d s y"]


def test_a_view_is_repeated_rather_than_stored():
    body = "t = Transpose(x) y = MatMul(t, w) z = Softmax(t)"
    signature = "(float[7, 5] x) => (float[5, 9] y, float[5, 7] z)"
    assert kernels(signature, body, {"w": (7, 9)}) == ["t y", "t z"]


def test_a_guard_after_a_softmax_stays_with_it():
    body = "s = Softmax(x) n = IsNaN(s) g = Where(n, x, s) y = MatMul(g, w)"
    assert kernels("(float[5, 7] x) => (float[5, 9] y)", body, {"w": (7, 9)}) == ["g n s", "y"]


def test_an_output_is_stored_even_if_it_could_fuse():
    body = "m = MatMul(x, w) y = Relu(m)"
    assert kernels("(float[5, 7] x) => (float[5, 9] m, float[5, 9] y)", body, {"w": (7, 9)}) == ["m", "y"]


def test_integers_made_from_indices_still_wrap():
    body = """zero = Constant<value_int = 0>() one = Constant<value_int = 1>()
        n = Constant<value_int = 140000>() m = Constant<value_int = 1000>()
        k = Constant<value_int = 6364136223846793005>()
        r = Range(zero, n, one) h = Mul(r, k) d = Mod(h, m) y = Add(d, x)"""
    y = heddle.compile(parse("(int64 x) => (int64[140000] y)", body)).run({"x": np.array(0)})["y"]
    np.testing.assert_array_equal(y, np.arange(140000) * 6364136223846793005 % 1000)


@pytest.mark.parametrize("index", [99, -2])
@pytest.mark.parametrize("producer", ["Expand", "Reshape"])
def test_a_bad_index_fails_whatever_is_fused_before_the_gather(producer, index):
    body = f"shape = Constant<value_ints = [1, 4]>() t = {producer}(x, shape) y = Gather(t, i)"
    module = heddle.compile(parse("(float[4] x, int64[2] i) => (float[2, 4] y)", body))
    with pytest.raises(heddle.Error, match=f"index {index} is out of range"):
        module.run({"x": np.ones(4, np.float32), "i": np.array([0, index])})


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "reader",
    [
        "y = Slice(rows, zero, one)",
        "t = Relu(rows) y = Gather(t, zero)",
        "y, rest = Split<num_outputs = 2>(rows)",
        "t = Slice(rows, zero, one) y = MatMul(t, square)",
        "keep = Less(i, one) t = Transpose(rows) y = Where(keep, t, square)",
    ],
)
def test_a_bad_index_fails_even_if_its_element_is_dropped(reader, optimize):
    constants = "zero = Constant<value_ints = [0]>() one = Constant<value_ints = [1]>()"
    model = parse("(float[2, 2] square, int64[2] i) => (y)", f"{constants} rows = Gather(square, i) {reader}")
    with pytest.raises(heddle.Error, match='Gather "rows": index 9 is out of range'):
        heddle.compile(model, optimize=optimize).run({"square": np.float32(np.eye(2)), "i": np.array([0, 9])})


def test_a_gather_shares_a_kernel_with_nodes_that_read_all_of_it():
    body = """i = Constant<value_ints = [4, 0, 2]>() shape = Constant<value_ints = [1, 21]>()
        g = Gather(x, i) r = Reshape(g, shape) c = Concat<axis = 1>(r, w) y = Softmax(c)"""
    assert kernels("(float[5, 7] x) => (float[1, 30] y)", body, {"w": (1, 9)}) == ["c g r y"]


@pytest.mark.parametrize("shape", [(700, 701, 8), (8, 700, 701)])
def test_long_sums_stay_accurate_in_any_layout(shape):
    axes = [axis for axis, size in enumerate(shape) if size > 8]
    body = f"axes = Constant<value_ints = {axes}>() m = ReduceMean(x, axes) y = Sub(x, m)"
    x = np.float32(np.random.default_rng(0).standard_normal(shape) + 100)
    y = heddle.compile(parse(f"(float{list(shape)} x) => (y)", body)).run({"x": x})["y"]
    np.testing.assert_allclose(y, x - np.float64(x).mean(tuple(axes), keepdims=True), rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graphs_match_unoptimized_code_and_onnxruntime(seed):
    graph = (VariedGraph if seed % 2 else RandomGraph)(seed)
    model = graph.model()
    module = heddle.compile(model)
    actual = module.run(graph.inputs, threads=3)
    plain = heddle.compile(model, optimize=False).run(graph.inputs)
    for name, peers in zip(graph.outputs, run_onnxruntime(model, graph.inputs), strict=True):
        for expected in (plain[name], peers):
            np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-4, strict=True)
    for name, result in module.run(graph.inputs, threads=1).items():
        np.testing.assert_array_equal(result, actual[name])
