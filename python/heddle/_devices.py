"""Arrays that stay on a device, and the streams that order work on them."""

from typing import Any

import numpy as np

from heddle import _native
from heddle._arguments import as_integer
from heddle._arrays import NUMPY_DTYPES
from heddle._native import Error

_CUDA, _ROCM, _EMULATOR = 2, 10, 12  # DLPack's types of device.
_CUDA_DEFAULT_STREAM = 1  # DLPack's name for what CUDA also calls 0.


class DeviceArray:
    """An array on a context's device, from `Context.to_device`. Other libraries take it by DLPack."""

    def __init__(self, native: _native.Array) -> None:
        self._native = native
        self._writer: tuple[_native.Context, int] | None = None  # Of a run that may still be queued.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY_DTYPES[self._native.dtype]

    @property
    def device(self) -> str:
        return _native.device_name(self._native)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _native.dlpack_device(self._native)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only shared where it is; Context.to_host copies one")
        return _native.to_capsule(self._native if stream == -1 else self._ready_for(stream))

    def _ready_for(self, stream: int | None) -> _native.Array:
        if self._writer is not None and self._writer[1] != stream:
            self._writer[0].wait()
            self._writer = None
        return self._native


def note_writer(output: object, context: _native.Context, stream: int) -> None:
    if isinstance(output, DeviceArray):
        output._writer = (context, stream)


def as_stream(stream: object) -> int | None:
    """The handle itself, or that of a stream of PyTorch or CuPy."""
    if stream is None:
        return None
    handle = as_integer("stream", getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    if handle < 0:
        raise Error(f"stream must be the handle of a stream, not {handle}")
    return handle


def view_on_device(what: str, value: Any, stream: int | None) -> _native.Array | None:
    """None for what is on the host. The value's library has `stream`, or the default one, wait for it."""
    if isinstance(value, DeviceArray):
        return value._ready_for(stream)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind = value.__dlpack_device__()[0]
        if kind not in (_CUDA, _ROCM, _EMULATOR):
            return None
        default = _CUDA_DEFAULT_STREAM if kind == _CUDA else 0
        return _native.from_capsule(value.__dlpack__(stream=stream or default))
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what} cannot be shared by DLPack: {error}") from error
