"""Branches, loops and sequences, against ONNX Runtime."""

import os
import re
import subprocess

import numpy as np
import onnx
import pytest

import heddle
from control_models import MODELS, PREFIX, ROWS, STEP, branch, inputs_of, loop, model_of
from oracle import assert_same, run_onnxruntime
from sample_models import parse

GPU_TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
RUNS = [(5, 3, True), (5, 0, False), (5, 6, True), (5, 1, False)]  # Rows, n and flag.
RANGED_RUNS = [(1, 4, True), (2, 1, False), (7, 0, True), (9, 5, False), (6, 2, True)]


def assert_runs(module, model, runs, **options):
    for run in runs:
        inputs = inputs_of(model, *run)
        outputs = module.run(inputs, **options)
        actual = [outputs[value.name] for value in model.graph.output]
        for got, wanted in zip(actual, run_onnxruntime(model, inputs), strict=True):
            # After no trips, ONNX Runtime does not know the shape of a row.
            assert_same([got], [wanted.reshape(got.shape) if wanted.size == 0 else wanted])


@pytest.mark.parametrize("optimize", [True, False], ids=["optimized", "plain"])
@pytest.mark.parametrize("name", MODELS)
def test_fixed_sizes(name, optimize):
    model = model_of(MODELS[name])
    assert_runs(heddle.compile(model, dims={"rows": 5}, optimize=optimize), model, RUNS)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_module_serves_a_range(name, tmp_path):
    model = model_of(MODELS[name])
    heddle.compile(model, dims={"rows": (1, 9)}).save(tmp_path / "m.heddle")
    assert_runs(heddle.load(tmp_path / "m.heddle"), model, RANGED_RUNS)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (name, target)
        for number, name in enumerate(MODELS)
        for turn, target in enumerate(GPU_TARGETS)
        if number % len(GPU_TARGETS) == turn or os.environ.get("HEDDLE_GPU_CASES") == "all"
    ],
)
def test_on_a_gpu(name, target):
    model = model_of(MODELS[name])
    module = heddle.compile(model, target=target, dims={"rows": (1, 9)})
    assert_runs(module, model, RANGED_RUNS[2:4], device="emulator")


def compiled(nodes, rows=5, opset=20):
    return heddle.compile(model_of(nodes, opset), dims={"rows": rows})


def run(nodes, rows=5, n=3, flag=True, dims=None, opset=20):
    return compiled(nodes, dims or rows, opset).run(inputs_of(model_of(nodes), rows, n, flag))


@pytest.mark.parametrize("name", ["short", "branch on a size", "arithmetic for a shape", "unbind"])
def test_what_is_constant_is_folded_away(name):
    assert not re.search(r"\b(loop|branch|measure)\(", compiled(MODELS[name]).source("relay"))


@pytest.mark.parametrize("name", ["counted by a size", "ended by a counter", "scan", "appended to"])
def test_a_long_loop_stays_one_loop_and_waits_for_no_data(name):
    graph = compiled(MODELS[name], rows=1000).source("relay")
    assert graph.count(" loop(") == 1
    assert "measure(" not in graph


@pytest.mark.parametrize("dims", [0, (0, 4)])
@pytest.mark.parametrize("name", ["scan", "counted by a constant"])
def test_an_empty_input(name, dims):
    shapes = [value.shape for value in run(MODELS[name], rows=0, dims=dims).values()]
    assert shapes == ([(3,), (0, 3), (0, 3)] if name == "scan" else [(0, 3), (20, 0, 3)])


@pytest.mark.parametrize("count", ["n", "last", "zero"])
def test_rows_keep_their_shape_after_no_trips(count):
    outputs = run(loop("y, y2", f"{count}, yes, x", "h", "next, out", STEP), n=-7)
    assert (outputs["y"].shape, outputs["y2"].shape) == ((5, 3), (0, 5, 3))


def test_with_a_count_and_no_condition_that_of_the_body_is_ignored():
    nodes = loop("y", 'twenty, "", half', "h", "next", "next = Add(h, half)", "Not(c)")
    assert run(nodes)["y"] == 10.5


