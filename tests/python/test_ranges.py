"""One module for a range of sizes."""

import os
import re

import numpy as np
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from ranged_graphs import RangedGraph
from sample_models import OPEN_AFFINE, OPEN_SUM, parse

GRAPHS = int(os.environ.get("HEDDLE_RANGED_GRAPHS", "24"))
GPU_TARGETS = ["nvptx:sm_90", "rocm:gfx942"]


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_runs(module, model, **shapes):
    inputs = {name: floats(*shape) for name, shape in shapes.items()}
    outputs = module.run(inputs)
    assert_same([outputs[value.name] for value in model.graph.output], run_onnxruntime(model, inputs))


def assert_refuses(module, message, **shapes):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        module.run({name: floats(*shape) for name, shape in shapes.items()})


@pytest.fixture
def saved(tmp_path):
    def compile_and_load(model, **options):
        heddle.compile(model, **options).save(tmp_path / "m.heddle")
        return heddle.load(tmp_path / "m.heddle")

    return compile_and_load


def test_one_saved_module_serves_a_range_and_nothing_else(saved):
    model = parse(OPEN_AFFINE)
    module = saved(model, shapes={"x": ("lot size", 3)}, dims={"lot size": (0, 40, 8)})
    assert [(value.shape, value.ranges) for value in module.inputs + module.outputs] == [
        (("lot size", 3), {"lot size": (0, 40)}),
        (("lot size", 2), {"lot size": (0, 40)}),
    ]
    for batch in (0, 1, 8, 39, 40):
        assert_runs(module, model, x=(batch, 3))
    assert_refuses(module, 'dimension "lot size" is 41 in input "x", outside the range 0..40', x=(41, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"rows": (5, 2)}}, 'dimension "rows" cannot be 5..2: the least size comes first'),
        ({"dims": {"rows": (-1, 2)}}, "never negative"),
        ({"dims": {"rows": (1, 8, 9)}}, "the typical size 9, which lies outside"),
        ({"dims": {"rows": (1, 2**62)}}, "ends at 2^40 at the most"),
        ({"dims": {"rows": (1, 2**30), "columns": (1, 2**30)}}, "the limit is 2^48"),
        ({"shapes": {"a": (9, 2)}, "dims": {"rows": (1, 8)}}, "cannot be 1..8: it is already 9"),
        ({"shapes": {"a": ("n", 2)}, "dims": {"n": (1, 2), "rows": (3, 8)}}, "already 1..2 by another name"),
    ],
)
def test_bad_ranges_are_refused(options, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        heddle.compile(parse(OPEN_SUM), **options)


@pytest.mark.parametrize("name", ["n", "rows"])
def test_a_range_cannot_open_a_size_that_the_model_fixes(name):
    model = parse("g (float[2, 3] a, float[rows, 3] b) => (float[] y) { y = Concat<axis = 0>(a, b) }")
    with pytest.raises(heddle.Error, match=f'"{name}" cannot be 1..8: the model fixes it at 2'):
        heddle.compile(model, shapes={"a": ("n", 3), "b": ("n", 3)}, dims={name: (1, 8)})


def test_a_range_stays_symbolic_while_another_dimension_is_open(tmp_path):
    model = parse(OPEN_SUM)
    module = heddle.compile(model, dims={"rows": (1, 9)}, dump_dir=tmp_path / "dumps")
    assert module.inputs[0].ranges == {"rows": (1, 9)}
    assert_runs(module, model, a=(2, 3), b=(2, 3))
    (tmp_path / "dumps").rename(tmp_path / "first")
    assert_runs(module, model, a=(9, 3), b=(9, 3))
    assert not (tmp_path / "dumps").exists()
    assert_runs(module, model, a=(9, 4), b=(9, 4))
    assert_refuses(module, "outside the range 1..9", a=(10, 3), b=(10, 3))
    with pytest.raises(heddle.Error, match='give sizes for "columns" with'):
        module.save(tmp_path / "m.heddle")


ALIASES = """g (float[s1, 4] a, float[s2, 4] b, float[?, 2, 2] c) => (float[?, 8] y) {
    shape = Shape(a)  flat = Reshape(c, shape)  sum = Add(a, b)  y = Concat<axis = 1>(sum, flat) }"""


@pytest.mark.parametrize(
    ("options", "batch"),
    [
        ({"dims": {"s1": (1, 6)}}, "s1"),
        ({"dims": {"s2": (0, 6)}}, "s2"),
        ({"dims": {"s1": (1, 9), "s2": (2, 6)}}, "s1"),
        ({"dims": {"s2": 6}}, 6),
        ({"shapes": {"c": (6, 2, 2)}}, 6),
    ],
)
def test_a_size_carries_over_to_names_that_the_graph_ties_to_it(options, batch, saved):
    model = parse(ALIASES)
    module = saved(model, **options)
    assert [value.shape[0] for value in module.inputs + module.outputs] == [batch] * 4
    assert_runs(module, model, a=(6, 4), b=(6, 4), c=(6, 2, 2))
    assert_refuses(module, '"b"', a=(6, 4), b=(1, 4), c=(6, 2, 2))


def masked(name):
    model = parse("""g (float[seq] x, float[past] old, float[total] mask) => (float[?] y) {
        all = Concat<axis = 0>(old, x)  y = Mul(all, mask) }""")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = name
    return model


@pytest.mark.parametrize("name", ["past + seq", "past + 1", "total"])
@pytest.mark.parametrize("has_range", [False, True])
def test_the_graph_decides_what_a_formula_stands_for(name, has_range, saved):
    model = masked(name)
    module = saved(model, dims={"seq": (1, 4), "past": (0, 5)} | ({name: (1, 8)} if has_range else {}))
    assert sorted(module.inputs[2].shape[0].split(" + ")) == ["past", "seq"]
    for seq, past in ((1, 0), (4, 0), (3, 5)):
        assert_runs(module, model, x=(seq,), old=(past,), mask=(seq + past,))
    assert_refuses(module, 'input "mask" must be f32[5], not f32[4]', x=(2,), old=(3,), mask=(4,))
    if has_range:
        assert_refuses(module, f'"{name}" is outside the range 1..8', x=(4,), old=(5,), mask=(9,))


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("2*n", (4, 18)),
        ("(n//2)", (1, 4)),
        ("((n - 1)//2) + 1", (1, 5)),
        ("floor(n/2 - 1/2) + 1", (1, 5)),
        ("Max(4, ceiling(n/2))", (4, 5)),
        ("2*unseen", (2, 6)),
    ],
)
def test_a_formula_gives_a_range(name, ends, saved):
    model = parse("g (float[n] a, float[m] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = name
    module = saved(model, dims={"n": (2, 9)} | ({"unseen": (1, 3)} if "unseen" in name else {}))
    assert module.inputs[1].ranges == {name: ends}
    assert_runs(module, model, a=(9,), b=(ends[1],))


def indexed_mask(lines="", outputs="", kind="int64"):
    """As transformers reads an attention mask: by row and position, so that no operator ties its sizes."""
    return parse(f"""g (float[batch, seq] x, float[batch, past] old, {kind}[rows, total] mask) => (y{outputs})
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{-1}}> {{
        all = Concat<axis = 1>(old, x)  shape = Shape(all)
        batch = Gather(shape, zero)  length = Gather(shape, one)
        each_row = Range(zero, batch, one)  row = Unsqueeze(each_row, last)  column = Range(zero, length, one)
        sizes = Shape(mask)  stride = Gather(sizes, one)  start = Mul(row, stride)  at = Add(start, column)
        flat = Reshape(mask, last)  read = Gather(flat, at)  kept = Cast<to = 1>(read)
        y = Mul(all, kept)  {lines} }}""")


@pytest.mark.parametrize(("batch", "rows"), [(1, 1), ((1, 3), 3)])
def test_a_mask_that_is_only_indexed_needs_no_range(batch, rows, saved):
    model = indexed_mask()
    module = saved(model, dims={"batch": batch, "seq": (1, 4), "past": (0, 5)})
    assert module.inputs[2].ranges == {"total": (0, 9)} | ({"rows": batch} if rows > 1 else {})
    for seq, past in ((1, 0), (4, 5), (2, 3)):
        mask = (floats(rows, seq + past) > 0).astype(np.int64)
        inputs = {"x": floats(rows, seq), "old": floats(rows, past), "mask": mask}
        assert_same([module.run(inputs)["y"]], run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    "options",
    [
        {"lines": "other = ReduceSum(mask)", "outputs": ", other"},
        {"lines": "other = Neg(mask)", "outputs": ", other"},
        {"lines": "ids = Cast<to = 7>(x)  other = Gather(flat, ids)", "outputs": ", other"},
        {"kind": "float"},
    ],
)
def test_an_input_that_is_more_than_a_mask_stays_open(options):
    module = heddle.compile(indexed_mask(**options), dims={"batch": 1, "seq": (1, 4), "past": (0, 5)})
    assert (module.inputs[2].shape, module.inputs[2].ranges) == (("rows", "total"), {})


def test_ranges_that_need_too_much_memory_are_blamed():
    model = parse("""g (float[n, 1] x) => (y) {
        row = Transpose(x)  square = MatMul(x, row)  cube = MatMul(square, square)  y = MatMul(cube, x) }""")
    assert_refuses(heddle.compile(model, dims={"n": (1, 7_000_000)}), "narrower ranges", x=(2, 1))


CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1}, int64[1] four = {4},
    int64[1] far = {9223372036854775807}, float quarter = {0.25}, float three = {3}, float odd = {0.7},
    float[2] scales = {1, 1.3}, float[6] table = {1, 2, 3, 4, 5, 6}, float[1, 1, 3] taps = {1, 2, 3},
    int32[1] two = {2}>"""


def on_rows(lines):
    return parse(f"""g (float[2, n] x) => (y) {CONSTANTS} {{
        n = Shape<start = 1>(x)  real = Cast<to = 1>(n)  {lines} }}""")


@pytest.mark.parametrize(
    ("lines", "extent"),
    [
        ("r = Mul(real, quarter)  f = Floor(r)  end = Cast<to = 7>(f)", "n // 4"),
        ("r = Div(real, three)  f = Ceil(r)  end = Cast<to = 7>(f)", "(n + 2) // 3"),
        ("r = Mul(real, odd)  end = Cast<to = 7>(r)", "n * 7 // 10"),
        ("narrow = Cast<to = 6>(n)  half = Div(narrow, two)  end = Cast<to = 7>(half)", "n // 2"),
        ("open = Equal(n, minus)  end = Where(open, one, n)", "n"),
        ("least = Max(n, zero)  end = Min(least, far)", "n"),
        ("less = Neg(n)  end = Abs(less)", "n"),
    ],
)
def test_shape_arithmetic_simplifies(lines, extent):
    model = on_rows(f"{lines}  y = ConstantOfShape(end)")
    module = heddle.compile(model, dims={"n": (0, 30)})
    (formula,) = module.outputs[0].shape
    assert len(re.sub("[()]", "", formula)) <= len(extent)
    for n in range(31):
        assert_runs(module, model, x=(2, n))


@pytest.mark.parametrize(
    ("lines", "good", "bad", "message"),
    [
        ("to = Concat<axis = 0>(minus, four)  [fold] y = Reshape(x, to)", (2, 8), 3, 'Reshape "fold"'),
        ("part = Slice(table, zero, n)  [shift] y = Add(x, part)", (1, 6), 7, 'Add "shift"'),
        ("[dot] y = MatMul(x, table)", (6,), 5, 'MatMul "dot": n must equal 6'),
        ("[scale] y = Mul(x, table)", (6,), 1, 'Mul "scale": n must equal 6'),
        ("[drop] y = Squeeze(x, one)", (1,), 2, 'Squeeze "drop": n must equal 1'),
        ("[drop] y = Squeeze(x)", (2, 8), 1, 'Squeeze "drop": n must differ from 1'),
        ("less = Sub(n, four)  [fill] y = ConstantOfShape(less)", (4, 8), 3, 'ConstantOfShape "fill"'),
        ("rows = Unsqueeze(x, one)  [slide] y = Conv(rows, taps)", (3, 8), 1, 'Conv "slide"'),
        (
            'pads = Concat<axis = 0>(zero, one, zero, one)  [rim] y = Pad<mode = "edge">(x, pads)',
            (1, 8),
            0,
            '"rim"',
        ),
        ("last = Slice(x, minus, far, one)  y = Sub(x, last)", (0, 1, 8), 9, "outside the range"),
        ('y = Resize<mode = "linear">(x, "", scales)', range(4, 9), 9, "outside the range"),
    ],
)
def test_what_an_operator_needs_of_a_size_is_checked(lines, good, bad, message):
    model = on_rows(lines)
    module = heddle.compile(model, dims={"n": (0, 8)})
    assert_refuses(module, message, x=(2, bad))
    for n in good:
        assert_runs(module, model, x=(2, n))


def test_a_short_sum_of_ranges_may_be_empty():
    model = parse("""g (float[9, 8] x, float[n, 8] a, float[m, 8] b) => (y) {
        all = Concat<axis = 0>(a, b)  keys = Transpose(all)  y = MatMul(x, keys) }""")
    module = heddle.compile(model, dims={"n": (0, 3), "m": (0, 2)})
    for n, m in ((0, 0), (3, 0), (1, 2)):
        assert_runs(module, model, x=(9, 8), a=(n, 8), b=(m, 8))


def test_sizes_that_depend_on_data_are_checked_against_each_other():
    model = parse("""g (float[n] a, float[n] b) => (int64[1, ?] y) {
        i = NonZero(a)  j = NonZero(b)  [pair] y = Add(i, j) }""")
    module = heddle.compile(model, dims={"n": (0, 5)})
    inputs = {"a": np.float32([1, 0, 1, 0]), "b": np.float32([0, 1, 0, 1])}
    assert_same([module.run(inputs)["y"]], run_onnxruntime(model, inputs))
    with pytest.raises(heddle.Error, match=r'Add "pair": .* must equal'):
        module.run(inputs | {"b": np.float32([1, 1, 1, 0])})


def assert_matches_at_every_size(graph, device="auto", **options):
    model = graph.model()
    module = heddle.compile(model, dims=graph.dims, **options)
    for inputs in graph.runs():
        actual = module.run(inputs, device=device)
        for name, expected in zip(graph.outputs, run_onnxruntime(model, inputs), strict=True):
            np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graphs_match_onnxruntime(seed):
    assert_matches_at_every_size(RangedGraph(seed), optimize=seed % 10 != 0)


@pytest.mark.parametrize("seed", range(GRAPHS // 6))
def test_random_graphs_match_onnxruntime_in_the_emulator(seed):
    assert_matches_at_every_size(RangedGraph(seed), "emulator", target=GPU_TARGETS[seed % 2])
