"""Graphs of any number of nodes, in the forms that make a compiler slow or overflow its stack."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SHAPE = (4, 8)


class Builder:
    """A model with one input, "x". Its weights keep values near 1 however deep it is."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def is_short(self) -> bool:
        return len(self.nodes) < self.length

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], **attributes))
        return result

    def weight(self, array: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def integers(self, *values: int) -> str:
        return self.weight(np.array(values, np.int64))

    def bias(self, scale: float = 0.01) -> str:
        return self.weight(self.random.normal(0, scale, SHAPE[1]).astype(np.float32))

    def rotation(self) -> str:
        square = self.random.standard_normal((SHAPE[1], SHAPE[1]))
        return self.weight(np.linalg.qr(square)[0].astype(np.float32))

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "large", [x], results, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def elementwise_chain(g: Builder) -> list[str]:
    x = "x"
    while g.is_short():
        x = g.node("Neg", g.node("Add", x, g.bias()))
    return [x]


def matmul_chain(g: Builder) -> list[str]:
    x = "x"
    while g.is_short():
        x = g.node("MatMul", x, g.rotation())
    return [x]


def view_chain(g: Builder) -> list[str]:
    x, shape = "x", g.integers(*SHAPE)
    while g.is_short():
        x = g.node("Reshape", g.node("Transpose", x), shape)
    return [x]


def residual_ladder(g: Builder) -> list[str]:
    x, scale = "x", g.weight(np.ones(SHAPE[1], np.float32))
    while g.is_short():
        branch = g.node("Mul", g.node("Relu", g.node("MatMul", x, g.rotation())), g.bias())
        x = g.node("LayerNormalization", g.node("Add", x, branch), scale)
    return [x]


def long_skips(g: Builder) -> list[str]:
    """As in a U-Net or a backward pass, half of all values are live at once."""
    kept = ["x"]
    for _ in range(g.length // 2):
        kept.append(g.node("MatMul", kept[-1], g.rotation()))
    x = kept.pop()
    while kept:
        x = g.node("Max", x, kept.pop())
    return [x]


def branches(g: Builder) -> list[str]:
    return [g.node("Mul", "x", g.bias(1 / g.length**0.5)) for _ in range(g.length)]


FORMS: dict[str, Callable[[Builder], list[str]]] = {
    "elementwise-chain": elementwise_chain,
    "matmul-chain": matmul_chain,
    "view-chain": view_chain,
    "residual-ladder": residual_ladder,
    "long-skips": long_skips,
    "wide-concat": lambda g: [g.node("Concat", *branches(g), axis=0)],
    "wide-sum": lambda g: [g.node("Sum", *branches(g))],
    "many-outputs": branches,
}


def large_model(form: str, nodes: int) -> onnx.ModelProto:
    builder = Builder(nodes)
    return builder.model(FORMS[form](builder))
