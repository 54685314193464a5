"""One-node models for every supported operator, with awkward sizes and random data."""

from dataclasses import dataclass
from itertools import product

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import heddle
from oracle import run_onnxruntime

RANDOM = np.random.default_rng(0)
END = np.iinfo(np.int64).max
NAN, INF = np.nan, np.inf
# As a case's `expect`: the answer is that of the `onnx` package's own evaluator.
REFERENCE = object()


@dataclass
class Weight:
    """An operand that is an initializer of the model. A plain list is one too, of int64."""

    array: np.ndarray


class Case:
    """Arrays among the operands are inputs of the model, and None leaves one out."""

    def __init__(self, op, *operands, opset=21, outputs=1, expect=None, **attributes):
        self.op, self.opset, self.attributes = op, opset, attributes
        self.operands = [Weight(np.int64(x)) if isinstance(x, list | int) else x for x in operands]
        self.outputs = [f"y{i}" for i in range(outputs)]
        # The specification's answer, where ONNX Runtime has none or another.
        self.expect = expect

    @property
    def inputs(self):
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    @property
    def arrays(self):
        return [x.array if isinstance(x, Weight) else x for x in self.operands]

    def varied(self, arrays=None, opset=None, **attributes):
        """The same node with other operands, each an input or a weight as before. Its answer is a peer's."""
        operands = [
            Weight(new) if isinstance(old, Weight) else new
            for old, new in zip(self.operands, self.arrays if arrays is None else arrays, strict=True)
        ]
        return Case(
            self.op,
            *operands,
            opset=opset or self.opset,
            outputs=len(self.outputs),
            expect=None if self.expect is None else REFERENCE,
            **self.attributes | attributes,
        )

    def run(self, **options):
        """Heddle's answer: one array for each output."""
        outputs = heddle.compile(self.model(), **options).run(self.inputs)
        return [outputs[name] for name in self.outputs]

    def expected(self):
        """One array for each output."""
        if self.expect is None:
            return run_onnxruntime(self.model(), self.inputs)
        if self.expect is REFERENCE:
            return ReferenceEvaluator(self.model()).run(None, self.inputs)
        return [self.expect]

    def model(self):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        weights = {
            name: x.array for name, x in zip(names, self.operands, strict=True) if isinstance(x, Weight)
        }
        graph = helper.make_graph(
            [helper.make_node(self.op, names, self.outputs, name="node", **self.attributes)],
            "case",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in self.inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()],
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def real(*shape, dtype=np.float32):
    return np.asarray(RANDOM.standard_normal(shape), dtype)


def between(low, high, *shape):
    return np.asarray(RANDOM.uniform(low, high, shape), np.float32)


def whole(low, high, *shape, dtype=np.int64):
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def truth(*shape):
    return np.asarray(RANDOM.random(shape) < 0.6)


def weight(*shape):
    return Weight(real(*shape))


def floats(*values):
    return np.float32(values)


def scalar(value, dtype=np.float32):
    return Weight(np.asarray(value, dtype))


def branch(op):
    result = helper.make_tensor_value_info("result", TensorProto.FLOAT, None)
    return helper.make_graph([helper.make_node(op, ["inner"], ["result"])], op, [], [result], [INNER])


INNER = numpy_helper.from_array(real(2, 3), "inner")


