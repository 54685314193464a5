"""Models with branches, loops and sequences. Each takes `x`, float[rows, 3], and may take `n` and `flag`."""

import re

import numpy as np
import onnx.parser

CONSTANTS = {
    "zero": "int64 zero = {0}",
    "one": "int64 one = {1}",
    "two": "int64 two = {2}",
    "last": "int64 last = {-1}",
    "twenty": "int64 twenty = {20}",
    "first_axis": "int64[1] first_axis = {0}",
    "second_axis": "int64[1] second_axis = {1}",
    "half": "float half = {0.5}",
    "nought": "float nought = {0}",
    "limit": "float limit = {40}",
    "single": "float[1] single = {1}",
    "row": "float[3] row = {1, -2, 3}",
    "seed": "float[1, 3] seed = {1, -2, 3}",
    "w": "float[3, 3] w = {0.1, -0.2, 0.3, 0.4, 0.5, -0.6, -0.7, 0.8, 0.2}",
    "yes": "bool yes = {1}",
}
INPUTS = {"x": "float[rows, 3] x", "n": "int64 n", "flag": "bool flag"}
ROWS = "dims = Shape(x) rows = Gather(dims, zero)"


def named_in(text, table):
    return [entry for name, entry in table.items() if re.search(rf"\b{name}\b", text)]


