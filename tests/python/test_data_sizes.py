"""Sizes that depend on data, and what later operators make of them."""

import re

import numpy as np
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import parse

GPU_TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
CONSTANTS = """<float nought = {0}, float half = {0.5}, float ten = {10}, int64 i0 = {0}, int64 i1 = {1},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] minus = {-1},
    int64[1] far = {9223372036854775807}, float[4, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6},
    float[2, 1, 3] taps = {1, 2, 3, 3, -2, 1},
    int64[3] to_boxes = {1, -1, 4}, int64[3] to_scores = {1, 1, -1}>"""
# `keep` marks the rows that start above 0, `count` is their number, and `wild` is an integer with no bound.
PRELUDE = """first = Gather<axis = 1>(x, i0)  keep = Greater(first, nought)  ones = Cast<to = 7>(keep)
    count = ReduceSum(ones)  total = ReduceSum<keepdims = 0>(first)  wild = Cast<to = 7>(total)"""

BOUNDED = {
    "rows into a layer": "r = Compress<axis = 0>(x, keep)  p = MatMul(r, w)  y = Softmax<axis = 0>(p)",
    "a sum over rows": "r = Compress<axis = 0>(x, keep)  t = Transpose(r)  y = MatMul(t, r)",
    "scatter back": """z = NonZero(keep)  at = Transpose(z)  r = GatherND(x, at)  e = Exp(r)
        y = ScatterND(x, at, e)""",
    "rows into a window": """r = Compress<axis = 0>(x, keep)  c = Unsqueeze(r, one)
        p = Conv<pads = [1, 1]>(c, taps)  y = MaxPool<kernel_shape = [2]>(p)""",
    "twice": """r = Compress<axis = 0>(x, keep)  m = Less(r, half)  z = NonZero(m)  s = Shape(z)
        fill = ConstantOfShape(s)  real = Cast<to = 1>(z)  both = Concat<axis = 1>(real, fill)
        y = CumSum(both, i1)""",
    "groups": """c = Cast<to = 7>(x)  u, at, back, counts = Unique(c)
        p = Mul(u, counts)  y = Gather(p, back)""",
    "best of the kept": """r = Compress<axis = 0>(x, keep)  s = Shape<end = 1>(r)  k = Min(s, two)
        y, at = TopK<axis = 0>(r, k)""",
    "boxes": """b = Reshape(x, to_boxes)  s = Reshape(first, to_scores)
        chosen = NonMaxSuppression(b, s, far, half, nought)
        at = Gather<axis = 1>(chosen, two)  y = Gather(x, at)""",
    "top count": "best, at = TopK<axis = 0>(x, count)  y = ReduceSum(best, one)",
    "range": "n = Squeeze(count)  r = Range(i0, n, i1)  y = Gather(x, r)",
    "range of floats": "n = Squeeze(count)  f = Cast<to = 1>(n)  y = Range(nought, f, half)",
    "range up to a float": "t = Sigmoid(total)  f = Mul(t, ten)  y = Range(t, f, half)",
    "range from anywhere": "end = Add(wild, i1)  y = Range(wild, end, i1)",
    "positions from anywhere": """rows = Shape<end = 1>(x)  length = Squeeze(rows)  end = Add(wild, length)
        y = Range(wild, end, i1)""",
    "range up to a position": "n = ArgMin<keepdims = 0>(first)  y = Range(i0, n, i1)",
    "clipped": "n = Unsqueeze(wild, zero)  low = Max(n, zero)  k = Min(low, four)  y = Tile(first, k)",
    "one number twice": """r = Slice(x, zero, count)  s = Concat<axis = 0>(count, one)  e = Expand(half, s)
        y = Mul(r, e)""",
    "slice anywhere": "n = Unsqueeze(wild, zero)  r = Slice(x, n, far)  y = Relu(r)",
    "slice backwards": "n = Unsqueeze(wild, zero)  y = Slice(x, n, zero, zero, minus)",
    "one moving row": """f = Concat<axis = 0>(w, w)  at = Min(count, four)  end = Add(at, one)
        column = Slice(f, at, end)  row = Slice(column, zero, one, one)  y = Add(x, row)""",
    "split": """n = Shape<end = 1>(x)  rest = Sub(n, count)  parts = Concat<axis = 0>(count, rest)
        a, b = Split(x, parts)  y = Concat<axis = 0>(b, a)""",
    "pad": "pads = Concat<axis = 0>(count, zero, zero, count)  y = Pad(x, pads)",
    "reshape": """r = Compress<axis = 0>(x, keep)  to = Concat<axis = 0>(count, two, two)  c = Reshape(r, to)
        y = Transpose(c)""",
    "reshape either way": """n = Unsqueeze(wild, zero)  odd = Mod(n, two)  rows = Add(odd, one)
        to = Concat<axis = 0>(rows, minus)  c = Reshape(w, to)  y = Softmax(c)""",
}
UNBOUNDED = {
    "range": "n = Mul(wild, wild)  y = Range(i0, n, i1)",
    "mask": """n = Abs(wild)  r = Range(i0, n, i1)  v = Unsqueeze(n, zero)  s = Concat<axis = 0>(two, v)
        y = Expand(r, s)""",
    "floats": "y = Range(nought, total, half)",
    "in a branch": """is_up = Greater(total, nought)  y = If(is_up) <
        then_branch = up () => (int64[?] t) { n = Mul(wild, wild)  t = Range(i0, n, i1) },
        else_branch = down () => (int64[?] e) { e = Neg(ones) }>""",
    # As PyTorch exports it.
    "repeat_interleave": """size = Abs(first)  repeats = Cast<to = 7>(size)  rows = Shape(repeats)
        each = ConstantOfShape<value = int64[1] {1}>(rows)  none = SequenceEmpty()
        counts = SplitToSequence(repeats, each)  items = SplitToSequence(x, each)
        all = Loop(rows, "", none) <
            body = b (int64 i, bool go, seq(float) before) => (bool on, seq(float) after) {
            on = Identity(go)  k = SequenceAt(counts, i)  item = SequenceAt(items, i)
            to = Concat<axis = 0>(k, four)  copies = Expand(item, to)
            after = SequenceInsert(before, copies) }>
        y = ConcatFromSequence<axis = 0>(all)""",
}


