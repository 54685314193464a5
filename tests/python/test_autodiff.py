"""`vjp` and `jvp` on whole graphs: names, activity, composition, open shapes and cost."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heddle
from derivatives import Derivatives, assert_close, check_derivatives, difference_quotient
from operator_cases import Case, weight
from sample_models import AFFINE, W, parse

RANDOM = np.random.default_rng(0)

NETWORK = """
network (double[batch, 2, height, 7] x, double[4, 2, 3, 3] filters, double[4, 5] w, double[5] scale)
    => (double[batch, 5] y) <int64[2] plane = {2, 3}> {
    features = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, filters)
    smooth = Gelu(features)
    pooled = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(smooth)
    mean = ReduceMean<keepdims = 0>(pooled, plane)
    product = MatMul(mean, w)
    normal = LayerNormalization(product, scale)
    y = LogSoftmax(normal)
}
"""


def graph_of(text):
    return heddle.from_onnx(parse(text))


def draw(**shapes):
    return {name: RANDOM.standard_normal(shape) for name, shape in shapes.items()}


def network_inputs(batch, height):
    return draw(x=(batch, 2, height, 7), filters=(4, 2, 3, 3), w=(4, 5), scale=5)


def names(values):
    return [value.name for value in values]


def test_adds_named_inputs_and_outputs(x, y):
    module = heddle.compile(heddle.vjp(graph_of(AFFINE), ["x", "w"]))
    assert names(module.inputs) == ["x", "y.cotangent"]
    assert names(module.outputs) == ["y", "x.grad", "w.grad"]
    cotangent = np.float32([[1, 2], [3, 4]])
    outputs = module.run({"x": x, "y.cotangent": cotangent})
    assert_allclose(outputs["x.grad"], (cotangent * (y > 0)) @ W.T)
    assert_allclose(outputs["w.grad"], x.T @ (cotangent * (y > 0)))

    module = heddle.compile(heddle.jvp(graph_of(AFFINE), ["b"]))
    assert names(module.inputs) == ["x", "b.tangent"]
    assert_allclose(module.run({"x": x, "b.tangent": np.float32([5, 6])})["y.tangent"], [5, 6] * (y > 0))


@pytest.mark.parametrize(("wrt", "expected"), [(None, {"w", "b"}), (["*", "w"], {"x", "w", "b"})])
def test_takes_globs_and_defaults_to_the_weights(wrt, expected):
    outputs = names(heddle.compile(heddle.vjp(graph_of(AFFINE), wrt)).outputs)
    assert sorted(outputs) == sorted(["y", *(f"{name}.grad" for name in expected)])


def test_returns_only_the_outputs_that_are_asked_for(x):
    module = heddle.compile(heddle.vjp(graph_of(AFFINE), ["b"]), outputs=["b.grad", "product"])
    outputs = module.run({"x": x, "y.cotangent": np.ones((2, 2), np.float32)})
    assert list(outputs) == ["b.grad", "product"]
    assert_allclose(outputs["product"], x @ W)


def test_the_command_line_adds_gradients(affine_path, tmp_path, x, y):
    path = tmp_path / "m.heddle"
    subprocess.run(["heddle", "compile", affine_path, "--grad", "x", "--grad", "[b]", "-o", path], check=True)
    outputs = heddle.load(path).run({"x": x, "y.cotangent": np.ones((2, 2), np.float32)})
    assert_allclose(outputs["x.grad"], (y > 0) @ W.T)
    assert_allclose(outputs["b.grad"], (y > 0).sum(0))
    subprocess.run(["heddle", "check", affine_path, "--grad", "*"], check=True)


QUANTIZED = """
quantized (float[3] x, float[3] z, int64[3] n) => (float[3] y) <float step = {0.5}> {
    [narrow] q = QuantizeLinear(x, step)
    d = DequantizeLinear(q, step)
    y = Mul(d, z)
}
"""
POSITION = """
position (float[3] x) => (float[1] y) { [pick] i = ArgMax(x)  y = Cast<to = 1>(i) }
"""


@pytest.mark.parametrize("mode", [heddle.vjp, heddle.jvp])
@pytest.mark.parametrize(
    ("text", "wrt", "message"),
    [
        (QUANTIZED, ["x", "z"], 'cannot differentiate QuantizeLinear "narrow": it has no derivative'),
        (POSITION, ["x"], 'cannot differentiate ArgMax "pick": it has no derivative'),
        ("g (float[3] x) => (bool[3] y) { [test] y = IsNaN(x) }", ["x"], '"y" is bool, from IsNaN "test"'),
        (QUANTIZED, ["n"], '"n" is i64, and only floats have derivatives'),
        (QUANTIZED, ["w*"], r'no float input or weight matches "w\*"; there are "x", "z", "step"'),
        (POSITION, None, "the graph has no float weights"),
        (POSITION, [], "wrt is empty"),
        (POSITION, "x", "wrt must be a list"),
    ],
)
def test_refuses_with_the_reason(mode, text, wrt, message):
    with pytest.raises(heddle.Error, match=message):
        mode(graph_of(text), wrt)


def test_an_inactive_node_needs_no_derivative():
    ones = np.ones(3, np.float32)
    inputs = {"x": np.float32([0.4, 1.1, 2]), "z": ones, "n": np.int64(ones), "y.cotangent": ones}
    assert_allclose(heddle.compile(heddle.vjp(graph_of(QUANTIZED), ["z"])).run(inputs)["z.grad"], [0.5, 1, 2])


CHAIN = """
chain (double[3, 4] x, double[4, 4] a, double[4, 4] b, double[2] spare) => (double[3, 4] y, double[3, 4] z) {
    h = MatMul(x, a)
    y = MatMul(h, b)
    z = MatMul(x, b)
}
"""


@pytest.mark.parametrize(("wrt", "of", "products"), [("b", "y", 1), ("a", "y", 2), ("a", "z", 0)])
def test_leaves_out_what_no_gradient_needs(wrt, of, products):
    assert str(heddle.vjp(graph_of(CHAIN), [wrt], of=[of])).count("matmul_grad(") == products


def test_an_unused_input_has_a_zero_gradient():
    check_derivatives(graph_of(CHAIN), draw(x=(3, 4), a=(4, 4), b=(4, 4), spare=2))


def test_an_output_may_be_an_input_or_repeat_a_value():
    graph = graph_of("g (double[3] x) => (double[3] x, double[3] y) { y = Mul(x, x) }")
    check_derivatives(graph, draw(x=3))


@pytest.mark.parametrize("dims", [{"batch": (1, 9), "height": (1, 12)}, {}], ids=["ranges", "open"])
def test_one_module_serves_many_sizes(dims):
    graph = graph_of(NETWORK)
    function = heddle.compile(graph, dims=dims, optimize=False).run
    derivatives = Derivatives(graph, ["x", "filters", "w", "scale"], dims=dims)
    for batch, height in [(1, 1), (3, 6), (9, 11)] if dims else [(2, 3)]:
        derivatives.check(function, network_inputs(batch, height))


def test_a_size_may_depend_on_data():
    graph = graph_of("g (double[6] x, bool[6] keep) => (double[n] y) { e = Exp(x)  y = Compress(e, keep) }")
    inputs = {**draw(x=6), "keep": np.array([1, 0, 0, 1, 1, 0], bool)}
    check_derivatives(graph, inputs)
    with pytest.raises(heddle.Error, match=r'input "y\.cotangent" must have the shape of "y"'):
        heddle.compile(heddle.vjp(graph, ["x"])).run({**inputs, "y.cotangent": np.ones(2)})


def test_second_derivatives_in_all_four_orders():
    inputs = network_inputs(2, 3)
    graph = graph_of(NETWORK.replace("batch", "2").replace("height", "3"))
    wrt = ["x", "w", "scale"]
    once = {
        heddle.vjp: draw(**{"y.cotangent": (2, 5)}),
        heddle.jvp: draw(**{f"{name}.tangent": inputs[name].shape for name in ["filters"]}),
    }
    for mode, seeds in once.items():
        check_derivatives(mode(graph, ["filters"]), {**inputs, **seeds}, wrt)


def test_a_hessian_vector_product():
    graph = graph_of(
        "g (double[5] x) => (double y) { s = Softmax(x)  p = Mul(s, x)  y = ReduceL2<keepdims = 0>(p) }"
    )
    gradient = heddle.vjp(graph, ["x"])
    inputs, direction = {**draw(x=5), "y.cotangent": np.array(1.0)}, draw(x=5)
    expected = difference_quotient(heddle.compile(gradient).run, inputs, direction)["x.grad"]

    forward = heddle.compile(heddle.jvp(gradient, ["x"])).run({**inputs, "x.tangent": direction["x"]})
    assert_close(forward["x.grad.tangent"], expected, "forward over reverse")
    twice = heddle.compile(heddle.vjp(gradient, ["x"], of=["x.grad"]))
    assert_close(twice.run({**inputs, "x.grad.cotangent": direction["x"]})["x.grad2"], expected, "reverse")


@pytest.mark.parametrize(
    ("op", "attributes", "x", "expected"),
    [
        ("Relu", {}, [0, 1], [0, 1]),
        ("LeakyRelu", {"alpha": 0.25}, [-1, 0], [0.25, 1]),
        ("Abs", {}, [0, -1], [0, -1]),
        ("ReduceMax", {}, [2, 1, 2], [0.5, 0, 0.5]),
        ("ReduceProd", {}, [2, 0, 3], [0, 6, 0]),
        ("MaxPool", {"kernel_shape": [2]}, [[[1, 1, 1]]], [[[1, 1, 0]]]),
        ("ReduceL2", {}, [0, 0], [0, 0]),
        ("LpNormalization", {}, [0, 0], [0, 0]),
        ("LpPool", {"kernel_shape": [2]}, [[[0, 0, 3]]], [[[0, 0, 1]]]),
        ("Sigmoid", {}, [-1e4, 1e4], [0, 0]),
        ("Softplus", {}, [-1e4, 0, 1e4], [0, 0.5, 1]),
        ("Softmax", {}, [-np.inf, 1e4], [0, 0]),
        ("ReduceLogSumExp", {}, [-np.inf, 1e4, 1e4], [0, 0.5, 0.5]),
    ],
)
def test_ties_and_extremes(op, attributes, x, expected):
    case = Case(op, np.float32(x), **attributes)
    module = heddle.compile(heddle.vjp(case.model(), ["x0"]))
    ones = np.ones(module.inputs[1].shape, np.float32)
    assert_allclose(module.run({**case.inputs, "y0.cotangent": ones})["x0.grad"], expected, atol=1e-7)


def test_half_floats_sum_their_gradients_in_float32():
    graph = graph_of("g (float16[5000] x, float16[1] b) => (float16[5000] y) { y = Add(x, b) }")
    ones = np.ones(5000, np.float16)
    outputs = heddle.compile(heddle.vjp(graph, ["b"])).run({"x": ones, "b": ones[:1], "y.cotangent": ones})
    assert outputs["b.grad"] == np.float16(5000)


def flops_of(module):
    return sum(kernel["flops"] for kernel in module.report()["kernels"])


@pytest.mark.parametrize(("size", "stride"), [(3, 2), (1, 2), (5, 3), (4, 2)])
def test_a_strided_convolution_wastes_no_multiply_add(size, stride):
    geometry = {"strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}
    model = Case("Conv", np.zeros((1, 8, 12, 12), np.float32), weight(16, 8, size, size), **geometry).model()
    backward = heddle.compile(heddle.vjp(model, ["x0"]), outputs=["x0.grad"], optimize=False)
    assert flops_of(backward) == flops_of(heddle.compile(model, optimize=False))
    assert "scatter" not in backward.source("relay")


def test_an_activation_that_is_spelled_out_stores_only_its_input():
    graph = graph_of("""
        g (float[64, 64] x, float[64, 64] a, float[64, 64] b) => (float[64, 64] y) <float c = {0.7}> {
            h = MatMul(x, a)  s = Mul(h, c)  e = Erf(s)  p = Add(e, c)  g = Mul(h, p)  y = MatMul(g, b)
        }""")
    # The two products, the activation, and one kernel for each product's adjoint.
    assert len(heddle.compile(heddle.vjp(graph, ["x"])).report()["kernels"]) <= 5
