"""Seeded random models whose dimensions have ranges, each with inputs at several sizes."""

import math
import operator

import numpy as np
from onnx import TensorProto, helper

from random_graphs import RandomGraph

RUNS = 4


def sizes_of(extent):
    return extent.sizes if isinstance(extent, Extent) else (extent,) * RUNS


def for_each_run(function, *extents):
    sizes = tuple(int(function(*values)) for values in zip(*map(sizes_of, extents), strict=True))
    return Extent(sizes) if len(set(sizes)) > 1 else sizes[0]


def lifted(function):
    return lambda a, b: for_each_run(function, a, b)


class Extent(int):
    """An extent with a size for each run. As a plain number it is the greatest of them."""

    def __new__(cls, sizes):
        extent = super().__new__(cls, max(sizes))
        extent.sizes = sizes
        return extent

    __add__ = __radd__ = lifted(operator.add)
    __mul__ = __rmul__ = lifted(operator.mul)
    __sub__ = lifted(operator.sub)
    __floordiv__ = lifted(operator.floordiv)

    def __eq__(self, other):
        return sizes_of(self) == sizes_of(other)

    def __hash__(self):
        return hash(self.sizes)


def is_fixed(*extents):
    return not any(isinstance(extent, Extent) for extent in extents)


class RangedGraph(RandomGraph):
    """The first run takes every range's least size, and the second its greatest."""

    def __init__(self, seed):
        self.dims, self.names, self.declared = {}, {}, {}
        super().__init__(seed)

    def model(self):
        model = super().model()
        for values, shapes in ((model.graph.input, self.declared), (model.graph.output, {})):
            for value in values:
                shape = shapes.get(value.name, [None] * len(self.shapes[value.name]))
                value.CopyFrom(helper.make_tensor_value_info(value.name, TensorProto.FLOAT, shape))
        return model

    def runs(self):
        for run in range(RUNS):
            corners = {
                name: tuple(slice(sizes_of(n)[run]) for n in self.shapes[name]) for name in self.inputs
            }
            yield {name: np.array(x[corners[name]]) for name, x in self.inputs.items()}

    def ranged(self, size):
        least, most = self.pick([1, 1, size]), size + self.pick([1, 3, 8])
        return Extent((least, most, *(int(n) for n in self.random.integers(least, most + 1, RUNS - 2))))

    def name_of(self, extent):
        """Like an exporter, it sometimes gives one extent a second name."""
        if extent not in self.names or self.chance(0.3):
            self.names[extent] = f"s{len(self.dims)}"
            self.dims[self.names[extent]] = (min(extent.sizes), max(extent.sizes))
        return self.names[extent]

    def operand(self, shape, scale=1.0, weight=None):
        if not self.inputs:
            certain = self.axis(shape)
            shape = [self.ranged(n) if i == certain or self.chance(0.4) else n for i, n in enumerate(shape)]
        name = super().operand(shape, scale, weight if is_fixed(*shape) else False)
        self.declared[name] = [n if is_fixed(n) else self.name_of(n) for n in shape]
        return name

    def extent(self, x, axis):
        return self.helper("Shape", [x], start=axis, end=axis + 1)

    def helper(self, op, inputs, **attributes):
        """A node of shape arithmetic, which no other operator picks as an operand."""
        name = self.node(op, inputs, [], **attributes)
        del self.shapes[name]
        return name

    def window(self, shape):
        window, _ = super().window([min(sizes_of(n)) for n in shape])
        pads, rank = window["pads"], len(shape) - 2
        sides = zip(shape[2:], window["kernel_shape"], window["strides"], pads, pads[rank:], strict=False)
        return window, [(n + begin + end - taps) // stride + 1 for n, taps, stride, begin, end in sides]

    def add_convolution(self, x, shape):
        return super().add_convolution(x, shape) if is_fixed(*shape[1:2]) else None

    def add_batch_norm(self, x, shape):
        return super().add_batch_norm(x, shape) if is_fixed(*shape[1:2]) else None

    def add_reshape(self, x, shape):
        """Joins two axes, and sometimes parts them again the other way round."""
        if len(shape) < 2:
            return None
        axis = self.axis(shape[1:])
        before, (outer, inner), after = shape[:axis], shape[axis : axis + 2], shape[axis + 2 :]
        tail = [self.extent(x, i) for i in range(axis + 2, len(shape))]
        target = self.helper("Concat", [[0] * axis + [-1], *tail], axis=0)
        joined = self.node("Reshape", [x, target], [*before, outer * inner, *after])
        if self.chance(0.5):
            return joined
        head = [self.extent(x, i) for i in [*range(axis), axis + 1]]
        target = self.helper("Concat", [*head, [-1], *tail], axis=0)
        return self.node("Reshape", [joined, target], [*before, inner, outer, *after])

    def add_slice(self, x, shape):
        axis = self.axis(shape)
        part = slice(self.pick([0, 1, -1, -3]), self.pick([2**62, -1, 4, -(2**62)]), self.pick([1, 2, -1]))
        size = for_each_run(lambda n: len(range(n)[part]), shape[axis])
        if min(sizes_of(size)) == 0 or (part.step < 0 and part.start < -1):
            return None
        bounds = [[part.start], [part.stop], [axis], [part.step]]
        return self.node("Slice", [x, *bounds], [*shape[:axis], size, *shape[axis + 1 :]])

    def add_fraction(self, x, shape):
        """Keeps a share of an axis, which is worked out in floats."""
        axis, share = self.axis(shape), np.float32(self.pick([0.5, 0.75, 0.7, 1 / 3]))
        length = self.helper("Cast", [self.extent(x, axis)], to=TensorProto.FLOAT)
        rounded = self.helper("Ceil", [self.helper("Mul", [length, self.constant(share)])])
        end = self.helper("Cast", [rounded], to=TensorProto.INT64)
        size = for_each_run(lambda n: math.ceil(np.float32(n) * share), shape[axis])
        return self.node("Slice", [x, [0], end, [axis]], [*shape[:axis], size, *shape[axis + 1 :]])

    def add_positions(self, x, shape):
        length = self.helper("Squeeze", [self.extent(x, len(shape) - 1)])
        steps = self.helper("Range", [self.constant(np.int64(0)), length, self.constant(np.int64(1))])
        wave = self.helper("Sin", [self.helper("Cast", [steps], to=TensorProto.FLOAT)])
        return self.node("Add", [x, self.helper("Expand", [wave, self.helper("Shape", [x])])], shape)

    def add_pad(self, x, shape):
        axis, begin, end = self.axis(shape), self.pick([0, 1, 2]), self.pick([0, 3])
        result = [*shape[:axis], shape[axis] + begin + end, *shape[axis + 1 :]]
        return self.node("Pad", [x, [begin, end], "", [axis]], result, mode=self.pick(["constant", "edge"]))

    def add_gather(self, x, shape):
        axis = self.axis(shape)
        least = min(sizes_of(shape[axis]))
        indices = [int(i) for i in self.random.integers(-least, least, self.pick([1, 3, 8]))]
        return self.node("Gather", [x, indices], [*shape[:axis], len(indices), *shape[axis + 1 :]], axis=axis)
