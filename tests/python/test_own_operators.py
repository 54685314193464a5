"""Users' operators behind ONNX nodes."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose

import heddle
from heddle import kernel as hk
from oracle import assert_same, run_onnxruntime

RANDOM = np.random.default_rng(7)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20, "my" : 1]> {graph}')


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def swish(x, *, alpha=1.0):
    return hk.compute("y", x.shape, lambda *i: x[i] * hk.sigmoid(alpha * x[i]))


def distance(x, w, bias=None):
    k = hk.axis("k", x.shape[1])
    squares = hk.compute("d", (x.shape[0], w.shape[1]), lambda i, j: hk.sum((x[i, k] - w[k, j]) ** 2, k))
    return squares if bias is None else hk.compute("y", squares.shape, lambda p, q: squares[p, q] + bias[q])


def distances(x, w):
    return ((x[:, :, None] - w) ** 2).sum(1)


@pytest.fixture(autouse=True)
def operators():
    hk.operator("my", "Swish")(swish)
    hk.operator("my", "Distance")(distance)
    yield
    for name in [("my", "Swish"), ("my", "Distance"), ("", "Relu")]:
        with suppress(heddle.Error):
            hk.unregister(*name)


LAYER = """g (float[6, 8] x, float[8, 12] w) => (float[6, 12] y) {{
    [project] p = MatMul(x, w)
    {}
    [flip] y = Neg(s)
}}"""
OWN = parse(LAYER.format("[own] s = my.Swish<alpha = 1.5>(p)"))
SPELLED_OUT = parse(
    LAYER.format("a = Constant<value_float = 1.5>() q = Mul(p, a) g = Sigmoid(q) s = Mul(p, g)")
)
INPUTS = {"x": normal(6, 8), "w": normal(8, 12)}
DISTANCE = """g (float[{0}, 8] x, float[8, 12] w) => (float[{0}, 12] y) {{
    [before] a = Abs(x)
    [own] d = my.Distance(a, w)
    [after] y = Sqrt(d)
}}"""


def kernels_of(module):
    return [kernel["nodes"] for kernel in module.report()["kernels"]]


@pytest.mark.parametrize(("target", "device"), [("cpu", "auto"), ("cuda:sm_90", "emulator")])
def test_it_fuses(target, device):
    module = heddle.compile(OWN, target)
    assert len(kernels_of(module)) == 1
    assert_same([module.run(INPUTS, device)["y"]], run_onnxruntime(SPELLED_OUT, INPUTS))


def test_it_differentiates_in_both_modes():
    x, w = np.abs(INPUTS["x"]).astype(np.float64), INPUTS["w"].astype(np.float64)
    graph = heddle.from_onnx(parse(DISTANCE.format(6)))
    slopes = (w - x[:, :, None]) / np.sqrt(distances(x, w))[:, None, :]  # Of y[i, j] by w[k, j].
    seed, step = normal(6, 12), normal(8, 12)
    gradient = heddle.compile(heddle.vjp(graph, ["w"])).run(INPUTS | {"y.cotangent": seed})["w.grad"]
    assert_allclose(gradient, np.einsum("ikj,ij->kj", slopes, seed), atol=1e-5)
    tangent = heddle.compile(heddle.jvp(graph, ["w"])).run(INPUTS | {"w.tangent": step})["y.tangent"]
    assert_allclose(tangent, np.einsum("ikj,kj->ij", slopes, step), atol=1e-5)


def by_rows(s):
    i, j, k = s.loops("d")
    if s.target.is_gpu:
        return
    s.reorder(k, j)
    s.vectorize(s.split(j, 5)[1])
    s.parallel(i)


@pytest.mark.parametrize("schedule", [None, by_rows])
def test_it_shards(schedule):
    hk.operator("my", "Distance", schedule=schedule)(distance)
    model = parse(DISTANCE.format(6))
    by_columns = {"mesh": {"a": 2}, "shardings": {"w": '[{}, {"a"}]'}}
    assert heddle.propagate_shardings(heddle.from_onnx(model), **by_columns)["y"] == '[{}, {"a"}]'
    along_the_sum = {"mesh": {"a": 2}, "shardings": {"x": '[{}, {"a"}]', "w": '[{"a"}, {}]', "d": "[{}, {}]"}}
    for options, exchanges in [(by_columns, []), (along_the_sum, ["all_reduce"])]:
        module = heddle.compile(model, "nvptx:sm_80", **options)
        assert [collective["kind"] for collective in module.report()["collectives"]] == exchanges
        assert_same(
            [module.run(INPUTS, "emulator")["y"]], [np.sqrt(distances(np.abs(INPUTS["x"]), INPUTS["w"]))]
        )


@pytest.mark.parametrize("rows", [6, "batch"])
def test_its_own_schedule_keeps_it_a_kernel_of_its_own(rows):
    hk.operator("my", "Distance", schedule=by_rows)(distance)
    model, options = parse(DISTANCE.format(rows)), {"dims": {"batch": (1, 9)} if rows == "batch" else {}}
    expected = np.sqrt(distances(np.abs(INPUTS["x"]), INPUTS["w"]))
    module = heddle.compile(model, **options)
    assert len(kernels_of(module)) == 3
    assert "# split(j, 5)" in module.source("tir")
    assert_same([module.run(INPUTS)["y"]], [expected])
    assert "# split(j, 5)" not in heddle.compile(model, optimize=False, **options).source("tir")
    # The rule takes no step for a GPU.
    module = heddle.compile(model, "cuda:sm_90", **options)
    assert len(kernels_of(module)) < 3
    assert_same([module.run(INPUTS, "emulator")["y"]], [expected])


def test_its_own_schedule_survives_differentiation_and_may_pack_a_weight():
    def packed(s):
        s.transform_layout("w", lambda k, j: (j // 5, k, j % 5))
        by_rows(s)

    hk.operator("my", "Distance", schedule=packed)(distance)
    model = parse(DISTANCE.format(6))
    with pytest.raises(heddle.Error, match='"own": w is not a weight'):
        heddle.compile(model)
    model.graph.initializer.append(onnx.numpy_helper.from_array(INPUTS["w"], "w"))
    module = heddle.compile(heddle.vjp(heddle.from_onnx(model), ["x"]))
    assert "# transform_layout(w" in module.source("tir")
    y = module.run({"x": INPUTS["x"], "y.cotangent": normal(6, 12)})["y"]
    assert_same([y], [np.sqrt(distances(np.abs(INPUTS["x"]), INPUTS["w"]))])


def test_tuning_a_model_tunes_its_own_schedules(tmp_path):
    def rule(s):
        s.bind("i", "blocks")
        s.bind(s.split("j", s.choose("columns", 2, [3, 4]))[1], "thread_x")
        tried.add(s.choices["columns"])

    tried = set()
    hk.operator("my", "Distance", schedule=rule)(distance)
    model = parse("g (float[6, 8] x, float[8, 12] w) => (float[6, 12] y) { y = my.Distance(x, w) }")
    heddle.tune(model, "nvptx:sm_80", device="emulator", budget_seconds=60, tuning_db=tmp_path / "db")
    assert tried == {2, 3, 4}
    module = heddle.compile(model, "nvptx:sm_80", tuning_db=tmp_path / "db", require_tuned=True)
    assert_same([module.run(INPUTS, "emulator")["y"]], [distances(**INPUTS)])


def test_it_gets_each_kind_of_attribute_and_absent_inputs_and_gives_several_outputs():
    @hk.operator("my", "Swish")
    def probe(absent, x, **attributes):
        seen.update(attributes, absent=absent)
        return hk.compute("y", x.shape, lambda i: (x[i] + 1, x[i] > 0))

    seen = {}
    attributes = (
        'i = 2, f = 0.5, s = "a", ints = [1, 2], floats = [0.25], strings = ["b"], t = int32[2] {3, 4}'
    )
    model = parse(f'g (float[2] x) => (float[2] y, bool[2] z) {{ y, z = my.Swish<{attributes}>("", x) }}')
    outputs = heddle.compile(model).run({"x": np.float32([-1, 2])})
    assert_same(list(outputs.values()), [np.float32([0, 3]), np.array([False, True])])
    assert_same([seen.pop("t")], [np.int32([3, 4])])
    assert seen == {
        "i": 2,
        "f": 0.5,
        "s": "a",
        "ints": [1, 2],
        "floats": [0.25],
        "strings": ["b"],
        "absent": None,
    }


def test_it_replaces_heddles_own_operator_or_a_function_even_in_a_branch():
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Relu(x) },
                   else_branch = e () => (float[2] b) { b = my.Swish(x) }>
    }
    <domain: "my", opset_import: ["" : 20]> Swish (v) => (r) { r = Identity(v) }""")
    hk.operator("", "Relu")(lambda x: hk.compute("y", x.shape, lambda i: x[i] * 10))
    module, x = heddle.compile(model), np.float32([-1, 2])
    assert_allclose(module.run({"x": x, "c": np.bool_(True)})["y"], 10 * x)
    assert_allclose(module.run({"x": x, "c": np.bool_(False)})["y"], x / (1 + np.exp(-x)), rtol=1e-5)