def test_a_loop_that_stacks_nothing_has_no_limit_on_its_trips():
    assert run(loop("y", "n, yes, nought", "h", "next", "next = Add(h, half)"), n=70_000)["y"] == 35_000


def test_scan_at_opset_8_with_lengths():
    nodes = """positive = Greater(x, nought) ones = Cast<to=7>(positive)
        counts = ReduceMax<axes=[1], keepdims=0>(ones)
        lengths = Add(counts, one) start = ReduceSum<axes=[1]>(x) steps = Unsqueeze<axes=[2]>(x)
        y, y2 = Scan(lengths, start, steps) <num_scan_inputs=1, directions=[1],
            body (h, a) => (next, out) { next = Add(h, a) out = Neg(next) }>"""
    x = inputs_of(model_of(nodes), 6, 3, True)["x"]
    outputs = run(nodes, rows=6, opset=8)
    for row, final, stacked in zip(x, outputs["y"], outputs["y2"], strict=True):
        length = 1 + (row > 0).any()
        totals = row.sum() + np.cumsum(row[:length][::-1])
        assert_same([final, stacked[:, 0]], [totals[-1:], np.pad(-totals, (0, 3 - length))])


SQUEEZE_IF_ONE = f"{ROWS} alone = Equal(rows, one)" + branch(
    "y", "alone", "t = Squeeze(x, first_axis)", "e = Identity(x)"
)


def test_a_rank_that_depends_on_a_size_is_that_of_the_typical_size():
    assert run(SQUEEZE_IF_ONE, rows=1)["y"].shape == (3,)
    assert run(SQUEEZE_IF_ONE, rows=4, dims=(1, 9))["y"].shape == (4, 3)
    with pytest.raises(
        heddle.Error, match="rows must differ from 1, because the branches give different ranks"
    ):
        run(SQUEEZE_IF_ONE, rows=1, dims=(1, 9))


