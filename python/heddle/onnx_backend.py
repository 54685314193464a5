"""ONNX's standard backend interface. This module needs the `onnx` package; the rest of Heddle does not.

outputs = heddle.onnx_backend.prepare(model).run([x, y])
globals().update(onnx.backend.test.BackendTest(heddle.onnx_backend, __name__).test_cases)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import heddle

__all__ = [
    "HeddleBackend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class PreparedModel(BackendRep):
    """A compiled model, whose inputs and outputs go by position as well as by name."""

    def __init__(self, module: heddle.Module, outputs: Sequence[str], device: str) -> None:
        self.module = module
        self._device = device
        self._inputs = [value.name for value in module.inputs]
        self._outputs = outputs
        self._result_type = namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or the only input. `kwargs` go to `Module.run`."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self._inputs):
                raise heddle.Error(f"the model takes {len(self._inputs)} inputs, not {len(listed)}")
            inputs = dict(zip(self._inputs, listed, strict=True))
        arrays = {name: _as_array(value) for name, value in inputs.items()}
        outputs = self.module.run(arrays, **{"device": self._device, **kwargs})
        return self._result_type(*(outputs[name] for name in self._outputs))


def _as_array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


class HeddleBackend(Backend):
    """A device is "CPU", "CUDA" or "CUDA:1". Keyword arguments go to `heddle.compile`."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Heddle has the model's opset, operators and types. `prepare` may refuse more."""
        try:
            heddle.from_onnx(model)
        except heddle.Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        kind, _, number = device.lower().partition(":")
        if kind not in ("cpu", "cuda"):
            raise heddle.Error(f'the device must be "CPU", "CUDA" or "CUDA:<number>", not "{device}"')
        module = heddle.compile(model, **{"target": kind, **kwargs})
        outputs = [value.name for value in module.outputs]
        # A module returns each output once, however often the model lists it.
        listed = [value.name for value in model.graph.output] if isinstance(model, onnx.ModelProto) else []
        if not kwargs.get("outputs") and set(listed) == set(outputs):
            outputs = listed
        return PreparedModel(module, outputs, device.lower() if kind == "cuda" and number else "auto")

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node at the newest opset, or at `opset_version`. Its result types are inferred."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise heddle.Error(f"the node takes {len(names)} inputs, not {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(_as_array(value)) for name, value in inputs.items()}
        make = onnx.helper
        graph = make.make_graph(
            [node],
            "node",
            [
                make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [make.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = make.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(make.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, number = device.lower().partition(":")
        return kind == "cpu" or (
            kind == "cuda"
            and any(found.is_available and found.name == f"cuda:{number or 0}" for found in heddle.devices())
        )


is_compatible = HeddleBackend.is_compatible
prepare = HeddleBackend.prepare
run_model = HeddleBackend.run_model
run_node = HeddleBackend.run_node
supports_device = HeddleBackend.supports_device
