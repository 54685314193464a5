"""Large graphs and tensors, and what is refused as too large. `benchmarks/scale.py` has the timings."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import heddle
from large_graphs import FORMS, SHAPE, large_model
from operator_cases import real
from oracle import run_onnxruntime
from sample_models import parse


def on_a_small_stack(function):
    """A frame for each node of a long chain would overflow it."""
    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    finally:
        threading.stack_size(usual)


@pytest.mark.parametrize("form", FORMS)
def test_a_large_graph_gives_the_right_answer(form):
    model = large_model(form, 20_000 if form == "elementwise-chain" else 4_200)
    inputs = {"x": real(*SHAPE)}
    outputs = on_a_small_stack(lambda: heddle.compile(model).run(inputs))
    assert_allclose(list(outputs.values()), run_onnxruntime(model, inputs), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("form", ["wide-concat", "wide-sum"])
def test_a_gpu_kernel_takes_no_more_arguments_than_fit(form):
    model, inputs = large_model(form, 700), {"x": real(*SHAPE)}
    module = heddle.compile(model, "nvptx:sm_90")
    assert_allclose(list(module.run(inputs, "emulator").values()), run_onnxruntime(model, inputs), atol=1e-5)


def chain(signature, first, step, length, last="y = Identity({a})"):
    steps = " ".join(step.format(a=f"v{i}", b=f"v{i + 1}") for i in range(length))
    return parse(f"g {signature} {{ {first} {steps} {last.format(a=f'v{length}')} }}")


def test_constants_that_double_at_each_node_are_not_all_folded():
    first = "v0 = Constant<value_floats = [1.0, 2.0]>()"
    module = heddle.compile(chain("() => (y)", first, "{b} = Concat<axis = 0>({a}, {a})", 36))
    assert module.outputs[0].shape == (2**37,)
    assert module.report()["memory"]["weight_bytes"] <= 2**29


def test_a_huge_constant_is_computed_only_where_it_is_read():
    model = parse("""g () => (y) <int64[2] shape = {1000000, 1000000}, int64[2] from = {-2, -2}> {
        ones = ConstantOfShape<value = float[1] {1}>(shape) mask = Trilu(ones)
        y = Slice(mask, from, shape) }""")
    assert heddle.compile(model).run({})["y"].tolist() == [[1, 1], [0, 1]]


def test_a_result_that_fits_no_memory_is_an_error():
    model = parse("g (float x) => (y) <int64[2] shape = {8000000, 8000000}> { y = Expand(x, shape) }")
    with pytest.raises(heddle.Error, match=r"out of memory: f32\[8000000, 8000000\]"):
        heddle.compile(model).run({"x": np.float32(1)})


def nested_branches(depth):
    graph = helper.make_graph(
        [helper.make_node("Neg", ["x"], ["y"])], "", [], [onnx.ValueInfoProto(name="y")]
    )
    model = parse("g (float x, bool c) => (y) { y = Neg(x) }")
    inner = model.graph
    for _ in range(depth):
        inner.node[0].CopyFrom(helper.make_node("If", ["c"], ["y"], else_branch=graph, then_branch=graph))
        inner = inner.node[0].attribute[0].g
    return model


def nested_functions(depth, calls):
    header = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
    body = "t = local.F{0}(x) y = local.F{0}(t)" if calls == 2 else "y = local.F{0}(x)"
    functions = [f"{header} F{i} (x) => (y) {{ {body.format(i + 1)} }}" for i in range(1, depth)]
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 20, "local" : 1]> g (float x) => (y) {{ y = local.F1(x) }}
        {" ".join(functions)} {header} F{depth} (x) => (y) {{ y = Neg(x) }}"""
    )


def test_nesting_up_to_the_limit_works():
    assert heddle.compile(nested_functions(64, calls=1)).run({"x": np.float32(2)})["y"] == -2
    assert heddle.compile(nested_branches(64)).run({"x": np.float32(2), "c": np.False_})["y"] == -2


