"""Heddle compiles ONNX models to native code.

module = heddle.compile("model.onnx")
outputs = module.run({"x": array})
"""

from heddle import _native, emulator
from heddle._autodiff import jvp, vjp
from heddle._compiler import Graph, compile, from_onnx
from heddle._memory import plan_memory
from heddle._native import Error
from heddle._runtime import Context, DeviceInfo, Module, ValueInfo, devices, load
from heddle._sharding import propagate_shardings

__all__ = [
    "Context",
    "DeviceInfo",
    "Error",
    "Graph",
    "Module",
    "ValueInfo",
    "compile",
    "devices",
    "emulator",
    "from_onnx",
    "jvp",
    "load",
    "plan_memory",
    "propagate_shardings",
    "vjp",
]
__version__: str = _native.version
