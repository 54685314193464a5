"""Graphs of several nodes: their structure, their shape arithmetic, and the errors for wrong ones."""

import re

import numpy as np
import onnx.parser
import pytest
from onnx import helper

import heddle
from operator_cases import Case, real, weight, whole
from oracle import assert_same, run_onnxruntime
from sample_models import AFFINE, parse


def assert_agrees_with_onnxruntime(model, **inputs):
    outputs = heddle.compile(model).run(inputs)
    assert_same([outputs[value.name] for value in model.graph.output], run_onnxruntime(model, inputs))


def with_functions(text):
    header = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>' + text.replace("function ", header)
    )


def test_nodes_may_come_in_any_order(x, y):
    model = parse(AFFINE)
    model.graph.node.reverse()
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], y)


def test_an_initializer_that_is_also_an_input_need_not_be_given(x, y):
    model = parse(AFFINE)
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3, 2]))
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], y)


def test_an_output_may_be_an_input_a_weight_or_listed_twice(x):
    model = parse("g (float[2, 3] x, bool unused) => (y, x, w, y) <float[1] w = {5}> { y = Neg(x) }")
    module = heddle.compile(model)
    assert [output.name for output in module.outputs] == ["y", "x", "w"]
    outputs = module.run({"x": x, "unused": np.array(True)})
    assert_same(list(outputs.values()), [-x, x, np.float32([5])])
    assert not np.shares_memory(outputs["x"], x)


def test_declared_shapes_of_results_may_be_wrong(x, y):
    model = parse(AFFINE.replace("float[2, 2] y", "float[7] y"))
    model.graph.value_info.append(helper.make_tensor_value_info("product", onnx.TensorProto.INT8, [1]))
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], y)


@pytest.mark.parametrize("shape", [None, [None, None], [-1, 3], ["?", "?"], ["", ""]], ids=str)
def test_an_input_needs_no_declared_shape(shape, x, y):
    model = parse(AFFINE)
    model.graph.input[0].type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape))
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], y)
    np.testing.assert_array_equal(heddle.compile(model, shapes={"x": (2, 3)}).run({"x": x})["y"], y)


def test_an_inner_value_can_be_an_output_before_any_rank_is_known(x):
    model = parse("g (float[] x, int64[1] s) => (y) { flat = Reshape(x, s) y = Neg(flat) }")
    outputs = heddle.compile(model, outputs=["flat", "y"]).run({"x": x, "s": np.array([-1])})
    assert_same(list(outputs.values()), [x.ravel(), -x.ravel()])
    with pytest.raises(heddle.Error, match='no value named "fiat"'):
        heddle.compile(model, outputs=["fiat"])


HEADS = """
heads (float[batch, tokens, 6] x) => (float[a, b, c, d] y, int64[e, f] positions, int64 size) {
    shape = Shape(x)
    zero = Constant<value = int64 {0}>()
    one = Constant<value = int64 {1}>()
    tokens = Gather(shape, one)
    leading = Shape<end = 2>(x)
    rest = Constant<value = int64[2] {2, -1}>()
    split_shape = Concat<axis = 0>(leading, rest)
    y = Reshape(x, split_shape)
    counted = Range(zero, tokens, one)
    minus_one = Constant<value = int64 {-1}>()
    is_open = Equal(leading, minus_one)
    target = Where(is_open, one, leading)
    positions = Expand(counted, target)
    size = ReduceProd<keepdims = 0>(shape)
}
"""


def test_shape_arithmetic_works_on_open_dimensions():
    text = str(heddle.from_onnx(parse(HEADS)))
    assert "%y: f32[batch, tokens, 2, 3]" in text
    assert "%positions: i64[batch, tokens]" in text


def test_shape_arithmetic_leaves_its_values_available():
    x = real(3, 5, 6)
    assert_agrees_with_onnxruntime(parse(HEADS), x=x)
    assert heddle.compile(parse(HEADS), outputs=["split_shape"]).run({"x": x})["split_shape"].tolist() == [
        3,
        5,
        2,
        -1,
    ]


def test_an_input_read_only_for_its_shape_does_not_keep_a_module_open(tmp_path):
    heddle.compile(parse(HEADS), dims={"batch": 3, "tokens": 5}).save(tmp_path / "heads.heddle")
    assert heddle.load(tmp_path / "heads.heddle").run({"x": real(3, 5, 6)})["size"] == 90


def test_a_long_chain_of_shape_arithmetic_needs_no_recursion():
    chain = " ".join(f"s{i + 1} = Neg(s{i})" for i in range(20_000))
    model = parse(
        f"chain (float[2, 3] x) => (float[2, 3] y) {{ s0 = Shape(x) {chain} y = Reshape(x, s20000) }}"
    )
    assert "%y: f32[2, 3]" in str(heddle.from_onnx(model))


@pytest.mark.parametrize("rows", [1, 3])
def test_only_the_branch_taken_must_fit_the_shapes(rows):
    model = parse("""
    choose (float[rows, 4] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
        count = Shape<end = 1>(x)
        is_single = Equal(count, one)
        y = If(is_single) <
            then_branch = single () => (float[] z) { z = Squeeze(doubled, first) },
            else_branch = several () => (float[] z) { z = Neg(doubled) }>
        doubled = Add(x, x)
    }""")
    x = real(rows, 4)
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], 2 * x[0] if rows == 1 else -2 * x)


