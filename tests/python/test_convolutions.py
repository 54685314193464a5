"""The CPU's special ways with convolutions: Winograd tiles, narrow groups, phases and transposed results."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import heddle
from oracle import run_onnxruntime

TARGETS = ["cpu", "cpu:x86-64-v3"] if "avx2" in Path("/proc/cpuinfo").read_text() else ["cpu"]
PADDED = "Conv<pads = [1, 1, 1, 1]>"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def filters(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def model_of(shape, body, **constants):
    header = '<ir_version: 9, opset_import: ["" : 20]>'
    model = onnx.parser.parse_model(f"{header} g (float[{', '.join(map(str, shape))}] x) => () {{ {body} }}")
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("y"))
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(a), name) for name, a in constants.items()
    )
    return model


def check(module, model, x):
    y = module.run({"x": x}, threads=3)["y"]
    np.testing.assert_allclose(y, run_onnxruntime(model, {"x": x})[0], rtol=1e-5, atol=2e-5)
    np.testing.assert_array_equal(y, module.run({"x": x}, threads=1)["y"])


def in_tiles(model, **options):
    module = heddle.compile(model, **options)
    assert "block winograd" in module.source("tir")
    return module


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("shape", "count", "pads"),
    [
        ((1, 32, 30, 23), 48, [1, 1, 1, 1]),
        ((3, 37, 13, 19), 51, [0, 2, 1, 0]),
        ((1, 80, 14, 14), 70, [1, 1, 1, 1]),
    ],
)
def test_winograd_at_ragged_sizes(target, shape, count, pads):
    model = model_of(shape, f"y = Conv<pads = {pads}>(x, w)", w=filters(count, shape[1], 3, 3))
    check(in_tiles(model, target=target), model, normal(*shape))


def test_winograd_with_producers_followers_and_shared_weights():
    body = f"""
        r = Relu(x)  j = Concat<axis = 1>(x, r)  a = {PADDED}(j, w, b)  s = Sigmoid(a)
        c = {PADDED}(s, w)  t = Add(c, s)  y = Transpose<perm = [0, 2, 3, 1]>(t)"""
    model = model_of((2, 24, 17, 20), body, w=filters(48, 48, 3, 3), b=normal(48))
    check(in_tiles(model), model, normal(2, 24, 17, 20))


def test_winograd_with_open_sizes():
    model = model_of(("n", 32, "h", "w"), f"c = {PADDED}(x, k)  y = Relu(c)", k=filters(40, 32, 3, 3))
    module = in_tiles(model, dims={"n": (1, 3), "h": (1, 40), "w": (1, 50)})
    for n, h, w in [(1, 1, 1), (3, 7, 50), (2, 40, 9)]:
        check(module, model, normal(n, 32, h, w))


@pytest.mark.parametrize("target", TARGETS)
def test_winograd_keeps_infinities_and_nans_to_their_windows(target):
    model = model_of((1, 32, 22, 22), f"y = {PADDED}(x, w)", w=filters(40, 32, 3, 3))
    x = normal(1, 32, 22, 22)
    x[0, 3, 5, 6], x[0, 31, 21, 21], x[0, 0, 12, 0], x[0, 9, 13, 1] = np.nan, np.inf, -np.inf, np.inf
    check(in_tiles(model, target=target), model, x)


def test_sums_of_small_integers_stay_exact():
    model = model_of((1, 32, 24, 24), f"y = {PADDED}(x, w)", w=np.round(3 * normal(32, 32, 3, 3)))
    x = np.round(50 * normal(1, 32, 24, 24))
    np.testing.assert_array_equal(
        heddle.compile(model).run({"x": x})["y"], run_onnxruntime(model, {"x": x})[0]
    )


def test_winograd_gives_the_same_bits_under_a_memory_limit():
    model = model_of((1, 128, 20, 20), f"c = {PADDED}(x, w)  y = Relu(c)", w=filters(256, 128, 3, 3))
    inputs = {"x": normal(1, 128, 20, 20)}
    limited = in_tiles(model, memory_limit="3MiB")
    np.testing.assert_array_equal(limited.run(inputs)["y"], in_tiles(model).run(inputs)["y"])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("groups", "channels", "count", "stride"), [(9, 4, 4, 1), (8, 4, 8, 2), (13, 4, 2, 1), (11, 1, 2, 1)]
)
def test_narrow_groups(target, groups, channels, count, stride):
    body = f"""c = Conv(x, u)
        y = Conv<group = {groups}, pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(c, w)"""
    weights = {"u": filters(groups * channels, 5, 1, 1), "w": filters(groups * count, channels, 3, 3)}
    model = model_of((2, 5, 9, 11), body, **weights)
    check(heddle.compile(model, target=target), model, normal(2, 5, 9, 11))


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("y = ConvTranspose<strides = [2, 2]>(x, w)", (8, 32, 2, 2)),
        ("y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)", (8, 16, 4, 4)),
        ('c = Conv(x, w)  y = DepthToSpace<blocksize = 2, mode = "CRD">(c)', (64, 8, 1, 1)),
    ],
)
def test_columns_that_are_dealt_out(body, weights):
    model = model_of((1, 8, 9, 13), body, w=filters(*weights))
    check(heddle.compile(model), model, normal(1, 8, 9, 13))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(3, 37, 50), (20, 16, 32), (40, 6, 22)])
def test_transposes_in_registers(target, shape):
    model = model_of(shape, "t = Transpose<perm = [0, 2, 1]>(x)  y = Add(t, b)", b=normal(shape[1]))
    module = heddle.compile(model, target=target)
    check(module, model, normal(*shape))
    assert "masked.scatter" not in module.source("source")


def test_without_winograd_a_large_pixel_stays_in_its_own_windows():
    model = model_of((1, 48, 20, 20), f"y = {PADDED}(x, w)", w=filters(48, 48, 3, 3))
    x = normal(1, 48, 20, 20)
    x[0, 5, 9, 9] = 1e9
    assert "winograd" in heddle.compile(model).source("tir")
    check(heddle.compile(model, winograd=False), model, x)


def test_a_limit_that_transformed_filters_would_break_is_met_without_them():
    model = model_of((1, 130, 13, 14), f"c = {PADDED}(x, w) y = Relu(c)", w=filters(127, 130, 3, 3))
    check(heddle.compile(model, memory_limit="350KiB"), model, normal(1, 130, 13, 14))
