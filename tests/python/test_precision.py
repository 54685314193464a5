"""Float32 models at a lower precision. References are float64, or ONNX Runtime in float32."""

import re

import ml_dtypes
import numpy as np
import onnx.numpy_helper
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import parse

GPU = "nvptx:sm_80"
TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
ERRORS = {"f16": 3e-3, "bf16": 3e-2}


def normal(*shape, scale=1.0):
    return np.float32(scale * np.random.default_rng(shape).standard_normal(shape))


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def device_of(module):
    return "cpu" if module.report()["target"].startswith("cpu") else "emulator"


def run(module, inputs):
    return list(module.run(inputs, device=device_of(module)).values())


def assert_near(actual, expected, precision):
    for got, wanted in zip(actual, expected, strict=True):
        assert got.dtype == wanted.dtype
        assert np.linalg.norm(got - wanted) <= ERRORS[precision] * np.linalg.norm(wanted)


def weight_bytes(module):
    return module.report()["memory"]["weight_bytes"]


def rounded(x, precision):
    if precision == "tf32":
        return np.float64(((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32))
    return np.float64(x.astype(TYPES[precision]))


PRODUCT = "g (float[19, 40] x) => (y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("precision", TYPES)
@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80", GPU, "rocm:gfx942"])
def test_factors_are_rounded_and_nothing_else(target, precision):
    x, w = normal(19, 40), normal(40, 24)
    module = heddle.compile(with_weights(PRODUCT, w=w), target=target, precision=precision)
    data = x if target == "cpu" else rounded(x, precision)
    assert_same(run(module, {"x": x}), [np.float32(data @ rounded(w, precision))])
    assert module.report()["precision"] == precision
    assert len(module.report()["kernels"]) == 1


def test_tf32_changes_nothing_without_matrix_units():
    x, w = normal(19, 40), normal(40, 24)
    module = heddle.compile(with_weights(PRODUCT, w=w), precision="tf32")
    assert_same(run(module, {"x": x}), [x @ w])


def encoder():
    text = """g (int64[1, seq] ids, float[1, seq] keep) => (y)
    <int64[4] heads = {1, -1, 2, 16}, int64[3] joined = {1, -1, 32},
     float one = {1}, float lowest = {-3.4028235e38}> {
        e = Gather(table, ids)  h = LayerNormalization(e, gain)
        q0 = MatMul(h, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
        k0 = MatMul(h, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
        v0 = MatMul(h, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
        hidden = Sub(one, keep)  mask = Mul(hidden, lowest)
        s0 = MatMul(q, k)  s = Add(s0, mask)  p = Softmax(s)
        o0 = MatMul(p, v)  o1 = Transpose<perm = [0, 2, 1, 3]>(o0)  o = Reshape(o1, joined)
        d = MatMul(o, wo)  r = Add(d, h)  y = LayerNormalization(r, gain)
    }"""
    weights = dict(zip(("wq", "wk", "wv", "wo"), normal(4, 32, 32, scale=0.1), strict=True))
    return with_weights(text, table=normal(200, 32), gain=1 + normal(32, scale=0.1), **weights)


@pytest.mark.parametrize(("target", "precision"), [("cpu", "f16"), (GPU, "f16"), ("rocm:gfx942", "bf16")])
def test_an_encoder_halves_its_weights_and_gains_no_kernel(target, precision):
    model = encoder()
    exact = heddle.compile(model, target=target, dims={"seq": (1, 24)})
    module = heddle.compile(model, target=target, dims={"seq": (1, 24)}, precision=precision)
    assert len(module.report()["kernels"]) <= len(exact.report()["kernels"])
    assert weight_bytes(module) < 0.55 * weight_bytes(exact)
    if target != "cpu":
        assert re.search(r"%h: b?f16", module.source("relay")), "a skip connection does not need float32"
    # Where every key is masked, a mask of minus infinity would give NaN.
    for keep in (np.arange(21) < 15, np.zeros(7)):
        inputs = {"ids": 9 * np.arange(len(keep))[None], "keep": np.float32(keep)[None]}
        assert_near(run(module, inputs), run_onnxruntime(model, inputs), precision)


def test_convolutions_pass_16_bits_between_them():
    text = """g (float[1, 3, 9, 9] x) => (y) {
        a0 = Conv<pads = [1, 1, 1, 1]>(x, w1)  a = Relu(a0)
        b0 = Conv<pads = [1, 1, 1, 1]>(a, w2)  b1 = Add(b0, a)  b = Relu(b1)  y = Conv(b, w2) }"""
    model = with_weights(text, w1=normal(16, 3, 3, 3), w2=normal(16, 16, 3, 3, scale=0.1))
    module = heddle.compile(model, target=GPU, precision="f16")
    assert len(re.findall(r"f16\[1, 16, 9, 9\]", module.source("relay"))) >= 2
    inputs = {"x": normal(1, 3, 9, 9)}
    assert_near(run(module, inputs), run_onnxruntime(model, inputs), "f16")


X, W = normal(8, 16), normal(16, 16)
STAYS_EXACT = {
    "a weight that overflows": ("y = MatMul(x, w)", {"w": np.abs(W) * np.float32(1e5)}),
    "a weight that underflows": ("y = MatMul(x, w)", {"w": W * np.float32(1e-8)}),
    "what follows a huge factor": (
        "a = Mul(x, c)  b = MatMul(a, w)  y = MatMul(b, w)",
        {"c": np.float32(1e6)},
    ),
    "a masked factor": ("m = Less(x, zero)  a = Where(m, c, x)  y = MatMul(a, w)", {"c": np.float32(-1e9)}),
    "an exponential": ("a = Mul(x, c)  e = Exp(a)  y = MatMul(e, w)", {"c": np.float32(8)}),
    "positions": (
        "a = Mul(x, c)  i = Cast<to = 7>(a)  p = Cast<to = 1>(i)  y = MatMul(p, w)",
        {"c": np.float32(3e3)},
    ),
    "whole numbers": ("y = MatMul(x, w)", {"w": np.arange(4001, 4257, dtype=np.float32).reshape(16, 16)}),
    "a phase": ("a = MatMul(x, w)  b = Neg(a)  y = Sin(b)", {}),
    "an index": ("a = MatMul(x, w)  b = Mul(a, c)  y = Floor(b)", {"c": np.float32(100)}),
}


@pytest.mark.parametrize("case", STAYS_EXACT)
def test_products_that_would_suffer_stay_in_float32(case):
    body, weights = STAYS_EXACT[case]
    weights = {"w": W} | {name: np.asarray(w) for name, w in weights.items()}
    model = with_weights(f"g (float[8, 16] x) => (y) <float zero = {{0}}> {{ {body} }}", **weights)
    (y,) = run(heddle.compile(model, target=GPU, precision="f16"), {"x": X})
    (expected,) = run_onnxruntime(model, {"x": X})
    assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


def test_a_running_sum_keeps_its_small_steps():
    steps = "".join(f"p{i} = MatMul(h{i}, w)  h{i + 1} = Add(h{i}, p{i})  " for i in range(6))
    w = np.full((16, 16), 2.0**-14, np.float32)
    model = with_weights(f"g (float[4, 16] h0) => (h6) {{ {steps} }}", w=w)
    (y,) = run(heddle.compile(model, target=GPU, precision="bf16"), {"h0": np.ones((4, 16), np.float32)})
    assert_allclose(y, (1 + 2.0**-10) ** 6, rtol=1e-4)


@pytest.mark.parametrize("target", ["cpu", GPU])
def test_state_and_loops_carry_float32(target):
    text = """g (float[2, 16] x, float[2, 16] total) => (y, float[2, 16] next) <int64 n = {3}> {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[2, 16] h) => (bool on, float[2, 16] out) {
            on = Identity(go)  p = MatMul(h, w)  out = Tanh(p) }>
        step = MatMul(y, w)  next = Add(total, step) }"""
    model = with_weights(text, w=normal(16, 16, scale=0.2))
    module = heddle.compile(model, target=target, precision="f16", state={"next": "total"})
    assert weight_bytes(module) < weight_bytes(heddle.compile(model, target=target))
    context = module.context(device=device_of(module))
    inputs = {"x": normal(2, 16), "total": np.full((2, 16), 1e4, np.float32)}
    y, total = run_onnxruntime(model, inputs)
    assert_near([context.run(inputs)["y"]], [y], "f16")
    assert_allclose(context.state()["total"], total, atol=5e-3)


TWO_LAYERS = "g (float[8, 64] x) => (y) { a = MatMul(x, up)  b = Relu(a)  y = MatMul(b, down) }"


@pytest.mark.parametrize(
    "options",
    [
        {"target": GPU, "mesh": {"a": 2}, "shardings": {"up": '[{}, {"a"}]', "down": '[{"a"}, {}]'}},
        {"memory_limit": 48 << 10},
        {"optimize": False},
    ],
    ids=["sharded", "streamed", "unoptimized"],
)
def test_with_other_options(options):
    model = with_weights(TWO_LAYERS, up=normal(64, 256), down=normal(256, 64))
    module = heddle.compile(model, precision="f16", **options)
    assert weight_bytes(module) <= 2 * 64 * 256 * 2 / options.get("mesh", {"a": 1})["a"]
    assert_near(run(module, {"x": normal(8, 64)}), run_onnxruntime(model, {"x": normal(8, 64)}), "f16")


def test_derivatives_take_bf16_and_refuse_f16():
    w = normal(40, 24)
    graph = heddle.vjp(heddle.from_onnx(with_weights(PRODUCT, w=w)), wrt=["x"])
    with pytest.raises(heddle.Error, match=r"f16 does not suit derivatives or training.*use bf16"):
        heddle.compile(graph, precision="f16")
    inputs = {"x": normal(19, 40), "y.cotangent": normal(19, 24, scale=1e-9)}
    gradient = heddle.compile(graph, target=GPU, precision="bf16").run(inputs, device="emulator")["x.grad"]
    assert_near([gradient], [inputs["y.cotangent"] @ w.T], "bf16")


def test_a_saved_module_keeps_its_precision(tmp_path):
    module = heddle.compile(with_weights(PRODUCT, w=normal(40, 24)), precision="bf16")
    module.save(tmp_path / "m.heddle")
    loaded = heddle.load(tmp_path / "m.heddle")
    assert loaded.report()["precision"] == "bf16"
    assert_array_equal(run(loaded, {"x": normal(19, 40)}), run(module, {"x": normal(19, 40)}))


def test_an_unknown_precision_is_refused():
    with pytest.raises(heddle.Error, match='no precision "f8"; the precisions are f32, tf32, f16, bf16'):
        heddle.compile(with_weights(PRODUCT, w=normal(40, 24)), precision="f8")
