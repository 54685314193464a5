"""Products on matrix units: their answers against float64, and what the default kernels cost."""

import re

import ml_dtypes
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
from oracle import assert_same, run_onnxruntime

F16, BF16 = np.float16, ml_dtypes.bfloat16


def compiled(target, body, arrays, launches=1, **options):
    """Returns the module, which must use the matrix unit, and its inputs."""
    module, inputs = compile_with(target, body, arrays, **options)
    assert re.search(r"mma\.sync|v_mfma", module.source("asm"))
    assert launches is None or len(module.report()["kernels"]) == launches
    return module, inputs


def check(target, body, arrays, reference, **options):
    module, inputs = compiled(target, body, arrays, **options)
    assert_computes(module, inputs, arrays, reference)


def rounded(x, like):
    return np.float64(x.astype(like))


@on_every_target
@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"),
    [(F16, 128, 64, 96), (BF16, 64, 96, 160), (F16, 70, 45, 77), (BF16, 33, 100, 50), (F16, 1, 200, 264)],
)
def test_matmul_with_bias_and_activation_is_one_kernel(target, dtype, m, n, k):
    arrays = normal(dtype, a=(m, k), b=(k, n), bias=(n,))
    check(target, "s = Gemm(a, b, bias) y = Relu(s)", arrays, lambda a, b, bias: np.maximum(a @ b + bias, 0))


