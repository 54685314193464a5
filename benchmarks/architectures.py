"""Prints the error and the speed against ONNX Runtime on architectures beyond the six benchmark models."""

import argparse
import os
import sys
import time

import numpy as np

import heddle
from models import Arrays, Export
from reference import TOLERANCE, Reference, relative_error
from timing import time_in_turns

TIED_SCORES = 1e-5
ARCHITECTURES = {
    "convnext": Export("convnext", "torchscript", 17),
    "efficientnet": Export("efficientnet", "torchscript", 17),
    "swin": Export("swin", "torchscript", 17),
    "dinov2": Export("dinov2"),
    "detr": Export("detr", "torchscript", 17),
    "ssdlite": Export("ssdlite", "torchscript", 17),
    "faster-rcnn": Export("faster-rcnn", "torchscript", 17),
    "distilbert": Export("distilbert", "torchscript", 17),
    "t5": Export("t5", "torchscript", 17),
    "llama": Export("llama"),
    "whisper": Export("whisper"),
    "wav2vec2": Export("wav2vec2", "torchscript", 17),
}


def with_ties_in_order(actual: Arrays, expected: Arrays) -> Arrays:
    """Detections come by falling score, so rounding decides the order of those whose scores all but tie."""
    if "boxes" not in expected or actual["boxes"].shape != expected["boxes"].shape:
        return actual
    distances = np.abs(expected["boxes"][:, None] - actual["boxes"]).sum(-1)
    distances[np.abs(expected["scores"][:, None] - actual["scores"]) > TIED_SCORES] = np.inf
    distances[expected["labels"][:, None] != actual["labels"]] = np.inf
    order = distances.argmin(1)
    return {name: array[order] for name, array in actual.items()} if len(set(order)) == len(order) else actual


def compare(export: Export, threads: int, rounds: int) -> bool:
    inputs = export.example_inputs()
    start = time.perf_counter()
    module = heddle.compile(export.fetch(), shapes={name: array.shape for name, array in inputs.items()})
    compile_seconds = time.perf_counter() - start
    reference = Reference(export.fetch(), threads)
    expected = reference.run(inputs)
    error = relative_error(with_ties_in_order(module.run(inputs), expected), expected)
    row = f"| {export.model:<12} | {export.exporter:<11} | {compile_seconds:9.1f} | {error:7.1e} |"
    if rounds > 0:
        ours, theirs = time_in_turns(
            lambda: module.run(inputs, threads=threads), lambda: reference.run(inputs), rounds=rounds
        )
        row += f" {1e3 * ours:9.1f} | {1e3 * theirs:6.1f} | {theirs / ours:4.2f}x |"
    print(row, flush=True)
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side; 0 times nothing")
    arguments = parser.parse_args()
    print("| model        | exporter    | compile s |   error | Heddle ms | ORT ms | speed |")
    print("|:-------------|:------------|----------:|--------:|----------:|-------:|------:|")
    passed = 0
    for name in arguments.models:
        try:
            passed += compare(ARCHITECTURES[name], arguments.threads, arguments.rounds)
        except heddle.Error as error:
            print(f"{name}: {error}", file=sys.stderr)
    return 0 if passed == len(arguments.models) else 1


if __name__ == "__main__":
    sys.exit(main())
