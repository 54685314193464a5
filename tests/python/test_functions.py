"""Model-local functions, and the module paths that PyTorch records."""

import numpy as np
import onnx.parser
import pytest

import heddle
from oracle import assert_same, run_onnxruntime
from sample_models import AFFINE, LOOKUP, parse

X = np.float32([-4, -1, 0.5, 3, 8])
IMPORTS = 'opset_import: ["" : 20, "local" : 1]'


def calling(nodes, *functions):
    bodies = "".join(f'<domain: "local", {IMPORTS}> {function}' for function in functions)
    return onnx.parser.parse_model(
        f"<ir_version: 10, {IMPORTS}> g (float[5] x) => (y) {{ {nodes} }} {bodies}"
    )


def answer(model):
    return heddle.compile(model).run({"x": X})["y"]


def test_an_attribute_reaches_a_loop_and_a_call_inside_it():
    model = calling(
        "n = Constant<value_int = 9>() t = local.Repeat<slope = 0.5>(x, n) y = local.Repeat(t, n)",
        """Repeat <slope: float = 1.25> (x, n) => (y) {
            y = Loop(n, "", x) <body = body (int64 i, bool c, float[5] h) => (bool more, float[5] next) {
                more = Identity(c) t = local.Leak<slope: float = @slope>(h) next = Add(t, x)
            }>
        }""",
        "Leak <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }",
    )
    assert_same([answer(model)], run_onnxruntime(model, {"x": X}))


def test_what_a_call_leaves_out_is_left_out_of_its_nodes():
    model = calling(
        'top = Constant<value_float = 2.0>() t, "" = local.F(x, "", top) y = local.F(t)',
        """F <slope> (x, low, high) => (y, z) {
            t = Clip(x, low, high) y = LeakyRelu<alpha: float = @slope>(t) z = Neg(y)
        }""",
    )
    assert_same([answer(model)], [np.where(X < 0, X / 10_000, np.minimum(X, 2))])


def test_overloads_are_different_functions():
    model = calling(
        "t = local.F(x) y = local.F(t)", "F (x) => (y) { y = Abs(x) }", "F (x) => (y) { y = Neg(x) }"
    )
    model.graph.node[1].overload = model.functions[1].overload = "negative"
    assert_same([answer(model)], [-abs(X)])
    model.graph.node[1].overload = "missing"
    with pytest.raises(heddle.Error, match=r"unsupported operator: local\.F:missing"):
        answer(model)


def test_functions_may_not_call_each_other_in_a_circle():
    model = calling(
        "y = local.F(x)",
        "F (x) => (y) { y = local.G(x) }",
        """G (x) => (y) {
            y = If(x) <then_branch = a () => (t) { t = local.F(x) }, else_branch = b () => (x) {}>
        }""",
    )
    with pytest.raises(heddle.Error, match="calls itself"):
        heddle.from_onnx(model)


def record_as_torchscript_does(node):
    node.name = f"/encoder/layers/layers.0/proj/{node.op_type}"


def record_as_torch_export_does(node):
    scopes = ["", "encoder", "encoder.layers.0", "encoder.layers.0.proj", "linear"]
    node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(scopes))


@pytest.mark.parametrize("record", [record_as_torchscript_does, record_as_torch_export_does])
def test_errors_and_reports_name_the_module(record, tmp_path):
    model = parse(AFFINE.replace("float[2, 3] x", "float[2, 4] x"))
    record(model.graph.node[0])
    with pytest.raises(heddle.Error, match=r'MatMul ".*" in encoder\.layers\.0\.proj: inner dimensions'):
        heddle.compile(model)

    model = parse(LOOKUP)
    record(model.graph.node[0])
    heddle.compile(model).save(tmp_path / "m.heddle")
    module = heddle.load(tmp_path / "m.heddle")
    assert [kernel["modules"] for kernel in module.report()["kernels"]] == [["encoder.layers.0.proj"]]
    with pytest.raises(heddle.Error, match=r'Gather ".*" in encoder\.layers\.0\.proj'):
        module.run({"ids": np.int64([0, 1, 2, 3])})


def test_the_nodes_of_a_function_belong_to_the_module_that_calls_it():
    model = calling("y = local.F(x)", "F (x) => (y) { y = Abs(x) }")
    record_as_torch_export_does(model.graph.node[0])
    assert heddle.compile(model).report()["kernels"][0]["modules"] == ["encoder.layers.0.proj"]