def model_of(lines):
    return parse(f"g (float[n, 4] x) => (y) {CONSTANTS} {{ {PRELUDE} {lines} }}")


def samples(scale=2):
    """With some of the rows kept, all of them, and none."""
    random = np.random.default_rng(0)
    some, few = (scale * random.standard_normal((rows, 4), np.float32) for rows in (9, 3))
    return [{"x": x} for x in (some, few, abs(some), -abs(few), some[:1])]


def assert_runs(module, model, runs, **options):
    for inputs in runs:
        assert_same([module.run(inputs, **options)["y"]], run_onnxruntime(model, inputs))


@pytest.mark.parametrize("name", BOUNDED)
def test_one_saved_module_serves_any_data(name, tmp_path):
    model = model_of(BOUNDED[name])
    heddle.compile(model, dims={"n": (1, 9)}).save(tmp_path / "m.heddle")
    assert_runs(heddle.load(tmp_path / "m.heddle"), model, samples())


@pytest.mark.parametrize(("number", "name"), list(enumerate(BOUNDED)))
def test_the_same_in_the_emulator(number, name):
    model = model_of(BOUNDED[name])
    module = heddle.compile(model, dims={"n": (1, 9)}, target=GPU_TARGETS[number % len(GPU_TARGETS)])
    assert_runs(module, model, samples(), device="emulator")


@pytest.mark.parametrize("name", UNBOUNDED)
def test_a_size_with_no_bound_gets_room_as_it_grows(name):
    model = model_of(UNBOUNDED[name])
    assert_runs(heddle.compile(model, dims={"n": (1, 9)}), model, samples() + samples(40))


@pytest.mark.parametrize("name", UNBOUNDED)
def test_saving_names_the_ranges_that_would_close_it(name, tmp_path):
    model = model_of(UNBOUNDED[name])
    with pytest.raises(heddle.Error, match="give ranges for") as refusal:
        heddle.compile(model, dims={"n": (1, 9)}).save(tmp_path / "m.heddle")
    ranges = dict.fromkeys(re.findall('"(.*?)"', str(refusal.value)), (-999, 999))
    heddle.compile(model, dims={"n": (1, 9)} | ranges).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    assert_runs(module, model, samples())
    with pytest.raises(heddle.Error, match=r"outside the range -999\.\.999"):
        module.run({"x": np.full((9, 4), 1000, np.float32)})


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90"])
@pytest.mark.parametrize("name", ["rows into a layer", "groups", "twice"])
def test_there_may_be_nothing_to_choose_from(name, target):
    model = model_of(BOUNDED[name])
    module = heddle.compile(model, dims={"n": (0, 9)}, target=target)
    empty = {"x": np.zeros((0, 4), np.float32)}
    assert_runs(module, model, [empty, samples()[0]], device="auto" if target == "cpu" else "emulator")


