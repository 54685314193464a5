"""The emulator's matrix instructions and asynchronous copies."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foreign_kernels import finding, launcher

run_nvidia = launcher("matrices_nvidia.cu", "sm_90")
run_amd = launcher("matrices_amd.cu", "gfx942")


def operands(dtype, *shapes):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        return [random.integers(0, 256, shape).astype(dtype) for shape in shapes]
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def check_product(run, kernel, lanes, m, n, k, is_tf32):
    a, b = operands(kernel.split("_")[0], (m, k), (n, k))
    (c,) = operands(np.int32 if a.itemsize == 1 else np.float32, (m, n))
    left, right = ((x.view(np.uint32) >> 13 << 13).view(np.float32) if is_tf32 else x for x in (a, b))
    expected = np.float64(left) @ np.float64(right).T + c
    assert run(kernel, 1, lanes, a, b, c).matrix_instructions == 1
    assert_allclose(c, expected, rtol=0, atol=4e-6)


class TestTensorCores:
    @pytest.mark.parametrize(
        "kernel",
        [
            "float16_8",
            "float16_16",
            "bfloat16_8",
            "bfloat16_16",
            "float32_4",
            "float32_8",
            "int8_16",
            "int8_32",
            "uint8_32",
        ],
    )
    def test_products(self, kernel):
        check_product(run_nvidia, kernel, 32, 16, 8, int(kernel.split("_")[1]), kernel.startswith("float32"))

    def test_sums_in_f16(self):
        a, b, c = operands(np.float16, (16, 8), (8, 8), (16, 8))
        expected = np.float16(np.float64(a) @ np.float64(b).T + c)
        run_nvidia("half_sums", 1, 32, a, b, c)
        assert_array_equal(c, expected)

    @pytest.mark.parametrize(("kernel", "total"), [("int8_32", -(2**31) + 30), ("saturating", 2**31 - 1)])
    def test_integer_sums_wrap_or_saturate(self, kernel, total):
        ones, c = np.ones((16, 32), np.int8), np.full((16, 8), 2**31 - 2, np.int32)
        run_nvidia(kernel, 1, 32, ones, ones, c)
        assert (c == total).all()

    def test_rounds_to_tf32_with_ties_away_from_zero(self):
        x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf, np.nan])
        run_nvidia("round_to_tf32", 1, 5, x)
        assert_array_equal(x, [1 + 2**-10, -1 - 2**-10, 1, np.inf, np.nan])

    def test_packed_arithmetic(self):
        (x,), (h,) = operands(ml_dtypes.bfloat16, (32, 2)), operands(np.float16, (32, 2))
        y, z = np.zeros_like(x), np.zeros_like(h)
        run_nvidia("pairs", 1, 32, x, h, y, z)
        wide = np.float64(x)
        assert_array_equal(y, np.maximum(wide * wide + wide[:, ::-1], wide).astype(x.dtype))
        assert_array_equal(z, np.minimum(-h - np.float16([1, 2]), abs(h)))

    def test_needs_the_whole_warp(self):
        with finding(r"matrix instruction in part of a warp .* without lane 30"):
            check_product(run_nvidia, "float16_16", 30, 16, 8, 16, False)


class TestLoadingMatrices:
    def run(self, pitch=3, rows=16, stored=16, waits=1):
        a, b = operands(np.float16, (16, 16), (16, 8))
        c = np.zeros((16, 8), np.float32)
        counters = run_nvidia("through_shared", 1, 32, a, b, c, pitch, rows, stored, waits)
        assert_allclose(c[:stored], np.float64(a[:stored]) @ np.float64(b), atol=4e-6)
        return counters

    @pytest.mark.parametrize(("pitch", "conflicts"), [(2, 4), (3, 4), (8, 4 * 7 + 4 * 3)])
    def test_bytes_and_bank_conflicts(self, pitch, conflicts):
        """With a pitch of 2 only the reads have conflicts, and with 3 only the write."""
        counters = self.run(pitch)
        assert counters.bank_conflicts == conflicts
        assert counters.shared_bytes_read == counters.shared_bytes_written == 768

    def test_an_unwritten_row_spoils_only_its_own_results(self):
        self.run(rows=11, stored=11)
        with finding(r"uninitialised memory .* thread 12 of block 0 uses .*ldmatrix.* \S*left"):
            self.run(rows=11, stored=12)

    def test_a_row_that_its_own_lane_wrote_needs_a_barrier_too(self):
        with finding(r"data race .* thread 1 of block 0 reads 16 bytes .* thread 0 of block 0 wrote"):
            self.run(waits=0)

    def test_out_of_bounds(self):
        with finding(r"(?s)out-of-bounds .* thread 15 .*ldmatrix"):
            self.run(pitch=9, rows=1)


class TestAsynchronousCopies:
    def run(self, in_flight, window, distance=0, has_barrier=0):
        x, y = np.arange(128, dtype=np.int32), np.zeros(64, np.int32)
        counters = run_nvidia("two_groups", 1, 64, x, y, in_flight, window, distance, has_barrier)
        assert_array_equal(y, x[window * 64 :][:64] ^ distance)
        return counters

    def test_counts_both_ends(self):
        counters = self.run(in_flight=0, window=1)
        assert counters.global_bytes_read == counters.shared_bytes_written == 512

    @pytest.mark.parametrize("distance", [0, 32])
    def test_only_the_older_groups_have_arrived(self, distance):
        self.run(in_flight=1, window=0, distance=distance, has_barrier=1)
        for in_flight, window in [(1, 1), (2, 0)]:
            with finding(rf"copy not awaited .* thread 0 .* reads .* thread {distance} .* by `cp.async"):
                self.run(in_flight, window, distance, has_barrier=1)

    @pytest.mark.parametrize("distance", [1, 32])
    def test_other_threads_need_a_barrier_after_the_wait(self, distance):
        with finding("data race"):
            self.run(in_flight=0, window=0, distance=distance)

    @pytest.mark.parametrize(
        ("how", "message"),
        [(0, "data race .* thread 32"), (1, "copy not awaited .* reads"), (2, "not awaited .* writes")],
        ids=["refilled while read", "not committed", "overwritten"],
    )
    def test_misuse(self, how, message):
        x = np.arange(64, dtype=np.int32)
        run_nvidia("misuse", 1, 64, x, x.copy(), 3)
        with finding(message):
            run_nvidia("misuse", 1, 64, x, x.copy(), how)

    def test_zero_fill_reads_only_what_it_keeps(self):
        x, y = np.arange(1, 22, dtype=np.uint8), np.ones(48, np.uint8)
        assert run_nvidia("zero_fill", 1, 1, x, y).global_bytes_read == 21
        assert y.tolist() == x.tolist() + [0] * 27

    def test_a_predicate_ignores_the_source(self):
        y = np.ones(4, np.int32)
        run_nvidia("ignore_source", 1, 2, np.int32([5, 6]), y)
        assert y.tolist() == [5, 6, 0, 0]


class TestMatrixCores:
    @pytest.mark.parametrize(
        ("architecture", "kernel"),
        [("gfx942", f"{dtype}_{shape}") for dtype in ("float16", "bfloat16") for shape in ("16_16", "32_8")]
        + [("gfx942", f"float32_{shape}") for shape in ("16_4", "32_2", "16_8", "32_4")]
        + [
            ("gfx942", "int8_16_32"),
            ("gfx942", "int8_32_16"),
            ("gfx90a", "int8_16_16"),
            ("gfx90a", "int8_32_8"),
        ],
    )
    def test_products(self, architecture, kernel):
        side, k = map(int, kernel.split("_")[1:])
        is_tf32 = kernel in ("float32_16_8", "float32_32_4")
        check_product(launcher("matrices_amd.cu", architecture), kernel, 64, side, side, k, is_tf32)

    def test_several_blocks_at_once_are_unknown(self):
        with finding("does not know the instruction .*mfma.f32.16x16x1f32"):
            run_amd("two_blocks", 1, 64, *operands(np.float32, 64, 64, 1024))

    def test_a_buffer_ends_quietly(self):
        y = np.full(8, -1, np.int32)
        run_amd("copy_buffer", 1, 64, np.int32([1, 2, 3, 4]), y, 16, 24)
        assert y.tolist() == [1, 2, 3, 4, 0, 0, -1, -1]

    def test_permutes_bytes(self):
        x = np.uint32([0x07000403, 0x0B0A0908, 0x0C0D0C01])
        run_amd("permute_bytes", 1, 3, x)
        assert x.tolist() == [0x87000403, 0xFF0000FF, 0x00FF0081]
