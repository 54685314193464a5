"""RNN, GRU and LSTM with random attributes and inputs, against ONNX Runtime."""

import os
import re

import numpy as np
import pytest
from onnx import helper, numpy_helper

import heddle
from oracle import assert_same, run_onnxruntime

LAYERS = int(os.environ.get("HEDDLE_RECURRENT_LAYERS", "24"))
GPU_TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"]
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATION_COUNTS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# With how many of alpha and beta each takes.
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1}
ACTIVATIONS |= {"ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


class Layer:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.op = op = list(GATES)[seed % 3]
        self.hidden, self.width = int(random.choice([1, 5, 19])), int(random.choice([1, 7]))
        direction = str(random.choice(["forward", "reverse", "bidirectional"]))
        self.directions = 2 if direction == "bidirectional" else 1
        self.attributes = {"hidden_size": self.hidden, "direction": direction} | self.random_attributes()
        self.layout = int(random.integers(2))

        optional = ["b", "lengths", "h", "c", "p"][: 5 if op == "LSTM" else 3]
        self.operands = ["x", "w", "r", *(name if random.random() < 0.6 else "" for name in optional)]
        self.outputs = ["y" if random.random() < 0.8 else "", "last_h", "last_c"][: 3 if op == "LSTM" else 2]
        rows = GATES[op] * self.hidden
        shapes = {
            "w": (rows, self.width),
            "r": (rows, self.hidden),
            "b": (2 * rows,),
            "p": (3 * self.hidden,),
        }
        self.weights = {name: self.floats(self.directions, *shape) / 4 for name, shape in shapes.items()}

    def random_attributes(self):
        random, attributes = self.random, {}
        if random.random() < 0.5:
            names = random.choice(list(ACTIVATIONS), ACTIVATION_COUNTS[self.op] * self.directions).tolist()
            attributes["activations"] = names
            for least, key in enumerate(["activation_alpha", "activation_beta"], 1):
                # ONNX Runtime's RNN alone wants one for every activation, whether it takes any or not.
                count = sum(ACTIVATIONS[name] >= least for name in names)
                if count and self.op == "RNN":
                    attributes[key] = [0.3] * len(names)
                elif count:
                    attributes[key] = random.uniform(0.2, 0.6, count).tolist()
        if random.random() < 0.4:
            attributes["clip"] = 0.4
        if self.op != "RNN":
            attributes["input_forget" if self.op == "LSTM" else "linear_before_reset"] = int(
                random.integers(2)
            )
        return attributes

    def floats(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def model(self, layout, dtype=np.float32):
        def declare(name, first, last):
            shape = ["batch", first, last] if layout else [first, "batch", last]
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )

        inputs = [
            declare("x", "steps", self.width),
            *(declare(name, self.directions, self.hidden) for name in "hc"),
        ]
        inputs.append(helper.make_tensor_value_info("lengths", helper.TensorProto.INT32, ["batch"]))
        weights = [numpy_helper.from_array(array.astype(dtype), name) for name, array in self.weights.items()]
        graph = helper.make_graph(
            [
                helper.make_node(
                    self.op, self.operands, self.outputs, "layer", layout=layout, **self.attributes
                )
            ],
            "layer",
            [value for value in inputs if value.name in self.operands],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs if name],
            [weight for weight in weights if weight.name in self.operands],
        )
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])

    def inputs(self, steps, batch):
        values = {name: self.floats(self.directions, batch, self.hidden) for name in "hc"}
        values["x"] = self.floats(steps, batch, self.width)
        values["lengths"] = self.random.integers(0, steps + 1, batch, np.int32)
        return {name: array for name, array in values.items() if name in self.operands}

    def assert_runs(self, module, steps, batch, **options):
        """ONNX Runtime has only layout 0, so the batch is moved to the front here."""
        inputs = self.inputs(steps, batch)
        expected = run_onnxruntime(self.model(0), inputs)
        if self.layout:
            inputs = {name: np.moveaxis(x, -2, 0) if x.ndim > 1 else x for name, x in inputs.items()}
            expected = [np.moveaxis(y, -2, 0) for y in expected]
        assert_same(list(module.run(inputs, **options).values()), expected)

    def compile(self, steps, batch, **options):
        return heddle.compile(self.model(self.layout), dims={"steps": steps, "batch": batch}, **options)


@pytest.mark.parametrize("seed", range(LAYERS))
def test_a_random_layer(seed):
    layer = Layer(seed)
    steps = 2 if seed % 4 == 0 else 7
    layer.assert_runs(layer.compile(steps, 3, optimize=seed % 5 != 0), steps, 3)


@pytest.mark.parametrize("seed", range(LAYERS, LAYERS + LAYERS // 4))
def test_a_saved_module_serves_a_range(seed, tmp_path):
    layer = Layer(seed)
    layer.compile((1, 12), (1, 5)).save(tmp_path / "m.heddle")
    for steps, batch in [(1, 1), (12, 5), (4, 2)]:
        layer.assert_runs(heddle.load(tmp_path / "m.heddle"), steps, batch)


@pytest.mark.parametrize("seed", range(LAYERS // 8))
def test_on_a_gpu(seed):
    layer = Layer(seed)
    module = layer.compile((1, 12), 2, target=GPU_TARGETS[(seed + seed // 3) % 3])
    layer.assert_runs(module, 5, 2, device="emulator")


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types(dtype):
    layer = Layer(2)
    inputs = {name: x.astype(dtype) if x.ndim > 1 else x for name, x in layer.inputs(6, 2).items()}
    layer.weights = {name: array.astype(dtype) for name, array in layer.weights.items()}
    expected = run_onnxruntime(
        layer.model(0), {k: np.float32(x) if x.ndim > 1 else x for k, x in inputs.items()}
    )
    actual = list(heddle.compile(layer.model(0, dtype)).run(inputs).values())
    assert {y.dtype for y in actual} == {np.dtype(dtype)}
    coarser = np.float16 if dtype == np.float16 else np.float32
    assert_same([y.astype(coarser) for y in actual], [y.astype(coarser) for y in expected])


@pytest.mark.parametrize("seed", range(3))
def test_the_program_does_not_grow_with_the_sequence(seed):
    layer = Layer(seed)
    short, long = (layer.compile(steps, 2) for steps in (10, 10_000))
    # The buffer for each direction's outputs starts as a constant only while it is small.
    assert len(long.report()["kernels"]) <= len(short.report()["kernels"]) + layer.directions
    outside, *_ = long.source("relay").partition(" loop(")
    assert re.search(r"10000.* = \w*projection", outside)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"hidden_size": 4}, "expected shape"),
        ({"direction": "sideways"}, "not one of: forward, reverse, bidirectional"),
        ({"activations": ["Tanh"] * 5}, "there are 5 activations"),
        ({"activations": ["Swish"] * 6}, '"Swish" is not an activation'),
        ({"clip": -1.0}, "clip must be positive"),
    ],
)
def test_a_wrong_attribute_is_refused(attributes, message):
    layer = Layer(2)
    layer.attributes |= attributes
    with pytest.raises(heddle.Error, match=f'LSTM "layer": .*{message}'):
        layer.compile(3, 2)


@pytest.mark.parametrize("length", [-1, 8])
def test_a_length_beyond_the_sequence_fails_the_run(length):
    layer = Layer(1)
    layer.operands[4], layer.layout = "lengths", 0
    with pytest.raises(heddle.Error, match='GRU "layer"'):
        layer.compile(7, 2).run(layer.inputs(7, 2) | {"lengths": np.int32([3, length])})