@pytest.mark.parametrize("target", ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx90a"])
def test_other_architectures(target):
    check(target, "y = MatMul(a, b)", normal(BF16, a=(40, 72), b=(72, 56)), lambda a, b: a @ b)


@pytest.mark.parametrize("target", ["cuda:sm_75", "rocm:gfx1100"])
def test_targets_without_matrix_units_keep_plain_threads(target):
    arrays = normal(F16, a=(32, 32), b=(32, 32))
    assert "tensorize" not in heddle.compile(model_of("y = MatMul(a, b)", arrays), target=target).source(
        "tir"
    )


@on_every_target
@pytest.mark.parametrize("name", LAYOUTS)
def test_operands_and_results_in_any_layout(target, name):
    body, a, b, reference = LAYOUTS[name]
    check(target, body, normal(F16, a=a, b=b), reference, constants=["b"] if name == "vector" else [])


@on_every_target
def test_symbolic_extents(target):
    shapes = {"a": ("batch", "m", "k"), "b": ("k", "n")}
    dims = {"batch": (1, 3), "m": (1, 50), "k": (1, 100), "n": (1, 70)}
    module, _ = compiled(target, "y = MatMul(a, b)", normal(F16, a=1, b=1), shapes=shapes, dims=dims)
    for batch, m, k, n in [(1, 1, 1, 1), (3, 50, 100, 70), (2, 17, 33, 9)]:
        arrays = normal(F16, a=(batch, m, k), b=(k, n))
        expected = np.float64(arrays["a"]) @ np.float64(arrays["b"])
        assert_same([module.run(arrays, device="emulator")["y"]], [F16(expected)])


@on_every_target
def test_a_long_sum_for_a_small_result_is_split_without_atomics(target):
    arrays = normal(F16, a=(3, 5000), b=(5000, 24), bias=(24,))
    check(target, "y = Gemm(a, b, bias)", arrays, lambda a, b, bias: a @ b + bias, launches=None)
    module, _ = compiled(target, "y = MatMul(a, b)", arrays, launches=None)
    assert "rfactor" in module.source("tir")
    assert not re.search(r"\batom\.|\bred\.|_atomic_", module.source("asm"))


@on_every_target
@pytest.mark.parametrize(
    ("dtype", "x", "w", "options", "constants"),
    [
        (F16, (2, 16, 8, 8), (32, 16, 3, 3), {"pad": 1}, ["w"]),
        (BF16, (1, 3, 13, 11), (10, 3, 5, 5), {"pad": 2, "stride": 2}, []),
        (F16, (2, 24, 4, 6), (20, 24, 1, 1), {}, ["w"]),
        (BF16, (1, 16, 7, 7), (18, 8, 3, 3), {"groups": 2}, ["w"]),
    ],
)
def test_convolution(target, dtype, x, w, options, constants):
    pad, stride, groups = options.get("pad", 0), options.get("stride", 1), options.get("groups", 1)
    body = f"c = Conv<pads = {[pad] * 4}, strides = {[stride] * 2}, group = {groups}>(x, w, bias) y = Relu(c)"

    def reference(x, w, bias):
        return np.maximum(conv(x, w, **options) + bias[:, None, None], 0)

    check(target, body, normal(dtype, x=x, w=w, bias=w[:1]), reference, constants=constants)


def tf32(x):
    bits = np.float32(x).view(np.uint32)
    return np.float64(((bits + 0x1000) & 0xFFFFE000).view(np.float32))


@on_every_target
def test_tf32_is_used_only_when_asked_for(target):
    arrays = normal(np.float32, a=(40, 52), b=(52, 36))
    check(target, "y = MatMul(a, b)", arrays, lambda a, b: tf32(a) @ tf32(b), precision="tf32")
    assert "tensorize" not in heddle.compile(model_of("y = MatMul(a, b)", arrays), target=target).source(
        "tir"
    )
    arrays = normal(np.float32, x=(1, 5, 9, 7), w=(12, 5, 3, 3))
    check(target, "y = Conv(x, w)", arrays, lambda x, w: conv(tf32(x), tf32(w)), precision="tf32")


@on_every_target
def test_float32_operands_are_rounded_on_their_way_to_shared_memory(target):
    arrays = normal(np.float32, a=(40, 64), b=(64, 48))
    check(target, "y = MatMul(a, b)", arrays, lambda a, b: rounded(a, F16) @ rounded(b, F16), precision="f16")


def octets(dtype, *shape):
    return np.random.default_rng(len(shape)).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize(
    ("target", "left", "right", "constants"),
    [
        ("cuda:sm_80", np.uint8, np.int8, ["b", "zb"]),
        ("nvptx:sm_80", np.uint8, np.uint8, []),
        ("rocm:gfx942", np.int8, np.int8, []),
        ("rocm:gfx90a", np.int8, np.int8, ["b"]),
    ],
)
@pytest.mark.parametrize(("m", "n", "k"), [(32, 64, 128), (19, 37, 70)])
def test_integer_matmul_is_exact(target, left, right, constants, m, n, k):
    arrays = {"a": octets(left, m, k), "b": octets(right, k, n), "za": octets(left), "zb": octets(right, n)}
    body = "y = MatMulInteger(a, b, za, zb)"
    check(target, body, arrays, lambda a, b, za, zb: (a - za) @ (b - zb), constants=constants, launches=None)


@on_every_target
def test_integer_convolution_pads_with_the_zero_point(target):
    arrays = {"x": octets(np.int8, 1, 16, 6, 7), "w": octets(np.int8, 9, 16, 3, 3), "zx": octets(np.int8)}
    body = "y = ConvInteger<pads = [1, 1, 1, 1]>(x, w, zx)"
    check(target, body, arrays, lambda x, w, zx: conv(x - zx, w, pad=1), constants=["w"])


@on_every_target
def test_a_transposed_convolution_keeps_part_of_its_product(target):
    arrays = normal(F16, x=(1, 8, 5, 6), w=(8, 4, 3, 3))
    body = "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)"
    wide = {name: np.float32(array) for name, array in arrays.items()}
    (expected,) = run_onnxruntime(model_of(body, wide), wide)
    check(target, body, arrays, lambda x, w: expected, constants=["w"], launches=None)


@on_every_target
def test_the_kernel_for_4096_cubed_does_not_spill(tmp_path, target):
    shapes = {"a": (4096, 4096), "b": (4096, 4096)}
    module, _ = compiled(target, "y = MatMul(a, b)", normal(F16, a=1, b=1), shapes=shapes)
    assert spilled_bytes(module, target, tmp_path) == 0


@on_every_target
@pytest.mark.parametrize("is_transposed", [False, True])
def test_the_largest_tile_reads_each_byte_once_without_conflicts(tmp_path, target, is_transposed):
    """Tiles follow the typical size, so a large batch gives a single product the kernel of 4096^3."""
    left, right = ((160, 128), (128, 160)) if is_transposed else ((128, 160), (160, 128))
    equation = "bki,bjk->bij" if is_transposed else "bik,bkj->bij"
    module, inputs = compiled(
        target,
        f'y = Einsum<equation = "{equation}">(a, b)',
        normal(F16, a=(1, *left), b=(1, *right)),
        shapes={"a": ("batch", *left), "b": ("batch", *right)},
        dims={"batch": (1, 1024, 1024)},
    )
    expected = np.einsum(equation, *map(np.float64, inputs.values()))
    assert_same([module.run(inputs, device="emulator")["y"]], [F16(expected)])
    counted = counters(module, inputs, tmp_path)
    assert counted["bank_conflicts"] == 0
    assert 32 * counted["sectors_read"] == counted["global_bytes_read"] == 2 * 128 * 160 * 2
    assert 32 * counted["sectors_written"] == counted["global_bytes_written"] == 128 * 128 * 2


@pytest.mark.parametrize("dtype", [np.float32, F16])
@pytest.mark.parametrize("body", ["y = Conv(x, w)", "c = Conv(x, w) y = Transpose<perm = [0, 2, 3, 1]>(c)"])
@pytest.mark.parametrize("image", [(56, 8), (7, 16), (20, 8), (10, 32), (14, "width")])
def test_shared_memory_holds_one_tile_whatever_the_shape_of_the_images(dtype, body, image):
    shapes = {"x": (16, 32, *image), "w": (64, 32, 1, 1)}
    dims = {"width": (1, 20)} if "width" in image else {}
    module = heddle.compile(model_of(body, normal(dtype, x=1, w=1), shapes=shapes), "rocm:gfx942", dims=dims)
    assert int(re.search(r"group_segment_fixed_size: (\d+)", module.source("asm"))[1]) <= 40_000
