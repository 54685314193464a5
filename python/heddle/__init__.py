"""Heddle compiles ONNX models to native code.

module = heddle.compile("model.onnx")
outputs = module.run({"x": array})
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from heddle import _native, emulator, kernel
from heddle._autodiff import jvp, vjp
from heddle._compiler import Graph, clear_cache, compile, from_onnx
from heddle._devices import DeviceArray
from heddle._memory import plan_memory
from heddle._native import Error
from heddle._runtime import Context, DeviceInfo, Module, ValueInfo, devices, load
from heddle._sharding import propagate_shardings
from heddle._training import SGD, Adam, for_inference, train
from heddle._tuning import import_tuning, tune

__all__ = [
    "SGD",
    "Adam",
    "Context",
    "DeviceArray",
    "DeviceInfo",
    "Error",
    "Graph",
    "Module",
    "ValueInfo",
    "clear_cache",
    "compile",
    "devices",
    "emulator",
    "for_inference",
    "from_onnx",
    "import_tuning",
    "jvp",
    "kernel",
    "load",
    "plan_memory",
    "propagate_shardings",
    "train",
    "tune",
    "vjp",
]
__version__: str = _native.version


def __getattr__(name: str) -> _ModuleType:
    # The backend needs the `onnx` package, so it is imported only when it is asked for.
    if name == "onnx_backend":
        return _import_module("heddle.onnx_backend")
    raise AttributeError(f"module 'heddle' has no attribute '{name}'")
