"""The kinds of fault that ONNX compilers are known for, each tried across operators.

Most tests derive their models from operator_cases.py, and take a sample of them. HEDDLE_TRAP_CASES=all takes
every one, and a number rotates the sample.
"""

import os
from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import heddle
from operator_cases import CASES, NAN, REFERENCE, Case, Weight, between, floats, real, scalar, weight, whole
from oracle import assert_same, run_onnxruntime
from sample_models import parse

FLOATS = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
INTEGERS = {
    f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# The cases that a peer answers, so that it can answer their variations too.
ANSWERED = [case for case in CASES if case.expect is None or case.expect is REFERENCE]
ONE_OF_EACH = list({case.op: case for case in reversed(ANSWERED)}.values())
WITH_INPUTS = [case for case in ONE_OF_EACH if case.inputs]


def sampled(cases, count):
    """Parametrizes a test with about `count` of the cases."""
    cases, choice = list(cases), os.environ.get("HEDDLE_TRAP_CASES", "0")
    if choice != "all":
        stride = max(len(cases) // count, 1)
        cases = cases[int(choice) % stride :: stride]
    return pytest.mark.parametrize("case", cases, ids=label)


def label(case):
    first = next((x for x in case.arrays if x is not None), None)
    return f"{case.op}{case.opset}-{'' if first is None else first.dtype}-"


def schema_of(case):
    return onnx.defs.get_schema(case.op, case.opset)


def is_valid(case):
    try:
        model = onnx.shape_inference.infer_shapes(case.model(), check_type=True, strict_mode=True)
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = model.ir_version, {"": case.opset}
        onnx.checker.check_node(model.graph.node[0], context)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def peers_answer(case):
    """That of ONNX Runtime, or of the `onnx` package for a type or an opset that it has no kernel for."""
    if case.op == "MaxRoiPool":  # Neither has version 22, which only adds a type.
        return case.varied(opset=21).expected()
    try:
        return case.expected()
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error) and "under development" not in str(error):
            raise
    case.expect = REFERENCE
    return [np.asarray(result) for result in case.expected()]


# Meaning changes with the opset.


def at_every_version(case):
    schemas = onnx.defs.get_all_schemas_with_history()
    versions = {
        max(schema.since_version, 7) for schema in schemas if (schema.domain, schema.name) == ("", case.op)
    }
    return filter(is_valid, (case.varied(opset=version) for version in sorted(versions)))


EVERY_VERSION = [varied for case in ONE_OF_EACH for varied in at_every_version(case)]


@sampled(EVERY_VERSION, 40)
def test_each_version_of_an_operator_has_its_own_meaning(case):
    assert_same(case.run(), peers_answer(case))


@pytest.mark.parametrize(("opset", "group"), [(11, 12), (13, 4)])
def test_a_softmax_without_an_axis_groups_by_its_opset(opset, group):
    x = np.zeros((2, 3, 4), np.float32)
    assert_same(Case("Softmax", x, opset=opset).run(), [x + 1 / group])
    assert_same(Case("LogSoftmax", x, opset=opset).run(), [x - np.log(np.float32(group))])
    assert Case("Hardmax", x, opset=opset).run()[0].sum() == x.size / group


# Attributes became inputs.


@pytest.mark.parametrize(
    ("op", "opset", "attributes", "inputs"),
    [
        ("Clip", 11, {"min": -0.5, "max": 0.25}, [scalar(-0.5), scalar(0.25)]),
        ("Pad", 11, {"pads": [0, 1, 2, 1, 0, 0], "value": 1.5}, [[0, 1, 2, 1, 0, 0], scalar(1.5)]),
        ("Slice", 10, {"starts": [1], "ends": [-1], "axes": [2]}, [[1], [-1], [2]]),
        ("Upsample", 9, {"scales": [1.0, 1.0, 2.0]}, [Weight(floats(1, 1, 2))]),
        ("Squeeze", 13, {"axes": [1]}, [[1]]),
        ("Unsqueeze", 13, {"axes": [2]}, [[2]]),
        ("ReduceSum", 13, {"axes": [2]}, [[2]]),
        ("ReduceMax", 18, {"axes": [0]}, [[0]]),
        ("TopK", 10, {"k": 2}, [[2]]),
        ("Split", 13, {"split": [3, 1]}, [[3, 1]]),
    ],
)
def test_an_attribute_that_became_an_input_belongs_to_its_own_opsets(op, opset, attributes, inputs):
    x, outputs = real(4, 1, 7), 2 if op in ("TopK", "Split") else 1
    old = Case(op, x, opset=opset - 1, outputs=outputs, **attributes)
    new = Case(op, x, *inputs, opset=opset, outputs=outputs)
    assert_same(old.run(), new.expected())
    assert_same(new.run(), new.expected())
    for misplaced in (old.varied(opset=opset), new.varied(opset=opset - 1)):
        with pytest.raises(heddle.Error, match=r"not understood|is missing"):
            misplaced.run()


# Rounding up in pools, and their divisors.


def pools():
    kinds = [("MaxPool", {}), ("LpPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    for (op, more), size, stride, pad, extent in product(kinds, (2, 3), (2, 3), (0, 1), (16, 17)):
        window = {"kernel_shape": [size, 3], "strides": [stride, 2], "pads": [pad, 0, pad, 1]}
        yield Case(op, real(1, 2, extent, 6), opset=22, ceil_mode=1, **window, **more)


@sampled(pools(), 13)
def test_no_window_starts_in_the_end_padding_and_no_overhang_counts(case):
    assert_same(case.run(), case.expected())


# An ignored attribute.


def test_every_operator_refuses_an_attribute_that_it_does_not_have():
    for case in CASES:
        with pytest.raises(heddle.Error, match="attribute invented is not understood"):
            heddle.compile(case.varied(invented=1).model()).run(case.inputs)


def test_every_attribute_is_understood_at_its_default():
    for case in EVERY_VERSION:
        defaults = {
            name: helper.get_attribute_value(attribute.default_value)
            for name, attribute in schema_of(case).attributes.items()
            if attribute.default_value.type
        }
        heddle.from_onnx(case.varied(**defaults | case.attributes).model())


def test_a_transposed_convolution_honours_automatic_padding():
    case = Case("ConvTranspose", real(1, 2, 4, 4), weight(2, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    assert case.run()[0].shape == (1, 3, 8, 8)


# Resize coordinates.


def resizes():
    modes = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    for coordinates, mode, scale in product(modes, ("nearest", "linear"), (0.35, 0.7, 1.5, 2.3)):
        how = {"mode": mode, "coordinate_transformation_mode": coordinates}
        yield Case("Resize", real(3, 7), None, Weight(floats(1.5, scale)), **how)


@sampled(resizes(), 13)
def test_a_resize_uses_the_given_scale_and_not_the_ratio_of_sizes(case):
    assert_same(case.run(), case.expected())


# Negative indices.


def with_negative_axes():
    for case in ANSWERED:
        axis = case.attributes.get("axis", -1)
        if axis >= 0 and case.opset >= 11:
            rank = case.arrays[0].ndim + (case.op == "OneHot")
            yield case.varied(axis=axis - rank)


@sampled(with_negative_axes(), 10)
def test_an_axis_counts_from_the_end(case):
    assert_same(case.run(), peers_answer(case))


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
@pytest.mark.parametrize("kind", [np.asarray, Weight], ids=["input", "weight"])
def test_an_index_counts_from_the_end_and_no_further(op, kind):
    x, updates = real(3), [real(2)] if op.startswith("Scatter") else []

    def indexed(*indices):
        return Case(op, x, kind(np.int64(indices).reshape((2, 1) if op.endswith("ND") else 2)), *updates)

    assert_same(indexed(-3, -1).run(), indexed(0, 2).expected())
    for outside in (-4, 3):
        with pytest.raises(heddle.Error, match=f'{op} "node"'):
            indexed(0, outside).run()


# Empty tensors, and rank 0.


def with_no_rows(case):
    rows = next(iter(case.inputs.values())).shape[:1]
    is_cut = [isinstance(x, np.ndarray) and x.shape[:1] == rows != () for x in case.operands]
    return case.varied([x[:0] if cut else x for x, cut in zip(case.arrays, is_cut, strict=True)])


def inferred_shapes(case):
    """By the `onnx` package. None stands for an extent that depends on data."""
    outputs = onnx.shape_inference.infer_shapes(case.model()).graph.output
    shapes = [output.type.tensor_type.shape.dim for output in outputs]
    return [[dim.dim_value if dim.HasField("dim_value") else None for dim in shape] for shape in shapes]


def is_well_posed_when_empty(case):
    has_updates = case.op.startswith("Scatter") and case.arrays[2].size > 0
    return is_valid(case) and 0 in inferred_shapes(case)[0] and not has_updates


@sampled(filter(is_well_posed_when_empty, map(with_no_rows, WITH_INPUTS)), 50)
def test_no_rows_in_give_no_rows_out(case):
    for result, shape in zip(case.run(), inferred_shapes(case), strict=True):
        assert all(extent in (None, size) for size, extent in zip(result.shape, shape, strict=True))


@pytest.mark.parametrize(
    ("op", "identity"),
    [
        ("Sum", 0),
        ("L1", 0),
        ("L2", 0),
        ("Prod", 1),
        ("Max", -np.inf),
        ("Min", np.inf),
        ("LogSumExp", -np.inf),
    ],
)
def test_a_reduction_of_nothing_is_its_identity(op, identity):
    assert_same(Case(f"Reduce{op}", real(2, 0), [1], keepdims=0).run(), [floats(identity, identity)])


def with_scalars(case):
    return case.varied([x if x is None else x.reshape(-1)[0, ...] for x in case.arrays])


def is_elementwise(case):
    shapes = [x.shape for x in case.arrays if x is not None]
    kept = inferred_shapes(case)[0] == list(shapes[0]) or "broadcasting" in schema_of(case).doc
    has_axes = {"axis", "axes", "batch_axis", "upper", "size"} & set(schema_of(case).attributes)
    return (
        kept
        and not has_axes
        and case.op not in ("CumSum", "CumProd", "ScatterND")
        and is_valid(with_scalars(case))
    )


SCALAR_OPS = [case for case in WITH_INPUTS if "Norm" not in case.op and is_elementwise(case)]


@sampled(map(with_scalars, SCALAR_OPS), 15)
def test_a_scalar_stays_a_scalar(case):
    assert_same(case.run(), [np.asarray(result) for result in peers_answer(case)])


@pytest.mark.parametrize("op", ["Shape", "Size", "Transpose", "Squeeze", "ReduceMax", "ReduceLogSumExp"])
def test_a_scalar_has_no_axes(op):
    case = Case(op, real())
    assert_same(case.run(), case.expected())


# Broadcasting in variadic operators.


@pytest.mark.parametrize("op", ["Min", "Max", "Sum", "Mean"])
@pytest.mark.parametrize("shapes", [[(1,), (30,)], [(), (3, 1), (2, 1, 5), (1,)]], ids=str)
def test_a_later_operand_may_be_the_larger(op, shapes):
    case = Case(op, *(real(*shape) for shape in shapes))
    assert_same(case.run(), case.expected())


# Folding that differs from running.


@sampled((case for case in CASES if case.inputs), 40)
def test_folding_gives_what_running_does(case):
    weights = [None if x is None else Weight(x) for x in case.arrays]
    folded = Case(case.op, *weights, opset=case.opset, outputs=len(case.outputs), **case.attributes)
    assert_same(folded.run(), case.expected())


@pytest.mark.parametrize(
    ("step", "size"),
    [("Div(a, b)", 8), ("Mod(a, b)", 11), ("Mod<fmod = 1>(a, b)", 9), ("Cast<to = 7>(c)", 8)],
)
def test_shape_arithmetic_rounds_as_running_does(step, size):
    weights = "int64[1] a = {-5}, int64[1] b = {2}, float[1] c = {-2.7}, int64[1] ten = {10}"
    body = f"t = {step} shape = Add(t, ten) y = ConstantOfShape(shape)"
    assert heddle.compile(parse(f"g () => (float[] y) <{weights}> {{ {body} }}")).run({})["y"].shape == (
        size,
    )


@pytest.mark.parametrize("limit", [0, 2**63 - 1])
def test_a_range_too_wide_to_count_is_not_empty(limit):
    with pytest.raises(heddle.Error, match="does not fit 64 bits"):
        Case("Range", -(2**63), limit, 1).run()


# Integer remainder.


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_a_remainder_has_the_sign_of_the_divisor_and_a_quotient_truncates(dtype):
    a, b = dtype([7, 7, -7, -7, np.iinfo(dtype).min]), dtype([3, -3, 3, -3, -1])
    assert_same(Case("Mod", a, b).run(), [dtype([1, -2, 2, -1, 0])])
    assert_same(Case("Mod", a, b, fmod=1).run(), [dtype([1, 1, -1, -1, 0])])
    assert_same(Case("Div", a, Weight(b)).run(), [dtype([2, -2, -2, 2, a[-1]])])


# Rounding.


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_ties_go_to_even(dtype):
    x = np.asarray([0.5, 1.5, 2.5, -0.5, -1.5, -2.5], dtype)
    assert_same(Case("Round", x, opset=22).run(), [np.asarray([0, 2, 2, 0, -2, -2], dtype)])
    # An odd zero point is added after rounding.
    quantize = Case("QuantizeLinear", x, scalar(1, dtype), scalar(1, np.int8))
    assert_same(quantize.run(), [np.int8([1, 3, 3, 1, -1, -1])])


@pytest.mark.parametrize(("name", "bits"), [("FLOAT16", 11), ("BFLOAT16", 8)])
def test_a_cast_to_half_width_rounds_to_even(name, bits):
    [result] = Case("Cast", 1 + floats(1, 3) * 2.0**-bits, to=getattr(onnx.TensorProto, name)).run()
    np.testing.assert_array_equal(np.float32(result), 1 + floats(0, 4) * 2.0**-bits)


# NaN.

# These compare, or read no element.
SWALLOW_NAN = {"Shrink", "ThresholdedRelu", "Where", "Cast", "CastLike"}


def with_a_nan(case):
    first = case.arrays[0].copy()
    first.flat[first.size // 2] = NAN
    return case.varied([first, *case.arrays[1:]])


def passes_nan_on(case):
    is_arithmetic = case in SCALAR_OPS or any(
        word in case.op for word in ("Reduce", "Pool", "max", "Norm", "Cum")
    )
    return (
        is_arithmetic and case.op not in {*SWALLOW_NAN, "Hardmax"} and case.expected()[0].dtype == np.float32
    )


@sampled(
    (with_a_nan(case) for case in WITH_INPUTS if case.arrays[0].dtype == np.float32 and passes_nan_on(case)),
    25,
)
def test_a_nan_is_never_lost(case):
    assert np.isnan(case.run()[0]).any()


@pytest.mark.parametrize("op", ["Min", "Max"])
def test_a_nan_wins_from_either_side_and_in_any_lane(op):
    x = np.where(np.eye(37, dtype=bool), np.float32(NAN), real(37, 37))
    for a, b in ((x, real(37)), (real(37), x)):
        np.testing.assert_array_equal(np.isnan(Case(op, a, b).run()[0]), np.isnan(x))
    assert np.isnan(Case(f"Reduce{op}", x, [1]).run()[0]).all()
    assert_same(Case(f"Arg{op}", x, axis=1, keepdims=0).run(), [np.arange(37)])


# Cancellation.


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("LayerNormalization", 1, {"epsilon": 0.0}),
        ("InstanceNormalization", 2, {"epsilon": 0.0}),
        ("GroupNormalization", 2, {"epsilon": 0.0, "num_groups": 1}),
        ("BatchNormalization", 4, {"epsilon": 0.0, "training_mode": 1}),
        ("MeanVarianceNormalization", 0, {"axes": [2]}),
    ],
)
def test_a_large_mean_costs_a_norm_no_accuracy(op, operands, attributes):
    parameters = [Weight(floats(value)) for value in (1, 0, 0, 1)[:operands]]
    case = Case(op, floats([[40000, 40001, 40002, 40003]]), *parameters, **attributes)
    assert_same(case.run(), [floats([[-3, -1, 1, 3]]) / 5**0.5])


@pytest.mark.parametrize(
    ("op", "exact"),
    [("Elu", np.expm1), ("Celu", np.expm1), ("Tanh", np.tanh), ("Softplus", lambda x: np.log1p(np.exp(x)))],
)
def test_small_results_keep_their_digits(op, exact):
    x = -(10 ** between(-6, 1.5, 99))
    np.testing.assert_allclose(Case(op, x).run()[0], exact(np.float64(x)), rtol=1e-5)


@pytest.mark.parametrize("function", ["Exp", "Cosh"])
@pytest.mark.parametrize("shape", [(2, 3), (1, 2, 3)])
def test_a_spelled_out_log_softmax_keeps_the_digits_of_a_confident_prediction(function, shape):
    model = parse(f"""g (float{list(shape)} x) => (float[] y) <int64[1] axes = {{-1}}> {{
        peak = ReduceMax(x, axes)  gaps = Sub(x, peak)  terms = {function}(gaps)
        total = ReduceSum(terms, axes)  y = Log(total)
    }}""")
    x = np.float32([[20, 0, 1], [3, -14, -15]]).reshape(shape)
    terms = getattr(np, function.lower())(np.float64(x - x.max(-1, keepdims=True)))
    expected = np.log(terms.sum(-1, keepdims=True))
    np.testing.assert_allclose(heddle.compile(model).run({"x": x})["y"], expected, rtol=1e-5)


# Every type.


def is_of_first_type(case, parameters, count):
    """For each of `count` inputs or outputs, whether its type must be that of the first input."""
    first = schema_of(case).inputs[0].type_str
    return [parameters[min(k, len(parameters) - 1)].type_str == first for k in range(count)]


def converted(case, convert):
    follows = is_of_first_type(case, schema_of(case).inputs, len(case.arrays))
    return case.varied(
        [convert(x) if it and x is not None else x for x, it in zip(case.arrays, follows, strict=True)]
    )


def in_each_type(types, convert):
    for example in WITH_INPUTS:
        for case in list(at_every_version(example))[-1:]:
            allowed = schema_of(case).inputs[0].types
            for name, dtype in types.items():
                if f"tensor({name})" in allowed and dtype != case.arrays[0].dtype:
                    yield example, converted(case, lambda x, dtype=dtype: convert(x).astype(dtype))


def in_each_float_type():
    for example, case in in_each_type(FLOATS, np.asarray):
        if example.arrays[0].dtype == np.float32:
            yield case


@sampled(in_each_float_type(), 40)
def test_every_float_type_gives_the_answer_of_float32(case):
    dtype = case.arrays[0].dtype
    expected = peers_answer(converted(case, lambda x: x.astype(np.float32)))
    follows = is_of_first_type(case, schema_of(case).outputs, len(expected))
    for got, wanted, it in zip(case.run(), expected, follows, strict=True):
        assert got.dtype == dtype or not it
        # A result in float64 is no nearer to one in float32 than that is to the truth.
        narrowest = np.float32 if got.dtype == np.float64 else got.dtype
        assert_same([got.astype(narrowest)], [wanted.astype(narrowest)])


def in_each_integer_type():
    return (case for _, case in in_each_type(INTEGERS, lambda x: np.int64(abs(np.float64(x)) * 2) % 5 + 1))


@sampled(filter(is_valid, in_each_integer_type()), 40)
def test_every_integer_type_gives_the_answer_of_int32(case):
    usual = converted(case, lambda x: x.astype(np.int32))
    overflows = "Prod" in case.op  # Where it wraps depends on the type.
    expected = peers_answer(usual if is_valid(usual) and not overflows else case)
    follows = is_of_first_type(case, schema_of(case).outputs, len(expected))
    dtype = case.arrays[0].dtype
    assert_same(case.run(), [y.astype(dtype) if it else y for y, it in zip(expected, follows, strict=True)])


# Rewrites that assume too much, padding that moves, and layouts that meet odd shapes.


def assert_agrees_with_onnxruntime(body, x, **weights):
    model = parse(f"g (float[] x) => (float[] y) {{ {body} }}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    module = heddle.compile(model, shapes={"x": x.shape})
    assert_same([module.run({"x": x})["y"]], run_onnxruntime(model, {"x": x}))


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose<perm = [0, 1]>(x) y = MatMul(t, w)",
        "t = Transpose<perm = [1, 0]>(x) y = MatMul(t, w)",
        "t = Transpose(w) y = Gemm<transB = 1>(x, t)",
        "t = Transpose(x) y = Add(t, x)",
        "t = Cast<to = 6>(x) y = Cast<to = 1>(t)",
        "t = Cast<to = 10>(x) u = Cast<to = 1>(t) v = Sub(u, x) y = Sign(v)",
        "t = Log(x) y = Exp(t)",
        "t = Sqrt(x) y = Sub(t, t)",
        "t = Sqrt(x) y = Mul(t, zero)",
    ],
)
def test_what_looks_like_an_identity_may_not_be_one(body):
    assert_agrees_with_onnxruntime(body, real(16, 16), w=real(16, 16), zero=floats(0))


@pytest.mark.parametrize(
    "body",
    [
        "t = Pad(x, pads) y = Reciprocal(t)",
        "t = Exp(x) y = Pad(t, pads)",
        "t = Sigmoid(x) y = Conv<pads = [1, 1, 1, 1]>(t, w)",
        "t = Pad(x, pads) u = Sigmoid(t) y = Conv(u, w)",
        "t = BatchNormalization(x, c, c, c, c) y = Conv<pads = [1, 1, 1, 1]>(t, w)",
        "t = Pad(x, pads) y = MaxPool<kernel_shape = [2, 2]>(t)",
        "t = Pad(x, pads) y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(t)",
    ],
)
def test_padding_stays_where_it_is(body):
    weights = {"pads": np.int64([0, 0, 1, 2, 0, 0, 2, 1]), "w": real(16, 3, 3, 3), "c": between(1, 2, 3)}
    assert_agrees_with_onnxruntime(body, real(1, 3, 5, 7), **weights)


@pytest.mark.parametrize("shape", [(1,), (7,), (5, 1), (32, 1, 1), (2, 1, 1, 1, 1)], ids=str)
def test_a_convolution_meets_operands_of_odd_shapes(shape):
    weights = {"w": real(32, 16, 1, 1), "factor": real(*shape)}
    assert_agrees_with_onnxruntime("t = Conv(x, w) y = Mul(t, factor)", real(1, 16, 5, 7), **weights)


@pytest.mark.parametrize(
    "reader",
    [
        "y = Flatten<axis = 2>(t)",
        "y = Softmax<axis = 1>(t)",
        "y = Gather<axis = 1>(t, some)",
        "y = Concat<axis = 1>(t, x)",
        "y = DepthToSpace<blocksize = 2>(t)",
        "y, i = TopK<axis = 1>(t, three)",
    ],
)
def test_any_operator_may_read_a_convolution(reader):
    weights = {"w": real(20, 16, 1, 1), "some": whole(-20, 20, 3), "three": np.int64([3])}
    assert_agrees_with_onnxruntime(f"t = Conv(x, w) {reader}", real(1, 16, 5, 7), **weights)
