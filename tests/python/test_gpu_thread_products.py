"""Products without matrix units: their answers against float64, and what the default kernels cost."""

import re

import numpy as np
import pytest

import heddle
from gpu_products import (
    LAYOUTS,
    assert_computes,
    compile_with,
    conv,
    counters,
    model_of,
    normal,
    on_every_target,
    spilled_bytes,
)

F32 = np.float32


def check(target, body, arrays, reference, **options):
    module, inputs = compile_with(target, body, arrays, **options)
    assert_computes(module, inputs, arrays, reference)
    return module


def check_in_batch(target, arrays, typical_batch):
    """Tiles follow the typical size, so a single product can have the kernel of a large batch."""
    shapes = {name: ("batch", *array.shape[1:]) for name, array in arrays.items()}
    dims = {"batch": (1, typical_batch, typical_batch)}
    return check(target, "y = MatMul(a, b)", arrays, lambda a, b: a @ b, shapes=shapes, dims=dims)


@on_every_target
@pytest.mark.parametrize("typical_batch", [2, 64, 1024])
@pytest.mark.parametrize(("m", "n", "k"), [(128, 128, 48), (131, 133, 37)])
def test_tiles_of_every_size_whole_or_ragged(target, typical_batch, m, n, k):
    module = check_in_batch(target, normal(F32, a=(1, m, k), b=(1, k, n)), typical_batch)
    assert "pipeline(" in module.source("tir")


@on_every_target
@pytest.mark.parametrize(("m", "n"), [(1, 70), (70, 1), (3, 21), (9, 7)])
def test_a_thin_result_still_has_threads_to_fill_its_windows(target, m, n):
    module = check(target, "y = MatMul(a, b)", normal(F32, a=(m, 41), b=(41, n)), lambda a, b: a @ b)
    assert min(map(int, re.findall(r"thread_x for \w+ in (\d+)", module.source("tir")))) >= 32


@on_every_target
@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_other_types_fit_the_largest_tile(target, dtype):
    arrays = normal(F32, a=(1, 130, 35), b=(1, 35, 129))
    check_in_batch(target, {name: (9 * array).astype(dtype) for name, array in arrays.items()}, 1024)


@on_every_target
@pytest.mark.parametrize("name", LAYOUTS)
def test_operands_and_results_in_any_layout(target, name):
    body, a, b, reference = LAYOUTS[name]
    check(target, body, normal(F32, a=a, b=b), reference, constants=["b"] if name == "transposed" else [])


@on_every_target
def test_a_long_sum_for_a_small_result_is_split_without_atomics(target):
    arrays = normal(F32, a=(5, 1111), b=(1111, 27), bias=(27,))
    body = "s = Gemm(a, b, bias) y = Relu(s)"
    module = check(target, body, arrays, lambda a, b, bias: np.maximum(a @ b + bias, 0), constants=["b"])
    assert "rfactor" in module.source("tir")
    assert not re.search(r"\batom\.|\bred\.|_atomic_", module.source("asm"))


@on_every_target
def test_symbolic_extents(target):
    model = model_of("y = MatMul(a, b)", normal(F32, a=1, b=1), shapes={"a": ("m", "k"), "b": ("k", "n")})
    module = heddle.compile(model, target=target, dims={"m": (1, 50), "k": (1, 700), "n": (1, 70)})
    for m, k, n in [(1, 1, 1), (50, 700, 70), (17, 133, 9)]:
        # Whole numbers, whose sums are exact in any order.
        a, b = (np.round(9 * array) for array in normal(F32, a=(m, k), b=(k, n)).values())
        actual = module.run({"a": a, "b": b}, device="emulator")["y"]
        np.testing.assert_array_equal(actual, np.float64(a) @ np.float64(b))


@on_every_target
@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 16, 7, 9), (20, 16, 3, 3), {"pad": 1}),
        ((1, 3, 13, 11), (10, 3, 5, 5), {"pad": 2, "stride": 2}),
        ((1, 144, 5, 5), (18, 72, 3, 3), {"pad": 1, "groups": 2}),
    ],
)
def test_convolution(target, x, w, options):
    pad, stride, groups = options["pad"], options.get("stride", 1), options.get("groups", 1)
    body = f"y = Conv<pads = {[pad] * 4}, strides = {[stride] * 2}, group = {groups}>(x, w)"
    check(target, body, normal(F32, x=x, w=w), lambda x, w: conv(x, w, **options), constants=["w"])


@on_every_target
def test_the_largest_tile_reads_each_byte_once_without_conflicts_or_spills(tmp_path, target):
    arrays = normal(F32, a=(1, 128, 64), b=(1, 64, 128))
    module = check_in_batch(target, arrays, 1024)
    counted = counters(module, arrays, tmp_path)
    assert counted["bank_conflicts"] == 0
    assert 32 * counted["sectors_read"] == counted["global_bytes_read"] == 2 * 128 * 64 * 4
    assert spilled_bytes(module, target, tmp_path) == 0