def model_of(nodes, opset=20):
    """The outputs are `y`, `y2` and so on."""
    nodes = re.sub(r"\b(body|then_branch|else_branch) \(", r"\1 = graph (", nodes)
    outputs = ", ".join(sorted(set(re.findall(r"\by\d?\b", nodes))))
    constants = ", ".join(named_in(nodes, CONSTANTS))
    return onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : {opset}]>
        model ({", ".join(named_in(nodes + " x", INPUTS))}) => ({outputs})
        {f"<{constants}>" if constants else ""} {{ {nodes} }}"""
    )


def inputs_of(model, rows, n, flag):
    x = np.random.default_rng([rows, abs(n)]).standard_normal((rows, 3), np.float32)
    values = {"x": x, "n": np.array(n), "flag": np.array(flag)}
    return {value.name: values[value.name] for value in model.graph.input}


def loop(results, arguments, carried, gives, nodes, goes_on="Identity(c)"):
    """`i` counts the trips. ONNX Runtime wants each result of a body to come from a node of it."""
    inputs = ", ".join(["int64 i", "bool c", *filter(None, [carried])])
    return (
        f"{results} = Loop({arguments}) <body ({inputs}) => (more, {gives}) {{ {nodes} more = {goes_on} }}>"
    )


def inner(text):
    """The same with names that do not hide those of a loop around it."""
    return re.sub(r"\b(i|c|more)\b", r"\1_inner", text).replace("OUTER", "i")


def branch(results, condition, if_true, if_false):
    """The arms give `t` and `e`."""
    return f"""{results} = If({condition})
        <then_branch () => (t) {{ {if_true} }}, else_branch () => (e) {{ {if_false} }}>"""


def appending(count, nodes):
    return "none = SequenceEmpty() " + loop("list", f"{count}, yes, none", "before", "after", nodes)


STEP = "product = MatMul(h, w) sum = Add(product, x) next = Tanh(sum) out = Neg(next)"
IS_EVEN = "rest = Mod(i, two) even = Equal(rest, zero)"
PREFIX = "at = Unsqueeze(i, first_axis) end = Add(at, one) prefix = Slice(x, first_axis, end)"
IS_SMALL = "sizes = Abs(next) size = ReduceSum<keepdims=0>(sizes)"

BRANCHES = {
    "branch on data": branch("y", "flag", "t = MatMul(x, w)", "e = Relu(x)"),
    "branch that passes a value or a constant": branch("y", "flag", "t = Identity(x)", "e = Identity(seed)"),
    "branches of different sizes": branch("z", "flag", "t = Concat<axis=0>(x, x)", "e = Transpose(x)")
    + "y = Exp(z) y2 = Shape(z)",
    "branch with a size from data": branch(
        "y", "flag", "p = Greater(x, nought) t = NonZero(p)", "e = Cast<to=7>(w)"
    ),
    "branch on a size": f"{ROWS} long = Greater(rows, two)" + branch("y", "long", "t = Neg(x)", "e = Abs(x)"),
    "nested branches": "many = Greater(n, two)"
    + branch(
        "y",
        "flag",
        "t = If(many) <then_branch () => (a) { a = Neg(x) }, else_branch () => (b) { b = Add(x, row) }>",
        "e = Mul(x, x)",
    ),
}

LOOPS = {
    "counted by an input": loop("y, y2", "n, yes, x", "h", "next, out", STEP),
    "counted by a constant": loop("y, y2", "twenty, yes, x", "h", "next, out", STEP),
    "counted in a vector": loop("y", "n, yes", "", "r", "r = Concat<axis=0>(i, i)").replace(
        "int64 i", "int64[1] i"
    ),
    "short": loop("y, y2", "two, yes, x", "h", "next, out", STEP),
    "entered or not": loop("y, y2", "twenty, flag, x", "h", "next, out", STEP),
    "counted by a size": ROWS
    + loop("y, y2", "rows, yes, row", "h", "next, r", "r = Gather(x, i) next = Add(h, r)"),
    "ended by data": loop(
        "y, y2",
        '"", flag, x',
        "h",
        "next, size",
        f"a = Abs(h) next = Add(a, half) {IS_SMALL}",
        "Less(size, limit)",
    ),
    "ended by data or a count": loop(
        "y, y2", "n, yes, x", "h", "next, size", f"next = Add(h, h) {IS_SMALL}", "Less(size, limit)"
    ),
    "ended by a counter": f"{ROWS} starts = Less(zero, rows)"
    + loop(
        "y, y2",
        '"", starts, zero',
        "k",
        "next, total",
        """next = Add(k, two) a = Unsqueeze(k, first_axis) b = Unsqueeze(next, first_axis)
        part = Slice(x, a, b) total = ReduceSum(part, first_axis)""",
        "Less(next, rows)",
    ),
    "integers that are no counter": loop(
        "y, y2", "n, yes, one, zero", "a, b", "p, q", "p = Add(a, a) q = Add(b, i)"
    ),
    "values that swap places": "z = Neg(x)"
    + loop(
        "y, y2, y3", "n, yes, x, z, x", "a, b, d", "p, q, r", "p = Identity(b) q = Identity(a) r = Add(d, a)"
    ),
    "one value for two results": loop(
        "y, y2", "n, yes, x, x", "a, b", "p, q", "p = Add(a, b) q = Identity(p)"
    ),
    "a value that grows steadily": loop(
        "y", "n, yes, seed", "h", "next", "a = Neg(h) next = Concat<axis=0>(a, x)"
    ),
    "a value that doubles": loop("y", "n, yes, x", "h", "next", "next = Concat<axis=0>(h, h)"),
    "a value that shrinks": loop(
        "y", "n, yes, x", "h", "next", "s = Shape<end=1>(h) next = Slice(h, second_axis, s)"
    ),
    "a value that grows by data": ROWS
    + loop(
        "y",
        "rows, yes, row",
        "h",
        "next",
        "r = Gather(x, i) p = Greater(r, nought) kept = Compress(r, p) next = Concat<axis=0>(h, kept)",
    ),
    "a value that is broadcast": loop("y", "n, yes, single", "h", "next", "next = Add(h, row)"),
    "a value that gains axes": loop("y", "twenty, yes, half", "h", "next", "next = Add(h, x)"),
    "a branch inside": loop(
        "y", "n, yes, x", "h", "next", IS_EVEN + branch("next", "even", "t = MatMul(h, w)", "e = Add(h, x)")
    ),
    "inside a branch": branch("y", "flag", loop("t", "n, yes, x", "h", "next", STEP), "e = Neg(x)"),
    "nested": loop(
        "y, y2",
        "n, yes, x",
        "g",
        "p, q",
        inner(loop("p", "OUTER, yes, g", "h", "next", STEP)) + "q = ReduceSum(p)",
    ),
    "nested, and stacking at both levels": loop(
        "y",
        "two, flag",
        "",
        "rows_inner",
        inner(loop("p, rows_inner", "n, yes, x", "h", "next, out", STEP)),
    ),
    "a slice at a place that is no counter": loop(
        "y, y2",
        "n, yes, first_axis, row",
        "at, h",
        "end, next",
        """twice = Add(at, at) end = Add(twice, one) part = Slice(x, at, end)
        total = ReduceSum<keepdims=0>(part, first_axis) next = Add(h, total)""",
    ),
    "arithmetic for a shape": loop(
        "count", "twenty, yes, one", "k", "next", "p = Add(k, i) next = Mod(p, twenty)"
    )
    + "shape = Unsqueeze(count, first_axis) y = Expand(half, shape)",
}

SCAN = (
    "(h, a, b) => (next, p, q) { s = ReduceSum(b) m = Mul(a, s) next = Add(h, m) p = Neg(next) q = Abs(b) }"
)
SCANS = {
    "scan": f"y, y2, y3 = Scan(row, x, x) <num_scan_inputs=2, body {SCAN}>",
    "scan with axes and directions": f"""z = Transpose(x) y, y2, y3 = Scan(row, x, z) <num_scan_inputs=2,
        scan_input_axes=[0, -1], scan_input_directions=[1, 0], scan_output_axes=[1, -2],
        scan_output_directions=[0, 1], body {SCAN}>""",
}

UNBOUND = "items = SplitToSequence<keepdims=0>(x)"
SEQUENCES = {
    "unbind": f"{UNBOUND} y = SequenceAt(items, last) y2 = SequenceLength(items)"
    + "y3 = ConcatFromSequence<axis=-1, new_axis=1>(items) y4 = ConcatFromSequence<axis=0>(items)",
    "unbind with a size": "items = SplitToSequence<axis=1, keepdims=0>(x, one) y = SequenceAt(items, one)",
    "chunks": "items = SplitToSequence(x, two) y = SequenceAt(items, last) y2 = SequenceAt(items, zero)"
    + "y3 = ConcatFromSequence<axis=0>(items)",
    "pieces from data": """p = Greater(x, nought) c = Cast<to=7>(p) k = ReduceSum<keepdims=0>(c, second_axis)
        all = Unsqueeze(last, first_axis) flat = Reshape(p, all) kept = Compress(x, flat)
        items = SplitToSequence(kept, k) y = SequenceAt(items, last)
        y2 = ConcatFromSequence<axis=0>(items)""",
    "appended to in nested loops": ROWS
    + appending("rows", inner(loop("after", "rows, yes, before", "b", "a", "a = SequenceInsert(b, x)")))
    + "y = ConcatFromSequence<axis=0>(list)",
    "emptied": "start = SplitToSequence(x)"
    + loop(
        "list, y",
        '"", yes, start',
        "before",
        "after, item",
        "item = SequenceAt(before, last) after = SequenceErase(before) left = SequenceLength(after)",
        "Greater(left, zero)",
    ),
    "columns": "items = SplitToSequence<axis=-1>(x, two) a = SequenceErase(items, zero)"
    + "b = SequenceInsert(a, x, zero) y = ConcatFromSequence<axis=1>(b)",
    "position from data": "items = SequenceConstruct(x, seed, w) k = Mod(n, two) p = Sub(last, k)"
    + "y = SequenceAt(items, p) a = SequenceErase(items, p) b = SequenceInsert(a, seed, k)"
    + "y2 = ConcatFromSequence<axis=0>(b)",
    "insert and erase in a run": f"{UNBOUND} a = SequenceInsert(items, row, last) b = SequenceErase(a)"
    + "y = ConcatFromSequence<axis=0, new_axis=1>(b)",
    "map": f"{UNBOUND} mapped = SequenceMap(items, row)"
    + "<body (float[3] a, float[3] b) => (float[3] p) { p = Mul(a, b) }>"
    + "y = ConcatFromSequence<axis=0>(mapped)",
    "chosen by a branch": branch(
        "items", "flag", "t = SplitToSequence(x, two)", "e = SequenceConstruct(w, seed)"
    )
    + "y = ConcatFromSequence<axis=0>(items) y2 = SequenceLength(items)",
    "appended to": ROWS
    + appending("rows", "r = Gather(x, i) after = SequenceInsert(before, r)")
    + "y = ConcatFromSequence<axis=1, new_axis=1>(list)",
    "appended to with different sizes": ROWS
    + appending("rows", f"{PREFIX} after = SequenceInsert(before, prefix)")
    + "y = ConcatFromSequence<axis=0>(list) y2 = SequenceAt(list, last)",
    "appended to now and then": f"{ROWS} start = SequenceConstruct(row)"
    + loop(
        "list",
        "rows, yes, start",
        "before",
        "after",
        "r = Gather(x, i) v = Gather(r, zero) p = Greater(v, nought)"
        + branch("after", "p", "t = SequenceInsert(before, r)", "e = Identity(before)"),
    )
    + "y = ConcatFromSequence<axis=0, new_axis=1>(list)",
    "appended to after the first trip": f"{ROWS} count = Add(rows, one)"
    + appending(
        "count",
        "p = Greater(i, zero)"
        + branch("after", "p", "t = SequenceInsert(before, x)", "e = Identity(before)"),
    )
    + "y = ConcatFromSequence<axis=0>(list)",
    "read while it grows": "start = SequenceConstruct(x)"
    + loop(
        "list",
        "n, yes, start",
        "before",
        "after",
        f"h = SequenceAt(before, last) {STEP} after = SequenceInsert(before, next)",
    )
    + "y = ConcatFromSequence<axis=0, new_axis=1>(list)",
    "rotated": "start = SequenceConstruct(x, x)"
    + loop(
        "list",
        "n, yes, start",
        "before",
        "after",
        f"""h = SequenceAt(before, zero) {STEP}
        rest = SequenceErase(before, zero) after = SequenceInsert(rest, next)""",
    )
    + "y = ConcatFromSequence<axis=1>(list)",
    "optional": """some = Optional(x) y = OptionalHasElement(some) y2 = OptionalGetElement(some)
        none = Optional<type=float[3]>() y3 = OptionalHasElement(none)""",
}

MODELS = BRANCHES | LOOPS | SCANS | SEQUENCES
