"""Compiles each model for GPU targets, and checks the small ones against ONNX Runtime in the emulator."""

import argparse
import sys
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import heddle
from models import MODELS, Export, sample_inputs
from reference import TOLERANCE, Reference, relative_error

TARGETS = ["cuda:sm_90", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"]
QUICK_TO_EMULATE = ["mobilenetv2", "minilm"]
LEAST_COSINE = 0.999


def least_cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Of any two rows along the last axis."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return float(((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min())


def check(model: str, target: str, precision: str, emulates: bool) -> bool:
    path = Export(model).fetch()
    start = time.perf_counter()
    module = heddle.compile(path, target=target, precision=precision)
    compiled = time.perf_counter()
    row = f"| {model:<11} | {target:<12} | {len(module.report()['kernels']):8} | {compiled - start:9.1f} |"
    if not emulates:
        print(f"{row} {'':10} | {'':7} | {'':8} |", flush=True)
        return True
    inputs = sample_inputs(model)
    outputs = module.run(inputs, device="emulator")
    seconds = time.perf_counter() - compiled
    expected = Reference(path, threads=1).run(inputs)
    error = relative_error(outputs, expected)
    cosine = min(least_cosine(outputs[name], expected[name]) for name in expected)
    print(f"{row} {seconds:10.1f} | {error:7.1e} | {cosine:8.6f} |", flush=True)
    return error <= TOLERANCE if precision == "f32" else cosine >= LEAST_COSINE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--emulate", nargs="*", choices=MODELS, default=QUICK_TO_EMULATE)
    parser.add_argument("--precision", choices=["f32", "tf32", "f16", "bf16"], default="f32")
    arguments = parser.parse_args()

    print("| model       | target       | launches | compile s | emulator s |   error |   cosine |")
    print("|:------------|:-------------|---------:|----------:|-----------:|--------:|---------:|")
    results = [
        check(model, target, arguments.precision, model in arguments.emulate)
        for model in arguments.models
        for target in arguments.targets
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
