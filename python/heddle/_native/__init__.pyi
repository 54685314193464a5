import enum
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]

version: str

class Error(RuntimeError): ...

class DType(enum.Enum):
    bool = 0
    i8 = 1
    i16 = 2
    i32 = 3
    i64 = 4
    u8 = 5
    u16 = 6
    u32 = 7
    u64 = 8
    f16 = 9
    bf16 = 10
    f32 = 11
    f64 = 12

class Array:
    def __init__(self, dtype: DType, shape: tuple[int, ...], data: NDArray[np.uint8], /) -> None: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def bytes(self) -> NDArray[np.uint8]: ...

class DimRange:
    min: int
    max: int
    def __init__(self, min: int, max: int, typical: int, /) -> None: ...

class ValueInfo:
    ranges: dict[str, DimRange]
    name: str
    dtype: DType
    shape: list[int | str] | None

class DeviceInfo:
    name: str
    is_available: bool
    target: str
    description: str

class RunOptions:
    def __init__(self, device: str, threads: int | None) -> None: ...

class Context:
    def state(self) -> dict[str, Array]: ...
    def reset(self) -> None: ...
    def run(self, inputs: dict[str, Array], outputs: dict[str, Array], /) -> dict[str, Array]: ...

class Module:
    def inputs(self) -> list[ValueInfo]: ...
    def state(self) -> list[ValueInfo]: ...
    def rank(self) -> int: ...
    def outputs(self) -> list[ValueInfo]: ...
    def run(self, inputs: dict[str, Array], options: RunOptions, /) -> dict[str, Array]: ...
    def context(self, options: RunOptions, /) -> Context: ...
    def save(self, path: _Path, strip: bool, /) -> None: ...
    def report_json(self) -> str: ...
    def source(self, kind: str, /) -> bytes: ...

class ShardingOptions:
    mesh: list[tuple[str, int]]
    shardings: list[tuple[str, str]]
    groups: list[list[str]]

class CompileOptions:
    target: str
    shapes: dict[str, list[int | str]]
    dims: dict[str, DimRange]
    state: dict[str, str]
    memory_limit: int | None
    prefetch: bool
    sharding: ShardingOptions
    outputs: list[str]
    optimize: bool
    dump_dir: _Path
    def set_precision(self, name: str, /) -> None: ...

class Graph:
    def to_text(self) -> bytes: ...

def parse_bytes(text: str, /) -> int: ...
def bfloat16_bits(tensor: object, /) -> NDArray[np.uint16] | None: ...
def load(path: _Path, /) -> Module: ...
def devices() -> list[DeviceInfo]: ...
def from_onnx(path: _Path, /) -> Graph: ...
def from_onnx_bytes(serialized: bytes, /) -> Graph: ...
def compile(graph: Graph, options: CompileOptions, /) -> Module: ...
def compile_file(path: _Path, options: CompileOptions, /) -> Module: ...
def run_command(arguments: list[str], /) -> int: ...

class Passing(enum.Enum):
    buffer = 0
    unset_buffer = 1
    by_value = 2

class Argument:
    def __init__(self, array: Array, passing: Passing, /) -> None: ...

class LaunchShape:
    def __init__(self, grid: list[int], block: list[int], shared_bytes: int, /) -> None: ...

def emulate(code: str, kernel: str, shape: LaunchShape, arguments: list[Argument], /) -> dict[str, Any]: ...
