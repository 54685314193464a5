"""Outputs that a context feeds back to inputs."""

import re

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import parse

RANGES = {"batch": (1, 3), "seq": (1, 5), "past": (0, 12)}
STEPS = (5, 1, 1, 3, 2, 4)

# Each gives `present`, and keys `k` of shape [batch, 2, past + seq, 4] or its transpose `kt`.
CACHE = "float[batch, 2, past, 4]"
APPENDS = {
    "concat": (
        CACHE,
        "present = Concat<axis = 2>(past, new)  kt = Transpose<perm = [0, 1, 3, 2]>(present)",
    ),
    "copied": (
        CACHE,
        """old = Cast<to = 1>(past)  k = Concat<axis = -2>(old, new)  present = Identity(k)
        kt = Transpose<perm = [0, 1, 3, 2]>(k)""",
    ),
    "transposed": (
        CACHE,
        """old = Transpose<perm = [0, 1, 3, 2]>(past)  columns = Transpose<perm = [0, 1, 3, 2]>(new)
        kt = Concat<axis = 3>(old, columns)  present = Transpose<perm = [0, 1, 3, 2]>(kt)""",
    ),
    "stacked": (
        "float[2, batch, 2, past, 4]",
        """old_k = Gather(past, zero)  old_v = Gather(past, one)  new_v = Neg(new)
        k = Concat<axis = 2>(old_k, new)  v = Concat<axis = 2>(old_v, new_v)
        kt = Transpose<perm = [0, 1, 3, 2]>(k)
        k1 = Unsqueeze(k, first)  v1 = Unsqueeze(v, first)  present = Concat<axis = 0>(k1, v1)""",
    ),
    "wide window": (
        CACHE,
        """k = Concat<axis = 2>(past, new)  present = Slice(k, far_back, end, tokens)
        kt = Transpose<perm = [0, 1, 3, 2]>(k)""",
    ),
}
OTHERS = {
    "window": (
        CACHE,
        """k = Concat<axis = 2>(past, new)  present = Slice(k, back, end, tokens)
        kt = Transpose<perm = [0, 1, 3, 2]>(k)""",
    ),
    "newest first": (
        CACHE,
        "present = Concat<axis = 2>(new, past)  kt = Transpose<perm = [0, 1, 3, 2]>(present)",
    ),
    "decayed": (
        CACHE,
        """old = Tanh(past)  present = Concat<axis = 2>(old, new)
        kt = Transpose<perm = [0, 1, 3, 2]>(present)""",
    ),
    "heads swapped": (
        CACHE,
        """old = Gather<axis = 1>(past, swap)  present = Concat<axis = 2>(old, new)
        kt = Transpose<perm = [0, 1, 3, 2]>(present)""",
    ),
}
SPELLINGS = APPENDS | OTHERS


def cache_model(spelling):
    past, lines = SPELLINGS[spelling]
    return parse(f"""
        g (float[batch, 2, seq, 4] x, {past} past)
        => (float[batch, 2, seq, ?] y, {past.replace("past", "?")} present)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}, int64[1] tokens = {{2}},
         int64[1] back = {{-6}}, int64[1] far_back = {{-100}}, int64[1] end = {{1000}},
         int64[2] swap = {{1, 0}}>
        {{ new = Sin(x)  {lines}  scores = MatMul(x, kt)  y = Softmax(scores) }}""")


def tokens(seq, batch=2):
    return np.random.default_rng(seq).standard_normal((batch, 2, seq, 4), np.float32)


def assert_generates(model, context, past, steps=STEPS):
    for seq in steps:
        y, past = run_onnxruntime(model, {"x": tokens(seq), "past": past})
        outputs = context.run({"x": tokens(seq)})
        assert_same([*outputs.values(), context.state()["past"]], [y, past])


def empty_cache(spelling="concat"):
    return np.zeros((2, 2, 2, 0, 4) if spelling == "stacked" else (2, 2, 0, 4), np.float32)


def compile_cache(spelling="concat", **options):
    return heddle.compile(cache_model(spelling), state={"present": "past"}, **{"dims": RANGES} | options)


@pytest.mark.parametrize(
    ("spelling", "optimize"), [(name, True) for name in SPELLINGS] + [("copied", False), ("window", False)]
)
def test_a_cache_matches_feeding_it_back_by_hand(spelling, optimize, tmp_path):
    compile_cache(spelling, optimize=optimize).save(tmp_path / "m.heddle")
    context = heddle.load(tmp_path / "m.heddle").context()
    assert_generates(cache_model(spelling), context, empty_cache(spelling))
    context.reset()
    assert_generates(cache_model(spelling), context, empty_cache(spelling), steps=(2, 1))


