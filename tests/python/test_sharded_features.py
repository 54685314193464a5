"""Sharding together with gradients, state, control flow, a memory limit and every operator."""

import os
import re

import numpy as np
import pytest
from onnx import numpy_helper

import heddle
from operator_cases import CASES
from oracle import assert_same, run_onnxruntime
from sample_models import parse
from sharding_cases import assert_unsharded_numbers, checked, exchanges, random_case, random_inputs
from test_state import SPELLINGS, assert_generates, cache_model, compile_cache, empty_cache

GRAPHS = int(os.environ.get("HEDDLE_SHARDED_GRAPHS", "20"))
OPERATOR_STRIDE = int(os.environ.get("HEDDLE_SHARDED_OPERATOR_STRIDE", "29"))

LOSS = """loss (float[8, 6] x, float[8, 4] target, float[6, 12] w1, float[12, 4] w2) => (float loss) {
    wide = MatMul(x, w1)  h = Tanh(wide)  y = MatMul(h, w2)  miss = Sub(y, target)  square = Mul(miss, miss)
    loss = ReduceSum<keepdims = 0>(square)
}"""
ROWS = '[{"data"}, {}]'


def training_step(shardings, batch=8):
    """The exchanges of a step, once its gradients have matched those worked out by hand."""
    model = parse(LOSS.replace("[8,", f"[{batch},"))
    inputs = random_inputs(model)
    module = heddle.compile(heddle.vjp(model, wrt=["w*"]), mesh={"data": 2}, shardings=shardings)
    outputs = module.run(inputs | {"loss.cotangent": np.ones((), np.float32)}, device="emulator")
    x, target, w1, w2 = map(np.float64, inputs.values())
    h = np.tanh(x @ w1)
    slope = 2 * (h @ w2 - target)
    np.testing.assert_allclose(outputs["w2.grad"], h.T @ slope, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(outputs["w1.grad"], x.T @ (slope @ w2.T * (1 - h * h)), rtol=1e-4, atol=1e-4)
    return sorted(exchanges(module))


@pytest.mark.parametrize("batch", [2, 7])
def test_a_data_parallel_step_sums_the_loss_and_each_gradient(batch):
    assert training_step({"x": ROWS}, batch) == [("all_reduce", 4), ("all_reduce", 192), ("all_reduce", 288)]


def test_a_fully_sharded_step_gathers_each_weight_and_scatters_its_gradient():
    assert training_step({"x": ROWS, "h": ROWS, "y": ROWS, "w?": ROWS, "w?.grad": ROWS}) == [
        *[("all_gather", 192), ("all_gather", 288), ("all_reduce", 4)],
        *[("reduce_scatter", 96), ("reduce_scatter", 144)],
    ]


@pytest.mark.parametrize("seed", range(GRAPHS // 4))
def test_gradients_of_random_graphs(seed):
    case = random_case(seed)
    graph = heddle.vjp(case.model, wrt=["x*"])
    random = np.random.default_rng(seed)
    inputs = case.inputs | {
        f"{value.name}.cotangent": random.standard_normal(y.shape, np.float32)
        for value, y in zip(case.model.graph.output, run_onnxruntime(case.model, case.inputs), strict=True)
    }
    outputs = heddle.compile(graph, **case.options).run(inputs, device="emulator")
    for name, expected in heddle.compile(graph).run(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize(
    ("spelling", "x"),
    [(name, '[{}, {"a"}, {}, {}]') for name in SPELLINGS if name not in ("copied", "wide window")]
    + [("concat", '[{"a"}, {}, {}, {}]'), ("concat", '[{}, {}, {"a"}, {}]')],
)
def test_a_cache_is_right(spelling, x):
    context = compile_cache(spelling, mesh={"a": 2}, shardings={"x": x}).context(device="emulator")
    assert_generates(cache_model(spelling), context, empty_cache(spelling))


def test_only_the_new_rows_of_a_cache_are_gathered():
    module = compile_cache(mesh={"a": 2}, shardings={"x": '[{}, {"a"}, {}, {}]'})
    (gather,) = module.report()["collectives"]
    assert re.fullmatch('"new" from .* to keep it as state', gather["cause"])


def test_a_sort_divides_its_rows():
    graph = """g (float[4, 6, 300] x) => (float[4, 6, 3] y, int64[4, 6, 3] at) <int64[1] k = {3}>
        { y, at = TopK(x, k) }"""
    module = checked(graph, {"x": '[{"a"}, {"b"}, {}]'}, {"a": 2, "b": 3})
    assert exchanges(module) == []
    assert module.report()["sharding"]["values"]["at"] == '[{"a"}, {"b"}, {}]'


def test_an_operator_with_no_rule_is_replicated_and_reported():
    graph = "g (float[4, 6] x) => (int64[2, ?] y) { kept = Relu(x)  [find] y = NonZero(kept) }"
    module = checked(graph, {"x": '[{"a"}, {}]'})
    assert re.search(
        r'replicated: no sharding rule for the \w+ of NonZero "find"', str(module.report()["sharding"])
    )


BRANCH = """g (float[4, 6] x, float[6, 6] w) => (float[4, 6] y) <float zero = {0}> {
    h = MatMul(x, w)  total = ReduceSum<keepdims = 0>(h)  is_positive = Greater(total, zero)
    [choose] chosen = If(is_positive) <
        then_branch = a () => (float[4, 6] inner) { inner = MatMul(h, w) },
        else_branch = b () => (float[4, 6] other) { other = Neg(h) }>
    y = Add(chosen, x)
}"""


@pytest.mark.parametrize("sign", [1, -1])
def test_every_rank_takes_the_same_branch(sign):
    model = parse(BRANCH)
    module = heddle.compile(model, mesh={"a": 2, "b": 2}, shardings={"x": '[{"a"}, {}]', "w": '[{}, {"b"}]'})
    inputs = random_inputs(model)
    inputs["x"] *= sign
    assert_unsharded_numbers(module.run(inputs, device="emulator"), model, inputs)
    assert "replicated" in module.report()["sharding"]["values"]["chosen"]


def test_a_loop_takes_whole_operands_and_its_results_are_cut_again():
    graph = """g (float[5, 4, 3] x, float[1, 24, 3] w, float[1, 24, 6] r) => (float[5, 1, 4, 6] y) {
        bounded = Tanh(x)  states = LSTM<hidden_size = 6>(bounded, w, r)  y = Neg(states) }"""
    checked(
        graph,
        {"x": '[{}, {"a"}, {}]', "w": '[{}, {"b"}, {}]', "y": '[{"b"}, {}, {"a"}, {}]'},
        {"a": 2, "b": 2},
    )


def test_refuses_to_shard_a_value_inside_a_branch():
    with pytest.raises(heddle.Error, match='"inner" cannot be sharded: it is inside If "choose"'):
        heddle.compile(parse(BRANCH), mesh={"a": 2}, shardings={"inner": '[{"a"}, {}]'})


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_each_rank_streams_its_shards_under_a_memory_limit(target):
    weights = {f"w{i}": np.random.default_rng(i).standard_normal((64, 64), np.float32) / 8 for i in range(8)}
    lines = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(8))
    model = parse(f"g (float[4, 64] x0) => (float[4, 64] x8) {{ {lines} }}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    shardings = {"w[0246]": '[{}, {"a"}]', "w[1357]": '[{"a"}, {}]'}
    module = heddle.compile(model, target, mesh={"a": 2}, shardings=shardings, memory_limit=30_000)
    memory = module.report()["memory"]
    assert memory["peak_bytes"] <= 30_000 < memory["weight_bytes"] == 8 * 64 * 64 * 4 // 2
    inputs = random_inputs(model)
    assert_unsharded_numbers(module.run(inputs, device="emulator"), model, inputs)


@pytest.mark.parametrize("number", range(0, len(CASES), OPERATOR_STRIDE), ids=lambda n: f"{CASES[n].op}-{n}")
def test_an_operator_is_right_however_it_is_cut(number):
    case, random = CASES[number], np.random.default_rng(number)
    expected = case.expected()
    shardings = {}
    for name, x in (case.inputs | dict(zip(case.outputs, expected, strict=True))).items():
        dims = [["?"] for _ in range(x.ndim)]
        for axis in ('"a"', '"b"') if x.ndim and (name in case.inputs or random.random() < 0.3) else ():
            dims[random.integers(x.ndim)].insert(0, axis)
        shardings[name] = "[" + ", ".join("{" + ", ".join(dim) + "}" for dim in dims) + "]"
    module = heddle.compile(case.model(), mesh={"a": 2, "b": 3}, shardings=shardings)
    outputs = module.run(case.inputs, device="emulator")
    assert_same([outputs[name] for name in case.outputs], expected)