def test_a_module_with_open_shapes_keeps_its_operator_and_calls_it_from_any_thread():
    hk.operator("my", "Distance", schedule=lambda s: by_rows(s))(lambda x, w: distance(x, w))
    module = heddle.compile(parse(DISTANCE.format("batch")))
    hk.unregister("my", "Distance")
    gc.collect()
    with pytest.raises(heddle.Error, match=r"unsupported operator: my\.Distance"):
        heddle.compile(parse(DISTANCE.format(6)))
    batches = [normal(rows, 8) for rows in (1, 2, 3, 2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: module.run(INPUTS | {"x": x})["y"], batches))
    assert_same(results, [np.sqrt(distances(np.abs(x), INPUTS["w"])) for x in batches])


def test_a_program_that_ends_with_operators_in_use_ends_quietly(tmp_path):
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = my.Same(x) }"), tmp_path / "m.onnx")
    script = """
import heddle, heddle.kernel as hk
hk.operator("my", "Same", schedule=lambda s: None)(lambda x: hk.compute("y", x.shape, lambda i: x[i]))
module = heddle.compile("m.onnx")
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (lambda x: x, "unexpected keyword argument 'alpha'"),
        (lambda x, y, alpha: x, "missing a required argument: 'y'"),
        (lambda x, alpha: None, "outputs must be a list or tuple, not NoneType"),
        (lambda x, alpha: hk.compute("y", x.shape, lambda i, j: x[j, i]), "outside f32"),
        (
            lambda x, alpha: hk.compute("y", [hk.dim("n")], lambda i: 0),
            "dimension n, which is in no input's shape",
        ),
        (
            lambda x, alpha: hk.compute("y", [1], lambda i: hk.placeholder("z", [1])[i]),
            "not one of its inputs",
        ),
    ],
)
def test_a_bad_definition_is_an_error_that_names_the_node(definition, message):
    hk.operator("my", "Swish")(definition)
    with pytest.raises(heddle.Error, match=f'my.Swish "own": .*{message}'):
        heddle.compile(OWN)


def test_a_refused_step_names_the_node_and_a_bug_keeps_its_traceback():
    hk.operator("my", "Distance", schedule=lambda s: s.parallel("k"))(distance)
    with pytest.raises(heddle.Error, match=r'the schedule of my\.Distance "own": .*loop k'):
        heddle.compile(parse(DISTANCE.format(6)))
    hk.operator("my", "Swish")(lambda x, alpha: 1 // 0)
    with pytest.raises(ZeroDivisionError) as raised:
        heddle.compile(OWN)
    assert raised.traceback[-1].name == "<lambda>"
