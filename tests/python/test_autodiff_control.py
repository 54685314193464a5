"""Derivatives through branches and loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heddle
from derivatives import Derivatives, check_derivatives
from sample_models import parse

RANDOM = np.random.default_rng(0)
WEIGHT = np.array([[0.1, -0.2, 0.3], [0.4, 0.5, -0.6], [0.7, 0.8, 0.9]])


def draw(**shapes):
    return {name: RANDOM.standard_normal(shape) for name, shape in shapes.items()}


def graphs_of(text):
    """The model with a weight "w", and a twin that takes that as an input."""
    elements = ", ".join(map(str, WEIGHT.flat))
    return (
        heddle.from_onnx(
            parse(text.replace("INPUT", "").replace("WEIGHT", f"double[3, 3] w = {{{elements}}},"))
        ),
        heddle.from_onnx(parse(text.replace("INPUT", "double[3, 3] w,").replace("WEIGHT", ""))),
    )


def check_with_weight(text, runs, **options):
    graph, twin = graphs_of(text)
    function = heddle.compile(twin, dims=options.get("dims"), optimize=False).run
    derivatives = Derivatives(
        graph, ["w", *(name for name in runs[0] if runs[0][name].dtype == float)], **options
    )
    for inputs in runs:
        derivatives.check(function, inputs, {"w": WEIGHT})


BRANCH = """
g (INPUT double[2, 3] x, double[3] z, bool outer, bool inner) => (double[2, 3] y, double[3] v)
    <WEIGHT double two = {2}> {
    h = MatMul(x, w)
    y, v = If(outer) <
        then_branch = a () => (double[2, 3] p, double[3] q) {
            p = If(inner) <
                then_branch = c () => (double[2, 3] r) { r = MatMul(h, w) },
                else_branch = d () => (double[2, 3] r) { r = Mul(h, z) }>
            q = Identity(z)
        },
        else_branch = b () => (double[2, 3] p, double[3] q) { p = Sin(x)  q = Pow(z, two) }>
}
"""

TARGETS = [{}, {"target": "nvptx:sm_90", "device": "emulator"}]


@pytest.mark.parametrize("options", TARGETS, ids=["cpu", "gpu"])
def test_nested_branches(options):
    choices = [(True, True), (True, False), (False, True)]
    runs = [{**draw(x=(2, 3), z=3), "outer": np.array(a), "inner": np.array(b)} for a, b in choices]
    check_with_weight(BRANCH, runs, **options)


def test_the_branch_not_taken_leaks_no_nan():
    graph = parse("""
        g (double[1] x, bool c) => (double[1] y) {
            y = If(c) <then_branch = a () => (double[1] r) { r = Sqrt(x) },
                       else_branch = b () => (double[1] r) { r = Neg(x) }>
        }""")
    inputs = {"x": np.array([-1.0]), "c": np.array(False), "y.cotangent": np.ones(1)}
    assert heddle.compile(heddle.vjp(graph, ["x"])).run(inputs)["x.grad"] == -1


SCAN = """
g (INPUT double[3] h0, double[steps, 3] xs, double[steps, 3] zs) => (double[3] last, double[steps, 3] ys)
    <WEIGHT double two = {2}> {
    last, ys = Scan(h0, xs, zs) <num_scan_inputs = 2, scan_input_directions = [0, 1],
        body = step (double[3] h, double[3] x, double[3] z) => (double[3] next, double[3] y) {
            product = MatMul(h, w)
            sum = Add(product, x)
            next = Tanh(sum)
            y = Mul(next, z)
        }>
}
"""


def scan_inputs(steps):
    return draw(h0=3, xs=(steps, 3), zs=(steps, 3))


@pytest.mark.parametrize("options", TARGETS, ids=["cpu", "gpu"])
def test_a_scan_over_a_range_of_lengths(options):
    check_with_weight(SCAN, [scan_inputs(steps) for steps in (1, 2, 40)], dims={"steps": (1, 40)}, **options)


def test_a_long_scan_is_not_unrolled():
    graph = graphs_of(SCAN.replace("steps", "5000"))[0]
    assert len(str(heddle.vjp(graph, ["*"])).splitlines()) < 200


LOOP = """
g (INPUT double[3] a0, double[3] b0, double[TRIPS, 3] xs) => (double[3] b, double[TRIPS] sums)
    <WEIGHT int64 trips = {TRIPS}> {
    a, b, count, sums = Loop(trips, , a0, b0, trips) <
        body = step (int64 i, bool go, double[3] a_in, double[3] b_in, int64 n)
            => (bool again, double[3] a_out, double[3] b_out, int64 n_out, double sum) {
            again = Identity(go)
            x = Gather(xs, i)
            sum = ReduceSum<keepdims = 0>(a_in)
            zero = Sub(sum, sum)
            is_positive = Greater(sum, zero)
            mixed = If(is_positive) <then_branch = p () => (double[3] r) { r = MatMul(b_in, w) },
                                     else_branch = q () => (double[3] r) { r = Mul(b_in, x) }>
            a_out = Sin(mixed)
            b_out = Identity(a_in)
            n_out = Add(n, i)
        }>
}
"""


@pytest.mark.parametrize("trips", [3, 70])
def test_a_loop_with_a_branch_and_values_that_trade_places(trips):
    check_with_weight(LOOP.replace("TRIPS", str(trips)), [draw(a0=3, b0=3, xs=(trips, 3))])


@pytest.mark.parametrize("mode", [heddle.vjp, heddle.jvp])
def test_second_derivatives_of_a_loop(mode):
    graph = graphs_of(SCAN.replace("steps", "70"))[1]
    seeds = {"last.cotangent": 3, "ys.cotangent": (70, 3)} if mode is heddle.vjp else {"xs.tangent": (70, 3)}
    inputs = {**scan_inputs(70), "w": WEIGHT, **draw(**seeds)}
    check_derivatives(mode(graph, ["xs"]), inputs, ["w", "h0", "zs"])


def test_a_loop_that_ends_on_data_has_only_forward_mode():
    graph = parse("""
        g (double x, bool start) => (double y) <double limit = {100}> {
            [grow] y = Loop(, start, x) <body = step (int64 i, bool go, double v)
                    => (bool again, double next) {
                next = Mul(v, x)
                again = Less(next, limit)
            }>
        }""")
    inputs = {"x": np.array(3.0), "start": np.array(True), "x.tangent": np.array(1.0)}
    assert_allclose(heddle.compile(heddle.jvp(graph, ["x"])).run(inputs)["y.tangent"], 5 * 3**4)
    with pytest.raises(heddle.Error, match='cannot differentiate Loop "grow": reverse mode needs to know'):
        heddle.vjp(graph, ["x"])


RECURRENT = """
g (double[steps, 2, 3] x, double[2, ROWS, 3] w, double[2, ROWS, 4] r, double[2, BIASES] b,
   int32[2] lengths, double[2, 2, 4] start) => (double[steps, 2, 2, 4] y, double[2, 2, 4] last) {
    y, last = OP<hidden_size = 4, direction = "bidirectional">(x, w, r, b, lengths, start)
}
"""


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_operators(op, gates):
    rows = 4 * gates
    text = RECURRENT.replace("OP", op).replace("ROWS", str(rows)).replace("BIASES", str(2 * rows))
    inputs = draw(x=(9, 2, 3), w=(2, rows, 3), r=(2, rows, 4), b=(2, 2 * rows), start=(2, 2, 4))
    inputs = {name: x / 2 for name, x in inputs.items()} | {"lengths": np.int32([9, 5])}
    check_derivatives(heddle.from_onnx(parse(text)), inputs, dims={"steps": (1, 20)})


NESTED = """
g (INPUT double[3] x, double[n] counted) => (double[3] y)
    <WEIGHT int64 many = {70}, bool yes = {1}> {
    size = Size(counted)
    y = Loop(size, yes, x) <body = outer (int64 i, bool go, double[3] u)
        => (bool again, double[3] v) {
        again = Identity(go)
        product = MatMul(u, w)
        v = Loop(many, yes, product) <body = inner (int64 j, bool on, double[3] p)
            => (bool more, double[3] q) {
            more = Identity(on)
            q = Sin(p)
        }>
    }>
}
"""


def test_nested_loops_that_may_take_no_trip():
    runs = [{**draw(x=3), "counted": np.zeros(trips)} for trips in (0, 3)]
    check_with_weight(NESTED, runs, dims={"n": (0, 5)})


GROWING = """
g (INPUT double[1, 3] x) => (double[m, 3] y, double[k, 3] z)
    <WEIGHT int64 trips = {70}, int64[1] axis = {0}> {
    empty = SequenceEmpty<dtype = 11>()
    y, list = Loop(trips, , x, empty) <
        body = step (int64 i, bool go, double[a, 3] all, seq(double[1, 3]) items)
            => (bool again, double[b, 3] longer, seq(double[1, 3]) more) {
            again = Identity(go)
            mean = ReduceMean(all, axis)
            product = MatMul(mean, w)
            row = Cos(product)
            longer = Concat<axis = 0>(all, row)
            more = SequenceInsert(items, product)
        }>
    z = ConcatFromSequence<axis = 0>(list)
}
"""


def test_a_loop_whose_values_grow():
    check_with_weight(GROWING, [draw(x=(1, 3))])