def test_state_may_grow_by_what_the_data_says():
    model = parse(f"""g (float[n, 4] x, float[m, 4] old) => (y, all) {CONSTANTS} {{ {PRELUDE}
        kept = Compress<axis = 0>(x, keep)  all = Concat<axis = 0>(old, kept)  y = ReduceSum(all, zero) }}""")
    module = heddle.compile(model, dims={"n": (1, 9), "m": (0, 40)}, state={"all": "old"})
    assert "appends" in module.source("relay")
    context, old = module.context(), np.zeros((0, 4), np.float32)
    for inputs in samples():
        y, old = run_onnxruntime(model, inputs | {"old": old})
        assert_same([context.run(inputs)["y"], context.state()["old"]], [y, old])


def test_a_position_that_is_state_may_decide_a_size():
    model = parse(f"""g (float[n] x, int64 at) => (y, next) {CONSTANTS} {{
        rows = Shape(x)  length = Squeeze(rows)  next = Add(at, length)  y = Range(i0, next, i1) }}""")
    context = heddle.compile(model, dims={"n": (1, 50)}, state={"next": "at"}).context()
    for total in range(50, 301, 50):
        assert_same([context.run({"x": np.zeros(50, np.float32)})["y"]], [np.arange(total)])


def test_a_size_is_measured_in_each_turn_of_a_loop():
    model = model_of("""trips = Squeeze(count)  y = Loop(trips, "", nought) <
        body = turn (int64 i, bool go, float so_far) => (bool again, float more) {
            again = Identity(go)  top = Cast<to = 7>(so_far)  few = Mod(top, two)  k = Add(few, one)
            part = Slice(x, zero, k)  size = Abs(part)  sum = ReduceSum<keepdims = 0>(size)
            more = Add(so_far, sum) }>""")
    assert_runs(heddle.compile(model, dims={"n": (1, 9)}), model, samples())


def test_new_data_needs_no_new_build(tmp_path):
    module = heddle.compile(model_of(BOUNDED["top count"]), dump_dir=tmp_path / "dumps")
    x = samples()[0]["x"]
    module.run({"x": x})
    (tmp_path / "dumps").rename(tmp_path / "first")
    module.run({"x": -x})
    assert not (tmp_path / "dumps").exists()


def test_a_count_and_bounds_may_be_inputs(tmp_path):
    model = parse("""g (float[3, 7] x, int64[1] k, int64[1] start, int64[1] end) => (y) {
        [best] top, at = TopK(x, k)  y = Slice(top, start, end) }""")
    heddle.compile(model).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    x = np.random.default_rng(0).standard_normal((3, 7), np.float32)
    runs = [
        {"x": x, "k": np.int64([k]), "start": np.int64([start]), "end": np.int64([end])}
        for k, start, end in ((7, 0, 2**63 - 1), (1, -2, 3), (3, -(2**63), -1), (2, 2, 1), (0, 0, 3))
    ]
    assert_runs(module, model, runs)
    for k in (8, -1):
        with pytest.raises(heddle.Error, match=rf'TopK "best": k must lie between 0 and 7 \(k = {k}\)'):
            module.run(runs[0] | {"k": np.int64([k])})


def test_an_input_with_a_range_is_measured_and_checked(tmp_path):
    model = parse(
        """g (int64[1] n) => (y) <int64[1] five = {5}> { k = Min(n, five)  y = ConstantOfShape(k) }"""
    )
    module = heddle.compile(model, dims={"n": (6, 9)})
    assert module.outputs[0].shape == (5,)
    assert_runs(module, model, [{"n": np.int64([7])}])
    with pytest.raises(heddle.Error, match=re.escape('"n" is 3, outside the range 6..9')):
        module.run({"n": np.int64([3])})


def test_a_shape_from_data_may_say_keep_or_work_it_out():
    model = parse(
        """g (float[4, 6] x, float[3] real) => (y) { to = Cast<to = 7>(real)  y = Reshape(x, to) }"""
    )
    module = heddle.compile(model)
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    shapes = ([2, 3, 4], [0, -1, 2], [-1, 0, 1], [24, 1, -1])
    assert_runs(module, model, [{"x": x, "real": np.float32(shape)} for shape in shapes])
    for shape in ([5, -1, 1], [-1, -1, 2], [-2, -3, 4], [2, 2, 0], [1e12, 1, 1]):
        with pytest.raises(heddle.Error, match="Reshape"):
            module.run({"x": x, "real": np.float32(shape)})


def test_a_size_is_measured_inside_a_branch_and_again_after_it():
    model = model_of("""some = Greater(wild, i0)  part = If(some) <
        then_branch = a () => (float[?, 4] front) { front = Slice(x, zero, count) },
        else_branch = b () => (float[?, 4] back) { back = Slice(x, count, far) }>
        kept = Slice(x, zero, count)  y = Concat<axis = 0>(part, kept)""")
    assert_runs(heddle.compile(model, dims={"n": (1, 9)}), model, samples())