@pytest.mark.parametrize(
    ("nodes", "n", "message"),
    [
        (branch("y", "flag", "t = Neg(x)", "e = Neg(row)"), 0, "the branches give different ranks"),
        (branch("y", "flag", "t = Neg(x)", "e = Shape(x)"), 0, "the branches differ in element type"),
        (branch("y", "x", "t = Neg(x)", "e = Neg(x)"), 0, 'expected booleans, but "x" is f32'),
        (loop("y", "n, yes, x", "h", "next", "next = Cast<to=7>(h)"), 1, "changes its element type"),
        (loop("y", "n, yes, x", "h", "next", "next = Unsqueeze(h, first_axis)"), 1, "changes its rank"),
        (loop("y", "n, yes, x, x", "h", "next", "next = Neg(h)"), 1, "its body has 2 outputs, but needs"),
        (
            loop("y", "n, yes, x", "h", "next", "[bad] next = MatMul(w, h)"),
            1,
            'Loop "y": MatMul "bad": inner',
        ),
        (loop("y", "n, yes", "", "r", "[pick] r = Gather(x, i)"), 6, 'Gather "pick"'),
        (loop("y", "n, yes", "", "r", "r = RandomNormalLike(x)"), 2, "random draws inside a loop"),
        (loop("y", "n, yes", "", "prefix", PREFIX), 2, "differ in size along axis 0"),
        (loop("y", "n, yes", "", "r", "r = Neg(half)"), 10**6, "have room for only 65536"),
        (loop("y", '"", yes', "", "r", "r = ReduceSum(x)", "Identity(flag)"), 0, "have room for only 65536"),
        (MODELS["a value that doubles"], 30, '"next" grows beyond the'),
        (
            "y = Scan(x, w) <num_scan_inputs=2, body (a, b) => (p) { p = Add(a, b) }>",
            0,
            "scanned axes differ",
        ),
        ("y = Scan(x) <num_scan_inputs=2, body (a) => (p) { p = Neg(a) }>", 0, "num_scan_inputs is 2"),
        ("s = SequenceConstruct(x, x) y = SequenceAt(s, two)", 0, "position 2 is outside a sequence of 2"),
        ("s = SequenceConstruct(x, x) [pick] y = SequenceAt(s, n)", -3, 'SequenceAt "pick"'),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis=0>(s)", 0, "the sequence is empty"),
        ("s = SplitToSequence(x, zero) y = SequenceLength(s)", 0, "the size of a piece is 0"),
        ("s = SequenceConstruct(x) y = Neg(s)", 0, '"s" is a sequence, and only a tensor'),
        ("y = SequenceConstruct(x)", 0, '"y" is a sequence, and only a tensor'),
        ("o = Optional<type=float>() y = OptionalGetElement(o)", 0, "the optional is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" not in value else "",
)
def test_an_error_names_its_cause(nodes, n, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        run(nodes, n=n)


def test_a_range_for_the_trip_count_sets_the_room():
    model = model_of(loop("y", "n, yes", "", "r", "r = Add(i, two)"))
    module = heddle.compile(model, dims={"n": (-1, 70000), "rows": 1})
    assert_runs(module, model, [(1, n, True) for n in (70000, 3, 0, -1)])
    with pytest.raises(heddle.Error, match=re.escape('"n" is 70001, outside the range -1..70000')):
        module.run(inputs_of(model, 1, 70001, True))


def test_a_body_may_hide_a_name_have_weights_and_give_an_outer_value():
    model = parse("""g (float[3] x, int64 n) => (y, y2, y3) <float[3] w = {1, 2, 3}> {
        y, y2 = Loop(n, "", w) <body = b (int64 i, bool c, float[3] x) => (c, next, w)
            <float[3] v = {2, 0, -1}> { next = Mul(x, v) }>
        y3 = Neg(x)
    }""")
    outputs = heddle.compile(model).run({"x": np.float32([4, 5, 6]), "n": np.array(3)})
    assert [y.tolist() for y in outputs.values()] == [[8, 0, -3], [[1, 2, 3]] * 3, [-4, -5, -6]]


def test_a_rank_that_depends_on_an_input_is_compiled_when_it_runs():
    model = parse("""g (float[2, 3] x, bool flag) => (y) { y = If(flag) <
        then_branch = a () => (float[2, 3] t) { t = Neg(x) },
        else_branch = b () => (float e) { e = ReduceSum<keepdims=0>(x) }> }""")
    assert_runs(heddle.compile(model), model, [(2, 0, True), (2, 0, False)])


def test_loops_nest_deeply():
    nodes = "h8 = Add(g7, x)"
    for depth in reversed(range(8)):
        start = f"g{depth - 1}" if depth else "x"
        nodes = f"""h{depth} = Loop(n, yes, {start})
            <body (int64 i{depth}, bool c{depth}, g{depth}) => (c{depth}, h{depth + 1}) {{ {nodes} }}>"""
    model = model_of(f"{nodes} y = Identity(h0)")
    inputs = inputs_of(model, 5, 2, True)
    assert_same([heddle.compile(model).run(inputs)["y"]], [inputs["x"] * 257])


def test_a_loop_may_update_state():
    model = model_of(loop("y", "n, yes, x", "h", "next", "next = Add(h, row)") + "y2 = ReduceSum(y)")
    context = heddle.compile(model, dims={"rows": 5}, state={"y": "x"}).context()
    assert [context.run({"n": np.array(n)})["y2"].item() for n in (2, 0, 3)] == [20, 20, 50]


@pytest.mark.parametrize(
    "name", ["counted by an input", "appended to with different sizes", "branch on data"]
)
def test_under_a_memory_limit(name):
    model = model_of(MODELS[name])
    assert_runs(heddle.compile(model, dims={"rows": 5}, memory_limit="16MiB"), model, RUNS)


@pytest.mark.parametrize("name", ["chosen by a branch", "read while it grows", "optional"])
def test_check_compares_every_value_that_is_a_tensor(name, tmp_path):
    onnx.save(model_of(MODELS[name].replace("(n,", "(twenty,")), tmp_path / "m.onnx")
    command = ["heddle", "check", tmp_path / "m.onnx", "--dim", "rows=5"]
    assert "2 passed" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
