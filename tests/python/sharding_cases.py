"""Small annotated programs, with the shardings that Shardy (in jaxlib 0.10.2) propagates for them;
random ones; and checks of a sharded module.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import heddle
from oracle import run_onnxruntime
from random_graphs import RandomGraph
from sample_models import parse


@dataclass
class Case:
    name: str
    model: object
    inputs: dict
    options: dict
    expected: dict = field(default_factory=dict)
    xla_bytes: int | None = None  # What the collectives of XLA's partitioner give one device.


def sample(random, name, shape, dtype):
    if dtype != "float32":
        return random.integers(32, size=shape).astype(dtype)
    if name == "var":
        return np.float32(random.uniform(0.5, 2, shape))
    return np.asarray(random.standard_normal(shape) / 4, np.float32)


def read_case(entry):
    random = np.random.default_rng(0)
    inputs = {x["name"]: sample(random, **x) for x in entry["inputs"]}
    graph = helper.make_graph(
        [helper.make_node(n["op"], n["inputs"], n["outputs"], **n["attrs"]) for n in entry["nodes"]],
        entry["name"],
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in entry["outputs"]],
        [numpy_helper.from_array(np.int64(x), name) for name, x in entry["constants"].items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    options = {"mesh": entry["mesh"], "shardings": entry["annotations"], "groups": entry.get("groups", [])}
    return Case(entry["name"], model, inputs, options, entry["expected"], entry.get("xla_bytes"))


LINES = Path(__file__).with_suffix(".jsonl").read_text().splitlines()
CASES = {case.name: case for case in (read_case(json.loads(line)) for line in LINES)}

# Each mesh, with the ways in which an annotation may take it apart.
MESHES = [
    ({"a": 2, "b": 2}, [['"a"', '"b"']]),
    ({"a": 4}, [['"a"'], ['"a":(1)2', '"a":(2)2']]),
    ({"a": 2, "b": 3}, [['"a"', '"b"']]),
    ({"a": 6}, [['"a"'], ['"a":(1)2', '"a":(2)3'], ['"a":(1)3', '"a":(3)2']]),
    ({"a": 2, "b": 2, "c": 2}, [['"a"', '"b"', '"c"']]),
]


def random_sharding(graph, rank, axes):
    dims, lists = [[] for _ in range(rank)], {"replicated": [], "unreduced": []}
    for axis in graph.random.permutation(axes):
        graph.pick([*dims, *dims, *dims, *lists.values(), [], []]).append(str(axis))
    texts = [
        "{"
        + ", ".join(dim + ["?"] * int(graph.chance(0.5)))
        + "}"
        + ("p1" if dim and graph.chance(0.2) else "")
        for dim in dims
    ]
    return f"[{', '.join(texts)}]" + "".join(f", {key}={{{', '.join(x)}}}" for key, x in lists.items() if x)


def random_options(graph):
    """Random annotations on some of the inputs, weights and results of a random graph."""
    mesh, splits = graph.pick(MESHES)
    read = {name for node in graph.nodes for name in node.input}
    weights = {name: x.shape for name, x in graph.weights.items() if x.dtype == np.float32}
    shapes = {
        name: x for name, x in (weights | graph.shapes).items() if name in read or name in graph.outputs
    }
    shardings = {
        name: random_sharding(graph, len(shape), graph.pick(splits))
        for name, shape in shapes.items()
        if name == "x0" or graph.chance(0.35)
    }
    return {"mesh": mesh, "shardings": shardings}


def random_case(seed):
    graph = RandomGraph(seed)
    return Case(f"random_{seed}", graph.model(), graph.inputs, random_options(graph))


def assert_unsharded_numbers(outputs, model, inputs):
    for value, expected in zip(model.graph.output, run_onnxruntime(model, inputs), strict=True):
        np.testing.assert_allclose(outputs[value.name], expected, rtol=1e-4, atol=1e-4, strict=True)


def exchanges(module):
    return [(collective["kind"], collective["bytes"]) for collective in module.report()["collectives"]]


def random_inputs(model):
    random = np.random.default_rng(0)
    shapes = {x.name: [dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def checked(graph, shardings, mesh=None, **options):
    """The module, once it has given the right numbers."""
    model = parse(graph)
    module = heddle.compile(model, mesh=mesh or {"a": 2}, shardings=shardings, **options)
    inputs = random_inputs(model)
    assert_unsharded_numbers(module.run(inputs, device="emulator"), model, inputs)
    return module
