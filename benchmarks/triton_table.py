"""Counts what the default matmul and attention kernels do, beside Triton's kernels with the same tiles.

Both are compiled for the full size. The emulator runs the first block of each, whose answer is checked.
"""

import argparse
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx.parser

import heddle
from heddle.emulator import Unset, launch
from triton_peer import Launch, Outcome, attention, error_of, matmul, run_in_emulator, tolerance_of

TARGETS = ["cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"]
SIDE = 4096
SEQUENCES = (2, 16, 2048)  # Batch, heads and length.
HEADS = {"attention-64": 64, "attention-128": 128}
NAMES = ["a", "b", "c"]
GOAL = 1.2
MOST_SHARED_BYTES = 99 << 10


@dataclass(frozen=True)
class Row:
    case: str
    target: str
    ours: Outcome
    peer: Launch


def peer_for(case: str, target: str, dtype: str, tile: Sequence[int] = (1, 1, 1), **options: int) -> Launch:
    architecture = target.partition(":")[2]
    if case == "matmul":
        whole = matmul(architecture, dtype, (SIDE, SIDE, SIDE), tile, **options)
    else:
        whole = attention(architecture, dtype, (*SEQUENCES, HEADS[case]), (tile[0], tile[2]), **options)
    whole.output.fill(np.nan)
    return replace(whole, blocks=1)


def model_of(work: Launch) -> onnx.ModelProto:
    names = NAMES[: len(work.inputs)]
    kind = f"{work.output.dtype}{list(work.output.shape)}"
    node = f"{'MatMul' if work.kernel == 'matmul' else 'Attention'}({', '.join(names)})"
    inputs = ", ".join(f"{kind} {name}" for name in names)
    return onnx.parser.parse_model(
        f'<ir_version: 11, opset_import: ["": 23]> g ({inputs}) => ({kind} y) {{ y = {node} }}'
    )


def first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    if found is None:
        raise SystemExit(f"the kernel has nothing like {pattern}; does it use matrix instructions?")
    return found[1]


def checked_box(work: Launch) -> list[slice]:
    """The part of the output that has been written, which must be right."""
    box = [slice(axis.min(), axis.max() + 1) for axis in np.nonzero(~np.isnan(work.output))]
    if not (error := error_of(work, box)) <= tolerance_of(work):
        raise SystemExit(f"{work.kernel} on {work.architecture} is wrong by {error:.1e}")
    return box


def measure(case: str, target: str, dtype: str) -> Row:
    work = peer_for(case, target, dtype)
    module = heddle.compile(model_of(work), target=target)
    (kernel,) = module.report()["kernels"]
    source, assembly, loops = (module.source(kind) for kind in ("source", "asm", "tir"))
    is_amd = target.startswith("rocm")

    operands = re.findall(r"%(\w)", first(r"= \w+\((%.*?)\)", module.source("relay")))
    arrays = {f"in{i}": work.inputs[NAMES.index(name)] for i, name in enumerate(operands)}
    arrays["bad_index"] = np.zeros(3, np.int64)
    parameters = first(rf"{kernel['name']}\(([^{{]*)\)[^)]*{{", source).split(",")
    args = [arrays.get(first(r"(\w+)$", parameter), Unset(work.output)) for parameter in parameters]
    threads = int(first(r"\.(?:maxntid|max_flat_workgroup_size:) +(\d+)", assembly))
    dynamic_bytes = MOST_SHARED_BYTES if ".extern .shared" in assembly else 0
    counters = launch(source if is_amd else assembly, kernel["name"], 1, threads, args, dynamic_bytes)

    rows, columns = (side.stop - side.start for side in checked_box(work)[-2:])
    steps = int(first(r"pipelined\(\d+\) for \w+ in (\d+)", loops))
    options = {
        "num_warps": threads // (64 if is_amd else 32),
        "num_stages": int(first(r"pipelined\((\d+)", loops)),
    }
    if is_amd:
        options |= {"num_stages": 2, "matrix_instr_nonkdim": int(first(r"v_mfma_\w+?_(\d+)x", assembly))}
    tile = (int(rows), int(columns), work.inputs[1].shape[-2] // steps)
    return Row(case, target, Outcome(counters, assembly), peer_for(case, target, dtype, tile, **options))


def spilled_bytes(assembly: str, architecture: str) -> int:
    """Of each thread. Arrays that could not stay in registers count too."""
    if architecture.startswith("gfx"):
        return int(first(r"\.private_segment_fixed_size: +(\d+)", assembly))
    packaged = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/ptxas")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(assembly)
        command = [shutil.which(packaged) or "ptxas", "--verbose", "--gpu-name", architecture, "kernel.ptx"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return int(first(r"(\d+) bytes stack frame", log))


def figures(outcome: Outcome, architecture: str) -> list[float]:
    counters = outcome.counters
    return [
        (counters.global_bytes_read + counters.global_bytes_written) / 1024,
        counters.instructions / counters.matrix_instructions,
        counters.bank_conflicts,
        spilled_bytes(outcome.assembly, architecture),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=["matmul", *HEADS], default=["matmul", *HEADS])
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write both sides' assembly there")
    arguments = parser.parse_args()
    rows = [
        measure(case, target, arguments.dtype) for case in arguments.cases for target in arguments.targets
    ]

    print("Each cell is Heddle / Triton, for one block.\n")
    print("| Kernel | Target | Tile | Global KiB | Instructions per mma | Bank conflicts | Spilled bytes |")
    print("|---|---|---|---|---|---|---|")
    misses = 0
    for row, theirs in zip(rows, run_in_emulator([row.peer for row in rows]), strict=True):
        checked_box(row.peer)
        a, b = (figures(outcome, row.peer.architecture) for outcome in (row.ours, theirs))
        misses += a[0] > GOAL * b[0] or a[1] > GOAL * b[1] or a[2] + a[3] > 0
        tile = "x".join(str(size) for name, size in row.peer.constants.items() if name.startswith("tile"))
        cells = [row.case, row.target, f"{tile}, {row.peer.options['num_warps']} warps"]
        cells += [f"{a[0]:.0f} / {b[0]:.0f}", f"{a[1]:.2f} / {b[1]:.2f} = {a[1] / b[1]:.2f}"]
        print("|", " | ".join([*cells, f"{a[2]} / {b[2]}", f"{a[3]} / {b[3]}"]), "|")
        if arguments.save:
            arguments.save.mkdir(parents=True, exist_ok=True)
            for side, outcome in (("heddle", row.ours), ("triton", theirs)):
                name = f"{row.case}-{row.target.replace(':', '-')}-{side}.s"
                (arguments.save / name).write_text(outcome.assembly)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