def test_functions_nest_and_take_attributes():
    model = with_functions("""
    calls (float[7] x) => (float[7] y) {
        t = local.Twice<slope = 0.5>(x)
        y = local.Leak(t)
    }
    function Twice <slope> (x) => (y) { t = local.Leak<slope: float = @slope>(x) y = Add(t, t) }
    function Leak <slope: float = 0.25> (x) => (y) { t = LeakyRelu<alpha: float = @slope>(x) y = Identity(t) }
    """)
    x = real(7)
    np.testing.assert_array_equal(heddle.compile(model).run({"x": x})["y"], np.where(x < 0, x / 4, 2 * x))


def test_a_function_may_not_call_itself():
    model = with_functions(
        "g (float x) => (float y) { y = local.F(x) } function F (x) => (y) { y = local.F(x) }"
    )
    with pytest.raises(heddle.Error, match=r'function "local\.F" calls itself'):
        heddle.from_onnx(model)


def graph_of(body, **weights):
    model = parse(f"g (float[] x) => (float[] y) {{ {body} }}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return model


@pytest.mark.parametrize(
    ("linear", "x_shape", "w_shape", "c_shape"),
    [
        ("Conv<group = 2>(x, w, c)", (2, 4, 7), (6, 2, 3), (6,)),
        ("Conv(x, w)", (2, 4, 7), (6, 4, 3), (6,)),
        ("ConvTranspose(x, w, c)", (2, 6, 7), (6, 6, 3), (6,)),
        ("Gemm<transB = 1, alpha = 0.5>(x, w, c)", (5, 6), (6, 6), (6,)),
        ("Gemm<beta = 2.0>(x, w, c)", (5, 6), (6, 6), (6,)),
        ("Gemm(x, w, c)", (6, 6), (6, 6), (6, 1)),
        ("MatMul(x, w)", (5, 6), (6, 6), (6,)),
        ("MatMul(x, w)", (5, 6, 6), (6, 6), (6,)),
    ],
)
def test_a_batch_norm_after_a_linear_node(linear, x_shape, w_shape, c_shape):
    statistics = {"scale": real(6), "bias": real(6), "mean": real(6), "variance": abs(real(6)) + 1}
    body = f"t = {linear} y = BatchNormalization(t, scale, bias, mean, variance)"
    model = graph_of(body, w=real(*w_shape), c=real(*c_shape), **statistics)
    assert_agrees_with_onnxruntime(model, x=real(*x_shape))


def assert_refused(model, message):
    with pytest.raises(heddle.Error, match=re.escape(message)):
        heddle.compile(model)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[a] t = Neg(y) [b] y = Neg(t)", 'the graph has a cycle: Neg "a" depends on its own result'),
        ("[a] y = Add(x, ghost)", 'Add "a" reads "ghost", which nothing defines'),
        ("[a] y = Neg(x) [b] y = Abs(x)", 'Abs "b" defines "y" a second time'),
        ("t = Neg(x)", 'nothing defines output "y"'),
        ("y = Add(x)", 'Add "y": input 1 is missing'),
        ("[a] y = Neg(x, x)", 'Neg "a": input 1 ("x") is not understood at opset 20'),
        ("[a] y, z = Neg(x)", 'Neg "a": output 1 ("z") is not supported'),
        (
            "[a] t = ImageDecoder(x) [b] u = ImageDecoder(t) [c] y = my.ops.Magic(u)",
            'unsupported operators: ImageDecoder (node "a" and 1 more), my.ops.Magic (node "c")',
        ),
    ],
)
def test_a_wrong_graph_is_refused(body, message):
    assert_refused(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"), message)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            Case("MatMul", real(2, 3), weight(5, 7)),
            'MatMul "node": inner dimensions differ: "x0" is f32[2, 3] and "x1" is f32[5, 7]',
        ),
        (Case("Add", real(2), whole(0, 1, 2)), 'element types differ: "x0" is f32[2] and "x1" is i64[2]'),
        (Case("ReduceL1", real(2), [3]), 'abs is f32[2]; of its inputs, "x0" is f32[2] and "x1" is i64[1]'),
        (Case("Sqrt", whole(0, 1, 2)), 'expected floats, but "x0" is i64[2]'),
        (Case("And", real(2), real(2)), 'cannot take these operands: "x0" is f32[2] and "x1" is f32[2]'),
        (Case("Reshape", real(2, 3), [4, -1]), 'cannot reshape to [4, -1]: "x0" is f32[2, 3]'),
        (Case("Reshape", real(4), [4, 2**62 + 1]), "the limit is 2^48 elements"),
        (Case("Pad", real(4), [2**63 - 1, 2**63 - 1]), "the limit is 2^48 elements"),
        (Case("Expand", real(), [2**30, 2**30]), "the limit is 2^48 elements"),
        (Case("Reshape", real(), [1] * 33), "the result has 33 axes, and the limit is 32"),
        (Case("Relu", real(2), alpha=1.0), "attribute alpha is not understood at opset 21"),
        (Case("Clip", real(2), opset=11, min=0.0), "attribute min is not understood at opset 11"),
        (Case("Gelu", real(2), approximate="fast"), 'approximate is "fast", which is not one of: none, tanh'),
        (Case("Softmax", real(2), axis=0.5), "attribute axis has the wrong type"),
        (Case("Concat", real(2)), "attribute axis is missing"),
        (
            Case("MaxPool", real(1, 1, 4), kernel_shape=[2], strides=[1, 1]),
            "strides has 2 values instead of 1",
        ),
        (Case("Gather", weight(3), 3), 'Gather "node"'),
        (Case("Relu", real(2), opset=6), "opset 6 is not supported; opsets 7 to"),
        (Case("Relu", real(2), opset=99), "opset 99 is not supported"),
    ],
    ids=lambda value: value.op if isinstance(value, Case) else "",
)
def test_a_wrong_node_is_refused(case, message):
    assert_refused(case.model(), message)
