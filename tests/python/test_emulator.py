"""The emulator, on code that Heddle did not write: nvcc's PTX, and Clang's LLVM IR for AMDGPU."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foreign_kernels import finding, launcher
from heddle.emulator import Unset, launch

LANES = {"sm_90": 32, "gfx942": 64, "gfx1100": 32}


@pytest.fixture(params=LANES)
def architecture(request):
    return request.param


@pytest.fixture
def run(architecture):
    return launcher("portable.cu", architecture)


@pytest.fixture
def run_cuda():
    return launcher("cuda_only.cu", "sm_90")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def floats(count):
    return np.arange(count, dtype=np.float32)


def ints(count):
    return np.arange(count, dtype=np.int32)


def ptx_kernel(body):
    return f".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p) {{\n{body}\n}}"


class TestAnswers:
    def test_scalars_and_a_ragged_grid(self, run):
        y = floats(150)
        run("saxpy", 2, 96, np.float32(0.5), floats(150), y, 150)
        assert_array_equal(y, floats(150) * 1.5)

    def test_tiles_in_shared_memory(self, run, random):
        a, b, c = random.standard_normal((3, 24, 24), np.float32)
        run("matmul", (3, 3), (8, 8), a, b, Unset(c), 24)
        assert_allclose(c, a @ b, atol=1e-5)

    def test_lanes_reconverge_after_a_loop(self, run, architecture):
        def steps(n):
            return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

        y = ints(128)
        run("warp_sum_of_collatz_steps", 1, 128, ints(128) + 1, y)
        lanes = LANES[architecture]
        sums = np.reshape([steps(n + 1) for n in range(128)], (-1, lanes)).sum(axis=1)
        assert_array_equal(y, sums.repeat(lanes))

    def test_a_call_with_a_private_array(self, run, random):
        x = random.integers(-999, 999, (70, 11), np.int16)
        expected = np.sort(x)
        run("sort_rows", 1, 70, x, 11)
        assert_array_equal(x, expected)

    def test_atomics_and_dynamic_shared_memory(self, run, random):
        x = random.integers(0, 256, 300, np.uint8)
        counts = np.zeros(16, np.int32)
        run("histogram", 3, 100, x, counts, shared_bytes=64)
        assert_array_equal(counts, np.bincount(x // 16))

    def test_integers_a_switch_and_a_table(self, run, random):
        def divide(a, b):
            return abs(a) // b * (1 if a > 0 else -1)

        def signed(a, bits):
            return (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

        functions = [
            lambda a: divide(a, [2, 3, 5, 7, 11, 13, 17, 19][a & 7]),
            lambda a: a - divide(a, 1000003) * 1000003,
            lambda a: a >> (a & 63),
            lambda a: signed(a << 13 | a % 2**64 >> 51, 64),
            lambda a: signed(a, 8) * (a >> 8 & 0xFFFF),
            lambda a: divide(signed(a, 32), 7),
            lambda a: int(a / 4),
            lambda a: a % 2**64 // 10,
        ]
        x, y = random.integers(-(2**63), 2**63, (2, 256))
        run("integers", 1, 256, x, y)
        assert y.tolist() == [functions[i % 8](a) for i, a in enumerate(x.tolist())]


class TestNvidiaLibraries:
    @pytest.mark.parametrize("valid", [96, 70, 11])
    @pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
    def test_block_reduce(self, run_cuda, random, dtype, valid):
        x = random.integers(-99, 99, (2, 96)).astype(dtype)
        y = np.zeros(2, dtype)
        run_cuda(f"reduce_{dtype}", 2, 96, x, y, valid)
        assert_array_equal(y, x[:, :valid].sum(axis=1))

    @pytest.mark.parametrize("dtype", ["int64", "float32"])
    def test_block_scan(self, run_cuda, random, dtype):
        x = random.integers(-99, 99, (2, 96)).astype(dtype)
        expected = x.cumsum(axis=1)
        run_cuda(f"scan_{dtype}", 2, 96, x)
        assert_array_equal(x, expected)

    def test_block_radix_sort(self, run_cuda, random):
        x = random.standard_normal(128, np.float32)
        expected = np.sort(x)
        run_cuda("radix_sort", 1, 64, x)
        assert_array_equal(x, expected)

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_libdevice_with_its_slow_paths(self, run_cuda, random, dtype):
        x = (random.standard_normal(256) * 10.0 ** random.integers(-3, 20, 256)).astype(dtype)
        y = np.zeros((9, 256), dtype)
        run_cuda(f"mathematics_{dtype}", 1, 256, x, y)
        a = np.float64(x)
        expected = [np.sin(a), np.cos(a), np.tanh(a), np.exp(-abs(a)), np.log(abs(a)), np.sqrt(abs(a))]
        expected += [np.arctan(a), np.fmod(a, 3), abs(a) ** 1.5]
        assert_allclose(y, expected, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)

    def test_widens_every_16_bit_float(self, run_cuda):
        bits = np.arange(2**16, dtype=np.uint16)
        y = np.zeros((2, 2**16), np.float32)
        run_cuda("widen", 256, 256, bits, bits, *y)
        assert_array_equal(y, [np.float32(bits.view(dtype)) for dtype in (np.float16, ml_dtypes.bfloat16)])

    def test_rounds_to_16_bit_floats(self, run_cuda):
        x = (np.arange(2**20, dtype=np.uint32) << 12).view(np.float32)  # Every tie of both formats is here.
        half, brain, down = (
            np.zeros(x.size, dtype) for dtype in (np.float16, ml_dtypes.bfloat16, np.float16)
        )
        run_cuda("narrow", 4096, 256, x, half, brain, down)
        with np.errstate(all="ignore"):
            assert_array_equal(half, x.astype(np.float16))
            assert_array_equal(np.float32(brain), np.float32(x.astype(ml_dtypes.bfloat16)))
            assert_array_equal(down, np.where(half > x, np.nextafter(half, np.float16("-inf")), half))

    def test_pairs_of_halves(self, run_cuda, random):
        x, y = np.float16(random.standard_normal((2, 64)))
        expected = x * y
        run_cuda("multiply_pairs", 1, 32, x, y)
        assert_array_equal(x, expected)

    def test_shuffles_and_votes(self, run_cuda):
        y = np.zeros((6, 64), np.int32)
        run_cuda("exchange", 1, 64, y)
        i = ints(64)
        assert_array_equal(y[:3], [i // 8 * 8 + 3, i - 3 * (i % 16 >= 3), i + 3 * (i % 8 < 5)])
        assert_array_equal(y[3:], [0o1111111111 * (i < 32), i < 32, [13] * 64])


class TestFindings:
    def test_out_of_bounds_in_global_memory(self, run):
        with finding(r"out-of-bounds .* saxpy: thread 3 of block 1 .*offset 396 in argument 2"):
            run("saxpy", 2, 96, np.float32(1), floats(100), floats(99), 100)
        with finding(r"out-of-bounds .* thread 1 of block 0 reads 4 bytes .*offset -4 in argument 0"):
            run("gather", 1, 2, floats(2), floats(2), -1)

    def test_out_of_bounds_in_shared_and_local_memory(self, run):
        with finding(r"out-of-bounds .* thread 31 .* shared address .*offset 4340 in \S*tile"):
            run("gather_from_shared", 1, 32, floats(32), 35)
        with finding(r"out-of-bounds .*offset 60 in dynamic shared memory"):
            run("histogram", 1, 16, np.zeros(16, np.uint8), ints(16), shared_bytes=60)
        with finding(r"out-of-bounds .* writes 4 bytes at local address .*offset 32 "):
            run("read_private", 1, 1, ints(1), 8, 0)

    def test_misaligned(self, run):
        y = floats(4)
        run("copy_quad_at", 1, 1, floats(8), y, 4)
        assert y.tolist() == [4, 5, 6, 7]
        with finding(r"misaligned access in kernel copy_quad_at: .* reads 16 bytes .*offset 4 in argument 0"):
            run("copy_quad_at", 1, 1, floats(8), y, 1)

    @pytest.mark.parametrize("barrier", [0, 1, 2], ids=["none", "warp", "block"])
    @pytest.mark.parametrize("distance", [0, 1, 32, 64])
    def test_race_in_shared_memory(self, run, architecture, distance, barrier):
        y = ints(128)
        if distance < [1, LANES[architecture], 128][barrier]:
            run("read_neighbour", 1, 128, y, distance, barrier)
            assert_array_equal(y, ints(128) ^ distance)
        else:
            with finding(rf"data race in kernel read_neighbour(?=.*shared address).* thread {distance} of"):
                run("read_neighbour", 1, 128, y, distance, barrier)

    def test_race_with_an_earlier_reader(self, run):
        run("reuse_scratch", 1, 128, ints(128), 1)
        with finding(r"data race .* thread 127 of block 0 writes .* which thread 0 of block 0 read"):
            run("reuse_scratch", 1, 128, ints(128), 0)

    def test_race_in_global_memory_to_the_byte(self, run):
        y = np.zeros(6, np.uint8)
        run("mark", 2, 3, y, 6)
        assert y.all()
        with finding(r"data race .* thread 2 of block 1 writes .*offset 0 .* thread 0 of block 0 wrote"):
            run("mark", 2, 3, y, 5)
        with finding(r"data race .* thread 2 of block 0 writes .* thread 0 of block 0 wrote with no barrier"):
            run("mark", 1, 3, y, 2)

    def test_race_with_an_atomic_of_another_block(self, run):
        y = ints(1)
        run("add_then_read", 1, 4, ints(1), y)
        assert y[0] == 4
        with finding(r"data race .* thread 1 of block 1 reads"):
            run("add_then_read", 2, 2, ints(1), y)

    def test_race_between_arguments_that_overlap(self, run):
        x = floats(33)
        with finding("data race"):
            run("gather", 1, 32, x[1:], x[:-1], 1)

    def test_uninitialised(self, run):
        with finding(r"uninitialised memory in kernel gather: thread 0 .* global address .*argument 0"):
            run("gather", 1, 1, Unset(floats(1)), floats(1), 1)
        with finding(r"uninitialised .* thread 2 .* shared address .*offset 24 in \S*tile"):
            run("read_neighbour", 1, 6, ints(6), 4, 2)
        run("read_private", 1, 1, ints(1), 3, 3)
        with finding(r"uninitialised .* local address .*offset 8 "):
            run("read_private", 1, 1, ints(1), 3, 2)

    @pytest.mark.parametrize("count", [5, 64])
    def test_divergent_barrier(self, run, count):
        run("barrier_for_some", 1, 128, ints(128), 128)
        with finding(
            rf"divergent barrier in kernel barrier_for_some: .* waits for thread {count} of block 0"
        ):
            run("barrier_for_some", 1, 128, ints(128), count)

    def test_a_value_from_an_inactive_lane_is_a_fault_only_if_used(self, run):
        y = ints(11)
        run("shuffle_for_some", 1, 11, y, 3)
        assert y.tolist() == [9, 10, 11] + [0] * 8
        with finding(r"shuffled from an inactive lane in kernel shuffle_for_some: thread 3 .* lane 11"):
            run("shuffle_for_some", 1, 11, y, 4)

    def test_a_mask_that_leaves_out_its_own_lane(self, run_cuda):
        with finding(r"wrong mask .* thread 16 .* 0xffff"):
            run_cuda("shuffle_with_mask", 1, 32, ints(32), np.uint32(0xFFFF))


class TestCounters:
    def test_wide_accesses(self, run):
        counters = run("copy_quads", 2, 64, floats(512), floats(512))
        assert (counters.global_bytes_read, counters.global_bytes_written) == (2048, 2048)
        assert (counters.sectors_read, counters.sectors_written) == (64, 64)
        assert counters.accesses_by_width == {16: 256}

    @pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (1, 4), (2, 8), (9, 32)])
    def test_sectors(self, run, stride, sectors):
        assert run("gather", 1, 32, floats(300), floats(32), stride).sectors_read == sectors

    @pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (1, 0), (2, 1), (32, 31), (33, 0)])
    def test_bank_conflicts(self, run, stride, conflicts):
        assert run("gather_from_shared", 1, 32, floats(32), stride).bank_conflicts == conflicts

    def test_instructions_count_once_for_a_warp(self):
        ptx = ptx_kernel(".reg .f32 %f; cvt.rn.ftz.sat.f32.s32 %f, %laneid; ret;")
        assert launch(ptx, "k", 3, 33, [ints(1)]).instructions == 3 * 2 * 2


class TestRefusals:
    @pytest.mark.parametrize(
        "instruction", ["wgmma.fence.sync.aligned", "add.exotic.s32 %r, %r, 1", "add.s32 %r"]
    )
    def test_names_an_unknown_ptx_instruction(self, instruction):
        with finding(f"does not know the instruction `{instruction} .*line 6.*in kernel k"):
            launch(ptx_kernel(f".reg .b32 %r;\n{instruction};"), "k", args=[ints(1)])

    def test_names_an_unknown_intrinsic(self):
        body = "{\n %time = call i64 @llvm.amdgcn.s.memtime()\n ret void\n}"
        with finding(r"does not know the instruction `%time = call i64 @llvm.amdgcn.s.memtime\(\)`"):
            launch(f'define amdgpu_kernel void @k() "target-cpu"="gfx942" {body}', "k")

    def test_every_truncation_of_ptx(self):
        ptx = ptx_kernel(".reg .b64 %a<2>; ld.param.u64 %a1, [p+0]; /* x */ st.v2.u32 [%a1], {1, -0x2}; ret;")
        y = ints(2)
        launch(ptx, "k", args=[y])
        assert y.tolist() == [1, -2]
        for length in range(len(ptx)):
            with finding("PTX"):
                launch(ptx[:length], "k", args=[y])

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"kernel": "other"}, r'no kernel "other"; it has \[k\]'),
            ({"args": []}, "takes 1 arguments, but was given 0"),
            ({"args": [np.int32(1)]}, "argument 0 of kernel k must have 8 bytes, but has 4"),
            ({"args": [1]}, "argument 0 must be a NumPy array"),
            ({"args": [ints(4)[::2]]}, "argument 0 must be contiguous"),
            ({"block": (32, 33)}, "from 1 to 1024 threads"),
            ({"grid": 0}, "cannot have the grid"),
            ({"grid": (1, 1, 1, 1)}, "from 1 to 3 sizes"),
            ({"shared_bytes": 2**20}, "dynamic shared memory"),
        ],
    )
    def test_a_wrong_call(self, options, message):
        with finding(message):
            launch(**{"ptx": ptx_kernel("ret;"), "kernel": "k", "args": [ints(1)], **options})
