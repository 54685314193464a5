"""One module for each engine that a contest times. Each runs in a process of its own, and has:

- `version() -> str`
- `load(case, settings) -> Loaded`
- optionally `prepare(case, settings)`, for slow work that it keeps in `settings.folder`
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Case:
    """An ONNX model with one output, and what to feed it."""

    name: str
    batch: int
    model: Path
    inputs_file: Path

    def inputs(self) -> dict[str, NDArray[Any]]:
        return {name: aligned(array) for name, array in np.load(self.inputs_file).items()}


@dataclass(frozen=True)
class Settings:
    threads: int
    folder: Path
    variant: str = ""  # The engine's own: a database, a compiler or an autoscheduler.


@dataclass(frozen=True)
class Loaded:
    run: Callable[[], object]  # Only this is timed.
    result: Callable[[], NDArray[Any]]  # Of the last run.


class RefusalError(Exception):
    """Its message goes into the table as it is."""


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A row-major copy that starts at a cache line, as the engines' own buffers do."""
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
