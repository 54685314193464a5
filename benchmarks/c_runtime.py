"""Heddle's C API on PyTorch's tensors, for a machine that has the runtime but not the Python package."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

# DLPack's numbers.
DEVICE_TYPES = {"cpu": 1, "cuda": 10 if torch.version.hip else 2}
TYPE_CODES = {torch.int64: 0, torch.float32: 2}


class DataType(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("dtype", DataType),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("offset", c_uint64),
    )


class Argument(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("tensor", POINTER(Tensor)))


class ValueInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("dtype", DataType), ("rank", c_int32), ("shape", POINTER(c_int64)))


def describe(tensors: dict[str, torch.Tensor]) -> tuple[Any, c_size_t]:
    def view(x: torch.Tensor) -> Tensor:
        device = (DEVICE_TYPES[x.device.type], x.device.index or 0)
        dtype = DataType(TYPE_CODES[x.dtype], 8 * x.element_size(), 1)
        return Tensor(x.data_ptr(), device, x.dim(), dtype, (c_int64 * x.dim())(*x.shape))

    arguments = [Argument(name.encode(), ctypes.pointer(view(x))) for name, x in tensors.items()]
    return (Argument * len(arguments))(*arguments), c_size_t(len(arguments))


class BoundModule:
    """A module of one float32 output, with its inputs and that output fixed in place."""

    def __init__(self, library: Path, path: Path, inputs: dict[str, torch.Tensor]) -> None:
        self._api = ctypes.CDLL(str(library.resolve()))
        self._api.heddle_last_error.restype = c_char_p
        self._module, self._context, info = c_void_p(), c_void_p(), ValueInfo()
        self._check(self._api.heddle_module_load(bytes(path), byref(self._module)))
        self._check(self._api.heddle_module_output(self._module, c_size_t(0), byref(info)))
        self._check(self._api.heddle_context_create(self._module, None, 0, byref(self._context)))
        self._inputs = inputs  # The arguments only point to them.
        self.output = torch.full(
            info.shape[: info.rank], torch.nan, device=next(iter(inputs.values())).device
        )
        self._arguments = (*describe(inputs), *describe({info.name.decode(): self.output}))

    def run(self) -> None:
        self._check(self._api.heddle_context_run(self._context, *self._arguments, None))

    def close(self) -> None:
        self._api.heddle_context_free(self._context)
        self._api.heddle_module_free(self._module)

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._api.heddle_last_error().decode())