def unary_cases():
    for op in (
        *("Abs", "Asinh", "Atan", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu"),
        *("HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Mish", "Neg", "Relu", "Round", "Selu"),
        *("Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
    ):
        yield Case(op, real(3, 37) * 3)
    for op in ("Acos", "Asin", "Atanh", "Tan"):
        yield Case(op, between(-0.9, 0.9, 3, 37))
    for op in ("Acosh", "Log", "Reciprocal", "Sqrt"):
        yield Case(op, between(1.1, 50, 3, 37))
    for op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu"):
        yield Case(op, real(19), alpha=0.3)
    for op in ("Sigmoid", "Softplus", "Tanh", "Erf", "Mish", "Gelu"):
        yield Case(op, floats(-1e4, -100, -20, 0, 20, 100, 1e4))
    for op in ("Abs", "Neg", "Sign", "Relu", "BitwiseNot"):
        yield Case(op, whole(-9, 9, 21, dtype=np.int32))
    x, gate = between(-0.9, 3, 23), real(23)
    yield Case("Log1p", x, opset=29, expect=np.log1p(x))
    yield Case("Expm1", x, opset=29, expect=np.expm1(x))
    yield Case("Swish", x, opset=24, alpha=0.5, expect=x / (1 + np.exp(-x / 2)))
    yield Case("SwiGLU", gate, x, opset=28, expect=x * gate / (1 + np.exp(-gate)))
    smooth_step = (1 + np.tanh(0.7978846 * (gate + 0.044715 * gate**3))) / 2
    yield Case("GeGLU", gate, x, opset=29, approximate="tanh", expect=x * gate * smooth_step)
    yield Case("BitCast", x, opset=26, to=TensorProto.INT32, expect=x.view(np.int32))
    yield Case("Gelu", real(41) * 3, approximate="tanh")
    yield Case("Shrink", real(19), bias=0.2, lambd=0.7)
    yield Case("Sigmoid", real(33, dtype=np.float16))
    yield Case("Exp", real(9, dtype=np.float64))
    yield Case("Not", truth(5, 7))
    yield Case("IsNaN", floats(1, NAN, INF))
    yield Case("IsInf", floats(1, NAN, INF, -INF), detect_negative=0)
    yield Case("Dropout", real(3, 5), scalar(0.5), outputs=2)
    yield Case("Dropout", real(3, 5), opset=7, ratio=0.3)
    yield Case("Round", floats(0.5, 1.5, 2.5, -0.5), expect=floats(0, 2, 2, 0))
    yield Case("Relu", floats(NAN, -1, 1), expect=floats(NAN, 0, 1))
    yield Case("Sign", floats(NAN, -3, 0), expect=floats(NAN, -1, 0))
    yield Case("Clip", real(3, 11), opset=10, min=-0.5, max=0.25)
    yield Case("Clip", real(3, 11), scalar(-0.5), real(), opset=11)
    yield Case("Clip", real(3, 11), None, scalar(0.25))
    yield Case("Clip", whole(-9, 9, 17), 2, -2)
    for to in ("BOOL", "INT8", "INT64", "FLOAT16", "DOUBLE"):
        yield Case("Cast", real(35) * 20, to=getattr(TensorProto, to))
    yield Case("Cast", whole(-999, 999, 35), to=TensorProto.UINT8)
    yield Case("Cast", truth(35), to=TensorProto.FLOAT)
    yield Case("Cast", x, to=TensorProto.BFLOAT16, expect=x.astype(ml_dtypes.bfloat16))
    yield Case("CastLike", real(5) * 9, whole(0, 1, 2, dtype=np.int32))


def binary_cases():
    for op in ("Add", "Sub", "Mul", "Div", "Less", "Greater"):
        yield Case(op, real(2, 1, 19), real(3, 1))
    for op in ("Add", "Mul", "Div", "Equal", "LessOrEqual", "GreaterOrEqual", "Mod"):
        yield Case(op, whole(-5, 5, 3, 17, dtype=np.int32), whole(1, 5, 17, dtype=np.int32))
    for op in ("And", "Or", "Xor"):
        yield Case(op, truth(3, 1, 5), truth(7, 5))
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield Case(op, whole(0, 255, 37, dtype=np.uint8), whole(0, 255, 1, dtype=np.uint8))
    for op in ("Min", "Max", "Sum", "Mean"):
        yield Case(op, real(30), real(30))
        yield Case(op, real(30), real(1), real(2, 30))
        yield Case(op, real(30))
    for direction in ("LEFT", "RIGHT"):
        bits = whole(0, 999, 19, dtype=np.uint32)
        yield Case("BitShift", bits, whole(0, 9, 19, dtype=np.uint32), direction=direction)
    for exponent in (1.7, 0, 1, 2, 3, -2, 0.5, -0.5, 12):
        yield Case("Pow", between(0.2, 3, 21), scalar(exponent))
    yield Case("Pow", real(21), whole(0, 4, 21))
    yield Case("Pow", whole(-5, 5, 21), whole(0, 9, 21))
    yield Case("Add", real(), real())
    yield Case("Add", real(0, 3), real(3))
    yield Case("Mul", real(3, 5), Weight(np.ones((1, 1, 1), np.float32)))
    yield Case("Add", real(19, dtype=np.float16), real(19, dtype=np.float16))
    yield Case("Div", np.int64([-5, 5]), 2, expect=np.int64([-2, 2]))
    yield Case("Div", [-5, 5], 2, expect=np.int64([-2, 2]))
    yield Case("Div", np.int32([7, -(2**31)]), np.int32([0, -1]), expect=np.int32([0, -(2**31)]))
    yield Case("Mod", np.int64([7, 7, -7, -7]), np.int64([3, -3, 3, -3]), expect=np.int64([1, -2, 2, -1]))
    yield Case("Mod", real(19) * 9, real(19), fmod=1)
    yield Case("Min", floats(NAN, 1), floats(0, NAN), expect=floats(NAN, NAN))
    yield Case("PRelu", real(2, 3, 5, 7), weight(3, 1, 1))
    yield Case("Where", truth(3, 1), real(2, 1, 9), scalar(-INF))


def reduction_cases():
    for name in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        op = f"Reduce{name}"
        yield Case(op, between(0.5, 1.5, 3, 5, 19), [-1])
        yield Case(op, between(0.5, 1.5, 3, 5, 7), opset=11, axes=[2, 0], keepdims=0)
    yield Case("ReduceSum", real(3, 5))
    yield Case("ReduceSum", real(3, 5), noop_with_empty_axes=1)
    yield Case("ReduceSum", real(3, 0), [1])
    yield Case("ReduceSum", whole(-9, 9, 37, 5), [0])
    yield Case("ReduceSum", np.ones(4096, np.float16), keepdims=0, expect=np.float16(4096))
    yield Case("ReduceMean", real())
    yield Case("ReduceMean", np.int32([2**31 - 1, 2**31 - 3]), expect=np.int32([2**31 - 2]))
    yield Case("ReduceMax", truth(3, 2), [1])
    yield Case("ReduceMax", floats(1, NAN, 2), expect=floats(NAN))
    yield Case("ReduceLogSumExp", floats(-INF, -INF), expect=floats(-INF))
    yield Case("ReduceLogSumExp", floats(1000, 1000))
    for op, last in product(("ArgMax", "ArgMin"), (0, 1)):
        yield Case(op, whole(0, 3, 5, 37).astype(np.float32), axis=-1, select_last_index=last)
        yield Case(op, whole(0, 3, 7, 3, 9, dtype=np.int32), keepdims=0, select_last_index=last)
    yield Case("ArgMax", floats(-INF, -INF), expect=np.int64([0]))
    for exclusive, reverse in product((0, 1), (0, 1)):
        yield Case("CumSum", real(3, 11, 2), 1, exclusive=exclusive, reverse=reverse)
    yield Case("CumSum", whole(0, 2, 2, 19), -1)
    yield Case("CumSum", whole(-9, 9, 2, 1100), 1)
    yield Case("CumSum", between(0, 1, 83, 3), 0, exclusive=1, reverse=1)
    yield Case("CumProd", between(0.9, 1.1, 2, 70), -1, opset=26, expect=REFERENCE)
    yield Case("LogCumSumExp", real(2, 70) * 50, opset=29, axis=1, expect=REFERENCE)
    yield Case("LogCumSumExp", floats(-INF, -INF, 0, INF, INF, NAN), opset=29, expect=REFERENCE)
    yield Case("CumProd", floats(2, 3, 4), 0, opset=26, expect=floats(2, 6, 24))
    for reduction in ("none", "sum", "mean"):
        scores, labels = real(3, 5, 7), whole(0, 5, 3, 7)
        yield Case("NegativeLogLikelihoodLoss", scores, labels, reduction=reduction, ignore_index=2)
        yield Case(
            "SoftmaxCrossEntropyLoss", scores, labels, between(0, 1, 5), outputs=2, reduction=reduction
        )


def normalization_cases():
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield Case(op, real(2, 3, 4), opset=11)
        yield Case(op, real(2, 3, 37) * 30)
        yield Case(op, real(2, 5, 19), axis=1)
    yield Case("Softmax", floats(-INF, 0, 1e4, 1e4))
    yield Case("Softmax", real(3, 21, dtype=np.float16))
    yield Case("LogSoftmax", floats(3, 3, -INF, 1))
    yield Case("LayerNormalization", real(2, 5, 37), weight(37), weight(37), outputs=3)
    yield Case("LayerNormalization", real(2, 5, 7), real(5, 7), axis=1, epsilon=0.1)
    far_from_zero, unit = floats(40000, 40001, 40002, 40003), Weight(np.ones(4, np.float32))
    yield Case("LayerNormalization", far_from_zero, unit, epsilon=0.0, expect=floats(-3, -1, 1, 3) / 5**0.5)
    yield Case("RMSNormalization", real(2, 5, 37), weight(37), opset=23)
    yield Case("InstanceNormalization", real(2, 3, 5, 7), weight(3), weight(3))
    yield Case("GroupNormalization", real(2, 6, 5, 3), weight(6), weight(6), num_groups=2)
    x = np.float32([[[1], [3], [5], [9]]])
    by_group = Weight(floats(1, 2)), Weight(floats(0, 10))
    expect = np.float32([[[-1], [1], [8], [12]]])
    yield Case("GroupNormalization", x, *by_group, opset=18, num_groups=2, epsilon=0.0, expect=expect)
    statistics = weight(3), weight(3), weight(3), Weight(between(0.1, 2, 3))
    yield Case("BatchNormalization", real(2, 3, 5, 7), *statistics, epsilon=0.01)
    yield Case("BatchNormalization", real(5, 3), *statistics, opset=7, spatial=1, momentum=0.5)
    by_position = weight(3, 5), weight(3, 5), weight(3, 5), Weight(between(0.1, 2, 3, 5))
    yield Case("BatchNormalization", real(2, 3, 5), *by_position, opset=7, spatial=0)
    yield Case("BatchNormalization", real(2, 3, 5), *statistics, outputs=3, training_mode=1)
    yield Case("MeanVarianceNormalization", real(2, 3, 5, 7))
    yield Case("LpNormalization", real(3, 19), p=1, axis=0)
    yield Case("LpNormalization", real(3, 19))
    yield Case("LRN", real(2, 7, 3, 5), size=3, alpha=0.5, beta=0.6, bias=2.0)


def product_cases():
    for a, b in (
        *(((7, 19), (19, 35)), ((1, 33), (33, 1)), ((19,), (19,)), ((19,), (2, 19, 5)), ((2, 5, 19), (19,))),
        *(((2, 1, 5, 7), (3, 7, 9)), ((3, 0), (0, 5))),
    ):
        yield Case("MatMul", real(*a), real(*b))
    yield Case("MatMul", real(2, 13, 19), weight(19, 50))
    yield Case("MatMul", weight(13, 19), real(2, 19, 50))
    yield Case("MatMul", whole(-9, 9, 5, 7), whole(-9, 9, 7, 19))
    yield Case("MatMul", real(5, 70, dtype=np.float16), Weight(real(70, 19, dtype=np.float16)))
    yield Case("MatMul", real(5, 7, dtype=np.float64), real(7, 19, dtype=np.float64))
    yield Case("Gemm", real(5, 7), weight(19, 7), weight(19), transB=1)
    yield Case("Gemm", real(7, 5), weight(7, 19), real(5, 1), transA=1, alpha=0.5, beta=-2.0)
    yield Case("Gemm", real(7, 5), real(19, 7), transA=1, transB=1)
    for equation, *shapes in (
        ("bhqd,bhkd->bhqk", (2, 3, 5, 7), (2, 3, 9, 7)),
        ("ij,jk,kl->li", (3, 5), (5, 7), (7, 2)),
        ("...ij, ...jk", (2, 1, 3, 5), (1, 4, 5, 7)),
        ("ii->i", (5, 5)),
        ("ba", (3, 5)),
        ("i,j->ij", (3,), (19,)),
        ("ijk->", (3, 5, 7)),
    ):
        yield Case("Einsum", *(real(*shape) for shape in shapes), equation=equation)
    yield Case("Det", real(2, 3, 5, 5))
    yield Case("Det", floats([0, 1], [0, 2]))
    choices, newest = whole(0, 3, 5, 2), {"opset": 29, "expect": REFERENCE}
    yield Case("GroupedMatMul", real(5, 7), weight(3, 7, 19), choices, real(3, 19), **newest)
    yield Case("GroupedMatMul", real(5, 7), real(3, 32, 7), choices, transB=1, **newest)
    q, k, v = real(2, 4, 5, 8), real(2, 2, 7, 8), real(2, 2, 7, 6)
    yield Case("Attention", q, k, v, opset=23)
    yield Case("Attention", q, k, v, real(5, 7), opset=23, scale=0.3, softcap=2.0)
    yield Case("Attention", q, k, v, np.tri(5, 7, dtype=bool), opset=23)
    past = real(2, 2, 3, 8), real(2, 2, 3, 6)
    yield Case(
        "Attention", q, real(2, 2, 5, 8), real(2, 2, 5, 6), None, *past, opset=23, outputs=3, is_causal=1
    )
    yield Case("Attention", *(real(2, 5, 12) for _ in "qkv"), opset=23, q_num_heads=3, kv_num_heads=3)
    yield Case(
        "Attention", q, k, v, np.zeros((5, 7), bool), opset=23, expect=np.zeros((2, 4, 5, 6), np.float32)
    )
    tokens, state = (real(2, 5, 12) / 3, real(2, 5, 6) / 3, real(2, 5, 14)), real(2, 2, 3, 7)
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "opset": 29, "expect": REFERENCE}
    yield Case(
        "LinearAttention", *tokens, state, -between(0, 1, 2, 5, 6), between(0, 1, 2, 5, 1), outputs=3, **heads
    )
    yield Case("LinearAttention", *tokens, outputs=2, update_rule="linear", **heads)
    yield Case("RotaryEmbedding", q, weight(9, 4), weight(9, 4), whole(0, 9, 2, 5), opset=23)
    partial = {"interleaved": 1, "num_heads": 2, "rotary_embedding_dim": 4}
    yield Case("RotaryEmbedding", real(2, 5, 12), real(2, 5, 2), real(2, 5, 2), opset=23, **partial)


def convolution_cases():
    image = real(2, 6, 9, 11)
    yield Case("Conv", image, weight(19, 6, 3, 2), weight(19), pads=[1, 0, 2, 1], strides=[2, 1])
    yield Case("Conv", image, real(5, 6, 3, 3), dilations=[2, 3])
    yield Case("Conv", image, weight(35, 6, 1, 1), strides=[2, 2])
    yield Case("Conv", image, weight(4, 3, 3, 3), weight(4), group=2, pads=[1, 1, 1, 1])
    yield Case("Conv", image, weight(6, 1, 3, 3), weight(6), group=6, pads=[1, 1, 1, 1], strides=[2, 2])
    yield Case("Conv", image, weight(12, 1, 3, 3), group=6)
    yield Case("Conv", real(1, 32, 7, 5), weight(32, 1, 5, 5), weight(32), group=32, pads=[2, 2, 2, 2])
    yield Case("Conv", real(1, 1, 5, 5), weight(1, 1, 1, 1), weight(1))
    yield Case("Conv", real(1, 3, 40), weight(16, 3, 5), strides=[3], pads=[2, 2])
    yield Case("Conv", real(1, 2, 4, 5, 6), weight(3, 2, 2, 3, 1), pads=[1, 0, 0, 0, 1, 0])
    for mode in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        yield Case("Conv", image, weight(3, 6, 2, 4), auto_pad=mode, strides=[2, 3])
        yield Case("ConvTranspose", real(1, 2, 4, 4), weight(2, 3, 3, 3), auto_pad=mode, strides=[2, 2])
    yield Case("ConvTranspose", image, weight(6, 5, 2, 2), weight(5), strides=[2, 2])
    yield Case(
        "ConvTranspose", image, real(6, 5, 3, 4), strides=[2, 3], pads=[1, 0, 2, 1], output_padding=[1, 2]
    )
    yield Case(
        "ConvTranspose", image, weight(6, 2, 3, 2), weight(6), group=3, dilations=[2, 3], strides=[2, 1]
    )
    yield Case("ConvTranspose", image, weight(6, 1, 3, 3), group=6)
    yield Case("ConvTranspose", real(1, 2, 5), weight(2, 3, 2), strides=[4])
    offsets, mask = real(2, 24, 5, 9) * 2, real(2, 12, 5, 9)
    moves = {"offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]}
    yield Case("DeformConv", image, weight(4, 3, 3, 2), offsets, weight(4), mask, opset=22, group=2, **moves)
    yield Case("DeformConv", real(1, 2, 4, 5), real(3, 2, 2, 2), real(1, 8, 3, 4), opset=22)
    stateful = {"opset": 29, "outputs": 2, "expect": REFERENCE}
    yield Case(
        "CausalConvWithState", real(2, 5, 19), weight(5, 1, 4), weight(5), activation="silu", **stateful
    )
    yield Case(
        "CausalConvWithState", real(2, 5, 1), real(5, 1, 3), None, real(2, 5, 4), dilation=2, **stateful
    )
    yield Case("Col2Im", real(2, 12, 24), [7, 9], [3, 2], strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])
    yield Case("ConvTranspose", real(1, 2, 5), weight(2, 3, 4), strides=[2], output_shape=[9])


def fourier_cases():
    yield Case("DFT", real(2, 7, 3, 1), opset=17)
    yield Case("DFT", real(2, 3, 7, 2), 9, inverse=1)
    yield Case("DFT", real(2, 8, 3, 1), 6, 1, onesided=1)
    signal = real(2, 7, 1)
    spectrum = np.fft.rfft(signal, axis=1)
    parts = np.concatenate([spectrum.real, spectrum.imag], axis=2).astype(np.float32)
    yield Case("DFT", parts, 7, inverse=1, onesided=1, expect=signal)
    yield Case("DFT", real(2, 74, 2), inverse=1)
    yield Case("DFT", real(1, 50, 3, 1) / 8, 60, 1, onesided=1)
    yield Case("MelWeightMatrix", 13, 64, 16000, scalar(60), scalar(7600))
    yield Case("STFT", real(2, 50, 1), 7, weight(16))
    yield Case("STFT", real(1, 30, 1), 3, None, 8, onesided=0)
    for op, periodic in product(("HannWindow", "HammingWindow", "BlackmanWindow"), (0, 1)):
        yield Case(op, 11, periodic=periodic)


def pooling_cases():
    image = real(2, 3, 17, 12)
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield Case(op, image, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 2, 1])
        yield Case(op, image, kernel_shape=[2, 3], strides=[3, 2], ceil_mode=1)
        yield Case(op, image, kernel_shape=[3, 2], dilations=[2, 3], pads=[1, 1, 1, 1])
        yield Case(op, image, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER")
        yield Case(op, real(1, 16, 21), kernel_shape=[4], strides=[3])
        yield Case(op, real(1, 2, 4, 5, 6), kernel_shape=[2, 3, 2])
        yield Case(f"Global{op}", image)
    for counts_padding in (0, 1):
        edges = {"pads": [1, 1, 1, 1], "ceil_mode": 1, "count_include_pad": counts_padding}
        yield Case("AveragePool", real(1, 1, 17, 17), kernel_shape=[2, 2], strides=[2, 2], opset=22, **edges)
        yield Case("AveragePool", image, kernel_shape=[3, 3], strides=[2, 2], **edges)
    for order in (0, 1):
        yield Case("MaxPool", image, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 1, 1], storage_order=order)
    yield Case("MaxPool", whole(-128, -9, 1, 2, 5, 5, dtype=np.int8), kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    yield Case("LpPool", image, kernel_shape=[2, 2], p=3)
    places = RANDOM.permutation(2 * 3 * 48)[: 2 * 3 * 12].reshape(2, 3, 3, 4)
    yield Case("MaxUnpool", real(2, 3, 3, 4), places, kernel_shape=[2, 2], strides=[2, 2])


def resize_cases():
    image = real(1, 3, 5, 7)
    for mode, coordinates in product(
        ("nearest", "linear", "cubic"),
        ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    ):
        how = {"mode": mode, "coordinate_transformation_mode": coordinates}
        yield Case("Resize", image, None, Weight(floats(1, 1, 1.7, 0.7)), **how)
        yield Case("Resize", image, None, None, [1, 3, 10, 21], **how)
    for rounding in ("floor", "ceil", "round_prefer_ceil"):
        how = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
        yield Case("Resize", image, None, Weight(floats(1, 1, 2, 0.5)), **how)
    yield Case("Resize", floats(0, 1, 2), None, Weight(floats(1.5)), expect=floats(0, 0, 1, 2))
    yield Case("Resize", real(1, 2, 19, 23), None, None, [1, 2, 5, 7], mode="linear", antialias=1)
    yield Case("Resize", image, None, None, [1, 3, 8, 9], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)
    yield Case("Resize", image, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    crop = {
        "mode": "linear",
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 7.0,
    }
    yield Case("Resize", image, Weight(floats(0, 0, 0.2, -0.25, 1, 1, 0.9, 1.2)), None, [1, 3, 4, 6], **crop)
    yield Case("Resize", image, Weight(floats()), Weight(floats(1, 1, 2, 2)), opset=11)
    yield Case("Resize", image, Weight(floats(1, 1, 0.6, 1.5)), opset=10)
    yield Case("Upsample", image, opset=7, scales=[1.0, 1.0, 2.0, 3.0])
    yield Case("Upsample", image, Weight(floats(1, 1, 2, 1.5)), opset=9, mode="linear")
    for mode, outside, corners in product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        grid = between(-1.6, 1.6, 2, 4, 9, 2)
        yield Case(
            "GridSample", real(2, 3, 5, 7), grid, mode=mode, padding_mode=outside, align_corners=corners
        )
    yield Case("GridSample", real(1, 2, 3, 4, 5), between(-1.2, 1.2, 1, 2, 3, 4, 3))
    yield Case("AffineGrid", real(2, 2, 3), [2, 1, 5, 7])
    yield Case("AffineGrid", real(1, 3, 4), [1, 1, 3, 4, 5], align_corners=1)


def movement_cases():
    x = real(2, 3, 20)
    for shape in ([6, 4, 5], [0, -1], [5, 1, 24], [-1]):
        yield Case("Reshape", x, shape)
    yield Case("Reshape", real(0, 3), [3, 0], allowzero=1)
    yield Case("Reshape", real(1, 1), [])
    yield Case("Reshape", x, np.int64([4, -1]))
    for axis in (0, -1, 3):
        yield Case("Flatten", x, axis=axis)
    yield Case("Squeeze", real(1, 3, 1, 5))
    yield Case("Squeeze", real(1, 3, 1, 5), opset=11, axes=[-2])
    yield Case("Unsqueeze", x, [-1, 1])
    yield Case("Unsqueeze", real(), opset=11, axes=[0])
    yield Case("Transpose", x)
    yield Case("Transpose", whole(0, 99, 2, 3, 17, 19, dtype=np.uint8), perm=[0, 3, 1, 2])
    yield Case("Expand", real(3, 1), [2, 1, 19])
    yield Case("Tile", x, [2, 1, 3])
    yield Case("Slice", x, [1, -15], [END, -2], [1, 2], [1, 3])
    yield Case("Slice", x, [-1], [-END], [-1], [-2])
    yield Case("Slice", real(9), [0], [5], [0], [-1], expect=floats())
    yield Case("Slice", x, opset=9, starts=[0, 1], ends=[1, 99])
    yield Case("Split", x, [3, 0, 17], outputs=3, axis=-1)
    yield Case("Split", x, outputs=3, axis=2, num_outputs=3)
    yield Case("Split", x, outputs=2, opset=11, axis=1, split=[1, 2])
    yield Case("Split", x, outputs=2, opset=13)
    yield Case("Concat", x, real(2, 3, 0), weight(2, 3, 1), real(2, 3, 9), axis=-1)
    yield Case("Concat", *(real(1, 5) for _ in range(9)), axis=0)
    for mode in ("constant", "edge", "reflect", "wrap"):
        yield Case("Pad", x, [0, 2, 3, 0, 1, 0], mode=mode)
    yield Case("Pad", x, [1, -3, 0, 2], real(), [0, -1])
    yield Case("Pad", x, [0, 0, -3, 0, 0, 4], mode="reflect")
    yield Case("Pad", x, opset=10, pads=[0, 1, 0, 0, 0, 2], value=1.5)
    yield Case("CenterCropPad", x, [6, 7], axes=[1, 2])
    for mode in ("DCR", "CRD"):
        yield Case("DepthToSpace", real(2, 12, 3, 5), blocksize=2, mode=mode)
    yield Case("SpaceToDepth", real(2, 2, 6, 9), blocksize=3)


def indexing_cases():
    x = real(3, 5, 19)
    yield Case("Gather", x, np.int64([0, -1]), expect=x[[0, 2]])
    yield Case("Gather", x, whole(-19, 19, 2, 11, dtype=np.int32), axis=-1)
    yield Case("Gather", x, -2, axis=1)
    yield Case("Gather", x, whole(0, 1, 0))
    yield Case("GatherElements", x, whole(-5, 5, 2, 7, 19), axis=1)
    yield Case("GatherND", x, whole(-3, 3, 4, 2, 2))
    yield Case("GatherND", x, whole(0, 5, 3, 7, 1), batch_dims=1)
    yield Case("ReverseSequence", x, np.int64([5, 1, 3]), batch_axis=0, time_axis=1)
    for reduction in ("none", "add", "mul", "max", "min"):
        yield Case("ScatterElements", x, whole(-5, 5, 2, 4, 19), real(2, 4, 19), axis=1, reduction=reduction)
        yield Case("ScatterND", x, np.int64([[0, 1], [-1, 4], [1, 1]]), real(3, 19), reduction=reduction)
    for reduction in ("none", "add", "mul", "max", "min", "mean"):
        how = {"reduction": reduction, "opset": 29, "expect": REFERENCE}
        yield Case("ScatterElements", real(9, 41), whole(-41, 41, 7, 37), real(7, 37), axis=1, **how)
        yield Case(
            "ScatterND",
            whole(-9, 9, 7, 9, 11, dtype=np.int32),
            whole(-7, 7, 5, 23, 2),
            whole(-3, 4, 5, 23, 11, dtype=np.int32),
            **how,
        )
    yield Case(
        "ScatterND",
        floats(1, 2),
        np.int64([[0], [0]]),
        floats(NAN, 0),
        reduction="min",
        expect=floats(NAN, 2),
    )
    yield Case("ScatterND", real(5), np.int64([[1], [1], [3]]), real(3), reduction="add")
    yield Case("Scatter", real(3, 3), np.int64([[1, 0, 2]]), real(1, 3), opset=9)
    cache, update = np.zeros((2, 3, 1), np.float32), np.float32([[[1], [2]], [[3], [4]]])
    expect = np.float32([[[1], [2], [0]], [[4], [0], [3]]])
    yield Case("TensorScatter", cache, update, np.int64([0, 2]), opset=24, mode="circular", expect=expect)


def selection_cases():
    for count, largest in product((1, 7, 45), (0, 1)):
        yield Case("TopK", np.round(real(3, 45) * 4), [count], outputs=2, largest=largest)
    yield Case("TopK", real(2, 700, 3), [5], outputs=2, axis=1)
    yield Case("TopK", whole(0, 200, 2, 1103), [9], outputs=2)
    yield Case("TopK", whole(-99, 99, 150), [70], outputs=2)
    yield Case("TopK", real(3, 5), outputs=2, opset=9, k=2, axis=0)
    yield Case("TopK", real(3, 5), [0], outputs=2)
    yield Case("NonZero", truth(3, 5, 37))
    yield Case("NonZero", floats(0, NAN, -0.0, 2))
    yield Case("NonZero", np.zeros((3, 5), np.int32))
    yield Case("Compress", real(3, 19, 5), truth(17), axis=-2)
    yield Case("Compress", real(3, 19), truth(57))
    for is_sorted in (0, 1):
        yield Case("Unique", whole(-9, 9, 5, 19), outputs=4, sorted=is_sorted)
        yield Case("Unique", np.float32(truth(2, 37, 2)), outputs=4, axis=1, sorted=is_sorted)
    pool = {
        "pool_int64s": [2, 0, 1, 2, 0, 0, 2, 1, 0],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 1, 3, 2],
    }
    for mode, shortest in (("TF", 1), ("IDF", 2), ("TFIDF", 1)):
        lengths = {"min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": 2}
        yield Case(
            "TfIdfVectorizer",
            whole(0, 3, 2, 11),
            mode=mode,
            weights=[1.5, 2.0, 3.0, 4.0, 5.0],
            **pool,
            **lengths,
        )


def detection_cases():
    boxes, scores = between(0, 9, 2, 75, 4), real(2, 3, 75)
    yield Case("NonMaxSuppression", boxes, scores, [99], scalar(0.3))
    yield Case(
        "NonMaxSuppression", boxes, scores, np.int64([9]), floats(0.1), floats(0.5), center_point_box=1
    )
    yield Case("NonMaxSuppression", boxes, scores)
    image = real(2, 3, 9, 11)
    regions = floats([1, 2, 17, 9], [-9, -30, 8.5, 70], [4.4, 4.4, 4.9, 5], [0, 0, 21, 17], [30, 3, 39, 8])
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for mode, samples, opset in product(("avg", "max"), (0, 2), (10, 16)):
        yield Case(
            "RoiAlign", image, regions, whole(0, 2, 5), opset=opset, mode=mode, sampling_ratio=samples, **bins
        )
    numbered = np.concatenate([floats(0, 1, 1, 0, 1)[:, None], regions], axis=1)
    yield Case("MaxRoiPool", image, numbered, pooled_shape=[2, 3], spatial_scale=0.5)


def random_cases():
    """With a seed, the draws are NumPy's. tests/python/test_operators_at_size.py tests the distributions."""
    draws = np.random.RandomState(3).random_sample((5, 19))
    yield Case("RandomUniform", shape=[5, 19], seed=3.0, low=-1.0, expect=np.float32(draws * 2 - 1))
    yield Case("RandomUniformLike", real(5, 19), seed=3.0, dtype=TensorProto.DOUBLE, expect=draws)
    yield Case("RandomNormal", shape=[2], mean=4.0, scale=0.0, expect=floats(4, 4))
    yield Case("RandomNormalLike", real(2), mean=4.0, scale=0.0, expect=floats(4, 4))
    chances = between(0, 1, 5, 19)
    yield Case("Bernoulli", chances, seed=3.0, expect=np.float32(draws < chances))
    yield Case(
        "Multinomial",
        floats([-INF, 3, -INF], [0, -INF, -INF]),
        sample_size=2,
        expect=np.int32([[1, 1], [0, 0]]),
    )
    x = real(5, 19)
    yield Case("Dropout", x, scalar(0.75), scalar(True, bool), seed=3, expect=x * (draws >= 0.75) * 4)


def creation_cases():
    yield Case("Constant", value=numpy_helper.from_array(real(2, 3)))
    yield Case("Constant", value_ints=[1, 2])
    yield Case("Constant", value_float=1.5)
    yield Case("ConstantOfShape", [2, 3])
    yield Case("ConstantOfShape", [600, 700], value=numpy_helper.from_array(np.int32([7])))
    yield Case("Shape", real(), expect=np.int64([]))
    yield Case("Shape", real(2, 3, 5), start=-2, end=9)
    yield Case("Size", real(2, 3, 5))
    yield Case("Range", 10, -3, -4)
    yield Case("Range", 3, 3, 1)
    yield Case("Range", scalar(0.5), scalar(3), scalar(0.75))
    yield Case("EyeLike", real(3, 5), k=1, dtype=TensorProto.INT64)
    yield Case("Trilu", real(2, 5, 19))
    yield Case("Trilu", real(5, 19), whole(-1, 0), upper=0)
    yield Case("OneHot", whole(-7, 7, 3, 4), 5, Weight(floats(-1, 2)), axis=1)
    for condition in (scalar(True, bool), np.asarray(False)):
        yield Case("If", condition, then_branch=branch("Neg"), else_branch=branch("Abs"))


# The elements and bytes of a block.
BLOCK_FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18)},
    **{"iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)},
}


