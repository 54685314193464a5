"""Compute definitions from Python, under the default schedules, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heddle
from heddle import kernel as hk
from oracle import assert_same

RANDOM = np.random.default_rng(3)
TARGETS = {"cpu": "auto", "cuda:sm_90": "emulator", "rocm:gfx942": "emulator"}


def run(outputs, inputs, target="cpu"):
    """`inputs` maps placeholders to arrays."""
    built = hk.build(hk.define("test", list(inputs), outputs), target, device=TARGETS[target])
    return list(built({tensor.name: array for tensor, array in inputs.items()}).values())


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def test_each_function_is_numpys():
    same = [
        "floor",
        "ceil",
        "round",
        "sqrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ]
    references = {name: getattr(np, name) for name in same}
    references |= {
        "a" + name: getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    }
    references |= {"erf": np.vectorize(math.erf), "sigmoid": lambda v: 1 / (1 + np.exp(-v))}
    x, data = hk.placeholder("x", [13], "float64"), np.linspace(-0.9, 2.5, 13)
    outputs = [hk.compute(name, [13], lambda i, name=name: getattr(hk, name)(x[i])) for name in references]
    with np.errstate(invalid="ignore"):
        assert_same(run(outputs, {x: data}), [reference(data) for reference in references.values()])


ARITHMETIC = [
    lambda a, b: a + b - 3,
    lambda a, b: 2 - a * b,
    lambda a, b: -a + abs(b) * (+a),
    lambda a, b: a // b + 7 // b,
    lambda a, b: a % b + 7 % b,
    lambda a, b: a**2 + b**3,
    lambda a, b: (a < b) & (a >= -2) | ~(b != 3) ^ (1 > a),  # noqa: SIM300
    lambda a, b: (a == b) | (a <= 0),
]
OF_FLOATS = [lambda a, b: a / b + 1 / b, lambda a, b: 2**a * np.float32(0.5), lambda a, b: abs(a) ** 0.5]
OF_INTEGERS = [lambda a, b: (a & 6 | 1 ^ b) << 2, lambda a, b: ~a >> 1, lambda a, b: 1 << abs(b)]


@pytest.mark.parametrize(("dtype", "formulas"), [("float32", OF_FLOATS), ("int32", OF_INTEGERS)])
def test_operators_mean_what_they_do_in_numpy(dtype, formulas):
    a, b = hk.placeholder("a", [8], dtype), hk.placeholder("b", [8], dtype)
    left, right = np.array([-7, -7, 7, 7, 0, 3, -2, 5], dtype), np.array([2, -2, 2, -2, 5, 3, 3, -4], dtype)
    formulas = ARITHMETIC + formulas
    outputs = [hk.compute(f"y{n}", [8], lambda i, f=f: f(a[i], b[i])) for n, f in enumerate(formulas)]
    assert_same(run(outputs, {a: left, b: right}), [f(left, right) for f in formulas])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "int64"])
def test_a_whole_power_is_exact_and_wraps(target, dtype):
    x, data = hk.placeholder("x", [5], dtype), np.array([0, -3, 12, 50_000, 94_906_267]).astype(dtype)
    outputs = [hk.compute(f"y{n}", [5], lambda i, n=n: x[i] ** n) for n in (0, 2, 3, 37)]
    assert_array_equal(run(outputs, {x: data}, target), [data**n for n in (0, 2, 3, 37)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_floored_quotient_goes_with_its_remainder(target, dtype):
    values = np.array([1, -1, 0.1, -0.1, 0.3, 7, 0, np.inf, -np.inf, np.nan], dtype)
    x = hk.placeholder("x", [10], dtype)
    [quotients] = run(hk.compute("y", [10, 10], lambda i, j: x[i] // x[j]), {x: values}, target)
    with np.errstate(all="ignore"):
        assert_array_equal(quotients, values[:, None] // values)


@pytest.mark.parametrize("target", TARGETS)
def test_a_float64_is_rounded_to_a_half_in_one_step(target):
    ties = np.array([1 + 2**-11, 1 + 3 * 2**-11, 65520, 2**-25, 1 + 2**-8, 1 + 3 * 2**-8])
    data = np.append(np.outer(ties, [1, 1 + 2**-40, 1 - 2**-40, -1 - 2**-40]), [0, 1e300, -np.inf, np.nan])
    x = hk.placeholder("x", data.shape, "float64")
    outputs = [
        hk.compute(f"as_{to}", x.shape, lambda i, to=to: x[i].astype(to).astype("f32"))
        for to in ("f16", "bf16")
    ]
    halves, brain_floats = run(outputs, {x: data}, target)
    with np.errstate(over="ignore"):
        assert_array_equal(halves, data.astype(np.float16))
    assert_array_equal((brain_floats[16:24] - [1, 1, 1, -1] * 2) * 128, [0, 1, 0, -1, 2, 2, 1, -2])


def test_one_size_may_follow_from_another():
    n, m = hk.dim("n"), hk.dim("m")
    both, first = hk.placeholder("both", [n + m]), hk.placeholder("first", [n])
    data = normal(8)
    [rest] = run(hk.compute("rest", [m], lambda i: both[n + i]), {both: data, first: data[:3]})
    assert_array_equal(rest, data[3:])


@pytest.mark.parametrize("target", TARGETS)
def test_reductions_stand_anywhere_in_a_formula_and_sizes_act_as_numbers(target):
    rows, n = hk.dim("rows"), hk.dim("n")
    x, k = hk.placeholder("x", [rows, n]), hk.axis("k", n)

    def normalize(i, j):
        mean = hk.sum(x[i, k], k) / n
        return (x[i, j] - mean) / hk.sqrt(hk.sum((x[i, k] - mean) ** 2, k) / n + 1e-5) + j / n

    built = hk.build(
        hk.define("norm", x, hk.compute("y", x.shape, normalize)), target, device=TARGETS[target]
    )
    for shape in [(3, 37), (1, 5)]:
        data = normal(*shape)
        wide = data.astype(np.float64)
        expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
        assert_allclose(built(x=data)["y"], expected + np.arange(shape[1]) / shape[1], atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_each_reduction_is_numpys(target):
    x, k = hk.placeholder("x", [4, 70]), hk.axis("k", 70)
    data = np.round(1 + 0.2 * normal(4, 70), 1)  # With ties.
    data[1, [9, 50]] = np.nan
    data[2] = -np.inf
    names = ["sum", "prod", "max", "min", "argmax", "argmin"]
    outputs = [
        hk.compute(f"{name}_", [4], lambda i, name=name: getattr(hk, name)(x[i, k], k)) for name in names
    ]
    assert_same(run(outputs, {x: data}, target), [getattr(np, name)(data, axis=1) for name in names])


def test_a_tuple_is_reduced_in_one_stage():
    x, k = hk.placeholder("x", [5, 33]), hk.axis("k", 33)

    def merge(a, b):
        peak = hk.maximum(a[0], b[0])
        return peak, a[1] * hk.exp(a[0] - peak) + b[1] * hk.exp(b[0] - peak)

    peak, total = hk.compute("online", [5], lambda i: hk.reduce((x[i, k], 1.0), k, merge, (-1e30, 0)))
    assert hk.Schedule(hk.define("f", x, [peak, total])).blocks == ["online"]
    data = normal(5, 33)
    expected = [data.max(1), np.exp(data - data.max(1, keepdims=True)).sum(1)]
    assert_same(run([total, peak], {x: data}), expected[::-1])


def test_halves_are_summed_in_float32_and_bools_are_counted():
    x, k = hk.placeholder("x", [5000], "f16"), hk.axis("k", 5000)
    outputs = hk.compute("y", [], lambda: (hk.sum(x[k], k), hk.sum(x[k] > 0, k), hk.min(x[k] > 0, k)))
    assert_same(
        run(outputs, {x: np.ones(5000, np.float16)}), [np.float16(5000), np.int64(5000), np.bool_(True)]
    )


@pytest.mark.parametrize("target", TARGETS)
def test_where_guards_a_load(target):
    x, w, k = hk.placeholder("x", [21]), hk.placeholder("w", [3]), hk.axis("k", 3)
    padded = hk.compute("padded", [23], lambda i: hk.where((i > 0) & (i <= 21), x[i - 1], 0))
    y = hk.compute("y", [21], lambda i: hk.sum(padded[i + k] * w[k], k))
    assert "checked_index" not in str(hk.define("f", [x, w], y))
    data, weights = normal(21), normal(3)
    assert_same(run(y, {x: data, w: weights}, target), [np.correlate(data, weights, "same")])


@pytest.mark.parametrize("target", TARGETS)
def test_an_index_that_may_stray_fails_the_run_that_it_strays_in(target):
    x, ids = hk.placeholder("x", [4]), hk.placeholder("ids", [3], np.int32)
    y = hk.compute("y", [3], lambda i: hk.where(ids[i] >= 0, x[ids[i]], -1))
    data = np.float32([10, 20, 30, 40])
    assert_array_equal(run(y, {x: data, ids: np.int32([3, -5, 0])}, target)[0], [40, -1, 10])
    with pytest.raises(heddle.Error, match='kernel "test": index 4 is out of range'):
        run(y, {x: data, ids: np.int32([3, 4, 0])}, target)


def test_sizes_that_may_differ_are_checked_under_any_schedule():
    a, b = hk.placeholder("a", [hk.dim("n")]), hk.placeholder("b", [hk.dim("m")])
    s = hk.Schedule(hk.define("add", [a, b], hk.compute("c", a.shape, lambda i: a[i] + b[i])))
    s.vectorize(s.split("i", 4)[1])
    assert_array_equal(hk.build(s)(a=np.ones(6, "f"), b=np.ones(6, "f"))["c"], np.full(6, 2))
    with pytest.raises(heddle.Error, match="index 5 is out of range"):
        hk.build(s)(a=np.ones(6, "f"), b=np.ones(5, "f"))


def test_a_definition_prints_parses_back_and_differentiates():
    x, k = hk.placeholder("x", [7]), hk.axis("k", 7)
    kernel = hk.define("f", x, hk.compute("y", [], lambda: hk.sum(hk.sin(x[k]), k)))
    assert str(hk.parse(str(kernel))) == str(kernel)
    data = normal(7)
    assert_same([hk.build(hk.vjp(kernel))(x=data, y_cotangent=np.float32(2))["x_grad"]], [2 * np.cos(data)])


N = hk.dim("n")
X, IDS, K = hk.placeholder("x", [8]), hk.placeholder("ids", [8], "int8"), hk.axis("k", 8)


def defined(formula, inputs=(X, IDS)):
    return hk.define("f", inputs, hk.compute("y", [8], formula))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: defined(lambda i: X[i] if X[i] > 0 else 0), r"0.0 < x\[i\] is not known until .* use where"),
        (lambda: defined(lambda i: hk.where(0 < i < 7, X[i], 0)), "a < b < c"),
        (lambda: defined(lambda i: max(X[i], 0)), "maximum or minimum"),
        (lambda: defined(lambda i: math.exp(X[i])), "not a Python float"),
        (lambda: range(N), "loop with an axis"),
        (lambda: defined(lambda i: X[i] + IDS[i]), r"x\[i\], which is float32, with ids\[i\], which is int8"),
        (lambda: defined(lambda i: IDS[i] * 0.5), "cannot mix .* use astype"),
        (lambda: defined(lambda i: IDS[i] + 300), "300 does not fit in int8"),
        (lambda: defined(lambda i: IDS[i] / 2), "use // or astype"),
        (lambda: defined(lambda i: hk.exp(IDS[i])), "exp cannot take i8"),
        (lambda: defined(lambda i: hk.where(X[i], 1, 0)), "must be a comparison"),
        (lambda: defined(lambda i: X[i / 2]), "divide with //"),
        (lambda: defined(lambda i: X[i, 0]), "x has rank 1 but is given 2 indices"),
        (lambda: defined(lambda i: X[1:]), "no slice"),
        (lambda: defined(lambda i: X * 2), "x is a whole tensor"),
        (lambda: defined(lambda i: X), r"such as x\[i\], not Tensor"),
        (lambda: defined(lambda i, j: X[i]), r"takes \(i, j\), but needs 1 indices"),
        (lambda: defined(lambda i: X[K]), "reduce over k"),
        (lambda: defined(lambda i: X[i + 1]), r"reads x\[i \+ 1\] outside f32\[8\]: i \+ 1 reaches 8"),
        (lambda: defined(lambda i: X[-1]), "reaches -1"),
        (lambda: defined(lambda i: hk.sum(X[K], K + 1)), "not an axis"),
        (lambda: defined(lambda i: hk.sum(X[K], [K, K])), "twice"),
        (lambda: defined(lambda i: hk.sum(X[i], hk.axis("j", i))), "made of integers and dimensions"),
        (
            lambda: defined(lambda i: hk.reduce(X[K], K, lambda a, b: a + b * X[0], 0)),
            "only its own operands",
        ),
        (lambda: defined(lambda i: hk.reduce((X[K], K), K, lambda a, b: a, 0)), "identity has 1"),
        (lambda: defined(lambda i: X[i], [IDS]), "reads x, which is not one of its inputs"),
        (lambda: defined(lambda i: X[i], [X, hk.placeholder("y", [1])]), "two tensors named y"),
        (lambda: defined(lambda i: N + hk.dim("n")), "two dimensions named n"),
        (lambda: hk.placeholder("a b", [1]), "cannot be a name"),
        (lambda: hk.placeholder("a", [-1]), "negative"),
        (lambda: hk.placeholder("a", [1.5]), "must be an integer"),
        (lambda: hk.placeholder("a", [1], complex), "not one of the element types"),
        (lambda: hk.dim("n", 5, 2), "not be empty"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(heddle.Error, match=message):
        mistake()


def test_a_condition_that_the_ranges_settle_is_a_python_bool():
    x = hk.placeholder("x", [N + N, 3])
    assert x.shape == (2 * N, 3)
    assert N > 0
    assert not hk.dim("m", 1, 9) > 9


def test_an_index_widens_an_element_that_could_not_hold_it():
    z, h = hk.placeholder("z", [1], "uint8"), hk.placeholder("h", [1], "float16")
    outputs = [
        hk.compute("places", [70_000], lambda i: z[0] + i),
        hk.compute("one_hot", [70_000], lambda i: z[0] == i),
        hk.compute("shares", [70_000], lambda i: h[0] / (i + 1)),
    ]
    results = hk.build(hk.define("narrow", [z, h], outputs))(z=np.uint8([255]), h=np.float16([0.5]))
    index = np.arange(70_000)
    np.testing.assert_array_equal(results["places"], 255 + index)
    np.testing.assert_array_equal(results["one_hot"], index == 255)
    np.testing.assert_allclose(results["shares"], 0.5 / (index + 1), rtol=1e-6)
    with pytest.raises(heddle.Error, match="70000 does not fit in float16"):
        hk.compute("mean", [1], lambda i: h[i] / 70_000)
