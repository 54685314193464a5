"""Derivatives of the operators that run loops written by hand, at sizes where they do."""

import numpy as np
import pytest

import heddle
from derivatives import Derivatives, check_derivatives, draw_like, inner
from operator_cases import CASES
from sample_models import parse

random = np.random.default_rng(0)
TARGETS = pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])


def device_for(target):
    return "cpu" if target == "cpu" else "emulator"


@TARGETS
def test_a_determinant_has_a_derivative_at_any_rank(target):
    x = random.standard_normal((6, 4, 4))
    x[1, :, 0] = x[2, 1] = x[3, :, :2] = x[4] = 0
    x[5, :, 1] = 2 * x[5, :, 0]
    graph = heddle.from_onnx(parse("f (double[6, 4, 4] x) => (double[6] y) { y = Det(x) }"))
    np.testing.assert_allclose(heddle.compile(graph).run({"x": x})["y"], np.linalg.det(x), atol=1e-12)
    check_derivatives(graph, {"x": x}, target=target, device=device_for(target))


@TARGETS
@pytest.mark.parametrize(
    ("reduction", "width"), [("none", 3), ("add", 3), ("add", 9), ("mul", 3), ("max", 3)]
)
def test_a_large_scatter_with_repeated_indices(reduction, width, target):
    graph = parse(f"""f (double[101, {width}] x, int64[300, 1] k, double[300, {width}] u) => (double[] y) {{
        y = ScatterND<reduction = "{reduction}">(x, k, u)
    }}""")
    inputs = {"x": random.standard_normal((101, width)), "u": random.standard_normal((300, width))}
    inputs["u"][0] = 0
    inputs["k"] = random.integers(90, size=(300, 1))
    check_derivatives(heddle.from_onnx(graph), inputs, target=target, device=device_for(target))


def test_a_long_scan_of_sorted_values():
    graph = parse("""f (double[2, 700] x) => (double[2, 300] y) <int64[1] k = {300}, int64 axis = {1}> {
        best, places = TopK(x, k)  y = CumSum(best, axis)
    }""")
    check_derivatives(heddle.from_onnx(graph), {"x": random.permutation(1400).reshape(2, 700) / 1000})


@TARGETS
def test_a_recurrence_that_is_computed_in_float32(target):
    case = next(case for case in CASES if case.op == "LinearAttention")
    graph, inputs = heddle.from_onnx(case.model()), case.inputs
    function = heddle.compile(graph).run
    tangents, cotangents = (
        {name: np.float32(seed) for name, seed in draw_like(arrays, random).items()}
        for arrays in (inputs, function(inputs))
    )
    both = Derivatives(graph, list(inputs), device_for(target), target=target)
    _, pushed = both.run(both.forward, inputs, tangents, list(cotangents))
    _, gradients = both.run(both.reverse, inputs, cotangents, list(inputs))
    step = 1e-3
    ahead, behind = (
        function({name: np.float32(x + sign * step * tangents[name]) for name, x in inputs.items()})
        for sign in (1, -1)
    )
    slope = (inner(cotangents, ahead) - inner(cotangents, behind)) / (2 * step)
    assert inner(cotangents, pushed) == pytest.approx(slope, rel=2e-3)
    assert inner(tangents, gradients) == pytest.approx(slope, rel=2e-3)