def quantization_cases():
    def octets(*shape):
        return whole(0, 256, *shape, dtype=np.uint8)

    # Powers of two make every product exact, so rounding cannot differ.
    step, zero, steps = scalar(2**-6), scalar(120, np.uint8), Weight(floats(0.5, 0.25, 0.125))
    yield Case("QuantizeLinear", real(5, 19) * 2, step, zero)
    yield Case("QuantizeLinear", real(2, 3, 19) * 9, steps, Weight(np.int8([-3, 0, 100])))
    yield Case("DequantizeLinear", octets(5, 19), step, zero)
    yield Case("DequantizeLinear", octets(3, 19), steps, axis=0)
    yield Case("DequantizeLinear", octets(3, 10), weight(3, 3), Weight(octets(3, 3)), block_size=4)
    newest = {"opset": 29, "expect": REFERENCE}
    for word, packing in product((np.uint8, np.uint32), ({"bits": 5}, {"radix": 7, "group_size": 13})):
        codes = whole(0, 7, 37, 3, dtype=np.uint8)
        packed = Case(
            "Pack",
            codes,
            axis=0,
            output_type=helper.np_dtype_to_tensor_dtype(np.dtype(word)),
            **packing,
            **newest,
        )
        yield packed
        yield Case("Unpack", *packed.expected(), 37, axis=0, opset=29, expect=codes, **packing)
    for name, (elements, size) in BLOCK_FORMATS.items():
        # With this bit clear in the first and every odd byte, no scale is infinite or NaN.
        blocks = octets(2, size) & np.uint8([0xBF if i % 2 or i == 0 else 0xFF for i in range(size)])
        yield Case("DequantizePacked", blocks.ravel(), format=f"gguf:{name}", shape=[2, elements], **newest)
    yield Case("DynamicQuantizeLinear", real(5, 19), outputs=3)
    yield Case("MatMulInteger", octets(2, 5, 7), Weight(octets(7, 19)), zero, Weight(octets(19)))
    yield Case("ConvInteger", octets(1, 3, 5, 7), Weight(octets(4, 3, 3, 3)), zero, pads=[1, 1, 1, 1])
    result = scalar(0.25), zero
    yield Case("QLinearMatMul", octets(5, 7), step, zero, Weight(octets(7, 19)), step, zero, *result)
    filters, bias = Weight(octets(4, 3, 3, 3)), Weight(whole(-999, 999, 4, dtype=np.int32))
    yield Case(
        "QLinearConv", octets(1, 3, 5, 7), step, zero, filters, step, zero, *result, bias, pads=[1, 0, 0, 1]
    )


CASES = [
    *unary_cases(),
    *binary_cases(),
    *reduction_cases(),
    *normalization_cases(),
    *product_cases(),
    *convolution_cases(),
    *fourier_cases(),
    *pooling_cases(),
    *resize_cases(),
    *movement_cases(),
    *indexing_cases(),
    *creation_cases(),
    *quantization_cases(),
    *selection_cases(),
    *detection_cases(),
    *random_cases(),
]
