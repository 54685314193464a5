"""Seeded random models of several operators, with odd sizes, broadcasts and shared values."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33]
MOST_ELEMENTS = 200_000


class RandomGraph:
    """Each operator keeps values near 1, so that one tolerance suits every graph."""

    OPSET = 20

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.shapes = [], {}, {}, {}
        values = [self.operand([self.pick([1, 1, 2, 3]), *self.sizes(self.pick([1, 2, 3, 3]))], weight=False)]
        operators = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("add_")]
        length = self.random.integers(3, 12)
        while len(values) < length:
            x = values[-1] if self.chance(0.8) else self.pick(values)
            if y := self.pick(operators)(x, self.shapes[x]):
                values.append(y)
        read = {name for node in self.nodes for name in node.input}
        self.outputs = [name for name in values[1:] if name not in read or self.chance(0.1)]

    def model(self):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in self.inputs.items()
            ],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shapes[name])
                for name in self.outputs
            ],
            [numpy_helper.from_array(x, name) for name, x in self.weights.items()],
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.OPSET)])

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def sizes(self, count):
        return [self.pick(SIZES) for _ in range(count)]

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def operand(self, shape, scale=1.0, weight=None):
        array = np.float32(self.random.standard_normal(shape) * scale)
        if self.chance(0.7) if weight is None else weight:
            return self.constant(array)
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.shapes[name] = np.asarray(array), list(shape)
        return name

    def node(self, op, inputs, shape, **attributes):
        if math.prod(shape) > MOST_ELEMENTS:
            return None
        name = f"v{len(self.nodes)}"
        inputs = [self.constant(np.int64(x)) if isinstance(x, list) else x for x in inputs]
        self.nodes.append(helper.make_node(op, inputs, [name], name=f"{op}_{name}", **attributes))
        self.shapes[name] = list(shape)
        return name

    def axis(self, shape):
        return int(self.random.integers(len(shape)))

    def add_unary(self, x, shape):
        return self.node(self.pick(["Relu", "Tanh", "Sigmoid", "Erf", "Gelu", "Neg", "Identity"]), [x], shape)

    def add_broadcast(self, x, shape):
        other = [self.pick([1, size]) for size in shape][self.axis(shape) :]
        operands = [x, self.operand(other)][:: self.pick([1, -1])]
        return self.node(self.pick(["Add", "Mul", "Sub", "Max"]), operands, shape)

    def add_residual(self, x, shape):
        other = self.pick([name for name, its_shape in self.shapes.items() if its_shape == shape])
        return self.node(self.pick(["Add", "Min"]), [x, other], shape)

    def add_matmul(self, x, shape):
        batch = [self.pick([1, size]) for size in shape[:-2]] if self.chance(0.3) else []
        columns = self.pick([*SIZES, 50, 64])
        weights = self.operand([*batch, shape[-1], columns], shape[-1] ** -0.5)
        return self.node("MatMul", [x, weights], [*shape[:-1], columns])

    def add_gram(self, x, shape):
        if len(shape) < 2:
            return None
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        bounded = self.node("Tanh", [x], shape)
        flipped = self.node("Transpose", [bounded], [shape[i] for i in order], perm=order)
        scaled = self.node("Mul", [bounded, self.constant(np.float32(1 / shape[-1]))], shape)
        return self.node("MatMul", [scaled, flipped], [*shape[:-1], shape[-2]])

    def window(self, shape):
        kernel = [min(size, self.pick([1, 3, 3, 2, 5])) for size in shape[2:]]
        strides = [self.pick([1, 1, 2]) for _ in kernel]
        pads = [self.pick([0, size // 2]) for size in kernel * 2]
        sides = zip(shape[2:], kernel, strides, pads, pads[len(kernel) :], strict=False)
        positions = [(size + begin + end - taps) // stride + 1 for size, taps, stride, begin, end in sides]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}, positions

    def add_convolution(self, x, shape):
        if len(shape) < 3:
            return None
        window, positions = self.window(shape)
        groups = self.pick([1, 1, shape[1], math.gcd(shape[1], 4)])
        filters = groups * (self.pick([1, 1, 2]) if groups == shape[1] > 1 else self.pick(SIZES))
        filter_shape = [shape[1] // groups, *window["kernel_shape"]]
        operands = [x, self.operand([filters, *filter_shape], math.prod(filter_shape) ** -0.5)]
        operands += [self.operand([filters])] if self.chance(0.5) else []
        return self.node("Conv", operands, [shape[0], filters, *positions], group=groups, **window)

    def add_pool(self, x, shape):
        if len(shape) < 3:
            return None
        window, positions = self.window(shape)
        return self.node(self.pick(["MaxPool", "AveragePool"]), [x], shape[:2] + positions, **window)

    def add_batch_norm(self, x, shape):
        if len(shape) < 2:
            return None
        variance = self.constant(np.float32(self.random.uniform(0.5, 2, shape[1])))
        return self.node(
            "BatchNormalization", [x, *(self.operand([shape[1]]) for _ in range(3)), variance], shape
        )

    def add_softmax(self, x, shape):
        return self.node("Softmax", [x], shape, axis=self.pick([-1, self.axis(shape)]))

    def add_layer_norm(self, x, shape):
        axis = self.pick([len(shape) - 1, self.axis(shape)])
        operands = [x, self.operand(shape[axis:]), self.operand(shape[axis:])]
        return self.node("LayerNormalization", operands, shape, axis=axis, epsilon=0.1)

    def add_reduction(self, x, shape):
        axes = sorted({self.axis(shape), self.axis(shape)})
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        reduced = self.node(self.pick(["ReduceMean", "ReduceMax"]), [x, axes], kept)
        return self.node("Sub", [x, reduced], shape) if self.chance(0.6) else reduced

    def add_transpose(self, x, shape):
        order = [int(axis) for axis in self.random.permutation(len(shape))]
        return self.node("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def add_reshape(self, x, shape):
        rest, sizes = math.prod(shape), []
        for _ in range(self.pick([1, 2, 3])):
            sizes.append(self.pick([size for size in SIZES + shape if rest % size == 0]))
            rest //= sizes[-1]
        return self.node("Reshape", [x, [*sizes, rest]], [*sizes, rest]) if rest < 300 else None

    def add_slice(self, x, shape):
        axis, step = self.axis(shape), self.pick([1, 1, 2])
        start = int(self.random.integers(shape[axis]))
        result = [*shape[:axis], len(range(start, shape[axis], step)), *shape[axis + 1 :]]
        return self.node("Slice", [x, [start], [shape[axis]], [axis], [step]], result)

    def add_concat(self, x, shape):
        axis, size = self.axis(shape), self.pick(SIZES)
        other = self.operand([*shape[:axis], size, *shape[axis + 1 :]])
        result = [*shape[:axis], 2 * shape[axis] + size, *shape[axis + 1 :]]
        return self.node("Concat", [x, other, x], result, axis=axis)

    def add_gather(self, x, shape):
        axis = self.axis(shape)
        indices = [int(i) for i in self.random.integers(-shape[axis], shape[axis], self.pick(SIZES))]
        return self.node("Gather", [x, indices], [*shape[:axis], len(indices), *shape[axis + 1 :]], axis=axis)


def with_size(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


class VariedGraph(RandomGraph):
    """Adds the rarer operators. None turns a rounding error into a jump, as the indices of a TopK would."""

    OPSET = 23

    def results(self, op, inputs, shapes, **attributes):
        """A node with a result for each shape."""
        if max(map(math.prod, shapes)) > MOST_ELEMENTS:
            return [None] * len(shapes)
        first = self.node(op, inputs, shapes[0], **attributes)
        self.nodes[-1].output.extend(f"{first}.{i}" for i in range(1, len(shapes)))
        self.shapes.update(zip(self.nodes[-1].output, shapes, strict=True))
        return list(self.nodes[-1].output)

    def scaled(self, x, factor):
        return x and self.node("Mul", [x, self.constant(np.float32(factor))], self.shapes[x])

    def given(self, array):
        """A weight or an input."""
        if self.chance(0.5):
            return self.constant(array)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def add_activation(self, x, shape):
        ops = ["Elu", "HardSwish", "LeakyRelu", "Softplus", "Softsign", "Mish", "Sin", "Abs"]
        return self.node(self.pick(ops), [x], shape)

    def add_where(self, x, shape):
        mask = self.given(self.random.random([self.pick([1, size]) for size in shape]) < 0.5)
        return self.node("Where", [mask, x, self.operand(shape[self.axis(shape) :])], shape)

    def add_sum_of_several(self, x, shape):
        alike = [name for name in self.shapes if self.shapes[name] == shape]
        return self.node(self.pick(["Mean", "Max"]), [x, self.pick(alike), self.pick(alike)], shape)

    def add_pad(self, x, shape):
        mode = self.pick(["constant", "edge", "reflect"])
        pads = [min(self.pick([0, 0, 1, 3]), size - 1) for size in shape * 2]
        result = [size + pads[axis] + pads[len(shape) + axis] for axis, size in enumerate(shape)]
        return self.node("Pad", [x, pads], result, mode=mode)

    def add_tile(self, x, shape):
        repeats = [self.pick([1, 1, 2, 3]) for _ in shape]
        return self.node("Tile", [x, repeats], [a * b for a, b in zip(shape, repeats, strict=True)])

    def add_split(self, x, shape):
        axis = self.axis(shape)
        if shape[axis] % 2:
            return None
        half = with_size(shape, axis, shape[axis] // 2)
        value, gate = self.results("Split", [x], [half, half], axis=axis, num_outputs=2)
        return self.node("Mul", [value, self.node("Sigmoid", [gate], half)], half)

    def add_triangle(self, x, shape):
        diagonal = self.constant(np.int64(self.pick([-1, 0, 2])))
        return self.node("Trilu", [x, diagonal], shape, upper=self.pick([0, 1]))

    def add_top_k(self, x, shape):
        axis = self.axis(shape)
        k = int(self.random.integers(shape[axis])) + 1
        result = with_size(shape, axis, k)
        values, indices = self.results("TopK", [x, [k]], [result] * 2, axis=axis, largest=self.pick([0, 1]))
        del self.shapes[indices]
        return values if self.chance(0.5) else self.node("GatherElements", [x, indices], result, axis=axis)

    def add_running_sum(self, x, shape):
        axis = self.axis(shape)
        flags = {"exclusive": self.pick([0, 1]), "reverse": self.pick([0, 1])}
        return self.scaled(
            self.node("CumSum", [x, self.constant(np.int64(axis))], shape, **flags), 1 / shape[axis]
        )

    def add_gather_elements(self, x, shape):
        axis = self.axis(shape)
        result = with_size(shape, axis, self.pick(SIZES))
        indices = self.given(self.random.integers(-shape[axis], shape[axis], result))
        return self.node("GatherElements", [x, indices], result, axis=axis)

    def add_scatter_elements(self, x, shape):
        axis = self.axis(shape)
        updates = with_size(shape, axis, self.pick([1, 2, 5]))
        operands = [x, self.given(self.random.integers(shape[axis], size=updates)), self.operand(updates)]
        return self.node("ScatterElements", operands, shape, axis=axis, reduction=self.pick(["add", "max"]))

    def add_scatter_rows(self, x, shape):
        rows = self.random.permutation(shape[0])[: self.pick([1, 2, 3]), None]
        return self.node("ScatterND", [x, self.given(rows), self.operand([len(rows), *shape[1:]])], shape)

    def add_other_norm(self, x, shape):
        choice = self.pick(
            ["RMS", "LogSoftmax", "Instance", "Group"] if len(shape) > 2 else ["RMS", "LogSoftmax"]
        )
        if choice == "LogSoftmax":
            return self.scaled(self.node(choice, [x], shape, axis=self.axis(shape)), 0.3)
        if choice == "RMS":
            return self.node("RMSNormalization", [x, self.operand(shape[-1:])], shape, epsilon=0.1)
        operands = [x, self.operand(shape[1:2]), self.operand(shape[1:2])]
        groups = {"num_groups": math.gcd(shape[1], 4)} if choice == "Group" else {}
        return self.node(f"{choice}Normalization", operands, shape, epsilon=0.1, **groups)

    def add_einsum(self, x, shape):
        axis, size, letters = self.axis(shape), self.pick(SIZES), "abcdefgh"[: len(shape)]
        equation = f"{letters},z{letters[axis]}->{letters.replace(letters[axis], 'z')}"
        weights = self.operand([size, shape[axis]], shape[axis] ** -0.5)
        return self.node("Einsum", [x, weights], with_size(shape, axis, size), equation=equation)

    def add_attention(self, x, shape):
        if len(shape) != 4:
            return None
        keys = self.node("Tanh", [x], shape)
        return self.node("Attention", [keys, keys, x], shape, is_causal=self.pick([0, 1]))

    def add_transposed_convolution(self, x, shape):
        if len(shape) < 3:
            return None
        kernel, strides = ([self.pick(choices) for _ in shape[2:]] for choices in ([1, 2, 3], [1, 2]))
        filters = self.pick(SIZES)
        weights = self.operand([shape[1], filters, *kernel], (shape[1] * math.prod(kernel)) ** -0.5)
        sizes = [
            (size - 1) * step + taps for size, step, taps in zip(shape[2:], strides, kernel, strict=True)
        ]
        return self.node("ConvTranspose", [x, weights], [shape[0], filters, *sizes], strides=strides)

    def add_resize(self, x, shape):
        if len(shape) != 4:
            return None
        result = shape[:2] + [size * self.pick([1, 2, 4]) for size in shape[2:]]
        return self.node("Resize", [x, "", "", result], result, mode=self.pick(["nearest", "linear"]))

    def add_grid_sample(self, x, shape):
        if len(shape) != 4:
            return None
        sizes = self.sizes(2)
        operands = [x, self.operand([shape[0], *sizes, 2], 0.6)]
        return self.node(
            "GridSample", operands, shape[:2] + sizes, padding_mode=self.pick(["zeros", "border"])
        )

    def subgraph(self, x, inputs=(), passed=()):
        """Three nodes that keep the shape of `x`. They may read any value around them."""
        name, shape = f"s{self.random.integers(2**40)}", self.shapes[x]
        other = self.pick([value for value in self.shapes if self.shapes[value] == shape])
        start = inputs[-1].name if inputs else x
        weights = self.operand([shape[-1]] * 2, shape[-1] ** -0.5)
        nodes = [
            helper.make_node("MatMul", [start, weights], [f"{name}.product"]),
            helper.make_node(self.pick(["Add", "Max"]), [f"{name}.product", other], [f"{name}.sum"]),
            helper.make_node(self.pick(["Tanh", "Softmax"]), [f"{name}.sum"], [name]),
        ]
        result = helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        return helper.make_graph(nodes, name, inputs, [*passed, result])

    def add_branch(self, x, shape):
        condition = self.given(np.array(self.chance(0.5)))
        return self.node("If", [condition], shape, then_branch=self.subgraph(x), else_branch=self.subgraph(x))

    def add_loop(self, x, shape):
        types = [(TensorProto.INT64, []), (TensorProto.BOOL, []), (TensorProto.FLOAT, shape)]
        inputs = [
            helper.make_tensor_value_info(f"l{len(self.nodes)}.{i}", *kind) for i, kind in enumerate(types)
        ]
        operands = [self.given(np.int64(self.pick([0, 1, 3]))), "", x]
        return self.node("Loop", operands, shape, body=self.subgraph(x, inputs, inputs[1:2]))

    def add_recurrence(self, x, shape):
        if len(shape) != 3:
            return None
        (op, gates), hidden = self.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), self.pick(SIZES)
        weights = [self.operand([1, gates * hidden, size], 0.5 * size**-0.5) for size in (shape[2], hidden)]
        return self.node(op, [x, *weights], [shape[0], 1, shape[1], hidden], hidden_size=hidden)
