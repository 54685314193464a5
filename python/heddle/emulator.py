"""Runs one GPU kernel on the CPU, and checks what it does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _native
from heddle._arguments import as_integer, as_list, as_text, wrong_type
from heddle._native import Argument, Array, DType, Error, LaunchShape, Passing

__all__ = ["Counters", "Unset", "launch"]


@dataclass(frozen=True)
class Counters:
    """What a launch did. This is evidence about traffic, and says nothing of speed."""

    global_bytes_read: int
    global_bytes_written: int
    sectors_read: int
    sectors_written: int
    accesses_by_width: dict[int, int]
    bank_conflicts: int
    instructions: int
    matrix_instructions: int = 0
    shared_bytes_read: int = 0
    shared_bytes_written: int = 0


@dataclass(frozen=True)
class Unset:
    """A buffer that starts uninitialised: to read a byte of it before writing that byte is a fault."""

    array: NDArray[Any]


def _sizes(what: str, value: int | Iterable[int]) -> list[int]:
    sizes = as_list(what, value) if isinstance(value, Iterable) else [value]
    if not 1 <= len(sizes) <= 3:
        raise Error(f"{what} must have from 1 to 3 sizes, not {len(sizes)}")
    return [as_integer(f"each size of {what}", size) for size in sizes] + [1] * (3 - len(sizes))


def _argument(position: int, value: object) -> Argument:
    what = f"argument {position}"
    passing = Passing.buffer
    if isinstance(value, Unset):
        value, passing = value.array, Passing.unset_buffer
    elif isinstance(value, np.generic):
        value, passing = np.array(value), Passing.by_value
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise wrong_type(what, "a NumPy array of numbers, or a NumPy scalar such as np.int32(1)", value)
    if not (value.flags.c_contiguous and value.dtype.isnative):
        raise Error(f"{what} must be contiguous, and in this machine's byte order")
    if not value.flags.writeable:
        value = value.copy()
    data = value.reshape(-1).view(np.uint8)
    return Argument(Array(DType.u8, data.shape, data), passing)


def launch(
    ptx: str,
    kernel: str,
    grid: int | Iterable[int] = (1, 1, 1),
    block: int | Iterable[int] = (1, 1, 1),
    args: Iterable[NDArray[Any] | np.generic | Unset] = (),
    shared_bytes: int = 0,
) -> Counters:
    """Runs a kernel from PTX, or from LLVM IR for AMDGPU. A fault raises `heddle.Error`.

    Arrays are device buffers, updated in place unless they are read-only. NumPy scalars pass by value.
    `shared_bytes` is the size of dynamic shared memory.
    """
    shape = LaunchShape(
        _sizes("grid", grid), _sizes("block", block), as_integer("shared_bytes", shared_bytes)
    )
    arguments = [_argument(position, value) for position, value in enumerate(as_list("args", args))]
    return Counters(**_native.emulate(as_text("ptx", ptx), as_text("kernel", kernel), shape, arguments))
