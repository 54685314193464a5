"""Conversions between NumPy's arrays and Heddle's. They share memory wherever the layout allows."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from heddle._arguments import wrong_type
from heddle._native import Array, DType, Error, bfloat16_bits

NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {
    DType.bool: np.dtype(np.bool_),
    DType.i8: np.dtype(np.int8),
    DType.i16: np.dtype(np.int16),
    DType.i32: np.dtype(np.int32),
    DType.i64: np.dtype(np.int64),
    DType.u8: np.dtype(np.uint8),
    DType.u16: np.dtype(np.uint16),
    DType.u32: np.dtype(np.uint32),
    DType.u64: np.dtype(np.uint64),
    DType.f16: np.dtype(np.float16),
    DType.bf16: np.dtype(ml_dtypes.bfloat16),
    DType.f32: np.dtype(np.float32),
    DType.f64: np.dtype(np.float64),
}
_HEDDLE_DTYPES = {numpy_dtype: dtype for dtype, numpy_dtype in NUMPY_DTYPES.items()}


def as_dtype(dtype: Any) -> DType:
    """Takes what NumPy does, and the names that Heddle's own text uses, such as "f32"."""
    if isinstance(dtype, str) and dtype in DType.__members__:
        return DType[dtype]
    try:
        return _HEDDLE_DTYPES[np.dtype(dtype)]
    except (KeyError, TypeError):
        raise Error(
            f"{dtype!r} is not one of the element types: {', '.join(map(str, _HEDDLE_DTYPES))}"
        ) from None


def _from_dlpack(tensor: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        bits = bfloat16_bits(tensor)  # NumPy has no such type of its own.
        if bits is None:
            raise
        return bits.view(NUMPY_DTYPES[DType.bf16])


def _as_numpy(what: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise wrong_type(what, "a NumPy array or a DLPack tensor", value)
    try:
        return _from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise Error(f"{what} cannot be shared by DLPack: {error}") from error


def _view(what: str, array: NDArray[Any]) -> Array:
    if array.dtype not in _HEDDLE_DTYPES:
        raise Error(f"{what} has the unsupported element type {array.dtype}")
    return Array(_HEDDLE_DTYPES[array.dtype], array.shape, array.reshape(-1).view(np.uint8))


def view_input(name: str, value: object) -> Array:
    """Copies only an array that is strided, misaligned or of the other byte order."""
    what = f'input "{name}"'
    array = _as_numpy(what, value)
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return _view(what, array)


def view_output(name: str, value: object) -> Array:
    what = f'output "{name}"'
    array = _as_numpy(what, value)
    if isinstance(value, np.generic) or not (array.flags.c_contiguous and array.flags.writeable):
        raise Error(f"{what} must be contiguous and writable")
    return _view(what, array)


def to_numpy(array: Array) -> NDArray[Any]:
    return array.bytes.view(NUMPY_DTYPES[array.dtype]).reshape(array.shape)