SQUARES = "{b}t = Mul({a}, {a}) {b} = Mod({b}t, seven)"
SHAPE_AND_SEVEN = "v0 = Shape(x) seven = Constant<value_int = 7>()"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parse(f"g (float{[1] * 33} x) => (x) {{}}"), 'input "x" has 33 axes, and the limit is 32'),
        (parse("g (float[2, 60] x, int8[47] s) => (y) { y = Reshape(x, s) }"), "the shape has 47 axes"),
        (parse(f"g (float[{2**62}, 8] x) => (y) {{ y = ReduceSum(x) }}"), "the limit is 2^48 elements"),
        (parse(f"g (double[{2**47}] x) => (y) {{ y = ReduceSum(x) }}"), "the limit is 2^48 bytes"),
        (nested_branches(65), "subgraphs are nested more than 64 deep"),
        (nested_functions(65, calls=1), "functions are nested more than 64 deep"),
        (nested_functions(40, calls=2), "expand to more than 1000000 nodes"),
    ],
    ids=["rank", "reshape", "elements", "bytes", "subgraphs", "functions", "nodes"],
)
def test_what_is_over_a_limit_is_refused(model, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        str(heddle.from_onnx(model))
        heddle.compile(model)


def test_a_size_whose_formula_doubles_at_each_node_is_measured_instead():
    model = chain("(float[n] x) => (y)", SHAPE_AND_SEVEN, SQUARES, 99, "y = ConstantOfShape({a})")
    module = heddle.compile(model, dims={"n": (1, 9)})
    for n in (2, 3, 7):
        assert module.run({"x": np.zeros(n, np.float32)})["y"].shape == (pow(n, 2**99, 7),)


ROWS, COLUMNS = 2**16 + 3, 2**15 + 1
MARKS = {(0, 0): 1, (2**16 - 2, 5): 2, (ROWS - 1, COLUMNS - 1): 3}


def marked_bytes():
    """Over 2^31 of them. Pages that stay zero take no memory."""
    x = np.zeros((ROWS, COLUMNS), np.uint8)
    for position, mark in MARKS.items():
        x[position] = mark
    return x


BEYOND_32_BITS = f"""g (uint8[{ROWS}, {COLUMNS}] x, int64[3] at) => (peaks, picked, corner)
    <int64[1] last = {{-1}}, int64[2] starts = {{-2, -2}}, int64[2] ends = {{{ROWS}, {ROWS}}}> {{
    peaks = ReduceMax<keepdims = 0>(x, last)
    flat = Reshape(x, last) picked = Gather(flat, at)
    flipped = Transpose(x) corner = Slice(flipped, starts, ends)
}}"""
POSITIONS = np.array([row * COLUMNS + column for row, column in MARKS])


@pytest.mark.parametrize("dims", [{"rows": ROWS}, {"rows": (2, ROWS)}], ids=["fixed", "range"])
def test_reads_a_tensor_of_over_2_to_the_31_elements(dims):
    model = parse(BEYOND_32_BITS.replace(f"uint8[{ROWS},", "uint8[rows,"))
    outputs = heddle.compile(model, dims=dims).run({"x": marked_bytes(), "at": POSITIONS})
    assert np.flatnonzero(outputs["peaks"]).tolist() == [row for row, _ in MARKS]
    assert outputs["picked"].tolist() == [1, 2, 3]
    assert outputs["corner"].tolist() == [[0, 0], [0, 3]]


def test_writes_a_tensor_of_over_2_to_the_31_elements():
    model = parse(f"g (uint8[{ROWS}, 1] a, uint8[{COLUMNS}] b) => (y) {{ y = Add(a, b) }}")
    a, b = (
        np.random.default_rng(0).integers(256, size=size, dtype=np.uint8) for size in [(ROWS, 1), COLUMNS]
    )
    y = heddle.compile(model).run({"a": a, "b": b})["y"]
    assert_array_equal(y[:, -1:], a + b[-1])
    assert_array_equal(y[-9:], a[-9:] + b)


def test_reads_a_model_of_over_2_gigabytes(tmp_path):
    model = parse("g (int64[3, 2] at) => (y) { y = GatherND(w, at) }")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[ROWS, COLUMNS])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="data")
    weight.external_data.add(key="offset", value=str(2**32))
    with (tmp_path / "data").open("wb") as sparse_file:
        for position, mark in zip(POSITIONS, MARKS.values(), strict=True):
            sparse_file.seek(2**32 + position)
            sparse_file.write(bytes([mark]))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert heddle.compile(tmp_path / "model.onnx").run({"at": np.array(list(MARKS))})["y"].tolist() == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("target", ["cuda:sm_90", "rocm:gfx942"])
def test_gpu_code_reaches_past_2_to_the_31_elements(target):
    module = heddle.compile(parse(BEYOND_32_BITS), target, outputs=["picked", "corner"])
    outputs = module.run({"x": marked_bytes(), "at": POSITIONS}, "emulator")
    assert outputs["picked"].tolist() == [1, 2, 3]
    assert outputs["corner"].tolist() == [[0, 0], [0, 3]]


@pytest.mark.parametrize(("size", "is_wide"), [(2**30, False), (2**33, True)])
def test_a_gpu_grid_finds_its_elements_in_64_bits_only_if_it_must(size, is_wide):
    module = heddle.compile(parse(f"g (uint8[{size}] x) => (y) {{ y = BitwiseNot(x) }}"), "cuda:sm_90")
    assert ("(long long)block *" in module.source("source")) == is_wide
