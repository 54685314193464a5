"""Has Triton compile the kernels of triton_kernels.py, and runs them in the emulator."""

import functools
import json
import re
import struct
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from heddle.emulator import Counters, Unset, launch

TRITON_TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int8": "i8", "int32": "i32"}


@dataclass(frozen=True)
class Launch:
    """A kernel of triton_kernels.py on given arrays."""

    kernel: str
    architecture: str
    inputs: Sequence[NDArray[Any]]
    output: NDArray[Any]
    blocks: int
    constants: dict[str, int | str]
    options: dict[str, int]


@dataclass(frozen=True)
class Outcome:
    counters: Counters
    assembly: str
    """PTX, or AMD's assembly."""


def for_emulator(code: str, architecture: str) -> str:
    """Triton's LLVM IR does not name its processor, and spells some floats in a way that LLVM 22 does not."""
    if not architecture.startswith("gfx"):
        return code

    def respell(match: re.Match[str]) -> str:
        text = match[0]
        if text.startswith("f0x"):
            value = struct.unpack(">f", bytes.fromhex(text[3:]))[0]
        else:
            value = float(np.float32("nan" if "nan" in text else text))
        return "0x" + struct.pack(">d", value).hex().upper()

    code = code.replace("attributes #0 = {", f'attributes #0 = {{ "target-cpu"="{architecture}"')
    return re.sub(r"(?<= )(f0x[0-9A-F]{8}\b|[+-]inf\b|[+-]q?nan(\(0x\w+\))?)", respell, code)


def run_in_emulator(launches: Sequence[Launch]) -> list[Outcome]:
    """Fills the output of each launch."""
    requests = [
        {
            "kernel": one.kernel,
            "architecture": one.architecture,
            "pointers": [TRITON_TYPES[array.dtype.name] for array in (*one.inputs, one.output)],
            "constants": one.constants,
            "options": one.options,
        }
        for one in launches
    ]
    script = Path(__file__).with_name("triton.sh")
    answer = subprocess.run(
        [script], input=json.dumps(requests), text=True, stdout=subprocess.PIPE, check=True
    )
    outcomes = []
    for one, built in zip(launches, json.loads(answer.stdout), strict=True):
        scratch = [np.uint64(0)] * 2  # Triton adds two pointers, which these kernels do not use.
        args: list[Any] = [*one.inputs, Unset(one.output), *scratch]
        code = for_emulator(built["code"], one.architecture)
        counters = launch(code, one.kernel, one.blocks, built["threads"], args, built["shared_bytes"])
        outcomes.append(Outcome(counters, built["assembly"]))
    return outcomes


@functools.cache
def random_arrays(dtype: str, *shapes: tuple[int, ...]) -> list[NDArray[Any]]:
    random = np.random.default_rng(0)
    if dtype == "int8":
        return [random.integers(-128, 128, shape, np.int8) for shape in shapes]
    element = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.dtype(dtype)
    return [random.standard_normal(shape).astype(element) for shape in shapes]


def matmul(
    architecture: str,
    dtype: str,
    sizes: Sequence[int],
    tile: Sequence[int],
    precision: str = "ieee",
    /,
    **options: int,
) -> Launch:
    """`sizes` and `tile` are m, n and k."""
    m, n, k = sizes
    inputs = random_arrays(dtype, (m, k), (k, n))
    output = np.zeros((m, n), np.int32 if dtype == "int8" else inputs[0].dtype)
    constants = dict(zip(("m", "n", "k", "tile_m", "tile_n", "tile_k"), (*sizes, *tile), strict=True))
    blocks = -(-m // tile[0]) * -(-n // tile[1])
    return Launch(
        "matmul", architecture, inputs, output, blocks, {**constants, "precision": precision}, options
    )


def attention(
    architecture: str, dtype: str, shape: tuple[int, ...], tile: Sequence[int], **options: int
) -> Launch:
    """`shape` is batch, heads, length and the size of a head; `tile` is queries and keys."""
    batch, heads, length, head = shape
    inputs = random_arrays(dtype, shape, shape, shape)
    constants: dict[str, int | str] = {
        "length": length,
        "head": head,
        "tile_queries": tile[0],
        "tile_keys": tile[1],
    }
    blocks = batch * heads * length // tile[0]
    return Launch("attention", architecture, inputs, np.zeros_like(inputs[0]), blocks, constants, options)


def error_of(one: Launch, box: Sequence[slice] = ()) -> float:
    """The worst difference from float64 in a box of the output, relative to the largest result there."""
    *batch, rows, columns = box or [slice(None)] * one.output.ndim
    a, b, *values = (array[tuple(batch)] for array in one.inputs)
    a = a[..., rows, :].astype(np.float64)
    if one.kernel == "matmul":
        expected = a @ b[:, columns].astype(np.float64)
    else:
        weights = np.exp(a @ b.astype(np.float64).swapaxes(-1, -2) / np.sqrt(a.shape[-1]))
        expected = weights / weights.sum(-1, keepdims=True) @ values[0][..., columns].astype(np.float64)
    actual = one.output[(*batch, rows, columns)].astype(np.float64)
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def tolerance_of(one: Launch) -> float:
    """For `error_of`: what rounding the operands, the weights and the result may cost."""
    if one.constants.get("precision") == "tf32":
        return 2**-9
    return {"int8": 0, "float32": 2**-20, "float16": 2**-10, "bfloat16": 2**-7}[one.inputs[0].dtype.name]
