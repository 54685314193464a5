"""Checks the emulator's matrix instructions on code from elsewhere: kernels that Triton compiles."""

import argparse
import re
import sys

from triton_peer import Launch, attention, error_of, matmul, run_in_emulator, tolerance_of

WHOLE = (128, 128, 160)
RAGGED = (100, 80, 112)


def cases(architecture: str, **options: int) -> list[Launch]:
    tile = (64, 64, 32)
    launches = [matmul(architecture, dtype, WHOLE, tile, **options) for dtype in ("bfloat16", "int8")]
    launches += [matmul(architecture, "float16", sizes, tile, **options) for sizes in (WHOLE, RAGGED)]
    if architecture != "gfx90a":
        launches.append(matmul(architecture, "float32", RAGGED, tile, "tf32", **options))
    if architecture != "sm_80":
        launches.append(matmul(architecture, "float32", WHOLE, tile, **options))
    return [*launches, attention(architecture, "float16", (1, 2, 256, 64), (128, 64), **options)]


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    launches = cases("sm_80", num_stages=3)
    for architecture in ("gfx90a", "gfx942"):
        for side in (16, 32):
            launches += cases(architecture, matrix_instr_nonkdim=side)

    print("| Architecture | Kernel | Type | Result | Instruction | Run | Error | |")
    print("|---|---|---|---|---|---|---|---|")
    failures = 0
    for one, outcome in zip(launches, run_in_emulator(launches), strict=True):
        error = error_of(one)
        is_right = error <= tolerance_of(one) and outcome.counters.matrix_instructions > 0
        failures += not is_right
        instructions = ", ".join(sorted(set(re.findall(r"mma\.sync\S+|v_mfma\S+", outcome.assembly))))
        cells = [one.architecture, one.kernel, one.inputs[0].dtype, one.output.shape, instructions]
        cells += [outcome.counters.matrix_instructions, f"{error:.1e}", "ok" if is_right else "WRONG"]
        print("|", " | ".join(map(str, cells)), "|")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