@pytest.mark.parametrize("target", ["nvptx:sm_80", "rocm:gfx942"])
@pytest.mark.parametrize("spelling", ["concat", "stacked", "window"])
def test_a_cache_in_the_emulator(spelling, target):
    context = compile_cache(spelling, target=target).context(device="emulator")
    assert_generates(cache_model(spelling), context, empty_cache(spelling))


@pytest.mark.parametrize("spelling", APPENDS)
def test_an_append_leaves_old_rows_alone(spelling):
    relay = compile_cache(spelling).source("relay")
    assert "store_state" in relay
    assert "concat" not in relay


def test_the_attention_operators_cache_is_appended_to():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 23]>
        g (float[batch, 2, seq, 4] x, float[batch, 2, past, 4] past_k, float[batch, 2, past, 4] past_v)
        => (float[batch, 2, seq, 4] y, float[batch, 2, ?, 4] present_k, float[batch, 2, ?, 4] present_v)
        { k = Sin(x)  v = Cos(x)  y, present_k, present_v = Attention(x, k, v, "", past_k, past_v) }""")
    module = heddle.compile(model, dims=RANGES, state={"present_*": "past_*"})
    assert "concat" not in module.source("relay")
    context = module.context()
    context.run({"x": tokens(3)})
    keys, values = np.sin(tokens(3)), np.cos(tokens(3))
    for seq in (1, 5, 2):
        y, keys, values = run_onnxruntime(model, {"x": tokens(seq), "past_k": keys, "past_v": values})
        assert_same([context.run({"x": tokens(seq)})["y"]], [y])


@pytest.mark.parametrize("dims", [RANGES, {}], ids=["ranges", "open"])
def test_state_is_fed_whichever_values_are_returned(dims):
    model = cache_model("concat")
    assert_generates(model, compile_cache(dims=dims, outputs=["y"]).context(), empty_cache(), steps=(2, 1))


@pytest.mark.parametrize("new", ["seq", "n"])
def test_one_name_for_old_and_new_rows_can_be_told_apart(new):
    model = parse("g (float[n] x, float[n] past) => (present) { present = Concat<axis = 0>(past, x) }")
    with pytest.raises(heddle.Error, match='shares that dimension\'s name with input "x"'):
        heddle.compile(model, state={"present": "past"}, dims={"n": (0, 9)})
    context = heddle.compile(
        model,
        state={"present": "past"},
        shapes={"x": (new,), "past": ("old",)},
        dims={new: (1, 3), "old": (0, 9)},
    ).context()
    for x in ([1, 2], [3], [4, 5, 6]):
        context.run({"x": np.float32(x)})
    assert context.state()["past"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_cache_that_outgrows_its_range_is_refused_and_kept():
    context = compile_cache().context()
    for _ in range(3):
        context.run({"x": tokens(5)})
    with pytest.raises(
        heddle.Error, match=r'dimension "past" is 15 in state "past", outside the range 0\.\.12'
    ):
        context.run({"x": tokens(1)})
    assert_same([context.state()["past"]], [np.tile(np.sin(tokens(5)), (1, 1, 3, 1))])


def test_a_refused_run_leaves_the_state_as_it_was():
    context = compile_cache().context()
    context.run({"x": tokens(2)})
    with pytest.raises(heddle.Error, match='batch = 3 from "x"'):
        context.run({"x": tokens(1, batch=3)})
    assert_generates(cache_model("concat"), context, np.sin(tokens(2)), steps=(1, 4))


def test_state_may_be_given():
    module = compile_cache()
    y, present = run_onnxruntime(cache_model("concat"), {"x": tokens(2), "past": tokens(3)})
    outputs = module.run({"x": tokens(2), "past": tokens(3)})
    assert_same([outputs["y"], outputs["present"]], [y, present])
    context = module.context()
    context.run({"x": tokens(5)})
    context.run({"x": tokens(2), "past": tokens(3)})
    assert_generates(cache_model("concat"), context, present, steps=(1,))


def test_contexts_keep_their_own_state():
    module = compile_cache()
    first, second = module.context(), module.context()
    first.run({"x": tokens(4)})
    assert_generates(cache_model("concat"), second, empty_cache(), steps=(1, 2))
    assert_generates(cache_model("concat"), first, np.sin(tokens(4)), steps=(1,))


@pytest.mark.parametrize("dims", [{}, {"past": (0, 12)}, {"past": (0, 12), "seq": (1, 5)}])
def test_state_works_while_shapes_are_open(dims):
    module = compile_cache(dims=dims)
    assert [[value.name for value in values] for values in (module.inputs, module.outputs, module.state)] == [
        ["x"],
        ["y"],
        ["past"],
    ]
    assert_generates(cache_model("concat"), module.context(), empty_cache(), steps=(3, 1, 1, 3))


FIBONACCI = """g (int64[n] step, int64[n] a, int64[n] b, int64[n] kept)
    => (int64[n] y, int64[n] next_a, int64[n] next_b, int64[n] next_kept)
    { sum = Add(a, b)  next_b = Add(sum, step)  next_a = Identity(b)
      next_kept = Identity(kept)  y = Sub(a, kept) }"""


@pytest.mark.parametrize("n", [3, (1, 4)])
def test_states_of_one_shape_may_feed_each_other(n):
    context = heddle.compile(parse(FIBONACCI), dims={"n": n}, state={"next_*": "*"}).context()
    step, kept = np.int64([1, 2, 3]), np.int64([7, 8, 9])
    context.run({"step": step, "kept": kept})
    a, b = np.zeros_like(step), step
    for _ in range(5):
        assert_array_equal(context.run({"step": step})["y"], a - kept)
        a, b = b, a + b + step


MISFITS = """g (float[3] a, float[n] b) => (int64[3] whole, float[6] twice, float total, float[3] same)
    { whole = Cast<to = 7>(a)  twice = Concat<axis = 0>(a, a)
      total = ReduceSum<keepdims = 0>(b)  same = Neg(a) }"""


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"present.*": "past.*"}, 'no output matches "present.*"; the outputs are "whole", "twice"'),
        ({"same": "c"}, 'there is no input "c" for output "same" to feed; the inputs are "a", "b"'),
        ({"s*": "a"}, "must have equally many *"),
        ({"same": "a", "twice": "a"}, 'outputs "same" and "twice" both feed input "a"'),
        ({"whole": "a"}, 'output "whole" is i64[3], so it cannot feed input "a", which is f32[3]'),
        ({"total": "a"}, 'output "total" is f32[], so it cannot feed'),
        ({"twice": "a"}, 'output "twice" is f32[6], so it cannot feed input "a", which is f32[3]'),
        ({"twice": "b"}, "axis 0 needs a range that holds both"),
    ],
)
def test_state_that_cannot_feed_back_is_refused(state, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        heddle.compile(parse(MISFITS), dims={"n": (0, 5)}, state=state)


# Each looks `id` up in a table of three rows, after or while it computes the next state.
LOOKUPS = {
    "in the update": ("float[4]", "row = Gather(table, id)  next = Add(h, row)  y = Neg(h)"),
    "after the update": (
        "float[4]",
        "next = Cos(h)  wide = MatMul(next, mix)  row = Gather(table, id)  y = Add(wide, row)",
    ),
    "window": (
        "float[n]",
        """row = Gather(table, id)  all = Concat<axis = 0>(h, row)  next = Slice(all, back, end)
        y = ReduceSum(all)""",
    ),
    "append": ("float[n]", "row = Gather(table, id)  next = Concat<axis = 0>(h, row)  y = ReduceSum(next)"),
}


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_80"])
@pytest.mark.parametrize("lookup", LOOKUPS)
def test_a_run_that_fails_halfway_leaves_the_state_as_it_was(lookup, target):
    state, lines = LOOKUPS[lookup]
    numbers = ", ".join(str(n / 8) for n in range(16))
    model = parse(f"""g (int64 id, {state} h, float[3, 4] table) => (y, next)
        <float[4, 4] mix = {{{numbers}}}, int64[1] back = {{-6}}, int64[1] end = {{99}}> {{ {lines} }}""")
    dims = {"n": (0, 16)} if "n" in state else {}
    module = heddle.compile(model, target=target, dims=dims, state={"next": "h"})
    context = module.context(device="auto" if target == "cpu" else "emulator")
    table, h = tokens(3)[0, 0], np.zeros(0 if dims else 4, np.float32)
    for row in (1, 2, 0):
        inputs = {"id": np.array(row), "table": table}
        y, h = run_onnxruntime(model, inputs | {"h": h})
        assert_same([context.run(inputs)["y"]], [y])
        with pytest.raises(heddle.Error, match="index 3"):
            context.run(inputs | {"id": np.array(3)})
        assert_same([context.state()["h"]], [h])
