"""Derivatives of seeded random graphs. HEDDLE_RANDOM_DERIVATIVES sets how many."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import heddle
from derivatives import Derivatives, floats_of
from random_graphs import RandomGraph
from ranged_graphs import RangedGraph

GRAPHS = int(os.environ.get("HEDDLE_RANDOM_DERIVATIVES", "8"))


def widened(arrays):
    return {name: np.float64(x) if x.dtype == np.float32 and x.ndim > 0 else x for name, x in arrays.items()}


def in_float64(model, weights):
    """The model with `weights` as inputs. Shape arithmetic in floats stays as it is."""
    wide = onnx.ModelProto()
    wide.CopyFrom(model)
    graph = wide.graph
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.elem_type = TensorProto.DOUBLE
    kept = {x.name: numpy_helper.to_array(x) for x in graph.initializer if x.name not in weights}
    del graph.initializer[:]
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in widened(kept).items())
    graph.input.extend(
        helper.make_tensor_value_info(n, TensorProto.DOUBLE, x.shape) for n, x in weights.items()
    )
    return wide


def check(graph, runs, **options):
    model = graph.model()
    # Constants that meet the data take its type.
    for i, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type in ("Add", "Mul") and node.output[0] in graph.shapes:
            cast = helper.make_node("Cast", [node.input[1]], [f"wide{i}"], to=TensorProto.DOUBLE)
            node.input[1] = cast.output[0]
            model.graph.node.insert(i, cast)
    weights = floats_of(widened(graph.weights))
    function = heddle.compile(in_float64(model, weights), optimize=False, **options).run
    derivatives = Derivatives(heddle.from_onnx(in_float64(model, {})), [*graph.inputs, *weights], **options)
    for inputs in runs:
        derivatives.check(function, widened(inputs), weights)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_fixed_sizes(seed):
    graph = RandomGraph(seed)
    check(graph, [graph.inputs])


@pytest.mark.parametrize("seed", range(GRAPHS // 2))
def test_ranges(seed):
    graph = RangedGraph(seed)
    check(graph, graph.runs(), dims=graph.dims)
