"""Single operators at ordinary sizes, as every engine in peer_kernels.py sees them."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from models import Arrays

EPSILON = 1e-5
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Kernel:
    op: str
    shapes: dict[str, Shape]  # Of the operands, on ONNX's axes. The first is "x".
    result_shape: Shape
    has_weights: bool = True  # Whether the operands after the first are constants.
    stride: int = 1
    pad: int = 0
    groups: int = 1

    def operands(self) -> Arrays:
        random = np.random.default_rng(0)
        return {name: random.standard_normal(shape, np.float32) for name, shape in self.shapes.items()}

    def order_of(self, name: str) -> Shape:
        """How an operand or the result "y" is stored. Images have their channels last, as inside a model."""
        if self.op == "Conv" and name != "b":
            return (2, 3, 1, 0) if name == "w" else (0, 2, 3, 1)
        return tuple(range(len(self.shapes.get(name, self.result_shape))))

    def inputs(self) -> Arrays:
        """Those of `model`."""
        given = list(self.operands().items())[: 1 if self.has_weights else None]
        return {name: array.transpose(self.order_of(name)) for name, array in given}

    def model(self) -> onnx.ModelProto:
        """With its weights as constants, and its images stored as `order_of` says."""
        inputs = self.inputs()
        weights = [
            numpy_helper.from_array(x, name) for name, x in self.operands().items() if name not in inputs
        ]
        nodes = [self._node("x", "y")]
        if self.op == "Conv":
            nodes = [
                helper.make_node("Transpose", ["x"], ["image"], perm=(0, 3, 1, 2)),
                self._node("image", "features"),
                helper.make_node("Transpose", ["features"], ["y"], perm=self.order_of("y")),
            ]
        result_shape = tuple(self.result_shape[axis] for axis in self.order_of("y"))
        return _model(nodes, {name: x.shape for name, x in inputs.items()}, result_shape, weights)

    def bare_model(self) -> onnx.ModelProto:
        """The node alone, with every operand as an input."""
        return _model([self._node("x", "y")], self.shapes, self.result_shape, [])

    def _node(self, source: str, result: str) -> onnx.NodeProto:
        operands = [source, *list(self.shapes)[1:]]
        if self.op == "Conv":
            strides, pads = [self.stride] * 2, [self.pad] * 4
            return helper.make_node(
                self.op, operands, [result], strides=strides, pads=pads, group=self.groups
            )
        if self.op == "LayerNormalization":
            return helper.make_node(self.op, operands, [result], epsilon=EPSILON)
        return helper.make_node(self.op, operands, [result])


def _model(
    nodes: list[onnx.NodeProto], inputs: dict[str, Shape], result: Shape, weights: list[onnx.TensorProto]
) -> onnx.ModelProto:
    *given, output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in (inputs | {"y": result}).items()
    )
    graph = helper.make_graph(nodes, "kernel", given, [output], weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


def matmul(rows: int, terms: int, columns: int, has_weights: bool = True) -> tuple[str, Kernel]:
    name = f"matmul {rows}x{terms} by {terms}x{columns}{'' if has_weights else ', both inputs'}"
    return name, Kernel("MatMul", {"x": (rows, terms), "w": (terms, columns)}, (rows, columns), has_weights)


def conv(
    taps: int, side: int, channels: int, filters: int, stride: int = 1, groups: int = 1
) -> tuple[str, Kernel]:
    kind = "conv" if groups == 1 else "depthwise"
    name = (
        f"{kind} {taps}x{taps}{f'/{stride}' if stride > 1 else ''} on {side}x{side}x{channels} to {filters}"
    )
    shapes = {"x": (1, channels, side, side), "w": (filters, channels // groups, taps, taps), "b": (filters,)}
    result_shape = (1, filters, side // stride, side // stride)
    return name, Kernel("Conv", shapes, result_shape, stride=stride, pad=taps // 2, groups=groups)


def softmax(rows: int, columns: int) -> tuple[str, Kernel]:
    return f"softmax {rows}x{columns}", Kernel("Softmax", {"x": (rows, columns)}, (rows, columns))


def layer_norm(rows: int, columns: int) -> tuple[str, Kernel]:
    shapes = {"x": (rows, columns), "w": (columns,), "b": (columns,)}
    return f"layer norm {rows}x{columns}", Kernel("LayerNormalization", shapes, (rows, columns))


KERNELS = dict(
    [
        matmul(1024, 1024, 1024, has_weights=False),
        matmul(128, 768, 3072),
        matmul(197, 3072, 768),
        matmul(1, 4096, 4096),
        conv(7, 224, 3, 64, stride=2),
        conv(3, 56, 64, 64),
        conv(3, 14, 256, 256),
        conv(3, 56, 128, 128, stride=2),
        conv(1, 28, 512, 128),
        conv(3, 56, 144, 144, groups=144),
        softmax(1536, 128),
        softmax(2364, 197),
        softmax(8, 50257),
        layer_norm(512, 768),
        layer_norm(3136, 96),
        layer_norm(2048, 4096),
    ]
)
