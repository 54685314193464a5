"""Hand-written kernels from Python, and their derivatives against NumPy."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import heddle
from heddle.kernel import jvp, parse, vjp

ROOT = Path(__file__).parents[2]
TARGETS = ["cpu", "cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
random = np.random.default_rng(0)

SQUARE = "func square<n>(x: f32[n]) -> (y: f32[n]) { parallel for i in n { y[i] = x[i] * x[i] } }"


def build(kernel, target="cpu", **options):
    return heddle.kernel.build(kernel, target, device="cpu" if target == "cpu" else "emulator", **options)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def test_one_kernel_serves_any_size_and_prints_what_it_parses():
    kernel = vjp(parse(SQUARE))
    assert [value.name for value in kernel.inputs] == ["x", "y_cotangent"]
    assert [(value.name, value.shape) for value in kernel.outputs] == [("y", ("n",)), ("x_grad", ("n",))]
    gradient = build(parse(str(kernel)))
    for size in 0, 1, 1001:
        x = random.standard_normal(size, dtype=np.float32)
        results = gradient(x=x, y_cotangent=np.ones_like(x))
        np.testing.assert_array_equal(results["y"], x * x)
        np.testing.assert_array_equal(results["x_grad"], 2 * x)


@pytest.mark.parametrize("target", TARGETS)
def test_gather_and_scatter_add_are_adjoints_under_contention(target):
    kernel = parse("""func f<n, m>(total: f64[m], x: f64[m], source: i32[n], place: i32[n])
    -> (total: f64[m]) {
      parallel for i in n { atomic_add total[place[i]], sin(x[source[i]]) }
    }""")
    total, x, dx, seed = random.standard_normal((4, 7))
    source, place = random.integers(7, size=(2, 20011), dtype=np.int32)
    inputs = {"total": total, "x": x, "source": source, "place": place}
    reverse = build(vjp(kernel), target)(inputs, total_cotangent=seed)
    assert_close(reverse["total"], total + np.bincount(place, np.sin(x[source])))
    assert_close(reverse["total_grad"], seed)
    assert_close(reverse["x_grad"], np.cos(x) * np.bincount(source, seed[place]))
    forward = build(jvp(kernel, wrt=["x"]), target)(inputs, x_tangent=dx)
    assert_close(forward["total_tangent"], np.bincount(place, (np.cos(x) * dx)[source]))


@pytest.mark.parametrize("target", TARGETS)
def test_a_used_result_is_exact_for_repeated_indices_in_a_serial_loop(target):
    kernel = parse("""func f<r, n>(x: f64[r, n], k: i64[n]) -> (sums: f64[r, 3], before: f64[r, n]) {
      parallel for row in r { for i in n { before[row, i] = atomic_add sums[row, k[i]], x[row, i] } }
    }""")
    x, dx, seed = random.standard_normal((3, 70, 9))
    k, of_sums = random.integers(3, size=9), random.standard_normal((70, 3))
    is_earlier = np.tril(k[:, None] == k, -1)
    reverse = build(vjp(kernel), target)(x=x, k=k, sums_cotangent=of_sums, before_cotangent=seed)
    assert_close(reverse["x_grad"], seed @ is_earlier + of_sums[:, k])
    assert_close(build(jvp(kernel), target)(x=x, k=k, x_tangent=dx)["before_tangent"], dx @ is_earlier.T)


@pytest.mark.parametrize("target", TARGETS)
def test_slots_that_threads_contend_for_are_recorded(target):
    kernel = parse("""func f<n>(x: f64[n]) -> (squares: f64[n], source: i64[n], count: i64[]) {
      parallel for i in n {
        if x[i] > 0 {
          let slot = atomic_add count[], 1
          squares[slot], source[slot] = x[i] * x[i], i
        }
      }
    }""")
    x, seed = random.standard_normal((2, 9001))
    found = build(vjp(kernel), target)(x=x, squares_cotangent=seed)
    source = found["source"][: found["count"]]
    np.testing.assert_array_equal(np.sort(source), np.flatnonzero(x > 0))
    assert_close(found["x_grad"], 2 * x * np.bincount(source, seed[: len(source)], len(x)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_parallel_loop_may_hold_a_barrier(target):
    kernel = parse("""func f<n>(x: f64[n]) -> (y: f64[n]) {
      allocate row: f64[n]
      parallel for i in n {
        let e = exp(y[i] + x[i])
        row[i] = e
        barrier
        y[i] = e * row[n - 1 - i]
      }
    }""")
    x, seed = random.standard_normal((2, 1500))
    found = build(vjp(kernel), target)(x=x, y_cotangent=seed)
    assert_close(found["x_grad"], np.exp(x + x[::-1]) * (seed + seed[::-1]))


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_rows_of_any_length_may_name_what_an_earlier_loop_wrote(target):
    kernel = parse("""func f<r, z, n>(start: i64[r + 1], column: i64[z], x: f64[n]) -> (y: f64[r]) {
      temporary e: f64[n]
      parallel for i in n { e[i] = exp(x[i]) }
      parallel for i in r {
        for j in start[i + 1] - start[i] {
          let w = e[column[start[i] + j]]
          y[i] += w * w
        }
      }
    }""")
    lengths, column = [2, 0, 7], random.integers(3, size=9)
    x, seed = random.standard_normal((2, 3))
    found = build(vjp(kernel), target)(start=np.cumsum([0, *lengths]), column=column, x=x, y_cotangent=seed)
    assert_close(found["x_grad"], 2 * np.exp(2 * x) * np.bincount(column, np.repeat(seed, lengths), 3))


@pytest.mark.parametrize("mode", [jvp, vjp])
def test_shadow_atomics_have_the_ordering_and_alignment_in_machine_code(mode):
    kernel = parse("""func f(x: f64[20000]) -> (m: f64[20000, 2], y: f64[20000]) {
      parallel for i in 20000 { y[i] = atomic_add m[i, 0], x[i] order acq_rel align 16 }
    }""")
    atomics = re.findall(r"atomicrmw fadd.*", build(mode(kernel)).source("source"))
    assert len(atomics) >= 2
    assert all("acq_rel, align 16" in atomic for atomic in atomics)


def test_derivatives_compose_into_a_hessian_vector_product():
    product = parse("func f<n>(x: f64[n]) -> (y: f64[]) { y[] = 1 for i in n { y[] *= x[i] } }")
    x, v = random.uniform(0.5, 2, (2, 6))
    found = build(jvp(vjp(product), wrt=["x"]))(x=x, y_cotangent=np.array(1.0), x_tangent=v)
    assert_close(found["x_grad_tangent"], (x.prod() / np.outer(x, x) * (1 - np.eye(6))) @ v)


def test_half_precision_adjoints_are_summed_in_float32():
    spread = parse("func f(x: f16[1]) -> (y: f16[5000]) { parallel for i in 5000 { y[i] = x[0] } }")
    ones = np.ones(5000, np.float16)
    assert build(vjp(spread))(x=ones[:1], y_cotangent=ones)["x_grad"] == 5000


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
def test_a_bad_index_fails_the_run(target):
    kernel = parse("func f(x: f32[3], k: i64[2]) -> (y: f32[2]) { parallel for i in 2 { y[i] = x[k[i]] } }")
    ones = np.ones(3, np.float32)
    with pytest.raises(heddle.Error, match='kernel "f_vjp"'):
        build(vjp(kernel), target)(x=ones, k=np.array([0, 3]), y_cotangent=ones[:2])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[0] = z[0]", "line 1.*unknown buffer"),
        ("x[0] = 1", "input x is written"),
        ("parallel for i in 4 { y[0] += x[i] }", r"every iteration of loop i writes y\[0\]"),
        ("parallel for i in 4 { for j in 4 { y[j] = x[i] } }", r"every iteration of loop i writes y\[j\]"),
        ("thread_x for i in 4 { if i < 2 { barrier } }", "every iteration of loop i must reach a barrier"),
        ("atomic_max y[0], x[0]", r"cannot differentiate atomic_max on y\[0\]"),
        ("atomic_add k[0], i32(x[0]) y[0] = f32(k[0])", "atomic_add on k.*i32 has no derivative"),
        ("parallel for i in 4 { y[i] = atomic_add t[], x[i] }", "iterations of loop i may contend"),
    ],
)
@pytest.mark.parametrize("mode", [jvp, vjp])
def test_a_refusal_names_its_cause(mode, body, message):
    with pytest.raises(heddle.Error, match=message):
        mode(parse(f"func f(x: f32[4]) -> (y: f32[4], k: i32[4]) {{ temporary t: f32[] {body} }}"))


def test_wrong_calls_are_errors():
    square, x = parse(SQUARE), np.ones(3, np.float32)
    for call, message in [
        (lambda: vjp(square, wrt=["w"]), 'there is no input "w"'),
        (lambda: vjp(SQUARE), "must be a kernel"),
        (lambda: build(square, dims={"m": 2}), 'no dimension "m"'),
        (lambda: build(square, dims={"n": 2})(x=x), '"x"'),
        (lambda: build(square)(x=x.astype(np.float64)), '"x"'),
        (lambda: build(square)(), '"x"'),
    ]:
        with pytest.raises(heddle.Error, match=message):
            call()


@pytest.mark.parametrize("target", TARGETS)
def test_the_tutorial_runs(target):
    subprocess.run([sys.executable, ROOT / "tutorials" / "histogram.py", target], check=True)
