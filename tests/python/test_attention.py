"""That attention is found however it is spelled, becomes one kernel, and keeps its answers."""

import numpy as np
import pytest

import heddle
from attention_models import GUARDED, SCALED, WEIGHTED, Heads, attend, hiding, parse, spelled, spellings
from oracle import assert_same, run_onnxruntime

RAGGED = Heads(queries=37, keys=131, size=12, value_size=20, batch=2)


def fused_kernels(module):
    return sum("attention" in kernel["name"] for kernel in module.report()["kernels"])


def check(model, inputs, expected, **options):
    module = heddle.compile(model, **options)
    assert fused_kernels(module) == len(module.report()["kernels"]) == 1
    assert_same([module.run(inputs)["y"]], [expected.astype(inputs["v"].dtype)])
    return module


@pytest.mark.parametrize("name", spellings(RAGGED))
def test_each_spelling_is_one_kernel_with_the_answer_of_the_original(name):
    model, inputs, expected = spelled(RAGGED, name)
    check(model, inputs, expected)
    assert_same([heddle.compile(model, optimize=False).run(inputs)["y"]], [np.float32(expected)])


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_other_types(dtype):
    check(*spelled(Heads(48, 70, dtype=dtype), "operator with a mask and a cap"))


def test_a_softmax_in_double_precision():
    inputs = RAGGED.sample()
    model = parse(RAGGED.declared(), "y = Attention<softmax_precision = 11>(q, k, v)")
    check(model, inputs, attend(*inputs.values()))


def test_heads_are_split_shared_out_and_joined_in_the_same_kernel():
    body = """qr = Reshape(qx, split) q = Transpose<perm = [0, 2, 1, 3]>(qr)
        ku = Unsqueeze(kx, two) ke = Expand(ku, groups) k = Reshape(ke, heads)
        vu = Unsqueeze(v, two) ve = Expand(vu, groups) vr = Reshape(ve, heads)"""
    body += f""" {SCALED} t = Add(s, bias) p = Softmax(t) o = MatMul(p, vr)
        ot = Transpose<perm = [0, 2, 1, 3]>(o) joined = Reshape(ot, tokens) y = Relu(joined)"""
    heads = Heads(40, 33, size=8, heads=6, key_heads=2, batch=2)
    q, k, v = heads.sample().values()
    inputs = {"qx": q.swapaxes(1, 2).reshape(2, 40, 48), "kx": k, "v": v}
    constants = heads.constants() | {
        "split": [2, 40, 6, 8],
        "two": [2],
        "groups": [2, 2, 3, 33, 8],
        "heads": [2, 6, 33, 8],
        "tokens": [2, 40, 48],
        "bias": np.random.default_rng(2).standard_normal((6, 40, 33), dtype=np.float32),
    }
    model = parse({name: ("float", x.shape) for name, x in inputs.items()}, body, constants)
    check(model, inputs, run_onnxruntime(model, inputs)[0])


@pytest.mark.parametrize("shown", ["s", "p"])
def test_scores_that_are_needed_elsewhere_are_still_given(shown):
    model = parse(RAGGED.declared(), SCALED + "t = Identity(s)" + WEIGHTED, RAGGED.constants(), f"y, {shown}")
    module, inputs = heddle.compile(model), RAGGED.sample()
    assert fused_kernels(module) == 0
    assert_same(list(module.run(inputs).values()), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    "body",
    [
        "p = Softmax<axis = 2>(s) y = MatMul(p, v)",
        "p = LogSoftmax(s) y = MatMul(p, v)",
        "e = Softmax(s) p = Mul(e, s) y = MatMul(p, v)",
        "m = ReduceMax(s, last) d = Sub(s, m) e = Exp(d) n = ReduceSum(d, last) p = Div(e, n)"
        " y = MatMul(p, v)",
    ],
)
def test_what_only_resembles_attention_is_left_alone(body):
    heads = Heads(32, 32)
    model, inputs = parse(heads.declared(), SCALED + body, heads.constants()), heads.sample()
    module = heddle.compile(model)
    assert fused_kernels(module) == 0
    np.testing.assert_allclose(
        module.run(inputs)["y"], run_onnxruntime(model, inputs)[0], rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("ending", [WEIGHTED, GUARDED])
def test_nans_and_infinities_spread_as_in_the_original(ending):
    model = parse(RAGGED.declared(), SCALED + "t = Identity(s)" + ending, RAGGED.constants())
    inputs = RAGGED.sample()
    inputs["q"][0, 0, 3, 0] = np.nan
    inputs["k"][0, 1, 100, 0] = np.inf
    inputs["v"][1, 0, 130, 5] = np.nan
    check(model, inputs, heddle.compile(model, optimize=False).run(inputs)["y"])


def test_a_triangle_of_the_lowest_float_keeps_its_empty_rows_even():
    heads = Heads(queries=150, keys=100)
    check(*spelled(heads, "constant triangle"))


def test_open_lengths_with_a_mask_made_from_ranges():
    declared = {
        "q": ("float", (1, 2, "n", 16)),
        "k": ("float", (1, 2, "m", 16)),
        "v": ("float", (1, 2, "m", 16)),
    }
    body = """ns = Shape<start = 2, end = 3>(q) n = Squeeze(ns)
        ms = Shape<start = 2, end = 3>(k) m = Squeeze(ms)
        past = Sub(m, n) rows = Range(past, m, one) row = Unsqueeze(rows, last) key = Range(none, m, one)
        sees = LessOrEqual(key, row) b = Where(sees, zero, minus_infinity) """
    constants = Heads(1, 1).constants() | {"none": 0, "one": 1}
    module = heddle.compile(
        parse(declared, body + SCALED + "t = Add(s, b)" + GUARDED, constants),
        dims={"n": (1, 256), "m": (1, 256)},
    )
    assert fused_kernels(module) == len(module.report()["kernels"]) == 1
    for heads in (Heads(1, 1), Heads(1, 77), Heads(130, 130), Heads(70, 201), Heads(90, 20)):
        inputs = heads.sample()
        expected = attend(*inputs.values(), hiding(heads.triangle()), empty=0)
        assert_same([module.run(inputs)["y"]], [np.float32(expected)])


def test_a_sliding_window():
    heads = Heads(200, 200)
    body = "y = Attention<left_window_size = 30, right_window_size = 5>(q, k, v)"
    band = np.tri(200, k=5, dtype=bool) & ~np.tri(200, k=-31, dtype=bool)
    inputs = heads.sample()
    check(parse(heads.declared(), body, opset=25), inputs, attend(*inputs.values(), hiding(band)))
